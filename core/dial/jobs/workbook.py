"""Writes a table as an Excel workbook, in which numbers are numbers and text stays text."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import xlsxwriter  # type: ignore[import-untyped]

from dial import jsonio
from dial.errors import InputError

# Excel's limits. It counts a cell's characters in UTF-16, where an emoji is two.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_MAX_DIGITS = 15

_MIN_WIDTH = 8  # in characters
_MAX_WIDTH = 60
_MAX_LINES = 8  # a row grows no taller than this, so that one long answer does not fill the screen
_LINE_HEIGHT = 15  # in points
_TINT = "#FFF2CC"
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,15})?")
_SURROGATE = re.compile("[\ud800-\udfff]")

Cell = str | int | float | bool | None


class Kind(Enum):
    """How to take the values of a column."""

    TYPED = auto()
    """Each has its type already, so a string is text."""
    UNTYPED = auto()
    """All were read as text. They become numbers or booleans if every one would look the same."""
    PERCENTAGE = auto()
    HIDDEN = auto()
    """As TYPED, in a column that is folded away."""


class Row(NamedTuple):
    values: Sequence[object]
    is_tinted: bool = False


@dataclass
class _Column:
    """A column of the table, and what a first pass over its values found."""

    name: str
    kind: Kind
    longest_line: int = 0
    parts: int = 1
    """How many of the sheet's columns its longest text needs."""
    has_surrogates: bool = False

    def observe(self, value: object) -> None:
        if self.kind is Kind.UNTYPED and isinstance(_parsed(value), str):
            self.kind = Kind.TYPED
        if isinstance(value, str) and _SURROGATE.search(value):
            self.has_surrogates = True
        cells = self._split(value)
        self.parts = max(self.parts, len(cells))
        if self.kind is not Kind.PERCENTAGE:
            self.longest_line = max(self.longest_line, *map(len, str(cells[0]).split("\n")))

    @property
    def width(self) -> int:
        name_width = len(self.name) + 4  # with room for the filter's button
        return min(max(_MIN_WIDTH, name_width, self.longest_line + 2), _MAX_WIDTH)

    @property
    def names(self) -> list[str]:
        name = _encodable(self.name)
        return [name, *(f"{name} (part {part})" for part in range(2, self.parts + 1))]

    def cells(self, value: object) -> list[Cell]:
        """The value, as one cell for each of this column's parts."""
        cells = self._split(value)
        return cells + [None] * (self.parts - len(cells))

    def _split(self, value: object) -> list[Cell]:
        if self.kind is Kind.UNTYPED:
            value = _parsed(value)
        if value is None or value == "":
            return [None]
        if isinstance(value, int | float) and (self.kind is Kind.PERCENTAGE or _fits(value)):
            return [value]
        text = _encodable(value) if isinstance(value, str) else jsonio.dumps(value)
        return list(_pieces(text))


def write(
    path: Path, header: Sequence[str], kinds: Sequence[Kind], rows: Callable[[], Iterable[Row]]
) -> list[str]:
    """Write a workbook, and return notices about what had to change to fit in one.

    `rows` is called twice, so that only one row's cells are in memory at a time. Scratch files are
    made in the folder of `path`.
    """
    columns = [_Column(name, kind) for name, kind in zip(header, kinds, strict=True)]
    count = 0
    for row in rows():
        count += 1
        for column, value in zip(columns, row.values, strict=True):
            column.observe(value)
    check_width(sum(column.parts for column in columns))

    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    book = xlsxwriter.Workbook(path, options)
    writer = _SheetWriter(book, columns)
    remaining = iter(rows())
    sheets = 0
    for first in remaining:
        sheets += 1
        title = "Results" if sheets == 1 else f"Results {sheets}"
        writer.write(title, chain([first], islice(remaining, MAX_ROWS - 2)))
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError that it wraps
    return list(_notices(columns, count, sheets))


