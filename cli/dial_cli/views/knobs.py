"""Sampler settings as short plain text."""

from collections.abc import Sequence
from typing import Any

from dial.request.request import Request
from dial.sampling.sampler import Sampler
from dial.sampling.settings import CUTS_OFF, label
from dial_cli.views.spelling import piece


def setting(name: str, value: Any) -> str:
    if name == "bias":
        return "bias " + ", ".join(f"{piece(str(t))} {x:+g}" for t, x in value.items())
    if name.endswith("window") and value >= 2**31:
        return f"{label(name)} all"
    if isinstance(value, bool):
        return label(name)
    if isinstance(value, str):
        return f"{label(name)} {value}"
    return f"{'T' if name == 'temp' else label(name)} {value:g}"


def settings(sampler: Sampler) -> str:
    return shared([sampler])


def cuts(sampler: Sampler) -> str:
    names = [setting(name, value) for name, value in sampler.in_force().items() if name in CUTS_OFF]
    return setting("temp", 0) if sampler.is_greedy and not sampler.temp_last else ", ".join(names)


def varying(samplers: Sequence[Sampler]) -> list[str]:
    """The names of the settings in which these samplers differ."""
    names = dict.fromkeys(name for sampler in samplers for name in sampler.stated())
    return [name for name in names if len({getattr(each, name) for each in samplers}) > 1]


def shared(samplers: Sequence[Sampler]) -> str:
    """The settings that all have in common. It always names the cut."""
    differ = varying(samplers)
    common = {name: v for name, v in samplers[0].in_force().items() if name not in differ}
    uncut = [] if CUTS_OFF.keys() & {*common, *differ} else ["no cut"]
    return " · ".join([*(setting(name, value) for name, value in common.items()), *uncut])


def headings(samplers: Sequence[Sampler]) -> list[str]:
    """Name each sampler by the settings in which they differ."""
    names = varying(samplers) or ["temp"]
    return [" · ".join(setting(name, value_of(each, name)) for name in names) for each in samplers]


def value_of(sampler: Sampler, name: str) -> Any:
    return dict(sampler.bias) if name == "bias" else getattr(sampler, name)


def with_seed(request: Request) -> str:
    """The settings and the seed: what it takes to write the same text again."""
    raw = ["raw"] if request.raw else []
    return " · ".join([settings(request.sampler), *raw, f"seed {request.seed}"])
