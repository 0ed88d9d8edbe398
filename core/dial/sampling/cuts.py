"""The stages that cut. Each takes finite logits and returns the places of those that it keeps.

Places come back in rising order, and among equal logits the earliest are kept.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating[Any]]
Places = NDArray[np.intp]

TOLERANCE = 1e-6  # a mass this close to its target has reached it
_SLACK = 1.07  # a ceiling is at most this many times the weight
UNDERFLOW = -745.133  # below this, exp() is 0 in float64


def log_weights(scores: Scores, temp: float) -> NDArray[np.float64]:
    """The logarithm of each token's odds against the favourite."""
    logs = scores.astype(np.float64)
    logs -= logs.max()
    with np.errstate(over="ignore"):
        logs /= temp
    return logs


def rough_weights(scores: Scores, temp: float) -> Scores:
    """Each token's odds against the favourite, at the logits' own precision: quick, for sums."""
    logs = _rough_logs(scores, temp)
    return np.exp(logs, out=logs)


def _ceilings(scores: Scores, temp: float) -> NDArray[np.float32]:
    """Each token's weight or up to 6.2% more, several times quicker than exp().

    A float's bits, read as an integer, are nearly its scaled logarithm (Schraudolph, 1999).
    """
    bits = _rough_logs(scores, temp, unit=2**23 / math.log(2))
    bits += 127 * 2**23
    return bits.astype(np.int32).view(np.float32)


def _rough_logs(scores: Scores, temp: float, unit: float = 1) -> Scores:
    logs: Scores = scores - scores.max()
    with np.errstate(over="ignore"):
        logs *= min(max(unit / temp, 1e-37), 1e37)
    return logs.clip(-80 * unit, 0, out=logs)  # denormal weights would be many times slower


def _sum(weights: Scores) -> float:
    return float(np.einsum("i->", weights))  # twice as quick as sum(), and less exact


def softmax(scores: Scores, temp: float) -> NDArray[np.float64]:
    weights = np.exp(log_weights(scores, temp))
    weights /= weights.sum()
    return weights


def top_n_sigma(scores: Scores, n: float) -> Places:
    """Keep logits within `n` standard deviations of the best."""
    with np.errstate(over="ignore"):
        return _within(scores, n * float(scores.std()))


def top_k(scores: Scores, k: int) -> Places:
    """Keep the `k` likeliest."""
    if k >= len(scores):
        return np.arange(len(scores))
    # The k-th best of any sample is no better than the k-th best of all, so it rules most out.
    sample = scores[:: max(1, math.isqrt(len(scores) // k))]
    head = np.flatnonzero(scores >= np.partition(sample, -k)[-k])
    return head[_first(scores[head], k, np.partition(scores[head], -k)[-k])]


def typical(scores: Scores, temp: float, mass: float) -> Places:
    """Keep the tokens whose surprise is nearest the entropy, until they exceed `mass`."""
    probs = rough_weights(scores, temp)
    probs /= probs.sum()
    logs = np.log(probs)
    distance = np.abs(logs - (probs * logs).sum())
    for radius in (1, 2, 4, 8, math.inf):  # sort no more than is needed
        near = np.flatnonzero(distance <= radius)
        if probs[near].sum() > mass + TOLERANCE:
            break
    order = near[np.argsort(distance[near], kind="stable")]
    running = np.cumsum(probs[order], dtype=np.float64)
    return np.sort(order[: np.searchsorted(running, mass, side="right") + 1])


def top_p(scores: Scores, temp: float, mass: float) -> Places:
    """Keep the fewest of the likeliest tokens that together hold `mass`."""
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
    return head[_first(leaders, kept, ranked[kept - 1])]


def min_p(scores: Scores, temp: float, floor: float) -> Places:
    """Keep tokens at least `floor` times as likely as the favourite."""
    return _within(scores, -temp * (math.log(floor) + math.log1p(-TOLERANCE)))


def xtc(scores: Scores, temp: float, threshold: float) -> Places:
    """Cut every token that is at least `threshold` likely, except the least likely of them."""
    cut = softmax(scores, temp) >= threshold
    top = np.flatnonzero(cut)[::-1]
    if len(top):
        cut[top[scores[top].argmin()]] = False
    return np.flatnonzero(~cut)


def possible(scores: Scores, temp: float) -> Places:
    """Keep the tokens that the temperature leaves any chance at all."""
    return _within(scores, -temp * UNDERFLOW) if temp else np.array([scores.argmax()])


def _within(scores: Scores, gap: float) -> Places:
    return np.flatnonzero(scores >= np.float64(scores.max()) - gap)


def _first(scores: Scores, count: int, lowest: float) -> NDArray[np.bool_]:
    """Mark the best `count` scores, given the lowest of them."""
    keep = scores >= lowest
    if extra := np.count_nonzero(keep) - count:
        keep[np.flatnonzero(scores == lowest)[-extra:]] = False
    return keep
