"""Chooses a workbook's sheet, and reads its cases."""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from dial.errors import JobError
from dial.jobs import tables
from dial.jobs.cells import Cells, are_blank
from dial.jobs.tables import TableRow
from dial.jobs.workbooks.opening import opened
from dial.jobs.workbooks.worksheet import SheetTooLarge, Workbook, Worksheet
from dial.request.case import Case
from dial.request.prompt_template import normal_name
from dial.request.reader import Reader, Sheet

_README = re.compile(r"read.?me", re.IGNORECASE)
_LISTED = 12


class _Fit(NamedTuple):
    """How well a sheet fits the job. Sheets are ranked by these, in this order."""

    score: float
    """The share of the prompt's columns that its header names."""
    other_columns: int
    """How many of the job's other columns it has, such as the gold's."""
    has_rows: bool


def cases(stream: BinaryIO, name: str, wanted: str | None, reader: Reader) -> Iterator[Case]:
    """Read the cases of the sheet called `wanted`, or else of the one that fits the job best."""
    notes: list[str] = []
    with opened(stream, name) as book:
        if wanted is None:
            title, notes = _best_sheet(book, name, reader)
        else:
            title = _named_sheet(book, name, wanted)
        sheet = book.sheet(title)
    if len(book.is_visible) > 1:
        name = f"sheet {title!r} of {name}"
    header = _header_index(sheet, reader)
    _refuse_uncalculated(sheet, header or 0, name)
    if header is None:
        raise tables.no_header(list(_top(sheet).values()), name, reader)
    below = sheet.rows_below(header)
    if hidden := sorted(sheet.layout.hidden_rows & below.keys()):
        notes.append(
            f"{name} has rows that are hidden or filtered out, and they are read too: "
            f"{_listed([str(index + 1) for index in hidden])}. Delete them to leave them out."
        )
    rows = (TableRow(index + 1, cells) for index, cells in below.items())
    return tables.cases(sheet.rows[header], rows, name, reader, Sheet(notes=tuple(notes)))


def _named_sheet(book: Workbook, name: str, wanted: str) -> str:
    """The title of the sheet that the user asked for, in whatever letter case."""
    if wanted in book.is_visible:
        return wanted
    for title in book.is_visible:
        if normal_name(title) == normal_name(wanted):
            return title
    raise JobError(f"`sheet` {wanted!r} is not in {name}. Its sheets: {_titles(book.is_visible)}.")


def _best_sheet(book: Workbook, name: str, reader: Reader) -> tuple[str, list[str]]:
    """The title of the first visible sheet that fits the job best, and notes on that choice."""
    visible = [title for title, is_visible in book.is_visible.items() if is_visible]
    if not visible:
        raise JobError(
            f"{name} has no visible sheet. Unhide one, or name one with `sheet`: "
            f"{_titles(book.is_visible)}."
        )
    fits = {}
    too_large = {}
    for title in visible:
        try:
            fits[title] = _sheet_fit(book.sheet(title, 2 * tables.HEADER_ROWS), reader)
        except SheetTooLarge as error:
            too_large[title] = error
    if not fits:
        raise too_large[visible[0]]
    best_fit = max(fits.values())
    fitting = [title for title, fit in fits.items() if fit == best_fit]
    best, *others = sorted(fitting, key=_is_readme)
    has_columns = best_fit.score > 0 and best_fit.other_columns == len(reader.other_columns)
    if too_large and (_is_readme(best) or not has_columns or not best_fit.has_rows):
        raise next(iter(too_large.values()))  # the cases are more likely to be there
    notes = [
        f"sheet {best!r} of {name} is read, since {too_large[title]}"
        for title in visible[: visible.index(best)]
        if title in too_large
    ]
    if others:
        notes.append(
            f"{name} has several sheets of cases, and only {best!r} is read. "
            f"`sheet` chooses another: {_titles(others)}."
        )
    return best, notes


def _is_readme(title: str) -> bool:
    return _README.search(title) is not None


def _sheet_fit(sheet: Worksheet, reader: Reader) -> _Fit:
    header = _header_index(sheet, reader)
    if header is None:
        return _Fit(0, 0, has_rows=bool(sheet.rows))
    has_rows = any(index > header and not are_blank(row) for index, row in sheet.rows.items())
    return _Fit(*_header_fit(sheet.rows[header], reader), has_rows)


def _header_fit(cells: Cells, reader: Reader) -> tuple[float, int]:
    """Rank a row as the header: by the prompt's columns, and then by the others that are needed."""
    names = {normal_name(cell or "") for cell in cells}
    return tables.header_score(cells, reader), len(names & reader.other_columns)


def _header_index(sheet: Worksheet, reader: Reader) -> int | None:
    """The row that makes the best header, if any names a field of the prompt."""
    fits = {index: _header_fit(cells, reader) for index, cells in _top(sheet).items()}
    headers = [index for index, (score, _) in fits.items() if score]
    return max(headers, key=fits.__getitem__, default=None)


def _top(sheet: Worksheet) -> dict[int, Cells]:
    return {index: sheet.rows[index] for index in range(tables.HEADER_ROWS) if index in sheet.rows}


def _refuse_uncalculated(sheet: Worksheet, header: int, name: str) -> None:
    """Refuse a formula with no stored value, unless it is above the header."""
    if places := [str(place) for place in sheet.layout.uncalculated if place.row >= header]:
        raise JobError(
            f"{name} has a formula with no stored value, in {_listed(places)}. Open the file in "
            "Excel or LibreOffice and save it, which stores the values."
        )


def _titles(titles: Iterable[str]) -> str:
    return ", ".join(map(repr, titles))


def _listed(items: list[str]) -> str:
    listed = ", ".join(items[:_LISTED])
    more = len(items) - _LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed
