"""What a sweep found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile
from typing import TypeVar

from dial.jsonio import Json
from dial.request.case import Case
from dial.request.request import Request
from dial.studies import race, ranking
from dial.studies.design import Design
from dial.studies.samples import Sample
from dial.studies.sweep_row import Row

K = TypeVar("K", bound=Hashable)
TAIL_SHARE = 0.05
"""With this share of its tokens from the tail, a text has begun to derail."""
_USUAL_K = 5
_LISTED = 5
_FEW_LABELS = 12


@dataclass(frozen=True)
class Miss:
    """A case that fails, and what the model most often said instead."""

    case: Case
    passed: int
    samples: int
    said: str

    def to_json(self) -> Json:
        return {"id": self.case.id, "passed": self.passed, "samples": self.samples}


class SweepReport:
    def __init__(
        self, design: Design, samples: Iterable[Sample], dropped: Collection[int] = ()
    ) -> None:
        self.design = design
        self.samples = sorted(samples, key=lambda sample: sample.place)
        """By prompt, then setting, then seed."""
        self.finished = False
        self.limits: Mapping[int, int] = {}
        """Each model's token limit."""
        self.timeouts = 0
        self.complaint: str | None = None
        """What a failing `check` command first wrote to stderr."""
        self.k = design.best_of if design.best_of > 1 else min(_USUAL_K, design.samples)
        self._by_row = _grouped(self.samples, lambda sample: sample.place.setting)
        self.rows = [Row.of(design, n, self._by_row[n], n in dropped) for n in sorted(self._by_row)]
        self.judged = any(row.passes for row in self.rows)
        self._by_heat = sorted(self.rows, key=lambda row: row.sampler.temp)
        self.contenders = [row for row in self._by_heat if not row.dropped]
        self._expected = len(design.axes.variants) - len(dropped)

    @cached_property
    def best(self) -> Row | None:
        """The coolest among equals. None if nothing was judged, or nothing passed."""
        leader = ranking.best([row.ranked for row in self.contenders if row.ranked])
        return next((row for row in self.rows if leader and row.ranked is leader), None)

    @cached_property
    def rivals(self) -> list[Row]:
        """The settings that the best was not shown to beat."""
        if not self.best or not (leader := self.best.ranked):
            return []
        risk = race.final_risk(len(self.design.rounds))
        others = [row for row in self.rows if row is not self.best and not row.dropped]
        return [
            row
            for row in others
            if not (row.ranked and leader.beats(row.ranked, self.whole_units, risk))
        ]

    @cached_property
    def whole_units(self) -> list[int]:
        """Those before the first gap. After an interruption, the rest lean to short answers."""
        design = self.design
        done = Counter(
            s.place.unit(design.several) for row in self.contenders for s in self._by_row[row.index]
        )
        whole = self._expected * (design.samples if design.several else 1)
        units = list(takewhile(lambda unit: done[unit] == whole, chain(*design.rounds)))
        return units if design.several else list(range(len(units) // design.judging.vote))

    @property
    def truncated(self) -> float:
        """The share of samples that hit a limit."""
        return sum(row.cut_short for row in self.rows) / max(1, len(self.samples))

    def request_of(self, row: Row) -> Request:
        """What was measured in this row, apart from the cases."""
        request = self.design.axes.framed(self.design.request, row.variant.system)
        return request.but(
            sampler=row.sampler, max_tokens=self.limits.get(row.variant.model, request.max_tokens)
        )

    @cached_property
    def hardest(self) -> list[Miss]:
        """The prompts that failed most, over all settings."""
        return _misses(self.samples) if self.judged else []

    @cached_property
    def failures(self) -> list[Miss]:
        """Those that failed most under the best setting."""
        return _misses(self._by_row[self.best.index]) if self.best else []

    @cached_property
    def confusions(self) -> list[tuple[str, str | None, int]]:
        """If the right answers are a few labels: each, what the best said for it, and how often."""
        labels = {case.gold.answer: case.gold.text for case in self.design.cases if case.gold}
        if not self.best or not 1 < len(labels) <= min(_FEW_LABELS, len(self.design.cases) - 1):
            return []
        failed = [s for s in self._by_row[self.best.index] if not s.passed]
        pairs = Counter(
            (labels[s.case.gold.answer], labels.get(s.answer or "")) for s in failed if s.case.gold
        )
        return [(gold, said, count) for (gold, said), count in pairs.most_common()]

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
            "best_row": self.rows.index(best) if best else None,
            "rival_rows": [self.rows.index(row) for row in self.rivals],
            "hardest": [miss.to_json() for miss in self.hardest],
            "failures": [miss.to_json() | {"said": miss.said} for miss in self.failures],
            "confusions": [
                {"gold": gold, "said": said, "count": n} for gold, said, n in self.confusions
            ],
        }

    def to_json(self) -> Json:
        return {"runs": [sample.to_json() for sample in self.samples], **self.summary()}


def _misses(samples: Iterable[Sample]) -> list[Miss]:
    misses = []
    for case, group in _grouped(samples, lambda sample: sample.case).items():
        wrong = Counter(sample.result.text for sample in group if not sample.passed)
        if wrong and case.id is not None:
            misses.append(
                Miss(case, len(group) - wrong.total(), len(group), wrong.most_common(1)[0][0])
            )
    return sorted(misses, key=lambda miss: miss.passed / miss.samples)[:_LISTED]


def _grouped(samples: Iterable[Sample], key: Callable[[Sample], K]) -> dict[K, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return groups
