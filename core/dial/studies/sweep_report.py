"""What a sweep found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, takewhile
from typing import TypeVar

from dial.jsonio import Json
from dial.request.case import Case
from dial.sampling.sampler import Sampler
from dial.studies import ranking
from dial.studies.ranking import Passes
from dial.studies.samples import Sample

K = TypeVar("K", bound=Hashable)
TAIL_SHARE = 0.05
"""With this share of its tokens from the tail, a text has begun to derail."""
_USUAL_K = 5
_LISTED = 5


@dataclass(frozen=True, eq=False)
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
            "pass_at": passes and {"1": passes.rate, str(k): passes.at(k)},
        }


@dataclass(frozen=True)
class Design:
    """What a sweep sets out to do."""

    cases: Sequence[Case]
    samplers: Sequence[Sampler]
    samples: int
    best_of: int

    @property
    def total(self) -> int:
        return len(self.cases) * len(self.samplers) * self.samples


class SweepReport:
    def __init__(
        self,
        design: Design,
        samples: Iterable[Sample],
        timeouts: int = 0,
        complaint: str | None = None,
    ) -> None:
        self.design = design
        self.samples = sorted(samples, key=lambda sample: sample.place)
        """By prompt, then setting, then seed."""
        self.timeouts = timeouts
        self.complaint = complaint
        """What a failing `check` command first wrote to stderr."""
        self.k = design.best_of if design.best_of > 1 else min(_USUAL_K, design.samples)
        groups = _grouped(self.samples, lambda sample: sample.place.setting)
        self.rows = [
            _row(design, design.samplers[index], groups[index]) for index in sorted(groups)
        ]
        self.judged = any(row.passes for row in self.rows)
        self._by_heat = sorted(self.rows, key=lambda row: row.sampler.temp)

    @cached_property
    def best(self) -> Row | None:
        """The coolest among equals. None if nothing was judged, or nothing passed."""
        leader = ranking.best([row.passes for row in self._by_heat if row.passes])
        return next((row for row in self.rows if leader and row.passes is leader), None)

    @cached_property
    def rivals(self) -> list[Row]:
        """The settings that the best was not shown to beat."""
        if not self.best or not (leader := self.best.passes):
            return []
        units = self._whole_units()
        others = [(row, row.passes) for row in self.rows if row is not self.best and row.passes]
        return [row for row, passes in others if not leader.beats(passes, units)]

    def _whole_units(self) -> list[int]:
        """Those before the first gap.

        After an interruption, the rest are biased to short answers.
        """
        design = self.design
        several = len(design.cases) > 1
        done = Counter(s.place.case if several else s.place.number for s in self.samples)
        whole = len(design.samplers) * (design.samples if several else 1)
        return list(takewhile(lambda unit: done[unit] == whole, count()))

    @property
    def truncated(self) -> float:
        """The share of samples that hit a limit."""
        return sum(row.cut_short for row in self.rows) / max(1, len(self.samples))

    @property
    def hardest(self) -> list[tuple[Case, int, int]]:
        """The prompts that failed most, each with its passes and samples."""
        scores = [
            (case, sum(bool(sample.passed) for sample in samples), len(samples))
            for case, samples in _grouped(self.samples, lambda sample: sample.case).items()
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


def _row(design: Design, sampler: Sampler, samples: Sequence[Sample]) -> Row:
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
        passes=None if samples[0].passed is None else _passes(design, sampler, samples),
    )


def _passes(design: Design, sampler: Sampler, samples: Sequence[Sample]) -> Passes:
    outcomes: defaultdict[int, dict[int, bool]] = defaultdict(dict)
    for sample in samples:
        outcomes[sample.place.case][sample.place.number] = bool(sample.passed)
    return Passes(outcomes, len(design.cases) > 1, sampler.frozen, design.best_of)


def _grouped(samples: Iterable[Sample], key: Callable[[Sample], K]) -> dict[K, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return groups
