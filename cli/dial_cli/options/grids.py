"""From the options of `compare`, `sweep` or `calibrate` to a grid of settings, and its models."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from dial.errors import InputError
from dial.request.case import Case
from dial.request.request import Request
from dial.studies.engines import Engines
from dial.studies.grid import Grid
from dial.studies.journal import Journal
from dial_cli.options.given import RequestOptions, default_request
from dial_cli.options.model import ModelOptions, load, warn_unless_it_reasons
from dial_cli.options.source import PromptSource


def engines_for(options: ModelOptions) -> Engines:
    return Engines(options.loading, load, on_reasoning=warn_unless_it_reasons)


def open_journal(
    stack: ExitStack, output: Path | None, resume: bool, given: RequestOptions
) -> tuple[Journal | None, RequestOptions]:
    """Open the file that keeps a study's runs. Returns it, and the options with its seed."""
    if not output:
        if resume:
            raise InputError("--resume needs a file to go on with: -o FILE.")
        return None, given
    journal = stack.enter_context(Journal(output, resume))
    if journal.seed is not None:
        given = replace(given, values={"seed": [journal.seed]} | given.values)
    return journal, given


def grid_of(
    given: RequestOptions,
    temps: Sequence[float] | None,
    engines: Engines,
    base: Request | None = None,
) -> Grid:
    """Make the rows. If nothing else varies and no temperature is given, `temps` does."""
    axes = {name: each for name, each in given.values.items() if len(each) > 1}
    temps = None if axes or given.presets else temps
    grid_with = partial(Grid, default_request(base), given.presets, given.options, axes)
    grid = grid_with(partial(given.sampling.grid, temps=temps))
    if not given.sampling.recommended:
        return grid
    if "model" in grid.varying:
        raise InputError("--recommended suits one model, so it cannot go with several.")
    model = engines.open(engines.locate(grid.requests[0]))
    return grid_with(partial(given.sampling.grid, temps=temps, model=model))


def use_cache(source: PromptSource, engines: Engines, grid: Grid, case: Case) -> None:
    """Under --cache, process the first row's prompt through that file."""
    request = case.merged(grid.variants[0].under, grid.variants[0].over)
    source.use_cache(engines.open(engines.locate(request)), request)
