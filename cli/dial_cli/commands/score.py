from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dial import files
from dial.errors import InputError
from dial_cli import views
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Format,
    FormatOption,
    Quiet,
)
from dial_cli.options.request import Raw, SystemMessage
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Encoding, NoStdin, option, read_text, stdin_is_offered
from dial_cli.present import reports

Texts = Annotated[
    list[str] | None,
    typer.Argument(
        help="The texts to score; stdin if there are none.", metavar="TEXT...", show_default=False
    ),
]
PromptText = Annotated[
    str | None,
    option("--prompt", "-p", metavar="TEXT", help="Score each text as the answer to this."),
]
Files = Annotated[
    list[Path] | None, option("--file", "-f", metavar="FILE", help="A text to score. Repeatable.")
]


def score(
    *,
    texts: Texts = None,
    sampling: Sampling,
    prompt: PromptText = None,
    file: Files = None,
    no_stdin: NoStdin = False,
    encoding: Encoding = "utf-8",
    system: SystemMessage,
    raw: Raw = False,
    format: FormatOption = Format.TEXT,
    quiet: Quiet = False,
    model_options: ModelOptions,
) -> None:
    """Show how likely a text is, token by token.

    With --prompt and a chat template, a text is scored as the whole reply, end token included.
    With no --prompt, it is scored as the start of a document.
    """
    grid = sampling.single()
    if sampling.preset and prompt is not None:
        frame = sampling.preset.options
        system, raw = (
            frame.get("system") if system is None else system,
            raw or frame.get("raw", False),
        )
    piped = not texts and not file and not no_stdin and stdin_is_offered()
    texts = [files.checked(text, "the text") for text in texts or ()]
    texts += [read_text(path, encoding) for path in ([Path("-")] if piped else file or ())]
    if not texts or not all(texts):
        raise InputError("there is no text to score, or one is empty.")
    conclude = partial(reports.show, view=views.score_view, format=format)
    with (
        model_options.load() as model,
        reports.following(reports.counting("Scoring"), conclude) as progress,
    ):
        (sampler,) = grid.samplers(model)
        scores = model.score(
            texts, prompt, sampler=sampler, system=system, raw=raw, progress=progress
        )
    conclude(scores)
