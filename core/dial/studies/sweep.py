"""A grid of settings times samples, over one prompt or a set of them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from itertools import product

from dial import defaults
from dial.engine.run import Result, Run
from dial.engine.runner import Runner, feed
from dial.errors import DialError, InputError
from dial.judges.panel import Panel, Verdict
from dial.request.case import Case
from dial.request.reader import Reader
from dial.request.request import Request
from dial.sampling.seeds import derive_seed
from dial.studies import measures
from dial.studies.samples import Place, Sample
from dial.studies.sweep_report import Design, SweepReport


def check_size(runs: int) -> None:
    if runs > defaults.MAX_RUNS:
        raise InputError(f"that is at least {runs:,} runs; the limit is {defaults.MAX_RUNS:,}.")


def check_best_of(best_of: int, samples: int) -> None:
    if not 1 <= best_of <= samples:
        raise InputError(f"--best-of {best_of} needs at least as many --samples, not {samples}.")


def reader(base: Request, template: str | None, expect: str | None, check: str | None) -> Reader:
    return Reader(
        base, template, same_settings=True, literal={"--expect": expect, "--check": check}
    )


def gather(cases: Iterable[Case], name: str, runs_each: int) -> list[Case]:
    """All of a file's cases. A sweep without one of them would answer a different question."""
    gathered = []
    for case in cases:
        if isinstance(case.request, InputError):
            raise InputError(f"{name}, line {case.line}: {case.request}")
        gathered.append(case)
        check_size(len(gathered) * runs_each)
    if not gathered:
        raise InputError(f"{name} holds no prompts.")
    return gathered


def with_own_dice(cases: Sequence[Case], samples: int) -> list[Case]:
    """Prompts count as independent evidence, so none may share dice through an id or a seed."""
    reseeded, free_from = list(cases), 0
    seeds = [case.checked().seed for case in cases]
    for index in sorted(
        (i for i, seed in enumerate(seeds) if isinstance(seed, int)), key=seeds.__getitem__
    ):
        if 0 <= seeds[index] < free_from:
            case = cases[index]
            request = case.checked().but(seed=derive_seed(seeds[index], f"line {case.line}"))
            note = "cases that would share dice, by their ids or seeds, are given their own."
            reseeded[index] = replace(case, request=request, notes=(*case.notes, note))
        else:
            free_from = seeds[index] + samples
    return reseeded


class Sweep:
    def __init__(
        self,
        runner: Runner,
        design: Design,
        panel: Panel,
        make_run: Callable[[Request], Run],
        is_end: Callable[[int], bool],
    ) -> None:
        cases = design.cases
        self._runner, self._design, self._panel, self._is_end = runner, design, panel, is_end
        self._runs = [self._checked_run(case, make_run) for case in cases]
        unjudged = [case for case in cases if not panel.judges(case)]
        if 0 < len(unjudged) < len(cases):
            raise InputError(
                f'prompt {unjudged[0].id} has no "expect" and others do; add one, or give --expect.'
            )
        self._done: list[Sample] = []
        self.total = design.total

    def _checked_run(self, case: Case, make_run: Callable[[Request], Run]) -> Run:
        try:
            self._panel.judges(case)
            return make_run(case.checked())
        except InputError as error:
            if case.id is None:
                raise
            raise InputError(f"line {case.line}: {error}") from error

    def work(self) -> Generator[Sample, None, None]:
        """Yield samples as they are judged. Decoding never waits for a verdict."""
        judging: deque[tuple[Place, Result, Verdict]] = deque()
        with closing(self._panel):
            for place, step in feed(self._runner, self._planned()):
                if isinstance(step, DialError):
                    raise step
                if step.result:
                    verdict = self._panel.verdict(self._design.cases[place.case], step.result)
                    judging.append((place, step.result, verdict))
                while judging and _is_in(judging[0][2]):
                    yield self._record(*judging.popleft())
            while judging:
                yield self._record(*judging.popleft())

    def _planned(self) -> Iterator[tuple[Place, Run]]:
        """Every setting gets its turn before any gets another."""
        sizes = len(self._runs), self._design.samples, len(self._design.samplers)
        for case, number, setting in product(*map(range, sizes)):
            run = self._runs[case].sample(self._design.samplers[setting], number)
            yield Place(case, setting, number), run

    def _record(self, place: Place, result: Result, verdict: Verdict) -> Sample:
        passed = verdict.result() if isinstance(verdict, Future) else verdict
        tokens = result.ids[:-1] if self._is_end(result.ids[-1]) else result.ids
        sample = Sample(
            place, self._design.cases[place.case], result, measures.loops(tokens), passed
        )
        self._done.append(sample)
        return sample

    def report(self) -> SweepReport:
        return SweepReport(self._design, self._done, self._panel.timeouts, self._panel.complaint)


def _is_in(verdict: Verdict) -> bool:
    return not isinstance(verdict, Future) or verdict.done()
