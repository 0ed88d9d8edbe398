"""The settings that a model's makers recommend."""

from collections.abc import Callable

from dial.sampling.settings import SETTINGS

_RECOMMENDED = {
    "temp": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "xtc_probability": "xtc",
    "xtc_threshold": "xtc_threshold",
    "penalty_repeat": "repeat_penalty",
    "penalty_last_n": "penalty_window",
}


def recommended(metadata: Callable[[str], str | None]) -> dict[str, float]:
    """The settings that a model file lists under `general.sampling`."""
    found = {}
    for key, name in _RECOMMENDED.items():
        if (value := metadata(f"general.sampling.{key}")) is not None:
            negative = 2**31 if name == "penalty_window" else 0  # "the whole text", and "off"
            found[name] = SETTINGS[name].parse(negative if value.startswith("-") else value)
    return found
