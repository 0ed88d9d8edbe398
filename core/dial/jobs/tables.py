"""What all tables of cases share: a header names the fields, and each row below it is a case."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dial import jsonio
from dial.errors import InputError, JobError
from dial.jobs.cells import Cell, Cells, are_blank, source_of, trimmed
from dial.jsonio import Json
from dial.request.case import Case
from dial.request.prompt_template import normal_name
from dial.request.reader import Reader, Sheet

HEADER_ROWS = 20  # how far down a header is looked for


@dataclass(frozen=True)
class TableRow:
    line: int
    cells: Cells = ()
    error: InputError | None = None
    """What is wrong with it, if its cells cannot be read."""
    note: str | None = None


def header_score(cells: Iterable[Cell], reader: Reader) -> float:
    """How well a row would do as the header: the share of the job's fields that it names."""
    names = {normal_name(cell or "") for cell in cells}
    if not reader.blanks:
        return 1.0 if names & {"prompt", "messages"} else 0.0
    if "prompt" in names:
        names |= reader.prompt_blanks
    return len(reader.blanks & names) / len(reader.blanks)


def no_header(top: Sequence[Cells], name: str, reader: Reader) -> InputError:
    """The error for a table whose top rows name none of the job's fields."""
    filled = ([cell.strip()[:40] for cell in row if cell] for row in top)
    widest = max(filled, key=len, default=[])
    if not widest:
        return InputError(f"{name} holds no prompts.")
    if reader.blanks:
        wanted = f"column called {' or '.join(sorted(reader.blanks))}, which the template names"
        otherwise = "correct `template`"
    else:
        wanted = '"prompt" column'
        otherwise = "make a prompt from its columns with `template`"
    return JobError(
        f"{name} has no {wanted}. It begins with: {', '.join(widest[:40])}. If those are not the "
        f"names of its columns, add a header row that names them. Otherwise {otherwise}."
    )


def cases(
    header: Cells, rows: Iterable[TableRow], name: str, reader: Reader, sheet: Sheet
) -> Iterator[Case]:
    """Yield a case for each row that is not blank."""
    counts = Counter(normal_name(cell or "") for cell in header)
    for column, count in counts.items():
        if column and count > 1:
            raise JobError(f"{name} has two columns called {column!r}; rename one.")
    source_header = list(map(source_of, header))
    filled = (row for row in rows if row.error or not are_blank(row.cells))
    for number, row in enumerate(filled, 1):
        if row.error:
            yield Case(row.line, number, error=row.error)
            continue
        source = jsonio.dumps(_fields(source_header, map(source_of, row.cells)))
        noted = replace(sheet, notes=(*sheet.notes, row.note)) if row.note else sheet
        yield reader.from_row(row.line, number, _fields(header, row.cells), noted, source)


def _fields(header: Cells, cells: Iterable[Cell]) -> Json:
    """A row's cells by their columns' names. A column with no name counts only if it is filled."""
    fields = {}
    for index, (heading, cell) in enumerate(itertools.zip_longest(header, cells, fillvalue=""), 1):
        column = (heading or "").strip()
        if column or cell:
            fields[column or f"column {index}"] = trimmed(cell)
    return fields
