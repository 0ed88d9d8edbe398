"""Settings, numbers and tokens as short plain text."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from dial.engine.run import Result
from dial.sampling.sampler import Sampler, label

_MARKS = {" ": "·", "\n": "↵", "\t": "⇥"}
_CUTS = {"top_p", "top_k", "min_p", "typical", "top_n_sigma", "xtc"}
ENDINGS = {"end": "ended", "stop": "stopped", "length": "hit the limit", "context": "context full"}


def piece(text: str) -> str:
    """A token, with every character visible."""
    shown = "".join(_MARKS.get(c, c if c.isprintable() else ascii(c)[1:-1]) for c in text)
    return "◌" + shown if shown and unicodedata.category(shown[0])[0] == "M" else shown or "∅"


def one_line(text: str) -> str:
    return "".join(c if c == " " or c.isprintable() else piece(c) for c in text) or "(empty)"


def percent(p: float) -> str:
    if 0 < p < 0.0005:
        return "<0.1%"
    return "100%" if p >= 0.9995 else f"{p:.1%}"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def setting(name: str, value: Any) -> str:
    if name == "bias":
        return "bias " + ", ".join(f"{piece(str(t))} {x:+g}" for t, x in value.items())
    if isinstance(value, bool):
        return label(name)
    return f"{'T' if name == 'temp' else label(name)} {value:g}"


def settings(sampler: Sampler) -> str:
    return shared([sampler])


def cuts(sampler: Sampler) -> str:
    names = [setting(name, value) for name, value in sampler.in_force().items() if name in _CUTS]
    return setting("temp", 0) if sampler.temp == 0 else ", ".join(names)


def varying(samplers: Sequence[Sampler]) -> list[str]:
    names = dict.fromkeys(name for sampler in samplers for name in sampler.to_json())
    return [name for name in names if len({getattr(each, name) for each in samplers}) > 1]


def shared(samplers: Sequence[Sampler]) -> str:
    """The settings that all have in common. It always names the cut."""
    differ = varying(samplers)
    common = {name: v for name, v in samplers[0].in_force().items() if name not in differ}
    uncut = [] if _CUTS & {*common, *differ} else ["no cut"]
    return " · ".join([*(setting(name, value) for name, value in common.items()), *uncut])


def headings(samplers: Sequence[Sampler]) -> list[str]:
    """What sets each apart from the others."""
    names = varying(samplers) or ["temp"]
    return [" · ".join(setting(name, value_of(each, name)) for name in names) for each in samplers]


def value_of(sampler: Sampler, name: str) -> Any:
    return dict(sampler.bias) if name == "bias" else getattr(sampler, name)


def limit_reached(result: Result) -> str | None:
    tokens = len(result.ids)
    if result.finish == "length":
        return f"stopped at the limit of {count(tokens, 'token')}; -n raises it."
    if result.finish == "context":
        return f"the context is full at {result.prompt_tokens + tokens:,} tokens; see --ctx."
    return None


def limits_reached(results: Sequence[Result]) -> str | None:
    if cut := sum(result.cut_short for result in results):
        full = any(result.finish == "context" for result in results)
        cause = "the token limit (-n) or the context (--ctx)" if full else "the token limit (-n)"
        return f"{cause} cut short {cut:,} of {count(len(results), 'run')}."
    return None
