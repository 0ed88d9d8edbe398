"""How well claims agree with the truth."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dial.jsonio import Json

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
_BINS = 10


class Bin(NamedTuple):
    """The answers whose claims fall in one tenth of the range."""

    claimed: float
    accuracy: float
    cases: int


@dataclass(frozen=True)
class Claims:
    """For each answer: the chance that it was said to have of being right, and whether it was."""

    chances: Floats
    passed: Flags

    @property
    def accuracy(self) -> float:
        return float(self.passed.mean())

    @property
    def claimed(self) -> float:
        return float(self.chances.mean())

    @property
    def bins(self) -> list[Bin]:
        places = np.minimum(self.chances * _BINS, _BINS - 1).astype(int)
        members = [places == place for place in np.unique(places)]
        parts = [Claims(self.chances[each], self.passed[each]) for each in members]
        return [Bin(part.claimed, part.accuracy, len(part.passed)) for part in parts]

    @property
    def calibration_error(self) -> float:
        """The mean gap between a bin's claim and its accuracy: the expected calibration error."""
        gaps = [abs(each.claimed - each.accuracy) * each.cases for each in self.bins]
        return sum(gaps) / len(self.passed)

    def to_json(self) -> Json:
        names = ("accuracy", "claimed", "calibration_error")
        return {name: getattr(self, name) for name in names}


def auroc(scores: Floats, passed: Flags) -> float | None:
    """The chance that a right answer scores above a wrong one. None if either kind is missing."""
    wrong = np.sort(scores[~passed])
    right = scores[passed]
    if not len(wrong) or not len(right):
        return None
    below = np.searchsorted(wrong, right, "left")
    tied = np.searchsorted(wrong, right, "right") - below
    return float((below + tied / 2).mean() / len(wrong))


def beats_chance(area: float, passed: Flags) -> bool:
    """Whether an AUROC is above a half, by a one-sided Mann-Whitney test at 5%."""
    right = np.count_nonzero(passed)
    wrong = len(passed) - right
    spread = math.sqrt((len(passed) + 1) / (12 * right * wrong))
    return area > 0.5 + 1.645 * spread
