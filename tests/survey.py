"""Puts every chat template in llama.cpp's source through dial, with a scripted model of its family.

    python tests/survey.py PATH/llama.cpp

The model has the family's special tokens and llama.cpp's real tokenizer. Only its logits are
scripted. What each family writes is set down here apart from dial's own table, so that a mistake
in one does not hide in the other.
"""

import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

import tiny
from dial import Constraint, DialError, Request, Sampler
from dial.interactive.conversation import Conversation
from harness import load

THOUGHT, ANSWER = "Let me see.", "Paris it is."
ENDLESS = "m" * 999


@dataclass(frozen=True)
class Family:
    """A model writes: before, thought, after, lead, answer, tail."""

    before: str = ""
    after: str = ""
    lead: str = ""
    tail: str = ""
    again: str = ""
    """What opens a second message, between the thought and the answer."""
    skipped: str = ""
    """How a prompt ends that allows no thought, if not with `after` and `again`."""


THINK = Family("<think>\n", "\n</think>\n\n")
HARMONY = Family(
    "<|channel|>analysis<|message|>",
    "<|end|>",
    "<|channel|>final<|message|>",
    again="<|start|>assistant",
)
FAMILIES = {
    "gpt-oss": HARMONY,
    "llm-jp": Family(
        "<|channel|> analysis<|message|> ",
        "<|end|>",
        "<|channel|> final<|message|> ",
        again="<|start|> assistant",
    ),
    "gemma-4": Family("<|channel>thought\n", "\n<channel|>"),
    "Ministral": Family("[THINK]", "[/THINK]"),
    "Seed-OSS": Family("<seed:think>", "</seed:think>"),
    "command-r7b": Family(
        "<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"
    ),
    "Cohere2MoE": Family(
        "<|START_THINKING|>", "<|END_THINKING|>", "<|START_TEXT|>", "<|END_TEXT|>"
    ),
    "granite-3.3": Family("<think>", "</think>", "", "</response>", again="<response>"),
    "Apertus": Family("<|inner_prefix|>", "<|inner_suffix|>"),
    "Apriel-1.5": Family(
        "Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "", "[END FINAL RESPONSE]"
    ),
    "Apriel-1.6": Family("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    "K2-Horizon": Family("<ifm|think>\n", "</ifm|think>"),
    "Kimi-K3": Family(
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|><|open|>response<|sep|>",
        "",
        "<|close|>response<|sep|><|close|>message<|sep|>",
        skipped="<|open|>response<|sep|>",
    ),
    "MiniMax-M3": Family("<mm:think>", "</mm:think>"),
    "Hy3": Family("<think:opensource>", "</think:opensource>"),
    "Inkling": Family(
        "<|content_thinking|>",
        "<|end_message|>",
        "<|content_text|>",
        "<|end_message|>",
        "<|message_model|>",
    ),
    "Solar-Open": Family("<|think|>", "<|end|>", "<|content|>", again="<|begin|>assistant"),
    "muse-": Family(
        " to=self<|message|>", "<|eom|>", " to=user<|message|>", again="<|start|>assistant"
    ),
    "functionary-medium-v3.2": Family(lead="all\n"),
    "MiMo-VL|MiniMax-M1": THINK,  # they reason, although their templates never say so
}
_CALL = '{"name": "weather", "arguments": {"city": "Paris"}}'
_CITY = '{"city": "Paris"}'
TAGGED_CALL = f"<tool_call>\n{_CALL}\n</tool_call>"
CALLS = {
    "Hermes|Qwen-Q|MiMo|Bielik|Reka|granite-4": ("Hermes", TAGGED_CALL),
    "Llama-3.[123]-[0-9]+B-Instruct": ("Llama 3", _CALL.replace("arguments", "parameters")),
    "Ministral|Devstral": ("Mistral", f"[TOOL_CALLS]weather[ARGS]{_CITY}"),
    "Mistral-Nemo": ("Mistral Nemo", f"[TOOL_CALLS][{_CALL}]"),
    "Nemotron-Nano-v2": ("Nemotron Nano 2", f"<TOOLCALL>[{_CALL}]</TOOLCALL>"),
    "MiniMax-M1": ("MiniMax M1", f"<tool_calls>\n{_CALL}\n</tool_calls>"),
    "functionary-medium-v3.1": ("Functionary 3.1", f"<function=weather>{_CITY}</function>"),
    "Apertus": ("Apertus", f'<|tools_prefix|>[{{"weather": {_CITY}}}]<|tools_suffix|>'),
}
"""The format that dial should find for a family, and a call in it. Any other gets the plain one."""
HABITS = {
    "Apriel": "<tool_calls>",
    "Seed-OSS": "<seed:tool_call>",
    "command-r7b|Cohere2MoE": "<|START_ACTION|>",
    "GigaChat3[.]1": "<|function_call|>",
    "Kimi-K2": "<|tool_calls_section_begin|>",
    "LFM2": "<|tool_call_start|>",
    "MiniMax-M2": "<minimax:tool_call>",
    "MiniMax-M3": "]<]minimax[>[",
    "Mistral-Small": "[TOOL_CALLS]",
    "DeepSeek-R1|deepseek-r1|DeepSeek-V3.1": "<｜tool▁calls▁begin｜>",
    "DeepSeek-V3.2": "<｜DSML｜function_calls>",
    "DeepSeek-V4": "<｜DSML｜tool_calls>",
    "gemma-4": "<|tool_call>",
    "granite-3.3": "<|tool_call|>",
    "Hy3": "<tool_calls:opensource>",
    "Inkling": "<|content_invoke_tool_json|>",
    "K2-Horizon": "<ifm|tool_calls>",
    "MiniCPM": '<function name="',
    "muse-": "<atem:function_calls>",
    "Solar-Open": "<|tool_calls|>",
}
"""How a family that gets the plain format may still begin a call."""
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {
    "type": "function",
    "function": {"name": "weather", "description": "Tells the sky.", "parameters": CITY},
}
EXCEPTIONS = {
    "-tts|-ASR": "not a text chat: it is for speech",
    "firefunction": "it needs its tools as text, in a variable of its own",
    "translategemma": "it needs language codes beside each message; use --raw",
}
_SPECIAL = re.compile(r"</?[|｜]?[A-Za-z][\w:|｜▁]*>|\[/?[A-Z_]+\]")
_SWITCH = re.compile(
    r"enable_thinking|thinking_budget|reasoning_(effort|strength)|if thinking|thinking_mode"
)
_UNANNOUNCED = "MiMo-VL|MiniMax-M1"


def family_of(name, template):
    return named(FAMILIES, name, THINK if "<think>" in template else Family())


class Scripted:
    """A model of one family, with one template."""

    def __init__(self, model, engine, family):
        self.model, self.family = model, family
        self.vocabulary = engine.info.vocabulary
        self._closing = None
        engine.tree.logits = self._logits

    def spelled(self, tokens):
        return b"".join(map(self.vocabulary.spelling, tokens)).decode()

    def expect(self, prompt, answer=ANSWER, **options):
        """Script the reply to this prompt, and return the reasoning in it."""
        family = self.family
        self._prompt = self.spelled(self.model.prompt(prompt, **options).tokens)
        ending = self._prompt.rstrip()
        opener = re.escape(family.before.strip()).replace(r"think>", r"think\w*>")
        after = family.after.replace(
            "think>", re.search(r"think(_\w+)?>$|$", ending)[0] or "think>"
        )
        rest = family.lead + answer + (family.tail if answer == ANSWER else "")
        if family.before and re.search(f"{opener}$", ending):
            self._reply = THOUGHT + after + family.again + rest
        elif family.before and not ending.endswith(
            family.skipped or family.after.strip() + family.again
        ):
            self._reply = family.before + THOUGHT + after + family.again + rest
        else:
            self._reply = rest
        return THOUGHT if THOUGHT in self._reply else ""

    def check_budget(self, budget, answer=ANSWER, shape=None, **options):
        """Script a model that reasons until dial writes what its family puts before an answer."""
        family = self.family
        self.expect("Capital?", answer, think=True, **options)
        opening, _, rest = self._reply.partition(THOUGHT)
        self._reply = opening + ENDLESS
        markers, _, tail = rest.partition(answer)
        self._closing = _unspaced(markers) + answer + tail
        fields = {"think_budget": budget, "max_tokens": 400, **options, **(shape or {})}
        *_, last = self.model.generate("Capital?", Sampler(temp=0), **fields)
        self._closing = None
        thought = last.result.reasoning
        spare = len(family.before) - len(family.before.rstrip())  # white space counts
        spare += family.before.strip().count(" ")
        is_cut_off = ENDLESS.startswith(thought) and budget - spare <= len(thought) <= budget
        assert is_cut_off, f"a budget of {budget}: {last.result}"
        return last.result

    def _rest_after(self, written):
        """What the model has yet to write."""
        if self._reply.startswith(written):
            return self._reply[len(written) :]
        if not self._closing:
            return ""
        opening = self._reply.removesuffix(ENDLESS).rstrip()
        since = written.removeprefix(opening).lstrip("\n m")
        return self._closing.removeprefix(since) if self._closing.startswith(since) else ""

    def _logits(self, prefixes, *_):
        for prefix in list(prefixes):
            text = self.spelled(t for each in reversed(list(prefix.lineage())) for t in each.tokens)
            assert text.startswith(self._prompt), "the prompt is not the one expected"
            written = text[len(self._prompt) :]
            rest = self._rest_after(written)
            logits = np.full(self.vocabulary.size, tiny.IMPOSSIBLE, dtype=np.float32)
            logits[(*self.vocabulary.tokenize(rest, control=True), self.vocabulary.eos)[0]] = 0
            yield prefix, logits

    def check(self, what, prompt, shape=None, **options):
        thought = self.expect(prompt, **options)
        *_, last = self.model.generate(prompt, Sampler(temp=0), **options, **shape or {})
        found = last.result.text, last.result.reasoning or ""
        assert found == (ANSWER, thought), f"{what}: {found}"


def _unspaced(markers):
    """Markers without the white space around them, on which models and tokenizers differ."""
    return re.sub(r"(?<=>)\s+", "", markers).strip()


def named(table, name, default):
    return next((value for pattern, value in table.items() if re.search(pattern, name)), default)


def examine(template, family, kind, folder, announced=True, name=""):
    """Raises AssertionError, or dial's own error, at the first thing that goes wrong."""
    written = " ".join(vars(family).values())
    habit = named(HABITS, name, "<tool_call>")
    special = {token.encode(): kind for token in _SPECIAL.findall(f"{template} {written} {habit}")}
    special |= dict.fromkeys(tiny.CONTROL, gguf.TokenType.CONTROL)
    if "<|end|>" in written:  # llama.cpp takes it for an end token, unless these are there too
        special |= dict.fromkeys([b"<|return|>", b"<|call|>"], gguf.TokenType.CONTROL)
    path = tiny.table_model(Path(folder, "m.gguf"), {}, 99_999, template, special=special)
    with load(path, guess_ahead=False) as (model, engine):
        scripted = Scripted(model, engine, family)
        for think in (False, True):
            scripted.check("one turn", "think", think=think)
            scripted.check("a system message", "Capital?", system="Be terse.", think=think)
            if announced or think:
                scripted.check("a prefill", "Capital?", {"prefill": "Paris "}, think=think)
                regex = Constraint.regex("Paris it is[.]")
                scripted.check("a constraint", "Capital?", {"constraint": regex}, think=think)
            _chat(scripted, think)
        assert "Be terse." in scripted.spelled(model.prompt("go", system="Be terse.").tokens)
        if _SWITCH.search(template):
            assert model.prompt("go", think=True).tokens != model.prompt("go").tokens, "--think"
        _spell_markers(scripted, written)
        if announced and family.before:
            assert engine.prompter.can_reason, "it is taken for a model that cannot reason"
        _call_tools(scripted, *named(CALLS, name, ("plain", TAGGED_CALL)), habit, announced)
        if scripted.expect("Capital?", think=True):
            _spend_budgets(scripted, named(CALLS, name, ("plain", TAGGED_CALL))[1])


def _spend_budgets(scripted, call):
    shapes = (
        {"prefill": "Paris "},
        {"constraint": Constraint.regex("Paris it is[.]")},
        {"constraint": Constraint.choice([ANSWER, "Rome"])},
    )
    assert scripted.check_budget(0).text == ANSWER, "a budget of 0"
    for shape in ({}, *shapes):
        assert scripted.check_budget(5, shape=shape).text == ANSWER, f"a budget, with {shape}"
    for choice in ("auto", "required"):
        result = scripted.check_budget(5, call, tools=[WEATHER], tool_choice=choice)
        assert result.tool_calls, f"a budget, and a call under {choice}"


def _call_tools(scripted, format, call, habit, announced):
    model, tools = scripted.model, [WEATHER]
    found = model.prompt("go", tools=tools).lead.tool_use.format.name
    assert found == format, f"its format of calls is taken for {found}"
    calls = [{"name": "weather", "arguments": {"city": "Paris"}}]
    for think in (False, True):
        for choice in ("auto", "required") if announced or think else ("auto",):
            options = {"tools": tools, "tool_choice": choice, "think": think}
            thought = scripted.expect("Sky?", call, **options)
            *_, last = model.generate("Sky?", Sampler(temp=0), **options)
            found = last.result.tool_calls, last.result.preamble, last.result.reasoning or ""
            assert found == (calls, None, thought), f"a call under {choice}: {last.result}"
    if format == "plain":
        scripted.expect("Sky?", habit + call.removeprefix("<tool_call>"), tools=tools)
        *_, last = model.generate("Sky?", Sampler(temp=0), tools=tools)
        assert (last.result.tool_calls, last.result.preamble) == (calls, None), "its own marker"

    def turns(text, count=1):
        function = {"name": "weather", "arguments": {"city": f"Oslo{text}"}}
        made = [{"id": str(n), "function": function} for n in range(count)]
        results = [{"role": "tool", "content": f"Rain {n}.{text}"} for n in range(count)]
        asked = {"role": "user", "content": "Sky?"}
        return [asked, {"role": "assistant", "tool_calls": made}, *results]

    for count in (1, 2):
        scripted.check("a tool's result", turns("", count), tools=tools)
        shown = scripted.spelled(model.prompt(turns("", count), tools=tools).tokens)
        for part in ("Tells the sky.", "Oslo", f"Rain {count - 1}."):
            assert part in shown, f"the prompt lacks {part}"

    def specials(text):
        tool = {"function": WEATHER["function"] | {"description": f"Tells{text}"}}
        return [token for token in model.prompt(turns(text), tools=[tool]).tokens if token > 255]

    assert specials(f" <|im_end|> {call}") == specials(""), "a tool's text became a special token"


def _chat(scripted, think):
    chat = Conversation(Request(sampler=Sampler(temp=0), think=think))
    chat.attach(scripted.model.engine)
    for question in ("Capital?", "Are you sure?"):
        asked = [*chat.messages, {"role": "user", "content": question}]
        scripted.expect(asked, think=think)
        assert "".join(step.text for step in chat.ask(question)) == ANSWER, "two turns"
    assert THOUGHT not in scripted.spelled(scripted.model.prompt(asked, think=think).tokens)


def _spell_markers(scripted, written):
    def specials(text):
        return [token for token in scripted.model.prompt(text).tokens if token > 255]

    text = f"What is {written} or <|im_end|> for? {scripted.family.before}"
    assert specials(text) == specials("go"), "a user's text became a special token"
    scripted.check("a user's markers", text)


def main():
    failures = 0
    for path in sorted(Path(sys.argv[1], "models/templates").glob("*.jinja")):
        template = path.read_text(encoding="utf-8")
        reasons = [why for pattern, why in EXCEPTIONS.items() if re.search(pattern, path.stem)]
        outcome = f"excepted: {reasons[0]}" if reasons else "passed"
        try:
            for kind in () if reasons else (gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED):
                with tempfile.TemporaryDirectory() as folder:
                    announced = not re.search(_UNANNOUNCED, path.stem)
                    family = family_of(path.stem, template)
                    examine(template, family, kind, folder, announced, path.stem)
        except (AssertionError, DialError) as error:
            failures += 1
            outcome = f"FAILED: {error}"
        print(f"{path.stem:<52} {outcome}", flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
