"""Tables of cases: CSV and TSV with a header, and workbooks. A column is a field."""

import csv
import io
import itertools
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time
from decimal import Decimal
from typing import BinaryIO

from dial import defaults, files, jsonio
from dial.errors import InputError, JobError
from dial.request.case import Case
from dial.request.prompt_template import fields_hint, normal_name
from dial.request.reader import Reader, Sheet

_HEADER_ROWS = 20  # how far down a header is looked for
_SEPARATORS = ",;\t"
_NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are text
Cells = Sequence[str | None]


def header_score(cells: Iterable[str | None], reader: Reader) -> float:
    """How well a row would do as the header: the share of the job's fields that it names."""
    names = {normal_name(cell or "") for cell in cells}
    if not reader.blanks:
        return 1.0 if names & {"prompt", "messages"} else 0.0
    if "prompt" in names:
        names |= reader.prompt_blanks
    return len(reader.blanks & names) / len(reader.blanks)


def split_header(line: str, reader: Reader) -> tuple[list[str], str]:
    """Split a line by the separator that makes the best header. Returns the cells and that one."""
    splits = []
    for separator in _SEPARATORS:
        parser = csv.reader([line[: 2**16]], delimiter=separator, skipinitialspace=True)
        splits.append((next(parser, []), separator))
    return max(splits, key=lambda split: (header_score(split[0], reader), len(split[0])))


def from_text(lines: Iterator[str], name: str, reader: Reader) -> Iterator[Case]:
    """Read the cases of a CSV or TSV file. Any lines above its header are skipped."""
    top: list[str] = []
    for line in itertools.islice(lines, _HEADER_ROWS):
        top.append(files.checked_text(line.lstrip("\ufeff"), name))
        cells, _ = split_header(top[-1], reader)
        if header_score(cells, reader) == 1:
            break
    start = _find_header([split_header(line, reader)[0] for line in top], name, reader)
    header, separator = split_header(top[start], reader)
    if len(header) <= 1:
        separator = _NO_SEPARATOR
    rows = _records(itertools.chain(top[start:], lines), separator, start)
    return _cases(rows, name, reader, Sheet(semicolons=separator == ";"))


def _records(
    lines: Iterable[str], separator: str, skipped: int
) -> Iterator[tuple[int, Cells | InputError]]:
    """Yield each row's line number, and its cells or what is wrong with it."""
    csv.field_size_limit(defaults.MAX_TEXT_BYTES)
    parser = csv.reader(
        (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    while True:
        line = skipped + parser.line_num + 1
        try:
            yield line, [files.checked_text(cell, "it") for cell in next(parser)]
        except StopIteration:
            return
        except csv.Error as error:
            cause = 'a quote in it is not closed, or one inside a cell is not doubled as ""'
            yield line, InputError(f"{cause} ({error}).")
        except InputError as error:
            yield line, error


def from_workbook(stream: BinaryIO, name: str, reader: Reader) -> Iterator[Case]:
    """Read the cases of the first visible sheet that has the job's columns."""
    sheets = _visible_sheets(stream, name)
    tops, scores = {}, {}
    for title, cells in sheets.items():
        tops[title] = [list(map(_cell_text, row)) for row in cells[:_HEADER_ROWS]]
        scores[title] = max((header_score(row, reader) for row in tops[title]), default=-1)
    best = max(scores, key=scores.__getitem__)
    start = _find_header(tops[best], name, reader)
    sheet = Sheet()
    if list(scores.values()).count(scores[best]) > 1:
        sheet = Sheet(notes=(f"{name} has several sheets of cases, and only {best!r} is read.",))
    rows = (list(map(_cell_text, row)) for row in sheets[best][start:])
    return _cases(enumerate(rows, start + 1), name, reader, sheet)


def _visible_sheets(stream: BinaryIO, name: str) -> dict[str, Sequence[Sequence[object]]]:
    """Each visible sheet's rows, by its title. The whole workbook is read into memory."""
    import python_calamine as calamine  # only a workbook pays for the import

    data = io.BytesIO(stream.read(defaults.MAX_WORKBOOK_BYTES + 1))
    try:
        size = len(data.getbuffer())
        if zipfile.is_zipfile(data):
            size = max(size, sum(each.file_size for each in zipfile.ZipFile(data).infolist()))
        if size > defaults.MAX_WORKBOOK_BYTES:
            limit = f"{defaults.MAX_WORKBOOK_BYTES // 2**20} MiB"
            raise InputError(f"{name} unpacks to more than the limit of {limit}; save it as CSV.")
        data.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(data)
        sheets: dict[str, Sequence[Sequence[object]]] = {}
        for each in book.sheets_metadata:
            if each.visible == calamine.SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(each.name, load_merged_cells=False)
                sheets[each.name] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        return sheets
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}.") from error


def _cell_text(cell: object) -> str | None:
    """A cell as the spreadsheet would save it in a CSV file. None for an error such as #N/A."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{Decimal(f'{cell:.15g}'):f}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    if type(cell).__name__ == "CellError":
        return None
    return str(cell).replace("\r\n", "\n")


def _trimmed(cell: str | None) -> str | None:
    """Strip the spaces round a cell, which a spreadsheet hides. Several lines keep their indent."""
    return cell if not cell or "\n" in cell else cell.strip(" \xa0")


def _find_header(rows: Sequence[Cells], name: str, reader: Reader) -> int:
    """The index of the row that makes the best header. A table with none is refused."""
    scores = [header_score(row, reader) for row in rows]
    if max(scores, default=0):
        return scores.index(max(scores))
    widest = max(([cell for cell in row if cell] for row in rows), key=len, default=[])
    if not widest:
        raise InputError(f"{name} holds no prompts.")
    if reader.blanks:
        wanted = f"column called {' or '.join(sorted(reader.blanks))}, which the template names"
    else:
        wanted = '"prompt" column; `template` makes one from others'
    raise JobError(f"{name} has no {wanted}. {fields_hint(each.strip()[:40] for each in widest)}")


def _cases(
    rows: Iterator[tuple[int, Cells | InputError]], name: str, reader: Reader, sheet: Sheet
) -> Iterator[Case]:
    """Take the first row as the header, and yield a case for each other row that is not blank."""
    _, first = next(rows)
    if isinstance(first, InputError):
        raise InputError(f"the header of {name} is wrong: {first}")
    header = [(cell or "").strip() for cell in first]
    columns = [normal_name(each) for each in header if each]
    for column in columns:
        if columns.count(column) > 1:
            raise JobError(f"{name} has two columns called {column!r}; rename one.")
    number = 0
    for line, cells in rows:
        if not isinstance(cells, InputError) and _are_blank(cells):
            continue
        number += 1
        if isinstance(cells, InputError):
            yield Case(line, number, error=cells)
        elif not _are_blank(cells[len(header) :]):
            error = InputError(
                f"it has {len(cells)} cells, and the header {len(header)}; put quotes round a "
                "cell that holds the separator."
            )
            yield Case(line, number, error=error)
        else:
            pairs = itertools.zip_longest(header, cells[: len(header)], fillvalue="")
            fields = {
                column or f"column {index}": _trimmed(cell)
                for index, (column, cell) in enumerate(pairs, 1)
                if column or cell
            }
            yield reader.from_row(line, number, fields, sheet, jsonio.dumps(fields))


def _are_blank(cells: Cells) -> bool:
    return not any((cell or "").strip() for cell in cells)
