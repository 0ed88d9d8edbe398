"""Which setting did best, and which may be as good. They share dice, so they are paired."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from dial.studies import inference, measures

Outcomes = Mapping[int, Mapping[int, bool]]
"""Whether each sample passed, by its case and then its number."""


@dataclass(frozen=True, eq=False)
class Passes:
    """How one setting fared."""

    outcomes: Outcomes
    several: bool
    """With several prompts, a prompt is the unit of evidence. With one, a sample is."""
    frozen: bool
    """Whether it rolls no dice."""
    tries: int = 1
    """It is ranked by the chance that one of so many samples passes."""

    @cached_property
    def count(self) -> int:
        return sum(sum(case.values()) for case in self.outcomes.values())

    @cached_property
    def rate(self) -> float:
        return self.at(1)

    @cached_property
    def merit(self) -> float:
        return round(self.at(self.tries), 12)

    @property
    def exact(self) -> bool:
        return self.frozen and not self.several

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """For the pass rate, unless that is exact."""
        return None if self.exact else inference.interval(self._units(1).values())

    @cached_property
    def units(self) -> dict[int, float]:
        """The scores on which it is compared."""
        return self._units(self.tries)

    def at(self, k: int) -> float:
        return fmean(self._by_case(k).values())

    def _by_case(self, k: int) -> dict[int, float]:
        return {
            case: measures.pass_at(k, sum(each.values()), len(each))
            for case, each in self.outcomes.items()
        }

    def _units(self, k: int) -> dict[int, float]:
        if self.several:
            return self._by_case(k)
        (samples,) = self.outcomes.values()  # pass@k then rises with the pass rate, whatever k is
        return {number: float(passed) for number, passed in samples.items()}

    def beats(self, other: "Passes", units: Collection[int], risk: float = inference.RISK) -> bool:
        """Whether these units show this setting to be the better one."""
        if self.merit <= other.merit:
            return False
        if self.exact or other.exact:  # one rate is 0 or 1, and a sample shows the other is not
            return True
        return inference.is_ahead((self.units[unit] - other.units[unit] for unit in units), risk)


def best(candidates: Sequence[Passes]) -> Passes | None:
    """The first among equals. None if nothing passed."""
    return max(
        (each for each in candidates if each.merit), key=lambda each: each.merit, default=None
    )
