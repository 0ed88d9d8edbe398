"""What the exports share: their result, and a preset's values as other tools take them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dial import defaults, files, jsonio
from dial.jsonio import Json
from dial.request.presets import Preset
from dial.sampling.sampler import Sampler
from dial.sampling.settings import label
from dial.text.narrowing import narrowed

INT32_MAX = 2**31 - 1
_LONGEST_WINDOW = 2**17  # without `ctx`; llama.cpp allocates 8 bytes for each token of a window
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


def unsupported(preset: Preset, *supported: str) -> list[str]:
    """What the preset sets and the tool has no name for. `supported` is names between spaces."""
    names = [*preset.sampler.in_force(), *preset.to_fields()]
    if not preset.lora and "lora" in names:  # an empty one names no adapter
        names.remove("lora")
    if preset.calibration:
        names.append("calibration")
    known = {*" ".join(supported).split(), *_QUALIFIERS, "model", "extract", "vote_by", "shots"}
    return [label(name) for name in names if name not in known]


def order_mismatch(sampler: Sampler, temp_last: bool) -> list[str]:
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


def min_p_for(sampler: Sampler, temp_last: bool) -> float:
    """The min-p that keeps the same tokens in the tool's order, which `temp_last` gives."""
    if sampler.temp_last == temp_last or not 0 < sampler.temp < math.inf or not sampler.min_p:
        return sampler.min_p
    return math.pow(sampler.min_p, sampler.temp if temp_last else 1 / sampler.temp)


def setting(preset: Preset, name: str) -> float:
    """A setting of the sampler. A window is cut to the context, beyond which it counts nothing."""
    value: float = getattr(preset.sampler, name)
    if name in ("penalty_window", "dry_window"):
        return min(value, preset.ctx or _LONGEST_WINDOW)
    return value


def adapter_path(preset: Preset) -> str | None:
    return str(files.expanded(preset.lora).absolute()) if preset.lora else None


def token_limit(preset: Preset) -> int:
    limit = preset.options.get("max_tokens", defaults.TOKENS)
    return -1 if limit == defaults.NO_LIMIT else limit


def schema_of(preset: Preset) -> Json | None:
    text = preset.to_fields().get("schema")
    return narrowed(jsonio.loads(text, "the schema")) if text else None


def number(value: float) -> str:
    """Write a number so that it fits a 32-bit integer or float."""
    return str(min(value, INT32_MAX)) if isinstance(value, int) else f"{min(value, 1e30):.9g}"
