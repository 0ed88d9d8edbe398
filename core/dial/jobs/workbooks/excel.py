"""Reads Excel's workbooks, which store a number apart from the format that it is shown in."""

import io
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal

import python_calamine as calamine
from xlfmt import format_value

from dial.jobs.cells import Cell, exact_text, plain_text, shown_as
from dial.jobs.workbooks.excel_parts import SheetParts, XlsParts, XlsxParts
from dial.jobs.workbooks.worksheet import MAX_CELLS, Place, SheetTooLarge, Worksheet


class ExcelWorkbook:
    def __init__(self, data: bytes, parts: XlsParts | XlsxParts) -> None:
        self._book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        self._parts = parts
        self._loaded: dict[str, tuple[calamine.CalamineSheet, SheetParts]] = {}
        self.is_visible = {
            sheet.name: sheet.visible == calamine.SheetVisibleEnum.Visible
            for sheet in self._book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }

    def sheet(self, title: str, height: int | None = None) -> Worksheet:
        if title not in self._loaded:
            self._loaded[title] = self._load(title)
        sheet, parts = self._loaded[title]
        values = _values(sheet, height)
        rows = {}
        for index, row in enumerate(values):
            if row.count("") < len(row):
                rows[index] = [
                    _cell(value, parts.formats.get(Place(index, column)))
                    for column, value in enumerate(row)
                ]
        return Worksheet(rows, parts.layout)

    def _load(self, title: str) -> tuple[calamine.CalamineSheet, SheetParts]:
        """Measure a sheet and then load it, since calamine takes memory for its empty cells too."""
        parts = self._parts.of(title)
        area = (parts.corner.row + 1) * (parts.corner.column + 1)
        if area - parts.filled > MAX_CELLS:
            raise SheetTooLarge(title, parts.corner)
        return self._book.get_sheet_by_name(title, load_merged_cells=False), parts


def _values(sheet: calamine.CalamineSheet, height: int | None) -> Sequence[Sequence[object]]:
    """A sheet's stored values, from A1."""
    return sheet.to_python(skip_empty_area=False, nrows=height, preserve_errors=True)


def _cell(value: object, code: str | None) -> Cell:
    """A stored value as the sheet shows it under this format code."""
    if isinstance(value, calamine.CellError):
        return None
    if isinstance(value, str | bool):
        return plain_text(value)
    exact = exact_text(value)
    shown = _formatted(value, code) if code else ""
    return shown_as(shown or exact, exact, source=plain_text(value))


def _formatted(value: object, code: str) -> str:
    """Apply a format code. The text is empty if Excel would show nothing, or only ####."""
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    elif not isinstance(value, date | time):
        value = Decimal(exact_text(value))
    try:
        text: str = format_value(value, code).strip()
    except (ArithmeticError, ValueError):  # the value is out of the format's range
        return ""
    return text if text.strip("#") else ""
