"""What calamine does not tell of an Excel sheet: its number formats, its layout and its size."""

import posixpath
import re
from dataclasses import dataclass, field
from io import StringIO
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

import xlrd
from xlrd.formatting import std_format_strings

from dial.jobs.workbooks.worksheet import Layout, Place

_LOCAL_DATES = {14: "yyyy-mm-dd", 22: "yyyy-mm-dd hh:mm"}
"""Excel shows these formats as the viewer's country does. The ISO order cannot be misread."""
_GENERAL = ("general", "@", "")
_REFERENCE = re.compile(r"\$?([A-Z]+)\$?(\d+)")


@dataclass
class SheetParts:
    layout: Layout = field(default_factory=Layout)
    formats: dict[Place, str] = field(default_factory=dict)
    """The format code of each number that has one."""
    filled: int = 0
    """How many cells hold a value."""
    corner: Place = Place(0, 0)  # noqa: RUF009
    """The last row and the last column that hold a value."""

    def add(self, place: Place, code: str) -> None:
        """Record a cell that holds a value, and its format code."""
        self.filled += 1
        self.corner = Place(max(self.corner.row, place.row), max(self.corner.column, place.column))
        if code.lower() not in _GENERAL:
            self.formats[place] = code


class XlsParts:
    """Reads them from an .xls file."""

    def __init__(self, data: bytes) -> None:
        self._book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            logfile=StringIO(),  # or its warnings would go to stdout
        )
        codes = {key: each.format_str or "" for key, each in self._book.format_map.items()}
        codes |= _LOCAL_DATES
        self._codes = [codes.get(style.format_key, "") for style in self._book.xf_list]

    def of(self, title: str) -> SheetParts:
        sheet = self._book.sheet_by_name(title)
        parts = SheetParts()
        for top, bottom, left, right in sheet.merged_cells:
            parts.layout.merged.append((Place(top, left), Place(bottom - 1, right - 1)))
        parts.layout.hidden_rows = {row for row, info in sheet.rowinfo_map.items() if info.hidden}
        for row in range(sheet.nrows):
            for column, value in enumerate(sheet.row_values(row)):
                if value != "":
                    parts.add(Place(row, column), self._codes[sheet.cell_xf_index(row, column)])
        return parts


class XlsxParts:
    """Reads them from an .xlsx file. Tags are matched in any namespace, as Excel has two."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._paths = {}
        self._codes: list[str] = []
        targets = {}
        for link in self._xml("xl/_rels/workbook.xml.rels"):
            path = posixpath.normpath(posixpath.join("/xl", link.attrib["Target"]))
            targets[link.attrib["Id"]] = path
            if link.attrib["Type"].endswith("/styles"):
                self._codes = _format_codes(self._xml(path))
        for sheet in self._xml("xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
            for attribute, value in sheet.items():
                if attribute.endswith("}id"):
                    self._paths[sheet.attrib["name"]] = targets.get(value, "")

    def of(self, title: str) -> SheetParts:
        parts = SheetParts()
        row = -1
        with self._archive.open(self._member(self._paths[title])) as file:
            for _, element in iterparse(file):
                if element.tag.endswith("}row"):
                    row = int(element.get("r", row + 2)) - 1
                    self._read_row(element, row, parts)
                    element.clear()
                elif element.tag.endswith("}mergeCell"):
                    corners = element.attrib["ref"].split(":")
                    parts.layout.merged.append((_place(corners[0]), _place(corners[-1])))
        return parts

    def _read_row(self, element: Element, row: int, parts: SheetParts) -> None:
        if element.get("hidden") in ("1", "true"):
            parts.layout.hidden_rows.add(row)
        namespace = element.tag.removesuffix("row")
        place = Place(row, -1)
        for cell in element.findall(f"{namespace}c"):
            reference = cell.get("r")
            place = _place(reference) if reference else Place(row, place.column + 1)
            value = cell.findtext(f"{namespace}v")
            is_empty_text = value == "" and cell.get("t") == "str"
            if value or is_empty_text or cell.find(f"{namespace}is") is not None:
                style = int(cell.get("s") or 0)
                parts.add(place, self._codes[style] if style < len(self._codes) else "")
            elif cell.find(f"{namespace}f") is not None:
                parts.layout.uncalculated.append(place)

    def _xml(self, path: str) -> Element:
        return fromstring(self._archive.read(self._member(path)))

    def _member(self, path: str) -> str:
        """The archive's name for a path, whose letter case does not matter."""
        names = {name.lower().replace("\\", "/"): name for name in self._archive.namelist()}
        return names[path.lstrip("/").lower()]


def _format_codes(styles: Element) -> list[str]:
    """The format code of each of a workbook's cell styles."""
    codes = std_format_strings | _LOCAL_DATES
    for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[int(custom.attrib["numFmtId"])] = custom.get("formatCode", "")
    cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
    return [codes.get(int(style.get("numFmtId", 0)), "") for style in cell_styles]


def _place(reference: str) -> Place:
    """The place that a reference such as B7 names."""
    match = _REFERENCE.fullmatch(reference.upper())
    if not match:
        raise ValueError(f"{reference!r} is not a cell")
    column = 0
    for letter in match[1]:
        column = column * 26 + ord(letter) - ord("A") + 1
    return Place(int(match[2]) - 1, column - 1)
