"""Export a preset for another tool. Each export turns off that tool's own default truncation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dial import defaults, files, jsonio
from dial.jsonio import Json
from dial.request import strict_schema
from dial.request.examples import as_messages
from dial.request.presets import Preset
from dial.sampling.sampler import Sampler
from dial.sampling.settings import label
from dial.text.messages import Message
from dial.text.narrowing import narrowed

_INT32_MAX = 2**31 - 1
_LONGEST_WINDOW = 2**17  # without `ctx`; llama.cpp allocates 8 bytes for each token of a window
_OPENAI_STOPS = 4
_PENALTIES = ("repeat_penalty", "frequency_penalty", "presence_penalty")
_QUALIFIERS = (
    "temp_last",
    "penalty_window",
    "xtc_threshold",
    "dynatemp_exp",
    "dry_base",
    "dry_length",
    "dry_window",
)
"""Settings that only adjust another one, so they are never reported as unsupported."""
_LLAMA_FLAGS = {
    "temp": "--temp",
    "top_k": "--top-k",
    "top_p": "--top-p",
    "min_p": "--min-p",
    "typical": "--typical",
    "top_n_sigma": "--top-nsigma",
    "xtc": "--xtc-probability",
    "xtc_threshold": "--xtc-threshold",
    "repeat_penalty": "--repeat-penalty",
    "frequency_penalty": "--frequency-penalty",
    "presence_penalty": "--presence-penalty",
    "penalty_window": "--repeat-last-n",
    "dry": "--dry-multiplier",
    "dry_base": "--dry-base",
    "dry_length": "--dry-allowed-length",
    "dry_window": "--dry-penalty-last-n",
    "dynatemp": "--dynatemp-range",
    "dynatemp_exp": "--dynatemp-exp",
}
_LLAMA_ALWAYS = ("temp", "top_k", "top_p", "min_p", "repeat_penalty", "xtc")
"""Given even at their defaults, since a GGUF file may set them."""


@dataclass(frozen=True)
class Exported:
    value: Any
    """Words for a command line, the text of a Modelfile, or JSON."""
    lacks: list[str]
    """What the tool cannot express."""
    notes: list[str] = field(default_factory=list)
    """What else a user must know or do, for the tool to write as dial does."""


@dataclass(frozen=True)
class LocalModel:
    """What is known of the preset's model, if it is downloaded."""

    path: str | None = None
    bias: Mapping[int, float] | None = None
    """The preset's logit bias, by token id."""
    adapter: str | None = None
    """The path of the adapter that comes with the model, if it has one."""


def llama_cpp(preset: Preset, found: LocalModel) -> Exported:
    """Export as arguments for llama-completion."""
    sampler, options = preset.sampler, preset.options
    truncation = "top_k;typ_p;top_p;min_p;xtc"
    order = f"{truncation};temperature" if sampler.temp_last else f"temperature;{truncation}"
    words = ["-m", found.path] if found.path else []
    words += _llama_adapter(preset, found)
    words += ["--samplers", f"penalties;dry;top_n_sigma;{order}", "--mirostat", "0"]
    for name in dict.fromkeys([*_LLAMA_ALWAYS, *sampler.stated()]):
        if name in _LLAMA_FLAGS:
            words += [_LLAMA_FLAGS[name], _number(_setting(preset, name))]
    for token, amount in (found.bias or {}).items():
        words += ["--logit-bias", f"{token}{amount:+}"]
    words += ["-n", str(_token_limit(preset))]
    words += ["--reasoning", "on" if options.get("think") else "off"]
    if "think_budget" in options:
        words += ["--reasoning-budget", str(options["think_budget"])]
    if preset.ctx:
        words += ["--ctx-size", str(preset.ctx)]
    if sampler.ignore_eos:
        words.append("--ignore-eos")
    if options.get("raw"):
        words.append("-no-cnv")
    if system := preset.request.system_message:
        words += ["--system-prompt", system]
    for stop in options.get("stop", ()):  # llama.cpp reads escapes here, and not in the above
        words += ["--reverse-prompt", stop.replace("\\", "\\\\")]

    supported = "bias ignore_eos ctx max_tokens think raw system stop schema grammar choice"
    lacks = _unsupported(preset, supported, "lora lora_scale think_budget", *_LLAMA_FLAGS)
    fields = preset.to_fields()
    if "schema" in fields:
        words += ["--json-schema", jsonio.dumps(_schema(preset))]
    elif fields.get("grammar"):
        words += ["--grammar", fields["grammar"]]
    elif "choice" in fields:
        labels = " | ".join(map(jsonio.dumps, fields["choice"]))
        words += ["--grammar", f"root ::= {labels}"]
        lacks.append("the odds of whole labels: its grammar picks token by token")
    if sampler.bias and found.bias is None:
        lacks.append("bias, until the model is downloaded")
    if "--lora-scaled" in words and words[words.index("--lora-scaled") + 1].count(":") > 1:
        lacks.append("lora-scale for a path with a colon in it; write the path without one")
    lacks += _removed_token_mismatch(sampler)
    return Exported(words, lacks, _llama_notes(words))


