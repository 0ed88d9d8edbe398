"""`dial odds`."""

from functools import partial
from typing import Annotated

import typer

from dial import defaults
from dial.studies import study
from dial_cli import views
from dial_cli.options.given import ForOdds
from dial_cli.options.help import Help, grid_defaults
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Format,
    FormatOption,
    Quiet,
)
from dial_cli.options.source import PromptSource
from dial_cli.present import reports, studies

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
        help="How many tokens the search may decode. More finds rarer answers.",
    ),
]
HELP = Help(
    examples=(
        'dial odds "What is the capital of Australia? One word."',
        'dial odds "Once upon a" --raw -n 1 --temp 0.3,1,2',
    ),
    own="--answers --budget --file --format",
    common="--temp --top-p --top-k --max-tokens --system --raw --choice --preset --model",
    defaults=grid_defaults(defaults.ODDS_TEMPS, str(defaults.ODDS_TOKENS)),
)


def odds(
    *,
    answers: Answers = defaults.ODDS_ANSWERS,
    budget: Budget = defaults.ODDS_BUDGET,
    given: ForOdds,
    source: PromptSource,
    format: FormatOption = Format.TEXT,
    quiet: Quiet = False,
    model_options: ModelOptions,
) -> None:
    """List the likeliest whole answers, with the probability of each at each setting.

    The probabilities are computed, not sampled. Give a sampler option a list (0.3,1,2) or a range
    (0:1.5:0.25). With no list, it tries four temperatures.
    """
    request = given.fields()
    temps = None if given.presets else defaults.ODDS_TEMPS
    samplers = partial(given.sampling.grid, request.sampler, temps)
    samplers()  # a bad list is refused before the model loads
    request = given.asked(request, source)
    conclude = partial(reports.show, view=views.odds_view, format=format)
    with (
        model_options.load(request) as engine,
        studies.following(studies.counting("Searching"), conclude) as progress,
    ):
        from dial.studies.odds import Search  # NumPy

        source.use_cache(engine, request)
        run = request.completed(defaults.ODDS_TOKENS).run(engine)
        found = study.run(Search(engine, run, samplers(engine), answers, budget), progress)
    conclude(found)
