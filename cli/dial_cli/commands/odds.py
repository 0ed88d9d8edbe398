import sys
from typing import TYPE_CHECKING, Annotated

import typer

from dial import defaults
from dial_cli import streams
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Format, FormatOption, Quiet
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Source
from dial_cli.options.writing import MaxTokens, Writing
from dial_cli.views.progress import counter

if TYPE_CHECKING:
    from dial.studies.odds import Odds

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
    max_tokens: MaxTokens = defaults.ODDS_TOKENS,
    writing: Writing,
    source: Source,
    format: FormatOption = Format.TEXT,
    quiet: Quiet = False,
    model_options: ModelOptions,
) -> None:
    """List the likeliest whole answers, with each one's probability at each setting.

    A sampler option takes a list (0.3,1,2) or a range (0:1.5:0.25); several make a grid.
    With -n 1 it is the next-token table across temperatures.
    """
    plan, recipe = sampling.grid(defaults.ODDS_TEMPS), writing.recipe(max_tokens)
    text = source.read(recipe.raw)
    with model_options.load() as model:
        from dial.studies.odds import Search

        samplers = plan.samplers(model)
        run = recipe.run(source.tokenized(model, recipe, text), samplers[0])
        search = Search(model, run, samplers, answers, budget)
        try:
            with counter("Searching", budget) as count:
                for spent in search.run():
                    count(spent)
        finally:
            if isinstance(sys.exception(), KeyboardInterrupt | None):
                _show(search.odds(), format)


def _show(found: "Odds", format: Format) -> None:
    if format is Format.TEXT:
        from dial_cli.views import screen
        from dial_cli.views.odds import odds_view

        screen.show(odds_view(found, screen.width()))
    else:
        streams.write_json(found.to_json())