def _llama_adapter(preset: Preset, found: LocalModel) -> list[str]:
    """The arguments for the adapter. llama.cpp reads their values as a row of CSV."""
    path = _adapter_path(preset) or found.adapter
    if not path:
        return []
    scale = preset.request.lora_scale
    flag = "--lora" if scale == 1 else "--lora-scaled"
    value = path if scale == 1 else f"{path}:{scale:g}"
    if "," in value:
        value = '"{}"'.format(value.replace('"', '""'))
    return [flag, value]


def _removed_token_mismatch(sampler: Sampler) -> list[str]:
    """Warn of the stages that go wrong in llama.cpp once a token's probability has been set to 0.

    It leaves such tokens in its list until top-p or min-p drops them.
    """
    bans = sampler.ignore_eos or -math.inf in dict(sampler.bias).values()
    if not bans and not sampler.top_n_sigma:
        return []
    stages = []
    if sampler.typical < 1:
        stages.append("typical")
    are_dropped_first = sampler.temp_last and (sampler.top_p < 1 or sampler.min_p > 0)
    if sampler.dynatemp and not are_dropped_first:
        stages.append("dynatemp")
    return [
        f"{stage} beside top-n-sigma or a banned token: it still counts the tokens that those "
        "removed, so its odds differ"
        for stage in stages
    ]


def _llama_notes(words: list[str]) -> list[str]:
    """Say which of llama.cpp's programs take these arguments."""
    if "-no-cnv" in words:
        return ["these arguments are for llama-completion; no other program takes -no-cnv."]
    note = (
        "these arguments are for llama-completion or llama-cli; only llama-cli obeys --reasoning."
    )
    if "--system-prompt" in words:
        note += " llama-server refuses --system-prompt, so send it that text as a message."
    return [note]


