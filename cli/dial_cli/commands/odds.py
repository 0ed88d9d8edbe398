from functools import partial
from typing import Annotated

import typer

from dial import defaults
from dial_cli import views
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Format,
    FormatOption,
    Quiet,
)
from dial_cli.options.request import Given
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Source
from dial_cli.present import reports

Answers = Annotated[
    int,
    typer.Option(
        "--answers", min=1, max=defaults.MAX_BUDGET, metavar="N", help="How many answers to list."
    ),
]
Budget = Annotated[
    int,
    typer.Option(
        "--budget",
        min=1,
        max=defaults.MAX_BUDGET,
        metavar="N",
        help="How many tokens the search may decode.",
    ),
]


def odds(
    *,
    sampling: Sampling,
    answers: Answers = defaults.ODDS_ANSWERS,
    budget: Budget = defaults.ODDS_BUDGET,
    given: Given,
    source: Source,
    format: FormatOption = Format.TEXT,
    quiet: Quiet = False,
    model_options: ModelOptions,
) -> None:
    """List the likeliest whole answers, with each one's probability at each setting.

    A sampler option takes a list (0.3,1,2) or a range (0:1.5:0.25); several make a grid.
    With -n 1 it is the next-token table across temperatures.
    """
    grid = sampling.grid(defaults.ODDS_TEMPS)
    request = source.request(given, None, defaults.ODDS_TOKENS)
    conclude = partial(reports.show, view=views.odds_view, format=format)
    with (
        model_options.load() as model,
        reports.following(reports.counting("Searching"), conclude) as progress,
    ):
        source.warm(model, request)
        found = model.odds(
            request, grid.samplers(model), answers=answers, budget=budget, progress=progress
        )
    conclude(found)
