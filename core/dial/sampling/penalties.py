"""The stages that discourage repeats. Each returns some tokens, and their new logits."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dial.sampling.cuts import Places, Scores

_MAX_LOG_PENALTY = 60  # leaves room in float32 for the largest multiplier


def repetition(
    scores: Scores, recent: Sequence[int], repeat: float, frequency: float, presence: float
) -> tuple[Places, Scores]:
    """Scale each recent token's logit down by `repeat`, then subtract the other two."""
    ids, counts = np.unique(np.asarray(recent, dtype=np.intp), return_counts=True)
    seen = scores[ids]
    return ids, np.where(seen > 0, seen / repeat, seen * repeat) - (counts * frequency + presence)


def dry(
    scores: Scores,
    recent: Sequence[int],
    multiplier: float,
    base: float,
    length: int,
    is_breaker: Callable[[int], bool],
) -> tuple[Places, Scores]:
    """Subtract multiplier * base^(L - length) where a token would extend a repeat L long."""
    backwards = recent[::-1]
    repeats = list(_repeats(backwards))
    reach = max((size for _, size in repeats), default=0)
    reach = next((back for back in range(reach) if is_breaker(backwards[back])), reach)
    longest: dict[int, int] = {}
    for token, size in repeats:
        if min(size, reach) >= max(length, longest.get(token, 0)) and not is_breaker(token):
            longest[token] = min(size, reach)
    ids = np.array(list(longest), dtype=np.intp)
    logs = (np.array(list(longest.values())) - length) * math.log(base)
    return ids, scores[ids] - multiplier * np.exp(np.minimum(logs, _MAX_LOG_PENALTY))


def _repeats(backwards: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each earlier place where the text's ending occurred: the next token, and the length.

    This is the Z algorithm, which is linear, visiting only the places where the last token is.
    """
    tokens = np.asarray(backwards)
    sizes: dict[int, int] = {}
    left = right = 0
    for start in np.flatnonzero(tokens == tokens[:1])[1:].tolist():
        size = min(sizes[start - left], right - start) if start < right else 0
        while start + size < len(backwards) and backwards[size] == backwards[start + size]:
            size += 1
        sizes[start] = size
        if start + size > right:
            left, right = start, start + size
        yield backwards[start - 1], size
