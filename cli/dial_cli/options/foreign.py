"""Options as llama.cpp and Ollama spell them. Each works if it means one thing in dial."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from dial.errors import InputError
from dial.request.request import FIELDS
from dial.sampling.settings import SPELLINGS, label

_THEIR_SPELLINGS = {
    "--max-tokens": "--predict",
    "--seed": "-s",
    "--system": "-sys",
    "--system-file": "-sysf --system-prompt-file",
    "--stop": "-r --reverse-prompt",
    "--raw": "-no-cnv --no-conversation",
    "--schema": "-j -jf --json-schema --json-schema-file",
    "--grammar": "--grammar-file",
    "--model": "-hf -hfr --hf-repo -mu --model-url",
    "--chat-template": "--chat-template-file",
    "--cache": "--prompt-cache",
    "--ctx": "-c --ctx-size --num-ctx",
    "--threads": "-t --num-thread",
    "--gpu-layers": "-ngl --n-gpu-layers --num-gpu",
}
_OURS = {
    theirs: ours for ours, spellings in _THEIR_SPELLINGS.items() for theirs in spellings.split()
}
_OURS |= {f"--{label(theirs)}": f"--{label(ours)}" for theirs, ours in SPELLINGS.items()}
_OURS |= {
    f"--{label(theirs)}": f"--{label(ours)}" for ours in FIELDS for theirs in FIELDS[ours].spellings
}
_IGNORED = (
    "--jinja",
    "-st",
    "--single-turn",
    "--no-display-prompt",
    "--no-warmup",
    "--hidethinking",
)
"""Options that ask for what dial does anyway."""
_PAIRS = {
    **dict.fromkeys(["--mirostat 0", "-t -1", "--threads -1", "-ngl auto"], ""),
    **dict.fromkeys(["--reasoning off", "-rea off", "--reasoning-budget 0"], "--no-think"),
    **dict.fromkeys(["--reasoning on", "-rea on"], "--think"),
    "--reasoning-budget -1": "",
    "-ngl all": "--gpu-layers=-1",
}
"""Options with a value that needs another spelling, or none."""
_UNSUPPORTED = {
    "-l --logit-bias": "--bias takes a token's text, as in --bias ' cat=-5'",
    "--mirostat --mirostat-lr --mirostat-ent": "try --min-p or --dynatemp",
    "--samplers --sampling-seq --sampler-seq": "the order is fixed, apart from --temp-last",
    "-cnv --conversation -i --interactive -if --interactive-first": "`dial chat` needs none",
    "-fa --flash-attn -b --batch-size -ub --ubatch-size -np --parallel": "it chooses that itself",
    "-e --escape": "write $'one\\ntwo' for a line break",
    "-hff --hf-file": "write -m owner/repo:FILE",
    "-rea --reasoning --reasoning-format": "write --think or --no-think",
}
_ADVICE = {
    theirs: advice for spellings, advice in _UNSUPPORTED.items() for theirs in spellings.split()
}


def translated(words: Sequence[str], takes_value: Mapping[str, bool]) -> Iterator[str]:
    """Rewrite a command line in dial's spellings.

    `takes_value` says, for each of the command's own options, whether a value follows it.
    """
    waiting = deque(words)
    while waiting:
        word = waiting.popleft()
        if word == "--":
            yield from (word, *waiting)
            return
        name, equals, value = word.partition("=")
        following = waiting[0] if waiting else ""
        pair = f"{name} {value if equals else following}"
        if pair in _PAIRS and (equals or takes_value.get(name, True)):
            if not equals:
                waiting.popleft()
            if _PAIRS[pair] != "--no-think" or "--no-think" in takes_value:
                yield from _PAIRS[pair].split()
            continue
        negation = f"--no-{label(name[2:])}"
        if value.lower() in ("true", "false") and negation in takes_value:  # as in --think=false
            yield label(name) if value.lower() == "true" else negation
            continue
        if name.startswith("-") and name not in takes_value:
            name = name.replace("_", "-")
            if name in _IGNORED:
                continue
            if name in _ADVICE:
                raise InputError(f"dial has no {name}: {_ADVICE[name]}.")
            name = _OURS.get(name, name)
            if re.fullmatch("-[a-z]{2,6}", name) and takes_value.get(name[:2], True):
                raise InputError(f"dial has no {name}.")  # or it would be -c, say, and a value
        if name not in takes_value:
            yield word
        elif equals and name.startswith("--"):
            yield f"{name}={value}"
        elif equals:
            yield word
        else:
            yield name
            if takes_value[name] and waiting:
                yield waiting.popleft()
