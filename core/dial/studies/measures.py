"""What a sweep measures in its samples."""

import math
from collections.abc import Sequence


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
