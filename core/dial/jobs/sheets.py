"""Results as CSV, in which text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable

from dial import jsonio

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?%?")


def row(values: Iterable[object], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerow(map(cell, values))
    return text.getvalue()


def cell(value: object) -> str:
    """Write a value as a cell. Text that a spreadsheet would run as a formula gets a leading '."""
    if not isinstance(value, str):
        return "" if value is None else jsonio.dumps(value)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
