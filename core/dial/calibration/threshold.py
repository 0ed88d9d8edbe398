"""The confidence above which answers can be kept, with a promise on their error.

This is "learn then test" (Angelopoulos et al., 2021). Each candidate threshold gets an exact
binomial test of the claim that its error is too high. The candidates are tried from the strictest
down. A few starting points each get a part of the risk, and a test that succeeds hands its part on
to the next, as in the fallback procedure.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

_STARTS = (0.1, 0.2, 0.3, 0.45, 0.65, 1.0)  # as shares of the cases
_STEPS = 50


@dataclass(frozen=True)
class Ranking:
    """What each possible threshold keeps, from the highest down. Equal scores go together."""

    scores: NDArray[np.float64]
    kept: NDArray[np.intp]
    wrong: NDArray[np.intp]

    @staticmethod
    def of(scores: NDArray[np.float64], passed: NDArray[np.bool_]) -> "Ranking":
        distinct, place, counts = np.unique(-scores, return_inverse=True, return_counts=True)
        wrong = np.bincount(place[~passed], minlength=len(distinct))
        return Ranking(-distinct, np.cumsum(counts), np.cumsum(wrong))

    def times(self, factor: float) -> "Ranking":
        """The ranking that this many times the cases would give, if they were just like these."""
        kept = np.floor(self.kept * factor).astype(np.intp)
        return Ranking(self.scores, kept, np.ceil(self.wrong * factor).astype(np.intp))

    def lowest_safe(self, max_error: float, risk: float) -> int | None:
        """The index of the lowest threshold whose error is shown to be at most `max_error`."""
        if not len(self.kept):
            return None
        starts = self._starts(max_error, risk)
        steps = self._reaching(np.linspace(0, self.kept[-1], _STEPS + 1))
        lowest = None
        allowed = 0.0
        for index in sorted({*starts, *steps}):
            allowed += risk * starts.count(index) / len(starts)
            if allowed and bdtr(self.wrong[index], self.kept[index], max_error) <= allowed:
                lowest = index
            else:
                allowed = 0
        return lowest

    def _starts(self, max_error: float, risk: float) -> list[int]:
        """The starting points, less those that keep too few to succeed even with none wrong."""
        counts = [share * self.kept[-1] for share in _STARTS]
        while len(counts) > 1 and counts[0] < fewest_cases(max_error, risk / len(counts)):
            del counts[0]
        return self._reaching(np.array(counts))

    def _reaching(self, counts: NDArray[np.float64]) -> list[int]:
        """For each count, the first threshold that keeps at least so many."""
        return list(np.searchsorted(self.kept, counts).tolist())


def fewest_cases(max_error: float, risk: float) -> int:
    """How many kept cases it takes, with none of them wrong, to make the promise."""
    return math.ceil(math.log(risk) / math.log1p(-max_error))
