"""What a sweep found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from dial.jsonio import Json
from dial.request.reader import Case
from dial.sampling.sampler import Sampler
from dial.studies import measures
from dial.studies.samples import Sample

K = TypeVar("K", bound=Hashable)
TAIL_SHARE = 0.05
"""With this share of its tokens from the tail, a text has begun to derail."""
_USUAL_K = 5
_LISTED = 5


@dataclass(frozen=True)
class Passes:
    count: int
    rate: float
    interval: tuple[float, float] | None
    """None at temperature 0, where the samples are one observation."""
    at_k: float


@dataclass(frozen=True)
class Row:
    sampler: Sampler
    samples: int
    distinct: int
    loops: int
    surprise: float
    tail: float
    cut_short: int
    commonest: list[tuple[str, int]]
    passes: Passes | None

    def to_json(self, k: int) -> Json:
        passes = self.passes
        return {
            "settings": self.sampler.to_json(),
            "samples": self.samples,
            "distinct": self.distinct,
            "loops": self.loops,
            "surprise": self.surprise,
            "tail": self.tail,
            "cut_short": self.cut_short,
            "commonest": [{"text": text, "count": count} for text, count in self.commonest],
            "passed": passes and passes.count,
            "interval": passes and passes.interval and list(passes.interval),
            "pass_at": passes and {"1": passes.rate, str(k): passes.at_k},
        }


class SweepReport:
    def __init__(
        self,
        samples: Sequence[Sample],
        samplers: Sequence[Sampler],
        total: int,
        best_of: int,
        timeouts: int,
    ) -> None:
        self.samples = samples
        """By prompt, then setting, then seed."""
        self.total = total
        self.timeouts = timeouts
        self.best_of = best_of
        self.by_case = _grouped(self.samples, lambda sample: sample.case)
        groups = _grouped(self.samples, lambda sample: sample.place.setting)
        most = max(Counter((s.case, s.place.setting) for s in self.samples).values(), default=1)
        self.k = best_of if best_of > 1 else min(_USUAL_K, most)
        self.rows = [_row(samplers[index], groups[index], self.k) for index in sorted(groups)]
        self.judged = any(row.passes for row in self.rows)
        self._by_heat = sorted(self.rows, key=lambda row: row.sampler.temp)

    def merit(self, row: Row) -> float:
        if not row.passes:
            return 0
        return round(row.passes.at_k if self.best_of > 1 else row.passes.rate, 12)

    @property
    def best(self) -> Row | None:
        """The coolest among equals. None if nothing was judged, or nothing passed."""
        return max(filter(self.merit, self._by_heat), key=self.merit, default=None)

    @property
    def rivals(self) -> list[Row]:
        """The settings that these samples cannot tell from the best: their intervals meet."""
        if not (best := self.best):
            return []
        floor = self._range(best)[0]
        return [row for row in self.rows if row is not best and self._range(row)[1] >= floor]

    def _range(self, row: Row) -> tuple[float, float]:
        merit = self.merit(row)
        if not row.passes or not row.passes.interval:
            return merit, merit
        low, centre, high = (
            1 - (1 - rate) ** self.best_of
            for rate in (row.passes.interval[0], row.passes.rate, row.passes.interval[1])
        )
        return merit - (centre - low), merit + (high - centre)

    @property
    def hardest(self) -> list[tuple[Case, int, int]]:
        """The prompts that failed most, each with its passes and samples."""
        scores = [
            (case, sum(bool(sample.passed) for sample in samples), len(samples))
            for case, samples in self.by_case.items()
            if self.judged and case.id is not None
        ]
        failing = (score for score in scores if score[1] < score[2])
        return sorted(failing, key=lambda score: score[1] / score[2])[:_LISTED]

    @property
    def last_looping(self) -> Row | None:
        return next((row for row in reversed(self._by_heat) if row.loops), None)

    @property
    def first_derailed(self) -> Row | None:
        return next((row for row in self._by_heat if row.tail >= TAIL_SHARE), None)

    def summary(self) -> Json:
        best = self.best
        return {
            "rows": [row.to_json(self.k) for row in self.rows],
            "best": best.sampler.to_json() if best else None,
            "rivals": [row.sampler.to_json() for row in self.rivals],
            "hardest": [{"id": t.id, "passed": p, "samples": n} for t, p, n in self.hardest],
        }

    def to_json(self) -> Json:
        return {"runs": [sample.to_json() for sample in self.samples], **self.summary()}


def _row(sampler: Sampler, samples: Sequence[Sample], k: int) -> Row:
    results = [sample.result for sample in samples]
    tokens = sum(len(result.ids) for result in results)
    return Row(
        sampler=sampler,
        samples=len(samples),
        distinct=len({(sample.case, sample.result.text) for sample in samples}),
        loops=sum(sample.loops for sample in samples),
        surprise=sum(result.surprise * len(result.ids) for result in results) / tokens,
        tail=sum(result.tail for result in results) / tokens,
        cut_short=sum(result.cut_short for result in results),
        commonest=Counter(result.text for result in results).most_common(3),
        passes=None if samples[0].passed is None else _passes(sampler, samples, k),
    )


def _passes(sampler: Sampler, samples: Sequence[Sample], k: int) -> Passes:
    count = sum(bool(sample.passed) for sample in samples)
    at_k = fmean(
        measures.pass_at(k, sum(bool(sample.passed) for sample in group), len(group))
        for group in _grouped(samples, lambda sample: sample.case).values()
    )
    rolled = sampler.temp or (sampler.xtc and sampler.temp_last)
    interval = measures.interval(count, len(samples)) if rolled else None
    return Passes(count, count / len(samples), interval, at_k)


def _grouped(samples: Iterable[Sample], key: Callable[[Sample], K]) -> dict[K, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return groups
