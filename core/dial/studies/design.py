"""What a sweep sets out to do."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from dial import defaults, jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.judges.panel import Judging
from dial.request.case import Case
from dial.request.reader import Reader
from dial.request.request import Request
from dial.sampling.seeds import derive_seed
from dial.studies import race
from dial.studies.variants import Axes


@dataclass(frozen=True)
class Design:
    request: Request
    """What the cases have in common."""
    cases: Sequence[Case]
    axes: Axes
    samples: int
    judging: Judging
    best_of: int = 1
    race: bool = False

    @property
    def total(self) -> int:
        return len(self.cases) * len(self.axes.variants) * self.samples

    @property
    def several(self) -> bool:
        return len(self.cases) > 1

    @cached_property
    def rounds(self) -> list[Sequence[int]]:
        """The cases that each round adds or, with one prompt, the samples."""
        units = list(range(len(self.cases) if self.several else self.samples))
        if not self.race:
            return [units]
        if self.several:
            units.sort(key=lambda unit: derive_seed(self.request.seed, f"race {unit}"))
        return race.rounds(units, 1 if self.several else self.judging.vote)

    def to_json(self) -> Json:
        """All that decides the runs and their verdicts, apart from the models."""
        cases = [
            [c.id, c.checked().prompt, c.checked().to_json(), c.expect, c.gold and c.gold.text]
            for c in self.cases
        ]
        judging = asdict(replace(self.judging, judge=None))
        return {
            **self.request.to_json(),
            "grid": [each.to_json() for each in self.axes.samplers],
            "system messages": self.axes.systems,
            "set of prompts": hashlib.sha256(jsonio.dumps(cases).encode()).hexdigest(),
            **{f"--{name.replace('_', '-')}": value for name, value in judging.items()},
            **{"--samples": self.samples, "--best-of": self.best_of, "--race": self.race},
        }


def check_size(runs: int) -> None:
    if runs > defaults.MAX_RUNS:
        raise InputError(f"that is at least {runs:,} runs; the limit is {defaults.MAX_RUNS:,}.")


def check_tries(samples: int, best_of: int, vote: int) -> None:
    if best_of > 1 and vote > 1:
        raise InputError("--vote and --best-of are two ways to rank; give one.")
    for option, tries in (("--best-of", best_of), ("--vote", vote)):
        if not 1 <= tries <= samples:
            raise InputError(f"{option} {tries} needs at least as many --samples, not {samples}.")


def reader(base: Request, template: str | None, judging: Judging) -> Reader:
    literal = {"--expect": judging.expect, "--check": judging.check}
    return Reader(base, template, same_settings=True, literal=literal, gold=judging.gold)


def gather(cases: Iterable[Case], name: str, runs_each: int, system_axis: bool) -> list[Case]:
    """All of a file's cases. A sweep without one of them would answer a different question."""
    gathered = []
    for case in cases:
        if isinstance(case.request, InputError):
            raise InputError(f"{name}, line {case.line}: {case.request}")
        if system_axis and "system" in case.own:
            raise InputError(
                f"{name}, line {case.line}: it has its own system message, and several are being "
                f"compared."
            )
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
