"""A preset as arguments for llama.cpp's programs."""

import math

from dial import jsonio
from dial.request.exports.common import (
    Exported,
    LocalModel,
    adapter_path,
    number,
    schema_of,
    setting,
    token_limit,
    unsupported,
)
from dial.request.presets import Preset
from dial.sampling.sampler import Sampler

_FLAGS = {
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
_ALWAYS = ("temp", "top_k", "top_p", "min_p", "repeat_penalty", "xtc")
"""Given even at their defaults, since a GGUF file may set them."""


def export(preset: Preset, found: LocalModel) -> Exported:
    """Export as arguments for llama-completion."""
    sampler, options = preset.sampler, preset.options
    truncation = "top_k;typ_p;top_p;min_p;xtc"
    order = f"{truncation};temperature" if sampler.temp_last else f"temperature;{truncation}"
    words = ["-m", found.path] if found.path else []
    words += _adapter(preset, found)
    words += ["--samplers", f"penalties;dry;top_n_sigma;{order}", "--mirostat", "0"]
    for name in dict.fromkeys([*_ALWAYS, *sampler.stated()]):
        if name in _FLAGS:
            words += [_FLAGS[name], number(setting(preset, name))]
    for token, amount in (found.bias or {}).items():
        words += ["--logit-bias", f"{token}{amount:+}"]
    words += ["-n", str(token_limit(preset))]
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
    lacks = unsupported(preset, supported, "lora lora_scale think_budget", *_FLAGS)
    fields = preset.to_fields()
    if "schema" in fields:
        words += ["--json-schema", jsonio.dumps(schema_of(preset))]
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
    return Exported(words, lacks, _notes(words))


def _adapter(preset: Preset, found: LocalModel) -> list[str]:
    """The arguments for the adapter. llama.cpp reads their values as a row of CSV."""
    path = adapter_path(preset) or found.adapter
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


def _notes(words: list[str]) -> list[str]:
    """Say which of llama.cpp's programs take these arguments."""
    if "-no-cnv" in words:
        return ["these arguments are for llama-completion; no other program takes -no-cnv."]
    note = (
        "these arguments are for llama-completion or llama-cli; only llama-cli obeys --reasoning."
    )
    if "--system-prompt" in words:
        note += " llama-server refuses --system-prompt, so send it that text as a message."
    return [note]
