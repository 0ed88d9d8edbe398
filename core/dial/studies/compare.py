"""Compare runs of one prompt side by side, and find where each departs from the first."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

from dial import defaults
from dial.engine.loading import LoadOptions
from dial.engine.run import Result, Run, Step, Table
from dial.engine.runner import steps
from dial.errors import InputError
from dial.jsonio import Json
from dial.request.reader import Reader
from dial.request.request import Content
from dial.studies.engines import Engines, with_limit
from dial.studies.grid import Grid, Variant, check_samples


@dataclass
class Column:
    """One run of a comparison, as far as it has got."""

    variant: Variant
    seed: int
    steps: list[Step] = field(default_factory=list)
    table: Table | None = None
    """The latest step's candidates. Those of earlier steps are not kept."""
    text: str = ""
    shared: int = 0
    """How many of its tokens are known to be the first column's too."""
    parted: bool = False
    """Whether it is known to differ from the first column."""

    @property
    def result(self) -> Result | None:
        return self.steps[-1].result if self.steps else None

    def compare_with(self, first: "Column") -> None:
        """Bring `shared` and `parted` up to date."""
        while not self.parted and self.shared < min(len(self.steps), len(first.steps)):
            # Compare spellings, since two models give a token different ids.
            if self.steps[self.shared].piece == first.steps[self.shared].piece:
                self.shared += 1
            else:
                self.parted = True
        if first.result and len(self.steps) > self.shared:
            self.parted = True


class Comparison:
    """The report of `Compare`: a column for each sample of each row of the grid."""

    def __init__(self, grid: Grid, samples: int, raw: bool) -> None:
        self.grid, self.raw = grid, raw
        self.columns = [
            Column(each, grid.seed + n) for each in grid.variants for n in range(samples)
        ]

    def add(self, step: Step) -> None:
        column, first = self.columns[step.run], self.columns[0]
        column.steps.append(replace(step, table=None))
        column.table = step.table
        column.text += step.text
        affected = self.columns[1:] if column is first else [column]
        for each in affected:
            each.compare_with(first)

    def merged(self) -> list[list[Column]]:
        """Group the neighbouring columns that have the same text and the same finish."""
        groups: list[list[Column]] = []
        for column in self.columns:
            if groups and _text_and_finish(groups[-1][0]) == _text_and_finish(column):
                groups[-1].append(column)
            else:
                groups.append([column])
        return groups

    @property
    def results(self) -> list[Result]:
        return [column.result for column in self.columns if column.result]

    def to_json(self) -> Json:
        runs = [c.result.to_json() | self.grid.tag(c.variant) for c in self.columns if c.result]
        return {"runs": runs}


class Compare:
    """The study in which each row of a grid writes one prompt, `samples` times."""

    def __init__(
        self, grid: Grid, prompt: Content, samples: int, engines: Engines, candidates: int | None
    ) -> None:
        check_samples(samples)
        columns = len(grid.variants) * samples
        if columns > defaults.MAX_COLUMNS:
            raise InputError(
                f"that is {columns:,} columns; the limit is {defaults.MAX_COLUMNS:,}. "
                "`dial sweep` takes more."
            )
        self._grid, self._samples = grid, samples
        self._engines, self._candidates = engines, candidates
        self.case = Reader(grid.requests).from_prompt(prompt)
        self._rows_by_model = engines.rows_by_model(grid.variants, [self.case], samples)
        # A bad request is refused here, before anything is shown.
        self._first_runs = list(self._runs(next(iter(self._rows_by_model))))
        first = self._first_runs[0]
        self._comparison = Comparison(grid, samples, first.prompt.raw)
        self.total = columns * first.max_tokens

    def _runs(self, loading: LoadOptions) -> Iterator[Run]:
        """The runs for one model's columns. Those that differ only in sampler share a prompt."""
        engine = self._engines.open(loading)
        places = None
        for row in self._rows_by_model[loading]:
            variant = self._grid.variants[row]
            if variant.places is not places:
                places = variant.places
                request = self.case.merged(variant.under, variant.over)
                run = with_limit(request, engine).run(engine)
            sampler = engine.check_sampler(variant.sampler)
            yield from (run.sample(sampler, number) for number in range(self._samples))

    def work(self) -> Generator[Step, None, None]:
        for loading, rows in self._rows_by_model.items():
            runs = self._first_runs if rows[0] == 0 else list(self._runs(loading))
            columns = [row * self._samples + n for row in rows for n in range(self._samples)]
            scheduler = self._engines.open(loading).scheduler(self._candidates, fair=True)
            for step in steps(scheduler, runs):
                step = replace(step, run=columns[step.run])
                self._comparison.add(step)
                yield step

    def report(self) -> Comparison:
        return self._comparison


def _text_and_finish(column: Column) -> tuple[str, str | None]:
    finish = column.result.finish if column.result else None
    return column.text, finish
