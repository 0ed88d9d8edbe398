"""Runs side by side: where each parts from the first, and which still say the same."""

from collections.abc import Generator
from dataclasses import dataclass, field, replace

from dial import defaults
from dial.engine.run import Result, Run, Step, Table
from dial.engine.runner import steps
from dial.errors import InputError
from dial.jsonio import Json
from dial.request.request import Request
from dial.studies.variants import Axes, Bench, Loader, Variant


@dataclass
class Column:
    variant: Variant
    seed: int
    steps: list[Step] = field(default_factory=list)
    table: Table | None = None
    """The latest step's; the earlier ones are let go."""
    text: str = ""
    shared: int = 0
    """How many of its tokens are known to be the first column's too."""
    parted: bool = False

    @property
    def result(self) -> Result | None:
        return self.steps[-1].result if self.steps else None


class Comparison:
    def __init__(self, axes: Axes, request: Request, samples: int) -> None:
        self.axes, self.raw = axes, request.raw
        self.columns = [
            Column(each, request.seed + n) for each in axes.variants for n in range(samples)
        ]

    def add(self, step: Step) -> None:
        column, first = self.columns[step.run], self.columns[0]
        column.steps.append(replace(step, table=None))
        column.table = step.table
        column.text += step.text
        for each in self.columns[1:] if column is first else [column]:
            while not each.parted and each.shared < min(len(each.steps), len(first.steps)):
                each.parted = _token(each, each.shared) != _token(first, each.shared)
                each.shared += not each.parted
            each.parted |= bool(first.result) and len(each.steps) > each.shared

    def merged(self) -> list[list[Column]]:
        """Neighbours with the same text, together."""
        groups: list[list[Column]] = []
        for column in self.columns:
            if groups and _state(groups[-1][0]) == _state(column):
                groups[-1].append(column)
            else:
                groups.append([column])
        return groups

    @property
    def results(self) -> list[Result]:
        return [column.result for column in self.columns if column.result]

    def to_json(self) -> Json:
        return {
            "runs": [
                c.result.to_json() | self.axes.tag(c.variant) for c in self.columns if c.result
            ]
        }


def check_size(columns: int) -> None:
    if columns > defaults.MAX_COLUMNS:
        raise InputError(
            f"that is {columns:,} columns; the limit is {defaults.MAX_COLUMNS:,}. "
            "`dial sweep` takes more."
        )


class Compare:
    def __init__(self, load: Loader, axes: Axes, request: Request, samples: int) -> None:
        check_size(len(axes.variants) * samples)
        self._load, self._axes, self._request = load, axes, request
        self._ready = self._prepare(0)  # so that a bad request is refused before anything is shown
        self._comparison = Comparison(axes, request.but(raw=self._ready[1][0].prompt.raw), samples)
        self.total = len(self._comparison.columns) * self._ready[0].max_tokens

    def _prepare(self, model: int) -> tuple[Bench, list[Run]]:
        """The model, and a run for each system message."""
        bench, systems = self._load(model), range(len(self._axes.systems) or 1)
        request = self._request.but(max_tokens=bench.max_tokens)
        return bench, [bench.make_run(self._axes.framed(request, system)) for system in systems]

    def work(self) -> Generator[Step, None, None]:
        columns = self._comparison.columns
        for model in range(len(self._axes.models)):
            bench, bases = self._prepare(model) if model else self._ready
            mine = [n for n, column in enumerate(columns) if column.variant.model == model]
            runs = (
                replace(bases[c.variant.system], sampler=c.variant.sampler, seed=c.seed)
                for c in map(columns.__getitem__, mine)
            )
            for step in steps(bench.runner, runs):
                step = replace(step, run=mine[step.run]) if model else step
                self._comparison.add(step)
                yield step

    def report(self) -> Comparison:
        return self._comparison


def _token(column: Column, position: int) -> str:
    """By its spelling, since two models give it different ids."""
    return column.steps[position].piece


def _state(column: Column) -> tuple[str, str | None]:
    return column.text, column.result.finish if column.result else None
