"""Where a batch's results go, and in what form."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from dial_cli.options.judging import Resume
from dial_cli.options.output import option


class BatchFormat(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


Output = Annotated[
    Path | None,
    option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write the results to this .jsonl, .csv or .xlsx file.",
    ),
]
FormatOption = Annotated[
    BatchFormat | None,
    option(
        "--format", metavar="NAME", case_sensitive=False, help="Print jsonl (the default) or csv."
    ),
]
Column = Annotated[
    str | None,
    option("--column", metavar="NAME", help="The answer's column in a table. Default: text."),
]


@dataclass(frozen=True)
class BatchDestination:
    """The options that say where a batch's results go."""

    output: Output = None
    resume: Resume = False
    format: FormatOption = None
    column: Column = None
