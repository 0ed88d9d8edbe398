"""Reads a table of cases from text: CSV or TSV."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dial import defaults, files
from dial.errors import InputError, JobError
from dial.jobs import sheets, tables
from dial.jobs.cells import are_blank, shown_as
from dial.jobs.tables import TableRow
from dial.request.case import Case
from dial.request.reader import Reader, Sheet

_SEPARATORS = ",;\t"
_NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are text
_MAX_NOTES = 3  # about quotes, in one file
_HOW_TO_QUOTE = 'To keep a quote as text, double it and put the cell in quotes: """Hello".'


def split_header(line: str, reader: Reader) -> tuple[list[str], str]:
    """Split a line by the separator that makes the best header. Returns the cells and that one."""
    splits = []
    for separator in _SEPARATORS:
        parser = csv.reader([line[: 2**16]], delimiter=separator, skipinitialspace=True)
        splits.append((list(map(_unguarded, next(parser, []))), separator))
    return max(splits, key=lambda split: (tables.header_score(split[0], reader), len(split[0])))


class DelimitedTable:
    """A table that is read once, a row at a time. Any lines above its header are skipped."""

    def __init__(self, lines: Iterator[str], name: str, reader: Reader) -> None:
        self._name = name
        self._reader = reader
        top, start = self._find_header(lines)
        cells, separator = split_header(top[start], reader)
        self._separator = separator if len(cells) > 1 else _NO_SEPARATOR
        self._is_tsv = self._separator == "\t" or (len(cells) == 1 and _is_named_tsv(name))
        self._records = self._parse(itertools.chain(top[start:], lines), start + 1)
        first, _ = next(self._records)
        if first.error:
            raise InputError(f"the header of {name} is wrong: {first.error}")
        self._header = first.cells

    def cases(self) -> Iterator[Case]:
        sheet = Sheet(semicolons=self._separator == ";")
        return tables.cases(self._header, self._rows(), self._name, self._reader, sheet)

    def check_quotes(self) -> None:
        """Read to the end, only to refuse a quote that swallows other rows."""
        for _ in self._rows():
            pass

    def _find_header(self, lines: Iterator[str]) -> tuple[list[str], int]:
        """Read lines until one is the header. Returns those lines, and the header's index."""
        top, rows, scores = [], [], []
        for line in itertools.islice(lines, tables.HEADER_ROWS):
            top.append(files.checked_text(line.lstrip("\ufeff"), self._name))
            cells, _ = split_header(top[-1], self._reader)
            rows.append(cells)
            scores.append(tables.header_score(cells, self._reader))
            if scores[-1] == 1:
                break
        if not any(scores):
            raise tables.no_header(rows, self._name, self._reader)
        return top, scores.index(max(scores))

    def _parse(self, lines: Iterable[str], line: int) -> Iterator[tuple[TableRow, list[str]]]:
        """Yield each row, and the lines that it was written on. The first is number `line`."""
        written: list[str] = []
        at_end = False

        def feed() -> Iterator[str]:
            nonlocal at_end
            for text in lines:
                written.append(text)
                yield f"{text}\n"
            at_end = True

        csv.field_size_limit(defaults.MAX_TEXT_BYTES)
        parser = csv.reader(feed(), delimiter=self._separator, skipinitialspace=True, strict=True)
        while True:
            try:
                cells = [_unguarded(files.checked_text(cell, "it")) for cell in next(parser)]
                row = TableRow(line, cells)
            except StopIteration:
                return
            except csv.Error as error:
                if at_end or len(written) > 1:  # there is no telling where the next row starts
                    raise JobError(
                        f"line {line} of {self._name} opens a quote that is not closed at the "
                        f"end of a cell. {_HOW_TO_QUOTE}"
                    ) from error
                cause = 'a quote in it is not closed, or one inside a cell is not doubled as ""'
                row = TableRow(line, error=InputError(f"{cause} ({error})."))
            except InputError as error:
                row = TableRow(line, error=error)
            yield row, written
            line += len(written)
            written = []

    def _rows(self) -> Iterator[TableRow]:
        """Yield each row below the header, with no more cells than the header has."""
        width = len(self._header)
        notes = 0
        for row, written in self._records:
            note = self._doubt_about_quotes(row, written) if len(written) > 1 else None
            if note and notes < _MAX_NOTES:
                notes += 1
                row = replace(row, note=note)
            if len(row.cells) <= width:
                yield row
            elif are_blank(row.cells[width:]):
                yield replace(row, cells=row.cells[:width])
            else:
                error = InputError(
                    f"it has {len(row.cells)} cells, and the header {width}; put quotes round a "
                    "cell that holds the separator."
                )
                yield TableRow(row.line, error=error)

    def _doubt_about_quotes(self, row: TableRow, written: list[str]) -> str | None:
        """Check a row of several lines, which two stray quotes may have made out of several rows.

        Many programs write TSV with no quoting, and a real cell seldom holds a tab. So in a TSV
        file it is refused if every line is a whole row. Where that is less sure, it gets a note.
        """
        joined = [cell for cell in row.cells if cell and "\n" in cell]
        if any('"' in cell for cell in joined):  # only a writer that quotes would double a quote
            return None
        lines = f"lines {row.line} to {row.line + len(written) - 1} of {self._name}"
        are_rows = all(self._is_whole_row(line) for line in written if line)
        if are_rows and self._separator == "\t":
            raise JobError(
                f"{lines} look like rows, but a quote on line {row.line} joins them into one. "
                f"{_HOW_TO_QUOTE} If they are one row, save the table as CSV."
            )
        if self._is_tsv:
            is_doubtful = are_rows or any("\t" in cell for cell in joined)
        else:
            is_doubtful = are_rows and len(self._header) > 1 and len(written) > 2
        if not is_doubtful:
            return None
        return f"{lines} are read as one row, since a quote opens on line {row.line}."

    def _is_whole_row(self, line: str) -> bool:
        """Whether a line has a cell for each column. One that starts with a tab is an indent."""
        cells = line.split(self._separator)
        return len(cells) == len(self._header) and bool(cells[0])


def _is_named_tsv(name: str) -> bool:
    return name.lower().endswith(".tsv")


def _unguarded(cell: str) -> str:
    """Remove the ' that dial writes before text that a spreadsheet would run as a formula."""
    if not cell.startswith("'"):
        return cell
    text = cell[1:]
    if next(csv.reader([sheets.row([text])])) != [cell]:
        return cell
    return shown_as(text, exact=text, source=cell)
