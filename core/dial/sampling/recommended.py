"""The settings that a model's makers recommend."""

from collections.abc import Callable, Mapping
from typing import Any

from dial.sampling.settings import SETTINGS, SPELLINGS

_KEYS = (
    "temp",
    "top_k",
    "top_p",
    "min_p",
    "xtc_probability",
    "xtc_threshold",
    "penalty_repeat",
    "penalty_last_n",
)


def recommended(
    metadata: Callable[[str], str | None], parameters: Mapping[str, Any]
) -> dict[str, float]:
    """Those that a model file lists under `general.sampling`, and then Ollama's `parameters`."""
    listed = {key: metadata(f"general.sampling.{key}") for key in _KEYS} | dict(parameters)
    named = {SPELLINGS.get(key, key): value for key, value in listed.items() if value is not None}
    return {name: SETTINGS[name].parse(value) for name, value in named.items() if name in SETTINGS}