def ollama(preset: Preset, found: LocalModel) -> Exported:
    """Export as the text of a Modelfile."""
    sampler, options = preset.sampler, preset.options
    supported = "temp top_k top_p min_p typical ctx max_tokens stop system examples think lora"
    lacks = _unsupported(preset, supported, *_PENALTIES)
    lacks += _order_mismatch(sampler, temp_last=True)
    parameters = {
        "temperature": sampler.temp,
        "top_k": sampler.top_k,
        "top_p": sampler.top_p,
        "min_p": _min_p(sampler, temp_last=True),
        **{name: getattr(sampler, name) for name in _PENALTIES},
        "repeat_last_n": _setting(preset, "penalty_window"),
        "num_predict": _token_limit(preset),
    }
    if sampler.typical < 1:
        parameters["typical_p"] = sampler.typical

    model = preset.model or defaults.MODEL
    source = model.removeprefix("ollama:") if model.startswith("ollama:") else found.path or model
    lines = [f"FROM {' '.join(source.splitlines())}"]
    if adapter := _adapter_path(preset):
        lines.append(f"ADAPTER {' '.join(adapter.splitlines())}")
    lines += [f"PARAMETER {name} {_number(value)}" for name, value in parameters.items()]
    if preset.ctx:
        lines.append(f"PARAMETER num_ctx {preset.ctx}")
    texts = [("stop", "PARAMETER stop", stop) for stop in options.get("stop", ())]
    if system := preset.request.system_message:
        texts.append(("system", "SYSTEM", system))
    for message in as_messages(preset.request.example_turns):
        texts.append(("example", f"MESSAGE {message['role']}", message["content"]))
    for name, command, text in texts:
        if '"""' in f'{text}"':  # it would close its own quotes
            lacks.append(f"the quotes in its {name} text, which is left out")
        elif name != "stop" or "\n" in text or '"' in text:
            lines.append(f'{command} """{text}"""')
        else:
            lines.append(f'{command} "{text}"')
    return Exported("".join(f"{line}\n" for line in lines), lacks, _ollama_notes(preset))


def _ollama_notes(preset: Preset) -> list[str]:
    """Say what a request must carry, because Ollama does not take it from the Modelfile."""
    sampler = preset.sampler
    sent = {"temperature": sampler.temp, "top_p": sampler.top_p}
    fields = " and ".join(f'"{name}": {_number(value)}' for name, value in sent.items())
    notes = [
        "Ollama's OpenAI routes (/v1) replace the Modelfile's temperature and top_p with 1, so "
        f"send {fields} in each request there."
    ]
    if preset.request.think:
        notes.append("Ollama reasons by default if the model can, as this preset does.")
    else:
        notes.append(
            'Ollama reasons by default if the model can, and this preset does not. Send "think": '
            'false, or "reasoning_effort": "none" to /v1, or give `ollama run` --think=false.'
        )
    return notes


def openai(preset: Preset, found: LocalModel) -> Exported:
    """Export as the body of a chat completion request."""
    sampler, options = preset.sampler, preset.options
    supported = (
        "temp top_p frequency_penalty presence_penalty max_tokens stop system schema examples"
    )
    lacks = _unsupported(preset, supported, "penalty_scope")
    lacks += _order_mismatch(sampler, temp_last=False)
    if sampler.temp > 2:
        lacks.append("a temperature above 2")
    for name in ("frequency_penalty", "presence_penalty"):
        if abs(getattr(sampler, name)) > 2:
            lacks.append(f"a {label(name)} outside -2 to 2, and refuses the request")
    if len(options.get("stop", ())) > _OPENAI_STOPS:
        lacks.append(f"more than {_OPENAI_STOPS} stop strings, and refuses the request")
    body: Json = {
        "temperature": sampler.temp,
        "top_p": sampler.top_p,
        "frequency_penalty": sampler.frequency_penalty,
        "presence_penalty": sampler.presence_penalty,
    }
    has_penalty = sampler.frequency_penalty or sampler.presence_penalty
    if has_penalty and sampler.penalty_scope == "window":
        lacks.append(
            "the penalties' window: it counts the whole answer, and not the prompt; sweep with "
            "--penalty-scope answer for an exact match"
        )
    if _token_limit(preset) > 0:
        body["max_completion_tokens"] = _token_limit(preset)
    if stop := options.get("stop"):
        body["stop"] = list(stop)
    schema = _schema(preset)
    if schema is not None:
        named: Json = {"name": "answer", "schema": schema}
        if obstacles := strict_schema.obstacles(schema):
            lacks.append(
                f"{', '.join(obstacles)} in a strict schema, so strict is left out, and an answer "
                "may not fit the schema"
            )
        else:
            named["strict"] = True
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    messages: list[Message] = []
    if system := preset.request.system_message:
        messages.append({"role": "system", "content": system})
    messages += as_messages(preset.request.example_turns)
    if messages:
        body["messages"] = messages
    return Exported(body, lacks)


