"""A table's cells: the text that a person sees, and the value behind it."""

import re
from collections.abc import Sequence
from datetime import datetime, time
from decimal import Decimal

Cell = str | None
"""None stands for an error such as #N/A."""
Cells = Sequence[Cell]


class Shown(str):
    """A cell's text as it is shown, where the file stores something else, such as 0.5 for 50%."""

    exact: str
    """The stored value. A setting uses it, and a gold answer accepts it too."""
    source: str
    """What stands for the cell in `Case.source`. It is fixed, as resume files digest it."""


def shown_as(text: str, exact: str, source: str) -> str:
    """Make a cell that shows `text`. It is a plain string if there is nothing else to know."""
    if exact.startswith("-") and not re.search(r"[-−(]|[CD]R", text) and re.search("[1-9]", text):
        text = f"-{text}"  # a format may show a negative number by its colour alone
    if text == exact == source:
        return text
    cell = Shown(text)
    cell.exact = exact
    cell.source = source
    return cell


def source_of(cell: Cell) -> Cell:
    return cell.source if isinstance(cell, Shown) else cell


def plain_text(value: object) -> str:
    """Write a stored value with no format. A number has 15 digits, as in a spreadsheet."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        rounded = Decimal(f"{value:.15g}")
        return f"{rounded:f}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value).replace("\r\n", "\n")


def exact_text(value: object) -> str:
    """Write a stored value with no format, and a whole number with all the digits that it has."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return plain_text(value)


def trimmed(cell: Cell) -> Cell:
    """Strip the spaces round a cell, which a spreadsheet hides. Several lines keep their indent."""
    if not cell or "\n" in cell or isinstance(cell, Shown):
        return cell
    return cell.strip(" \xa0")


def are_blank(cells: Cells) -> bool:
    return not any(cell and cell.strip() for cell in cells)
