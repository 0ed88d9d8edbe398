"""What a sweep found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from dial.engine.loading import LoadOptions
from dial.errors import InputError
from dial.jsonio import Json
from dial.request.case import Case
from dial.request.presets import Preset
from dial.request.request import Request
from dial.request.selection import Selection
from dial.studies import breakdown, race
from dial.studies.columns import ReportColumn, columns_for
from dial.studies.plan import Plan
from dial.studies.samples import Sample
from dial.studies.sweep_row import SweepRow

K = TypeVar("K", bound=Hashable)
_MAX_MISSES = 5


@dataclass(frozen=True)
class Miss:
    """A case that fails, and what the model most often said instead."""

    case: Case
    question: str
    passed: int
    samples: int
    said: str
    is_truncated: bool

    @property
    def answer(self) -> str:
        """What it said, as a report shows it: of a long text, the part that was graded."""
        if self.is_truncated:
            return f"(truncated) {self.said}"
        return self.case.gold.beside(self.said)[1] if self.case.gold else self.said

    @property
    def right(self) -> str:
        """The right answer, as a report shows it: of JSON, the fields that were missed."""
        return self.case.gold.beside(self.said)[0] if self.case.gold else ""

    def to_json(self) -> Json:
        return {"id": self.case.id, "passed": self.passed, "samples": self.samples}


@dataclass(frozen=True, eq=False)
class SweepReport:
    """A sweep's samples so far, and the rows, the winner and the failures that follow from them."""

    plan: Plan
    samples: Sequence[Sample]
    """Every finished run: by case, then row, then seed."""
    dropped: frozenset[int]
    """The indices of the rows that a race has dropped."""
    finished: bool
    reused: int
    limits: Mapping[int, int]
    """Each row's token limit."""
    models: Mapping[int, LoadOptions]
    counts_repeats: bool = True

    def without_repeats(self) -> "SweepReport":
        """The same report for display, in which a greedy row's identical samples count once."""
        return replace(self, counts_repeats=False)

    @cached_property
    def shared_units(self) -> set[int]:
        """The units of evidence that are finished in every row that has begun and is still in."""
        shared = set(self.plan.units)
        if self.finished:
            return shared
        for index in self.by_row.keys() - self.dropped:
            done = Counter(each.place.unit(self.plan) for each in self.by_row[index])
            shared &= {unit for unit, count in done.items() if count == self.plan.samples_per_unit}
        return shared

    @cached_property
    def by_row(self) -> dict[int, list[Sample]]:
        return _grouped(self.samples, lambda sample: sample.place.row)

    @cached_property
    def rows(self) -> list[SweepRow]:
        """The rows that have begun.

        So that an unfinished sweep compares like with like, they count only the shared units. Until
        there is one of those, they have no pass rate.
        """
        plan, shared = self.plan, self.shared_units
        rows = []
        for index, samples in sorted(self.by_row.items()):
            dropped = index in self.dropped
            if shared and not dropped:
                samples = [each for each in samples if each.place.unit(plan) in shared]
            rows.append(SweepRow(plan, index, samples, dropped, rated=plan.judged and bool(shared)))
        return rows if self.counts_repeats else [row.without_repeats() for row in rows]

    @cached_property
    def columns(self) -> list[ReportColumn]:
        return columns_for(self.plan)

    @cached_property
    def _leader(self) -> SweepRow | None:
        """The row with the highest figure so far. Among equals, the lowest temperature wins."""
        rows = sorted(self.rows, key=lambda row: row.sampler.temp)
        merits = {row: row.ranked.rank_score for row in rows if row.ranked and not row.dropped}
        leader = max(merits, key=merits.__getitem__, default=None)
        return leader if leader and merits[leader] > 0 else None

    @property
    def best(self) -> SweepRow | None:
        """The winning row. None if the sweep is not finished, has no judge, or nothing passed."""
        return self._leader if self.finished else None

    def beaten(self, risk: float) -> list[SweepRow]:
        """The rows that the leader is shown to beat, at this risk for each."""
        leader = self._leader.ranked if self._leader else None
        if not leader:
            return []
        return [row for row in self.rows if row.ranked and leader.beats(row.ranked, risk)]

    @cached_property
    def rivals(self) -> list[SweepRow]:
        """The rows whose results are too close to the best to rule them out."""
        if not self.best:
            return []
        ruled_out = {self.best, *self.beaten(race.final_risk(self.plan))}
        return [row for row in self.rows if row not in ruled_out and not row.dropped]

    def request_of(self, row: SweepRow) -> Request:
        """What this row sent, with the token limit that its model was given."""
        if self.plan.every_case_sets("max_tokens"):
            return row.request
        return row.request.but(max_tokens=self.limits[row.index])

    def preset(self) -> Preset:
        """The best row, as a preset."""
        if not self.best:
            why = "nothing passed" if self.finished else "the sweep is not finished"
            why = why if self.plan.judged else "the sweep had no judge"
            raise InputError(f"{why}, so there is no best setting to keep.")
        request = self.request_of(self.best)
        if self.plan.has_several_cases:
            essences = [case.essence(request.template) for case in self.plan.cases]
            rows = len(self.plan.grid.variants)
            request = request.but(picked_from=Selection.of(rows, essences, request.picked_from))
        return Preset.of(request, self.models[self.best.index])

    @cached_property
    def hardest(self) -> list[Miss]:
        """The cases that failed most, over all rows."""
        return self._misses(each for row in self.rows for each in row.samples)

    @cached_property
    def failures(self) -> list[Miss]:
        """The cases that failed most in the best row."""
        return self._misses(self.best.samples if self.best else ())

    def _misses(self, samples: Iterable[Sample]) -> list[Miss]:
        """The few cases with the highest share of failures among these samples."""
        by_case = _grouped(samples, lambda each: each.place.case)
        failing = []
        for _, group in sorted(by_case.items()):
            wrong = Counter(each.result.text for each in group if each.passed is False)
            if wrong and group[0].case.id is not None:
                failing.append((wrong.total() / len(group), group, wrong))
        failing.sort(key=lambda entry: -entry[0])
        misses = []
        for _, group, wrong in failing[:_MAX_MISSES]:
            case = group[0].case
            variant = self.plan.grid.variants[group[0].place.row]
            question = case.merged(variant.under, variant.over).question
            said, _ = wrong.most_common(1)[0]
            passed = len(group) - wrong.total()
            is_truncated = any(each.result.cut_short for each in group if each.result.text == said)
            misses.append(Miss(case, question, passed, len(group), said, is_truncated))
        return misses

    @cached_property
    def labels(self) -> breakdown.Labels:
        """How the best row did on each label, if the gold answers are labels."""
        return breakdown.Labels(self._best_answers)

    @cached_property
    def fields(self) -> dict[str, float]:
        """The best row's pass rate for each field, if the gold answers are JSON objects.

        If no answer was wholly right there is no best row, so this is over all the rows.
        """
        return breakdown.field_rates(self._best_answers if self.best else self.samples)

    @property
    def _best_answers(self) -> Sequence[Sample]:
        if not self.best:
            return []
        return self.best.votes.deciders if self.best.votes else self.best.samples

    def summary(self) -> Json:
        """Its JSON, without the runs."""
        best = self.best
        return {
            "finished": self.finished,
            "reused": self.reused,
            "rows": [self._row_json(row) for row in self.rows],
            "best": best.sampler.to_json() if best else None,
            "rivals": [row.sampler.to_json() for row in self.rivals],
            "best_row": self.rows.index(best) if best else None,
            "rival_rows": [self.rows.index(row) for row in self.rivals],
            "hardest": [miss.to_json() for miss in self.hardest],
            "failures": [miss.to_json() | {"said": miss.said} for miss in self.failures],
            "confusions": [
                {"gold": gold, "said": said, "count": n} for gold, said, n in self.labels.confusions
            ],
            "labels": {
                label: {"precision": precision, "recall": recall, "count": count}
                for label, (precision, recall, count) in self.labels.scores.items()
            },
            "fields": self.fields,
            "judged_by": self.plan.judges.options.judge_model,
        }

    def _row_json(self, row: SweepRow) -> Json:
        return {
            "model": row.variant.request.model,
            **self.plan.grid.describe(row.variant),
            "settings": row.sampler.to_json(),
            **{column.name: column.value(row) for column in self.columns},
            "dropped": row.dropped,
        }

    def to_json(self) -> Json:
        return {"runs": [sample.to_json() for sample in self.samples], **self.summary()}


def _grouped(samples: Iterable[Sample], key: Callable[[Sample], K]) -> dict[K, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return groups
