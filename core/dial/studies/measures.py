"""The arithmetic of a sweep."""

import math
from collections.abc import Sequence

_Z = 1.959964  # 95% of a normal distribution lies within this many deviations


def loops(tokens: Sequence[int]) -> bool:
    """Whether it ends in a phrase of two tokens or more, three times over (Holtzman, 2019)."""
    return any(
        tokens[-1] == tokens[-1 - size] and tokens[-2 * size :] == tokens[-3 * size : -size]
        for size in range(2, len(tokens) // 3 + 1)
    )


def pass_at(k: int, passes: int, samples: int) -> float:
    """The chance that at least one of `k` samples passes (Chen, 2021)."""
    k = min(k, samples)
    return 1 - math.comb(samples - passes, k) / math.comb(samples, k)


def interval(passes: int, samples: int) -> tuple[float, float]:
    """Wilson's 95% interval for a pass rate."""
    centre = (passes + _Z**2 / 2) / (samples + _Z**2)
    spread = _Z * math.sqrt(passes * (samples - passes) / samples + _Z**2 / 4) / (samples + _Z**2)
    return max(0.0, centre - spread) if passes else 0.0, min(1.0, centre + spread)
