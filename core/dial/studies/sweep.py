"""A grid of settings times samples, over one prompt or a set of them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from itertools import product

from dial import defaults
from dial.engine.run import Result, Run
from dial.engine.runner import Runner, feed
from dial.errors import DialError, InputError
from dial.judges.panel import Panel, Verdict
from dial.request.reader import Case
from dial.request.request import Request
from dial.sampling.sampler import Sampler
from dial.studies import measures
from dial.studies.samples import Place, Sample
from dial.studies.sweep_report import SweepReport


def check_size(runs: int) -> None:
    if runs > defaults.MAX_RUNS:
        raise InputError(f"that is at least {runs:,} runs; the limit is {defaults.MAX_RUNS:,}.")


def check_best_of(best_of: int, samples: int) -> None:
    if not 1 <= best_of <= samples:
        raise InputError(f"--best-of {best_of} needs at least as many --samples, not {samples}.")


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


class Sweep:
    def __init__(
        self,
        runner: Runner,
        cases: Sequence[Case],
        samplers: Sequence[Sampler],
        samples: int,
        panel: Panel,
        best_of: int,
        make_run: Callable[[Request], Run],
        is_end: Callable[[int], bool],
    ) -> None:
        self._runner, self._cases, self._samplers, self._samples = runner, cases, samplers, samples
        self._panel, self._best_of, self._is_end = panel, best_of, is_end
        self._runs = [self._checked_run(case, make_run) for case in cases]
        unjudged = [case for case in cases if not panel.judges(case)]
        if 0 < len(unjudged) < len(cases):
            raise InputError(
                f'prompt {unjudged[0].id} has no "expect" and others do; add one, or give --expect.'
            )
        self._done: list[Sample] = []
        self.total = len(cases) * len(samplers) * samples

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
                    verdict = self._panel.verdict(self._cases[place.case], step.result)
                    judging.append((place, step.result, verdict))
                while judging and _is_in(judging[0][2]):
                    yield self._record(*judging.popleft())
            while judging:
                yield self._record(*judging.popleft())

    def _planned(self) -> Iterator[tuple[Place, Run]]:
        """Every setting gets its turn before any gets another."""
        sizes = len(self._runs), self._samples, len(self._samplers)
        for case, number, setting in product(*map(range, sizes)):
            run = self._runs[case].sample(self._samplers[setting], number)
            yield Place(case, setting, number), run

    def _record(self, place: Place, result: Result, verdict: Verdict) -> Sample:
        passed = verdict.result() if isinstance(verdict, Future) else verdict
        tokens = result.ids[:-1] if self._is_end(result.ids[-1]) else result.ids
        sample = Sample(place, self._cases[place.case], result, measures.loops(tokens), passed)
        self._done.append(sample)
        return sample

    def report(self) -> SweepReport:
        samples = sorted(self._done, key=lambda sample: sample.place)
        return SweepReport(samples, self._samplers, self.total, self._best_of, self._panel.timeouts)


def _is_in(verdict: Verdict) -> bool:
    return not isinstance(verdict, Future) or verdict.done()