def transformers(preset: Preset, found: LocalModel) -> Exported:
    """Export as the keywords of a `GenerationConfig`."""
    sampler = preset.sampler
    lacks = _unsupported(preset, "temp top_k top_p min_p typical repeat_penalty max_tokens stop")
    lacks += _order_mismatch(sampler, temp_last=False)
    body: Json = {"do_sample": bool(sampler.temp), "repetition_penalty": sampler.repeat_penalty}
    if sampler.temp:
        body |= {"temperature": sampler.temp, "top_k": sampler.top_k, "top_p": sampler.top_p}
        body |= {"typical_p": sampler.typical, "min_p": _min_p(sampler, temp_last=False)}
    if sampler.temp and sampler.typical < 1 and (sampler.top_p < 1 or sampler.min_p):
        lacks.append("typical before top-p and min-p")
    if sampler.repeat_penalty != 1 and sampler.penalty_window < _INT32_MAX:
        lacks.append("penalty-window: it penalises the whole text")
    if _token_limit(preset) > 0:
        body["max_new_tokens"] = _token_limit(preset)
    if stop := preset.options.get("stop"):
        body["stop_strings"] = list(stop)
    return Exported(body, lacks)


TOOLS: dict[str, Callable[[Preset, LocalModel], Exported]] = {
    "llama.cpp": llama_cpp,
    "ollama": ollama,
    "openai": openai,
    "transformers": transformers,
}


def _unsupported(preset: Preset, *supported: str) -> list[str]:
    """What the preset sets and the tool has no name for. `supported` is names between spaces."""
    names = [*preset.sampler.in_force(), *preset.to_fields()]
    if not preset.lora and "lora" in names:  # an empty one names no adapter
        names.remove("lora")
    if preset.calibration:
        names.append("calibration")
    known = {*" ".join(supported).split(), *_QUALIFIERS, "model", "extract", "vote_by", "shots"}
    return [label(name) for name in names if name not in known]


def _order_mismatch(sampler: Sampler, temp_last: bool) -> list[str]:
    """Warn if the tool applies the temperature on the other side of top-p or typical.

    Other tokens are then kept. `temp_last` is the tool's order.
    """
    moved = [label(name) for name in ("top_p", "typical") if getattr(sampler, name) < 1]
    if sampler.temp_last == temp_last or sampler.temp in (0, 1) or not moved:
        return []
    side, cure = ("before", "with") if temp_last else ("after", "without")
    return [
        f"the temperature {side} {' and '.join(moved)}, so other tokens are kept; sweep {cure} "
        f"--temp-last for an exact match"
    ]


def _min_p(sampler: Sampler, temp_last: bool) -> float:
    """The min-p that keeps the same tokens in the tool's order, which `temp_last` gives."""
    if sampler.temp_last == temp_last or not 0 < sampler.temp < math.inf or not sampler.min_p:
        return sampler.min_p
    return math.pow(sampler.min_p, sampler.temp if temp_last else 1 / sampler.temp)


def _setting(preset: Preset, name: str) -> float:
    """A setting of the sampler. A window is cut to the context, beyond which it counts nothing."""
    value: float = getattr(preset.sampler, name)
    if name in ("penalty_window", "dry_window"):
        return min(value, preset.ctx or _LONGEST_WINDOW)
    return value


def _adapter_path(preset: Preset) -> str | None:
    return str(files.expanded(preset.lora).absolute()) if preset.lora else None


def _token_limit(preset: Preset) -> int:
    limit = preset.options.get("max_tokens", defaults.TOKENS)
    return -1 if limit == defaults.NO_LIMIT else limit


def _schema(preset: Preset) -> Json | None:
    text = preset.to_fields().get("schema")
    return narrowed(jsonio.loads(text, "the schema")) if text else None


def _number(value: float) -> str:
    """Write a number so that it fits a 32-bit integer or float."""
    return str(min(value, _INT32_MAX)) if isinstance(value, int) else f"{min(value, 1e30):.9g}"
