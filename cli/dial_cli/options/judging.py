"""How samples are judged, and where a long job keeps its results."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dial.errors import InputError
from dial.request.presets import Preset
from dial_cli.options import output
from dial_cli.terminal import streams

option = partial(typer.Option, rich_help_panel="Judging", show_default=False)
Expect = Annotated[
    str | None, option("--expect", metavar="REGEX", help="A sample passes if this is found in it.")
]
Command = Annotated[
    str | None,
    option("--check", metavar="COMMAND", help="A sample passes if this exits 0 with it on stdin."),
]
Timeout = Annotated[
    float,
    option(
        "--check-timeout",
        metavar="SECONDS",
        help="A sample fails if a judge takes longer.",
        show_default=True,
    ),
]
BestOf = Annotated[
    int, option("--best-of", min=1, metavar="K", help="Choose by pass@K.", show_default=True)
]
GoldField = Annotated[
    str | None,
    option("--gold", metavar="FIELD", help="This column or field holds the right answer."),
]
Extract = Annotated[
    str | None,
    option("--extract", metavar="REGEX", help="The answer is the last match, or its first group."),
]
Vote = Annotated[
    int | None, option("--vote", min=1, metavar="K", help="Take the majority answer of K samples.")
]
Race = Annotated[
    bool, option("--race", help="Stop spending on a setting once it is clearly beaten.")
]


def _check_rate(rate: float | None) -> float | None:
    if rate is not None and not 0 <= rate <= 1:
        hint = f" Did you mean {rate / 100:g}?" if 1 < rate <= 100 else ""
        raise InputError(f"--fail-under must be from 0 to 1, not {rate:g}.{hint}")
    return rate


FailUnder = Annotated[
    float | None,
    option(
        "--fail-under",
        metavar="RATE",
        help="Exit with 3 if the pass rate is under this.",
        callback=_check_rate,
    ),
]
Output = Annotated[
    Path | None,
    output.option(
        "--output", "-o", metavar="FILE", help="Write here. Results are never overwritten."
    ),
]
Resume = Annotated[
    bool,
    output.option("--resume", help="Go on from where the output stops, or start if there is none."),
]


def voting(vote: int | None, extract: str | None, preset: Preset | None) -> tuple[int, str | None]:
    """What was typed, or else the preset's."""
    preset = preset or Preset()
    vote = vote or preset.vote or 1
    return vote, preset.extract if extract is None and vote > 1 else extract


def hold_to(least: float | None, rate: float) -> None:
    if least is not None and round(rate, 12) < least:
        streams.complain(f"the pass rate, {rate:.1%}, is under {least:.1%}.")
        raise typer.Exit(3)
