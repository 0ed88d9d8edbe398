"""Numbers as short plain text."""

from dial.models.inspect import amount

size = amount


def percent(p: float) -> str:
    if 0 < p < 0.0005:
        return "<0.1%"
    return "100%" if p >= 0.9995 else f"{p:.1%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
