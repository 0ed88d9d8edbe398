"""Top-p without sorting the vocabulary. `cuts.top_p` is the plain form that it must equal."""

import math

import numpy as np
from numpy.typing import NDArray

from dial.sampling.cuts import (
    TOLERANCE,
    Places,
    Scores,
    log_weights,
    mark_best,
    rough_logs,
    rough_weights,
)

_SLACK = 1.07  # a ceiling is at most this many times the weight


def top_p(scores: Scores, temp: float, mass: float) -> Places:
    ceilings = _ceilings(scores, temp)
    # Tokens lighter than this hold less than 1 - mass between them, so they need no sorting.
    head = (ceilings >= (1 - mass) * _sum(ceilings) / _SLACK / len(scores)).nonzero()[0]
    leaders = scores[head]
    ranked = np.sort(leaders)[::-1]
    running = np.exp(log_weights(ranked, temp)).cumsum()

    def count(tail: float) -> int:
        return min(
            int(running.searchsorted((mass - TOLERANCE) * (running[-1] + tail))) + 1, len(head)
        )

    # The others matter only as a sum, and mostly its bounds settle the count.
    ceilings[head] = 0
    tail = _sum(ceilings)
    if (kept := count(tail * 1.001)) != count(tail / _SLACK):
        weights = rough_weights(scores, temp)
        weights[head] = 0
        kept = count(float(weights.sum()))
    return head[mark_best(leaders, kept, ranked[kept - 1])]


def _ceilings(scores: Scores, temp: float) -> NDArray[np.float32]:
    """Each token's weight or up to 6.2% more, several times quicker than exp().

    A float's bits, read as an integer, are nearly its scaled logarithm (Schraudolph, 1999).
    """
    bits = rough_logs(scores, temp, unit=2**23 / math.log(2))
    bits += 127 * 2**23
    return bits.astype(np.int32).view(np.float32)


def _sum(weights: Scores) -> float:
    return float(np.einsum("i->", weights))  # twice as quick as sum(), and less exact
