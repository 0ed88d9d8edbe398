"""`dial score`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dial import files
from dial.errors import InputError
from dial.request.request import Request
from dial.studies import study
from dial_cli import views
from dial_cli.options.given import ForScore
from dial_cli.options.help import Help
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Format,
    FormatOption,
    Quiet,
)
from dial_cli.options.source import Encoding, NoStdin, option, read_text, stdin_is_offered
from dial_cli.present import reports, studies

Texts = Annotated[
    list[str] | None,
    typer.Argument(
        help="The texts to score. With none, stdin is read.", metavar="TEXT...", show_default=False
    ),
]
PromptText = Annotated[
    str | None,
    option("--prompt", "-p", metavar="TEXT", help="Score each text as the answer to this."),
]
Files = Annotated[
    list[Path] | None,
    option("--file", "-f", metavar="FILE", help="Score the text in this file. Repeatable."),
]
HELP = Help(
    examples=(
        'dial score "The cat sat on the mat."',
        'dial score --raw --prompt "The Eiffel Tower is in" " Paris" " Rome"',
    ),
    own="--prompt --file --format",
    common="--system --raw --think --temp --top-p --top-k --preset --model",
)


def score(
    *,
    texts: Texts = None,
    prompt: PromptText = None,
    file: Files = None,
    no_stdin: NoStdin = False,
    encoding: Encoding = "utf-8",
    given: ForScore,
    format: FormatOption = Format.TEXT,
    quiet: Quiet = False,
    model_options: ModelOptions,
) -> None:
    """Show how likely the model finds a text, token by token.

    With --prompt, each text is scored as the model's whole reply, including the token that ends
    it; add --raw, and it just continues the prompt. With no prompt, it starts a document. The
    sampler options do not change the score; they show which tokens they could never produce.
    """
    request = given.request()
    for name in ("system", "think", "think_budget"):
        if prompt is None and name in given.values:
            raise InputError(f"`{name}` needs a --prompt.")
    piped = not texts and not file and not no_stdin and stdin_is_offered()
    texts = [files.checked_text(text, "the text") for text in texts or ()]
    texts += [read_text(path, encoding) for path in ([Path("-")] if piped else file or ())]
    if not texts or not all(texts):
        raise InputError("there is no text to score, or one is empty.")
    conclude = partial(reports.show, view=views.score_view, format=format)
    with (
        model_options.load(request) as engine,
        studies.following(studies.counting("Scoring"), conclude) as progress,
    ):
        from dial.studies.score import Scoring  # NumPy

        run = None
        if prompt is not None:
            asked = Request(prompt, system=request.system_message, raw=request.raw)
            asked = asked.but(think=request.think, think_budget=request.think_budget)
            run = asked.completed().run(engine)
        sampler = given.sampling.recommend(request, engine).sampler
        scores = study.run(Scoring(engine, texts, run, sampler), progress)
    conclude(scores)
