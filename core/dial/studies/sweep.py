"""Runs a sweep's plan: writes or reuses each run, and judges it."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import product
from typing import TYPE_CHECKING

from dial.engine.loading import LoadOptions
from dial.engine.run import Result, Run
from dial.engine.runner import Runner, feed
from dial.errors import DialError
from dial.judges.attempt import Attempt
from dial.judges.judges import Verdict, is_ready, wait_for
from dial.request.request import Request, merge
from dial.studies import measures, race
from dial.studies.engines import Engines, with_limit
from dial.studies.journal import Journal
from dial.studies.plan import Plan
from dial.studies.run_keys import request_key, run_key
from dial.studies.samples import Place, Sample
from dial.studies.sweep_report import SweepReport

if TYPE_CHECKING:
    from dial.engine.engine import Engine


class Sweep:
    """The study that runs a plan, round by round and model by model.

    With a `journal`, it writes each sample there, and reuses the runs that are kept there.
    """

    def __init__(self, plan: Plan, engines: Engines, journal: Journal | None = None) -> None:
        self.total = plan.total
        self._plan, self._engines, self._journal = plan, engines, journal
        self._rows_by_model = engines.rows_by_model(plan.grid.variants, plan.cases, plan.samples)
        self._limits: dict[int, int] = {}
        """Each row's token limit."""
        self._base_runs: dict[int, list[tuple[Run, str]]] = {}
        """For each row and case: a run, and its request's key. Samples set the sampler and seed."""
        self._samples: list[Sample] = []
        self._dropped: set[int] = set()
        self._reused: set[Place] = set()
        self._finished = False
        self._cluster: Runner | None = None
        self._stack = ExitStack()
        self._open(next(iter(self._rows_by_model)))  # so that a bad case is refused before any work
        if journal:
            journal.start(plan, list(self._rows_by_model))

    def work(self) -> Generator[Sample, None, None]:
        """Yield samples as they are judged."""
        plan = self._plan
        with self._stack, closing(plan.judges):
            for number, units in enumerate(race.rounds(plan)):
                if number > 0:
                    beaten = self.report().beaten(race.interim_risk(plan))
                    self._dropped.update(row.index for row in beaten)
                for loading, rows in self._rows_by_model.items():
                    live = [row for row in rows if row not in self._dropped]
                    if live:
                        engine = self._open(loading)
                        plan.judges.start(engine)
                        yield from self._judged(engine, self._results(engine, live, units))
        if self._journal:
            self._journal.replace_output()
        self._finished = True

    def report(self) -> SweepReport:
        return SweepReport(
            self._plan,
            sorted(self._samples, key=lambda sample: sample.place),
            dropped=frozenset(self._dropped),
            finished=self._finished,
            reused=sum(sample.place in self._reused for sample in self._samples),
            limits=self._limits,
            models={row: model for model, rows in self._rows_by_model.items() for row in rows},
        )

    def _open(self, loading: LoadOptions) -> Engine:
        """Load a model. The first time, tokenise each case for its rows."""
        engine = self._engines.open(loading)
        rows = self._rows_by_model[loading]
        if rows[0] in self._base_runs:
            return engine
        variants = self._plan.grid.variants
        for row in rows:
            variant = variants[row]
            self._limits[row] = with_limit(variant.request, engine).max_tokens
            engine.check_sampler(variant.sampler)
            if row > 0 and variants[row - 1].places is variant.places:  # only the sampler differs
                self._base_runs[row] = self._base_runs[row - 1]
            else:
                under = variant.under.but(max_tokens=self._limits[row])
                self._base_runs[row] = list(self._tokenised_cases(engine, under, variant.over))
        return engine

    def _tokenised_cases(
        self, engine: Engine, under: Request, over: Request
    ) -> Iterator[tuple[Run, str]]:
        model = engine.loading.identity() if self._journal else {}
        cases = self._plan.cases
        if merge(under, over).shown_examples:  # the longest case decides how many would fit
            longest = max(cases, key=lambda case: len(case.merged(under, over).question))
            with longest.naming_errors():
                longest.merged(under, over).tokenised(engine)
        for case in cases:
            with case.naming_errors():
                request = case.merged(under, over)
                run = request.run(engine)
                key = request_key(model, request) if self._journal else ""
                yield run, key

    def _results(
        self, engine: Engine, rows: Sequence[int], units: Sequence[int]
    ) -> Iterator[tuple[Place, Result]]:
        """The results for these rows in one round: first those that were kept, then new ones."""
        journal = self._journal
        places = self._places(rows, units)
        if journal:
            keys = {place: self._key(place) for place in places}
            for place in journal.kept_among(keys):
                self._reused.add(place)
                yield place, journal.result(keys.pop(place), self._run(place), engine.loading.name)
            if not keys:
                return
            places = iter(keys)
        runs = ((place, self._run(place)) for place in places)
        for place, step in feed(self._runner(engine), runs):
            if isinstance(step, DialError):
                raise step
            if step.result:
                if journal:
                    journal.keep(keys[place], step.result)
                yield place, step.result

    def _places(self, rows: Sequence[int], units: Sequence[int]) -> Iterator[Place]:
        """The runs of one round, in an order that gives every row a turn before any has another."""
        plan = self._plan
        cases = units
        numbers = range(plan.samples)
        if not plan.has_several_cases:
            cases = [0]
            numbers = numbers[
                units[0] * plan.samples_per_unit : (units[-1] + 1) * plan.samples_per_unit
            ]
        return (Place(case, row, number) for case, number, row in product(cases, numbers, rows))

    def _run(self, place: Place) -> Run:
        base, _ = self._base_runs[place.row][place.case]
        return base.sample(self._plan.grid.variants[place.row].sampler, place.number)

    def _key(self, place: Place) -> str:
        base, key = self._base_runs[place.row][place.case]
        return run_key(key, self._plan.grid.variants[place.row].sampler, base.seed + place.number)

    def _runner(self, engine: Engine) -> Runner:
        if self._plan.ray is not None and not self._cluster:
            from dial.jobs.cluster import connect  # Ray is an optional extra

            self._cluster = self._stack.enter_context(connect(self._plan.ray, engine))
        return self._cluster or engine.scheduler()

    def _judged(self, engine: Engine, results: Iterator[tuple[Place, Result]]) -> Iterator[Sample]:
        """Judge results as they come. Decoding never waits for a verdict."""
        plan = self._plan
        pending: deque[tuple[Place, Result, str | None, Verdict]] = deque()
        for place, result in results:
            request = plan.grid.variants[place.row].request
            answer = plan.judges.answer(request, result)
            case = plan.cases[place.case]
            with case.naming_errors():
                verdict = plan.judges.verdict(Attempt(case, request, result, answer))
            pending.append((place, result, answer, verdict))
            while pending and is_ready(pending[0][-1]):
                yield self._record(engine, *pending.popleft())
        while pending:
            yield self._record(engine, *pending.popleft())

    def _record(
        self, engine: Engine, place: Place, result: Result, answer: str | None, verdict: Verdict
    ) -> Sample:
        ended = engine.info.vocabulary.is_end(result.ids[-1])
        loops = measures.loops(result.ids[:-1] if ended else result.ids)
        sample = Sample(self._plan, place, result, loops, answer, wait_for(verdict))
        self._samples.append(sample)
        if self._journal:
            self._journal.add(sample, reused=place in self._reused)
        return sample
