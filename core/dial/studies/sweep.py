"""A grid of settings times samples, over one prompt or a set of them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dial import defaults
from dial.engine.run import Result
from dial.errors import DialError, InputError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler
from dial.studies import judge, measures
from dial.studies.cases import Case
from dial.studies.recipe import Recipe, Runner

if TYPE_CHECKING:
    from dial.engine.model import Model
    from dial.engine.prompt import Prompt


@dataclass(frozen=True, eq=False)
class Task:
    """One prompt of a sweep. It has an id if it came from a file of prompts."""

    id: str | int | None
    text: str
    prompt: Prompt
    recipe: Recipe
    expect: re.Pattern[str] | None


@dataclass(frozen=True, slots=True)
class Sample:
    task: Task
    setting: int
    result: Result
    loops: bool
    passed: bool | None

    def to_json(self) -> Json:
        extras = {"id": self.task.id, "passed": self.passed}
        return self.result.to_json() | {k: v for k, v in extras.items() if v is not None}


def check_size(runs: int) -> None:
    if runs > defaults.MAX_RUNS:
        raise InputError(f"that is at least {runs:,} runs; the limit is {defaults.MAX_RUNS:,}.")


def gather(cases: Iterable[Case], name: str, runs_each: int) -> list[Case]:
    """All of a file's cases. A sweep without one of them would answer a different question."""
    gathered = []
    for case in cases:
        if case.error:
            raise InputError(f"{name}, line {case.line}: {case.error}")
        gathered.append(case)
        check_size(len(gathered) * runs_each)
    if not gathered:
        raise InputError(f"{name} holds no prompts.")
    return gathered


def task_for(model: Model, case: Case, recipe: Recipe, expect: re.Pattern[str] | None) -> Task:
    try:
        recipe = case.recipe(recipe)
        prompt = recipe.run(recipe.prompt(model, case.content), Sampler()).prompt
        expect = expect if case.expect is None else judge.pattern(case.expect)
    except InputError as error:
        raise InputError(f"line {case.line}: {error}") from error
    text = case.content if isinstance(case.content, str) else case.content[-1]["content"]
    return Task(case.id, text, prompt, recipe, expect)


class Sweep:
    def __init__(
        self,
        model: Model,
        tasks: Sequence[Task],
        samplers: Sequence[Sampler],
        samples: int,
        check: judge.Check | None = None,
    ) -> None:
        unjudged = [task for task in tasks if not task.expect and not check]
        if 0 < len(unjudged) < len(tasks):
            raise InputError(
                f'prompt {unjudged[0].id} has no "expect" and others do; add one, or give --expect.'
            )
        self._is_end = model.vocabulary.is_end
        self._tasks = tasks
        self._samples = samples
        self._done: dict[tuple[int, int, int], Sample] = {}
        self.samplers = samplers
        self.check = check
        self.total = len(tasks) * len(samplers) * samples

    def run(self, runner: Runner) -> Iterator[Sample]:
        """Yield samples as they finish. Every setting gets its turn before any gets another."""
        waiting = itertools.product(
            range(len(self._tasks)), range(self._samples), range(len(self.samplers))
        )
        running = {}
        while True:
            while runner.hungry and (upcoming := next(waiting, None)):
                index, sample, setting = upcoming
                task = self._tasks[index]
                run = task.recipe.run(task.prompt, self.samplers[setting], sample)
                running[runner.add(run)] = index, setting, sample
            if not running:
                return
            for number, result in runner.results():
                if isinstance(result, DialError):
                    raise result
                key = running.pop(number)
                self._done[key] = self._judged(self._tasks[key[0]], key[1], result)
                yield self._done[key]

    def _judged(self, task: Task, setting: int, result: Result) -> Sample:
        passed = bool(task.expect.search(result.text)) if task.expect else None
        if result.complete is False and (task.expect or self.check):
            passed = False
        if self.check and passed is not False:
            passed = self.check.passes(result.text)
        tokens = result.ids[:-1] if self._is_end(result.ids[-1]) else result.ids
        return Sample(task, setting, result, measures.loops(tokens), passed)

    @property
    def finished(self) -> list[Sample]:
        """By prompt, then setting, then seed."""
        return [self._done[key] for key in sorted(self._done)]
