from pathlib import Path
from typing import Annotated

import typer

from dial import files
from dial.errors import InputError
from dial_cli import streams
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Format, FormatOption, Quiet
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Encoding, NoStdin, option, read_text, stdin_is_offered
from dial_cli.options.writing import Raw, System
from dial_cli.views.progress import counter

Texts = Annotated[
    list[str] | None,
    typer.Argument(
        help="The texts to score; stdin if there are none.", metavar="TEXT...", show_default=False
    ),
]
PromptText = Annotated[
    str | None, option("--prompt", metavar="TEXT", help="Score each text as the answer to this.")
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
    system: System = None,
    raw: Raw = False,
    format: FormatOption = Format.TEXT,
    quiet: Quiet = False,
    model_options: ModelOptions,
) -> None:
    """Show how likely a text is, token by token.

    With --prompt and a chat template, a text is scored as the whole reply, end token included.
    With no --prompt, it is scored as the start of a document.
    """
    plan = sampling.single()
    piped = not texts and not file and not no_stdin and stdin_is_offered()
    texts = [files.checked(text, "the text") for text in texts or ()]
    texts += [read_text(path, encoding) for path in ([Path("-")] if piped else file or ())]
    if not texts or not all(texts):
        raise InputError("there is no text to score, or one is empty.")
    if system is not None and prompt is None:
        raise InputError("--system needs a --prompt.")
    with model_options.load() as model:
        from dial.studies.score import Score, Scoring

        (sampler,) = plan.samplers(model)
        before = None if prompt is None else model.prompt(prompt, system=system, raw=raw)
        scorings = [Scoring(model, text, before) for text in texts]
        scores, done = [], 0
        with counter("Scoring", sum(scoring.total for scoring in scorings)) as count:
            for scoring in scorings:
                scores.append(Score(scoring.text, []))
                for token in scoring.tokens(sampler):
                    scores[-1].tokens.append(token)
                    count(done := done + 1)
    if format is Format.TEXT:
        from dial_cli.views import screen
        from dial_cli.views.score import score_view

        screen.show(score_view(scores, sampler))
    else:
        streams.write_json({"texts": [each.to_json() for each in scores]})
