"""How often a row passed, and whether it beat another. Rows share seeds, so the test is paired."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

from dial.judges.voting import majority
from dial.request.request import Request
from dial.studies import inference, measures
from dial.studies.plan import Plan
from dial.studies.samples import Sample


class PassRate:
    """A row's pass rate, and the verdicts behind it.

    With a `vote` above 1, each group of that many samples has one verdict: its majority answer's.
    """

    def __init__(self, plan: Plan, request: Request, samples: Sequence[Sample], vote: int) -> None:
        self._plan, self._vote = plan, vote
        self.exact = request.sampler.is_greedy and not plan.has_several_cases
        """Whether the rate is certain: there is one prompt, and decoding is greedy."""
        groups = defaultdict(list)
        for sample in samples:
            groups[sample.place.case, sample.place.number // vote].append(sample)
        self.deciders: list[Sample] = []
        """The samples whose verdicts count: each one, or in a vote each winner."""
        self._by_case: dict[int, list[bool]] = defaultdict(list)
        self._by_unit: dict[int, list[bool]] = defaultdict(list)
        for group in groups.values():
            if len(group) != vote:  # an incomplete vote
                continue
            index = 0
            if vote > 1:
                index, _ = majority([each.answer for each in group], request.vote_by)
            winner = group[index]
            self.deciders.append(winner)
            self._by_case[winner.place.case].append(bool(winner.passed))
            self._by_unit[winner.place.unit(plan)].append(bool(winner.passed))

    def __bool__(self) -> bool:
        return bool(self._by_case)

    @cached_property
    def rate(self) -> float:
        return self.at(1)

    @cached_property
    def rank_score(self) -> float:
        """The figure by which rows are ranked: the pass rate, or pass@k with `best_of`."""
        return round(self.at(self._plan.best_of), 12)

    def at(self, k: int) -> float:
        """The chance that at least one of `k` tries passes, as the mean over the cases."""
        return fmean(measures.pass_at(k, sum(each), len(each)) for each in self._by_case.values())

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval for the pass rate, unless that is exact."""
        if self.exact:
            return None
        if self._plan.has_several_cases:
            return inference.interval(map(fmean, self._by_case.values()))
        return inference.interval(map(float, self._by_case[0]))

    @cached_property
    def _scores(self) -> dict[int, float]:
        """A score for each whole unit of evidence."""
        per_unit = self._plan.samples_per_unit // self._vote
        tries = (
            self._plan.best_of if self._plan.has_several_cases else 1
        )  # pass@k rises with the pass rate
        return {
            unit: measures.pass_at(tries, sum(verdicts), per_unit)
            for unit, verdicts in self._by_unit.items()
            if len(verdicts) == per_unit
        }

    def beats(self, other: "PassRate", risk: float) -> bool:
        """Whether this row is shown to be the better one, at this risk of being wrong."""
        if self.rank_score <= other.rank_score:
            return False
        if self.exact or other.exact:  # one rate is 0 or 1, and a sample shows the other is not
            return True
        ours, theirs = self._scores, other._scores
        differences = (ours[unit] - theirs[unit] for unit in ours if unit in theirs)
        return inference.is_ahead(differences, risk)
