"""A grid of settings times samples, over one prompt or a set of them."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from itertools import product

from dial.engine.run import Result, Run
from dial.engine.runner import feed
from dial.errors import DialError, InputError
from dial.judges.panel import Panel, Verdict
from dial.request.case import Case
from dial.studies import measures, race
from dial.studies.design import Design
from dial.studies.journal import Journal
from dial.studies.samples import Place, Sample
from dial.studies.sweep_report import SweepReport
from dial.studies.variants import Bench, Loader


class Sweep:
    def __init__(
        self, load: Loader, design: Design, panel: Panel, journal: Journal | None = None
    ) -> None:
        self._load, self._design, self._panel, self._journal = load, design, panel, journal
        self._dropped: set[int] = set()
        self._limits: dict[int, int] = {}
        self._finished = False
        self._check_judges()
        self._prepared = 0, *self._prepare(0)  # so that a bad case is refused before any work
        self._done = {each.place: each for each in journal.samples(design)} if journal else {}
        self.total = design.total - len(self._done)

    def _check_judges(self) -> None:
        design, unjudged = self._design, []
        for case in design.cases:
            with case.named():
                if not self._panel.judges(case):
                    unjudged.append(case)
        if 0 < len(unjudged) < len(design.cases):
            raise InputError(
                f'prompt {unjudged[0].id} has no "expect" and others do; add one, or give --expect.'
            )
        if unjudged and (design.race or design.judging.vote > 1 or design.best_of > 1):
            raise InputError(
                "--race, --vote and --best-of need a judge: --gold, --expect or --check."
            )

    def _prepare(self, model: int) -> tuple[Bench, list[list[Run]]]:
        """Load a model, and make a run for each case under each system message."""
        bench, axes = self._load(model), self._design.axes
        self._limits[model] = bench.max_tokens

        def runs(case: Case) -> list[Run]:
            with case.named():
                request = case.but(max_tokens=bench.max_tokens).checked()
                return [
                    bench.make_run(axes.framed(request, n)) for n in range(len(axes.systems) or 1)
                ]

        return bench, [runs(case) for case in self._design.cases]

    def work(self) -> Generator[Sample, None, None]:
        """Yield samples as they are judged."""
        design, seen = self._design, set[int]()
        with closing(self._panel):
            for number, units in enumerate(design.rounds, 1):
                for model in range(len(design.axes.models)):
                    yield from self._play(model, units)
                seen.update(units)
                if number < len(design.rounds):
                    self._drop_the_beaten(seen)
        self._finished = True

    def _drop_the_beaten(self, seen: set[int]) -> None:
        """A resumed sweep may hold later rounds too, which this look must not see."""
        design = self._design
        samples = (s for s in self._done.values() if s.place.unit(design.several) in seen)
        report = SweepReport(design, samples, self._dropped)
        live = {row.index: row.ranked for row in report.contenders if row.ranked}
        self._dropped |= race.beaten(live, report.whole_units, len(design.rounds))

    def _play(self, model: int, units: Sequence[int]) -> Iterator[Sample]:
        """One model's part of a round. Decoding never waits for a verdict."""
        design = self._design
        mine = [
            n
            for n, each in enumerate(design.axes.variants)
            if each.model == model and n not in self._dropped
        ]
        if not mine:
            return
        if self._prepared[0] != model:
            self._prepared = model, *self._prepare(model)
        _, bench, bases = self._prepared
        cases, numbers = (units, range(design.samples)) if design.several else ([0], units)

        def planned() -> Iterator[tuple[Place, Run]]:
            """Every setting gets its turn before any gets another."""
            for case, number, setting in product(cases, numbers, mine):
                variant, place = design.axes.variants[setting], Place(case, setting, number)
                if place not in self._done:
                    yield place, bases[case][variant.system].sample(variant.sampler, number)

        judging: deque[tuple[Place, Result, Verdict]] = deque()
        for place, step in feed(bench.runner, planned()):
            if isinstance(step, DialError):
                raise step
            if step.result:
                judging.append(
                    (place, step.result, self._panel.verdict(design.cases[place.case], step.result))
                )
            while judging and _is_in(judging[0][2]):
                yield self._record(bench, *judging.popleft())
        while judging:
            yield self._record(bench, *judging.popleft())

    def _record(self, bench: Bench, place: Place, result: Result, verdict: Verdict) -> Sample:
        design = self._design
        case, passed = (
            design.cases[place.case],
            verdict.result() if isinstance(verdict, Future) else verdict,
        )
        tokens = result.ids[:-1] if bench.is_end(result.ids[-1]) else result.ids
        answer = self._panel.answer(case, result) if case.gold or design.judging.vote > 1 else None
        tag = design.axes.tag(design.axes.variants[place.setting])
        sample = self._done[place] = Sample(
            place, case, result, measures.loops(tokens), passed, answer, tag
        )
        if self._journal:
            self._journal.add(sample)
        return sample

    def report(self) -> SweepReport:
        report = SweepReport(self._design, self._done.values(), self._dropped)
        report.finished, report.limits = self._finished, self._limits
        report.timeouts, report.complaint = self._panel.timeouts, self._panel.complaint
        return report


def _is_in(verdict: Verdict) -> bool:
    return not isinstance(verdict, Future) or verdict.done()
