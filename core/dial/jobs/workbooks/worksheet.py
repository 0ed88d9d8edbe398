"""One sheet of a workbook, in the same form whatever the kind of file."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from xlrd import cellname

from dial.errors import InputError
from dial.jobs.cells import Cell, are_blank

MAX_CELLS = 10_000_000  # that a small file may stand for, by leaving them out or repeating them


class Place(NamedTuple):
    """A cell's row and column, each counted from 0."""

    row: int
    column: int

    def __str__(self) -> str:
        return cellname(self.row, self.column)


@dataclass
class Layout:
    """What a sheet says of its cells besides their values."""

    merged: list[tuple[Place, Place]] = field(default_factory=list)
    """The first and last cell of each merged block."""
    hidden_rows: set[int] = field(default_factory=set)
    uncalculated: list[Place] = field(default_factory=list)
    """The formulas that have no stored value."""


@dataclass
class Worksheet:
    rows: dict[int, list[Cell]]
    """The rows that hold anything, in order, by their index."""
    layout: Layout

    def rows_below(self, header: int) -> dict[int, list[Cell]]:
        """The rows under the header that are not blank, each with its merged cells' values."""
        rows = {
            index: list(cells)
            for index, cells in self.rows.items()
            if index > header and not are_blank(cells)
        }
        last_row = max(rows, default=0)
        named = [column for column, heading in enumerate(self.rows[header]) if heading]
        for first, last in self.layout.merged:
            cells = rows.get(first.row, [])
            if first.column >= len(cells):  # it is empty, or part of a title or the header
                continue
            columns = [first.column]
            others = cells[: first.column] + cells[first.column + 1 :]
            if not are_blank(others):  # alone in its row, it is a heading or a footnote
                columns += [column for column in named if first.column < column <= last.column]
            for index in range(first.row, min(last.row, last_row) + 1):
                if index in rows:
                    _put(cells[first.column], rows[index], columns)
        return rows


def _put(cell: Cell, row: list[Cell], columns: list[int]) -> None:
    row.extend([""] * (max(columns) + 1 - len(row)))
    for column in columns:
        row[column] = cell


class SheetTooLarge(InputError):
    """A sheet reaches so far that reading it would fill the memory."""

    def __init__(self, title: str, corner: Place) -> None:
        super().__init__(
            f"sheet {title!r} reaches as far as {corner}, which is too large to read. Delete the "
            "rows and columns beyond its table, or save it as CSV."
        )


class Workbook(Protocol):
    is_visible: dict[str, bool]
    """Whether each sheet is shown, by its title and in the workbook's order."""

    def sheet(self, title: str, height: int | None = None) -> Worksheet:
        """Read a sheet. With `height`, only that many rows from the top are needed."""