def check_width(columns: int) -> None:
    """Refuse a table that has more columns than a sheet can."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"the table needs {columns:,} columns, and a workbook holds {MAX_COLUMNS:,}; name a "
            ".csv file as the `output`."
        )


def _notices(columns: Sequence[_Column], rows: int, sheets: int) -> Iterator[str]:
    if sheets > 1:
        yield f"{rows:,} rows are too many for one sheet, so the workbook has {sheets}."
    for column in columns:
        if column.parts > 1:
            yield (
                f"a cell holds {MAX_CHARACTERS:,} characters, so longer text in {column.name!r} "
                f"goes on in {column.names[1]!r}."
            )
        if column.has_surrogates:
            yield f"{column.name!r} holds invalid Unicode, which is written as in \\ud83d."


class _SheetWriter:
    """Writes sheets that have these columns."""

    def __init__(self, book: Any, columns: Sequence[_Column]) -> None:
        self._book = book
        self._columns = columns
        self._owners = [column for column in columns for _ in range(column.parts)]
        """The table's column for each of the sheet's."""
        self._styles: dict[tuple[str, bool], Any] = {}
        self._heading = book.add_format({"bold": True, "bottom": 1, "bg_color": "#E7E6E6"})

    def write(self, title: str, rows: Iterable[Row]) -> None:
        sheet = self._book.add_worksheet(title)
        names = [name for column in self._columns for name in column.names]
        for index, name in enumerate(names):
            column = self._owners[index]
            sheet.set_column(
                index, index, column.width, None, {"hidden": column.kind is Kind.HIDDEN}
            )
            if sheet.write_string(0, index, name, self._heading):
                raise InputError(f"the name of column {index + 1} is too long for a workbook.")
        number = 0
        for number, row in enumerate(rows, 1):
            self._write_row(sheet, number, row)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, number, len(names) - 1)
        # Or Excel would offer to turn 007 into 7.
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})

    def _write_row(self, sheet: Any, number: int, row: Row) -> None:
        cells: list[Cell] = []
        for column, value in zip(self._columns, row.values, strict=True):
            cells += column.cells(value)
        lines = 1
        for index, cell in enumerate(cells):
            column = self._owners[index]
            style = self._style(_number_format(cell, column.kind), row.is_tinted)
            if isinstance(cell, str):
                sheet.write_string(number, index, cell, style)  # `write` would look for formulas
                if column.kind is not Kind.HIDDEN:
                    lines = max(lines, _wrapped_lines(cell, column.width))
            else:
                sheet.write(number, index, cell, style)
        if lines > 1:  # not every program fits a row to its text
            sheet.set_row(number, min(lines, _MAX_LINES) * _LINE_HEIGHT)

    def _style(self, number_format: str, is_tinted: bool) -> Any:
        key = number_format, is_tinted
        if key not in self._styles:
            style = {"num_format": number_format, "valign": "top", "text_wrap": True}
            if is_tinted:
                style["bg_color"] = _TINT
            self._styles[key] = self._book.add_format(style)
        return self._styles[key]


def _number_format(cell: Cell, kind: Kind) -> str:
    if kind is Kind.PERCENTAGE:
        return "0.0%"
    return "0" if type(cell) is int else "General"  # General shows 12 digits as 1.23457E+11


def _wrapped_lines(text: str, width: int) -> int:
    return sum(len(line) // width + 1 for line in text.split("\n"))


def _fits(number: float) -> bool:
    """Whether Excel, which keeps 15 digits, can hold this number without losing any."""
    if isinstance(number, int):
        return len(str(abs(number))) <= _MAX_DIGITS
    return math.isfinite(number) and float(f"{number:.{_MAX_DIGITS}g}") == number


def _parsed(value: object) -> object:
    """The number or boolean that a sheet would show as exactly this text, or else the value."""
    if not isinstance(value, str):
        return value
    if value in ("TRUE", "FALSE"):
        return value == "TRUE"
    if _PLAIN_NUMBER.fullmatch(value):
        number = float(value) if "." in value else int(value)
        if f"{number:.{_MAX_DIGITS}g}" == value:
            return number
    return value or None


def _encodable(text: str) -> str:
    """Spell out each lone surrogate, which no file can hold."""
    return text.encode(errors="backslashreplace").decode()


def _pieces(text: str) -> Iterator[str]:
    """Cut text into pieces that each fit in a cell."""
    start = 0
    while start < len(text):
        units = text[start : start + MAX_CHARACTERS].encode("utf-16-le")
        piece = units[: 2 * MAX_CHARACTERS].decode("utf-16-le", "ignore")  # half an emoji waits
        yield piece
        start += len(piece)
