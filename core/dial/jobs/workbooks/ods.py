"""Reads OpenDocument workbooks, which store each cell's shown text beside its value.

calamine is not used here: it drops that text, and takes memory for every sheet's empty cells.
"""

import re
from datetime import datetime, time
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from dial.defaults import MAX_TEXT_BYTES
from dial.jobs.cells import Cell, exact_text, plain_text, shown_as
from dial.jobs.workbooks.worksheet import MAX_CELLS, Layout, Place, SheetTooLarge, Worksheet

_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_WHITE_SPACE = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_TIME_OF_DAY = re.compile(r"PT([01]\d|2[0-3])H(\d\d)M(\d\d(?:\.\d+)?)S")


class OdsWorkbook:
    def __init__(self, archive: ZipFile) -> None:
        self.is_visible: dict[str, bool] = {}
        self._sheets: dict[str, _SheetBuilder] = {}
        hidden_styles = set()
        builder = _SheetBuilder()
        with archive.open("content.xml") as file:
            for _, element in iterparse(file):
                if element.tag == f"{_TABLE}table-row":
                    builder.add_row(element)
                    element.clear()
                elif element.tag == f"{_TABLE}table":
                    title = element.get(f"{_TABLE}name", "")
                    self.is_visible[title] = element.get(f"{_TABLE}style-name") not in hidden_styles
                    self._sheets[title] = builder
                    builder = _SheetBuilder()
                elif element.tag == f"{_STYLE}style" and _hides_a_sheet(element):
                    hidden_styles.add(element.get(f"{_STYLE}name"))

    def sheet(self, title: str, height: int | None = None) -> Worksheet:
        builder = self._sheets[title]
        if builder.overflow and height is None:
            raise SheetTooLarge(title, builder.overflow)
        return builder.sheet


class _SheetBuilder:
    """Gathers a sheet from its rows. The file writes a run of like rows or cells only once."""

    def __init__(self) -> None:
        self.sheet = Worksheet({}, Layout())
        self.overflow: Place | None = None
        """Where the sheet grew too large, if it did. Nothing after that is kept."""
        self._row = 0
        self._repeated = 0

    def add_row(self, element: Element) -> None:
        if self.overflow:
            return
        count = int(element.get(f"{_TABLE}number-rows-repeated", 1))
        rows = range(self._row, self._row + count)
        cells = self._cells(element)
        self._row += count
        if not cells:
            return
        self._repeated += len(cells) * count - len(element)
        if self._repeated > MAX_CELLS:
            self.overflow = Place(rows[-1], len(cells) - 1)
            return
        self.sheet.rows |= dict.fromkeys(rows, cells)
        if element.get(f"{_TABLE}visibility") in ("collapse", "filter"):
            self.sheet.layout.hidden_rows.update(rows)

    def _cells(self, row: Element) -> list[Cell]:
        """A row's cells, up to the last that holds anything."""
        cells: list[Cell] = []
        column = 0
        for element in row:
            count = int(element.get(f"{_TABLE}number-columns-repeated", 1))
            self._note_layout(element, Place(self._row, column))
            cell = _cell(element)
            if cell != "":
                if column + count > MAX_CELLS:
                    raise ValueError(f"row {self._row + 1} has too many cells")
                cells += [""] * (column - len(cells))
                cells += [cell] * count
            column += count
        return cells

    def _note_layout(self, cell: Element, place: Place) -> None:
        height = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
        width = int(cell.get(f"{_TABLE}number-columns-spanned", 1))
        if height > 1 or width > 1:
            last = Place(place.row + height - 1, place.column + width - 1)
            self.sheet.layout.merged.append((place, last))
        has_value = f"{_OFFICE}value-type" in cell.attrib or cell.find(f"{_TEXT}p") is not None
        if f"{_TABLE}formula" in cell.attrib and not has_value:
            self.sheet.layout.uncalculated.append(place)


def _hides_a_sheet(style: Element) -> bool:
    return any(properties.get(f"{_TABLE}display") == "false" for properties in style)


def _cell(element: Element) -> Cell:
    if element.get(f"{_CALC}value-type") == "error":
        return None
    text = "\n".join(map(_text, element.findall(f"{_TEXT}p")))
    value = _stored_value(element)
    if value is None:
        return plain_text(element.get(f"{_OFFICE}string-value") or text)
    shown = text.strip()
    exact = exact_text(value)
    if shown in ("TRUE", "FALSE"):  # a formula's truth value is stored as a number
        exact = shown
    return shown_as(shown or exact, exact, source=plain_text(value))


def _stored_value(cell: Element) -> object:
    """The number, truth value, date or time that a cell holds. None if it holds text."""
    if number := cell.get(f"{_OFFICE}value"):
        return float(number)
    if truth := cell.get(f"{_OFFICE}boolean-value"):
        return truth.lower() == "true"
    if day := cell.get(f"{_OFFICE}date-value"):
        return datetime.fromisoformat(day)
    duration = cell.get(f"{_OFFICE}time-value")
    if clock := _TIME_OF_DAY.fullmatch(duration or ""):
        return time.fromisoformat(":".join(clock.groups()))
    return duration


def _text(element: Element) -> str:
    """The text of a paragraph, or of a part of one."""
    if element.tag in _WHITE_SPACE:
        count = int(element.get(f"{_TEXT}c", 1))
        if count > MAX_TEXT_BYTES:
            raise ValueError("a cell has too many spaces")
        return _WHITE_SPACE[element.tag] * count
    parts = [element.text or ""]
    for child in element:
        parts += [_text(child), child.tail or ""]
    return "".join(parts)
