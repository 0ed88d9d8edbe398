"""How samples are judged, and where a long job keeps its results."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dial import defaults, files
from dial.errors import InputError
from dial.judges.judges import JudgeOptions, Judges
from dial_cli.options import output
from dial_cli.options.groups import MadeBy
from dial_cli.options.model import fetch
from dial_cli.terminal import streams

option = partial(typer.Option, rich_help_panel="Judging", show_default=False)
Expect = Annotated[
    str | None, option("--expect", metavar="REGEX", help="An answer passes if this is found in it.")
]
CheckCommand = Annotated[
    str | None,
    option(
        "--check",
        metavar="COMMAND",
        help="An answer passes if this shell command, given the answer on stdin, exits with 0.",
    ),
]
Timeout = Annotated[
    float,
    option(
        "--check-timeout",
        metavar="SECONDS",
        help="An answer fails if its judge takes longer.",
        show_default=True,
    ),
]
BestOf = Annotated[
    int,
    option(
        "--best-of",
        min=1,
        metavar="K",
        help="Rank by the chance that at least one of K tries passes.",
        show_default=True,
    ),
]
GoldFields = Annotated[
    list[str] | None,
    option(
        "--gold",
        metavar="FIELD",
        help="The column that holds the right answer. Repeat it for the fields of a JSON answer.",
    ),
]
RubricQuestion = Annotated[
    str | None,
    option(
        "--rubric",
        metavar="QUESTION",
        help="An answer passes if --judge-model says Yes to this question about it.",
    ),
]
JudgeModel = Annotated[
    str | None, option("--judge-model", metavar="NAME", help="The model that answers --rubric.")
]
Race = Annotated[bool, option("--race", help="Stop trying a setting once it is clearly beaten.")]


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
        help="Exit with 3 if the pass rate is below this, as in 0.9.",
        callback=_check_rate,
    ),
]
Output = Annotated[
    Path | None,
    output.option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write each answer to this file, as CSV or JSON Lines.",
    ),
]
Resume = Annotated[
    bool,
    output.option("--resume", help="Reuse the work already in that file, if it exists."),
]


def _judges(
    gold: GoldFields = None,
    expect: Expect = None,
    check: CheckCommand = None,
    check_timeout: Timeout = defaults.CHECK_SECONDS,
    rubric: RubricQuestion = None,
    judge_model: JudgeModel = None,
) -> Judges:
    options = JudgeOptions(
        gold=gold[0] if gold and len(gold) == 1 else gold,  # as a resumed batch has noted it
        expect=expect,
        check=check,
        check_timeout=check_timeout,
        rubric=rubric and files.checked_text(rubric, "--rubric"),
        judge_model=judge_model,
    )
    return Judges(options, find_model=fetch)


GivenJudges = Annotated[Judges, MadeBy(_judges)]


def check_pass_rate(rate: float, least: float | None) -> None:
    """Exit with 3 if the rate is under the one that --fail-under asks for."""
    if least is not None and round(rate, 12) < least:
        streams.complain(f"the pass rate, {rate:.1%}, is under {least:.1%}.")
        raise typer.Exit(3)
