"""Runs side by side: where each parts from the first, and which still say the same."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace

from dial import defaults
from dial.engine.run import Result, Run, Step, Table
from dial.engine.runner import Runner, steps
from dial.errors import InputError
from dial.jsonio import Json


@dataclass
class Column:
    run: Run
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
    def __init__(self, runs: Sequence[Run]) -> None:
        self.columns = [Column(run) for run in runs]

    def add(self, step: Step) -> None:
        column, first = self.columns[step.run], self.columns[0]
        column.steps.append(replace(step, table=None))
        column.table = step.table
        column.text += step.text
        for each in self.columns[1:] if column is first else [column]:
            while not each.parted and each.shared < min(len(each.steps), len(first.steps)):
                each.parted = each.steps[each.shared].id != first.steps[each.shared].id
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
        return {"runs": [result.to_json() for result in self.results]}


def check_size(columns: int) -> None:
    if columns > defaults.MAX_COLUMNS:
        raise InputError(
            f"that is {columns:,} columns; the limit is {defaults.MAX_COLUMNS:,}. "
            "`dial sweep` takes more."
        )


class Compare:
    def __init__(self, runner: Runner, runs: Sequence[Run]) -> None:
        self._runner, self._runs = runner, runs
        self._comparison = Comparison(runs)
        self.total = sum(run.max_tokens for run in runs)

    def work(self) -> Generator[Step, None, None]:
        for step in steps(self._runner, self._runs):
            self._comparison.add(step)
            yield step

    def report(self) -> Comparison:
        return self._comparison


def _state(column: Column) -> tuple[str, str | None]:
    return column.text, column.result.finish if column.result else None
