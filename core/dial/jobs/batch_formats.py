"""How a batch's results are stored in each kind of file, and read back to resume it.

Each kind has its own version of the notes in `FILE.resume`.
"""

import csv
import hashlib
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from dial import files, jsonio
from dial.errors import InputError
from dial.jobs import sheets
from dial.jobs.batch_table import Table
from dial.jobs.resumable import Entry, ResumableOutput, sealed
from dial.jobs.tally import counted_part
from dial.jsonio import Json
from dial.request.case import Case


class Finished(NamedTuple):
    """A result that is already in the file."""

    position: int
    """Which of the file's entries it is."""
    digest: str | None
    """The digest of its case, or None if that was lost."""
    record: Json
    """At least its id, and what a tally counts."""


class Format(ABC):
    name: ClassVar[str]
    version: ClassVar[int]
    has_checksums: ClassVar[bool] = True

    def __init__(self, file: ResumableOutput, table: Table) -> None:
        self._file = file
        self._table = table

    @abstractmethod
    def finished(self) -> Iterator[Finished]:
        """Yield each result that is already in the file. A file that was edited is refused."""

    @abstractmethod
    def entry(self, case: Case, digest: str, record: Json) -> Entry:
        """Make the entry that stores a result. A new table's header is written first."""

    def finish(self) -> None:  # noqa: B027  # most formats are complete after each entry
        """Write whatever has to wait until the batch stops."""


class JsonLinesFormat(Format):
    """A line of JSON for each result, noted with its case's digest."""

    name = "jsonl"
    version = 1
    has_checksums = False

    def finished(self) -> Iterator[Finished]:
        for position, (digest, record) in enumerate(self._file.lines()):
            yield Finished(position, digest, record)

    def entry(self, case: Case, digest: str, record: Json) -> Entry:
        return Entry(digest, f"{jsonio.dumps(record)}\n".encode())


class CsvFormat(Format):
    """A header that is noted with the input's columns, then a row for each result."""

    name = "csv"
    version = 2

    @property
    def _separator(self) -> str:
        return self._file.separator or ","

    def finished(self) -> Iterator[Finished]:
        for position, note in enumerate(self._file.checked_notes()):
            if position == 0:
                self._table.keep_columns(note, self._read_header())
            else:
                yield Finished(position, note["case"], note)

    def _read_header(self) -> list[str]:
        with self._file.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return next(csv.reader(file, delimiter=self._separator))

    def entry(self, case: Case, digest: str, record: Json) -> Entry:
        table = self._table
        if not table.has_columns:
            table.choose_columns(case)
            mark = "\ufeff" if table.is_from_excel else ""  # or Excel would misread accents
            header = sheets.row(table.header, self._separator)
            self._file.write_with_checksum(table.inputs, mark + header)
        row = sheets.row(table.row(case, record), self._separator)
        return sealed(_note(digest, record), row)


class WorkbookFormat(Format):
    """A workbook cannot be added to, so the notes hold everything and it is made from them.

    They are the `header`, each result with its `row`, and the digest of each `workbook` written.
    """

    name = "xlsx"
    version = 3

    def __init__(self, file: ResumableOutput, table: Table) -> None:
        super().__init__(file, table)
        self._written: set[str] = set()
        """The digests of the workbooks that this job has written, which alone may be replaced."""

    @staticmethod
    def check_nothing_is_lost(file: ResumableOutput) -> None:
        """Refuse to start afresh over results that never reached a workbook, as after a crash."""
        if not file.notes_path.exists():
            return
        with file.notes_path.open("rb") as notes:
            notes.readline()
            last = deque(notes, maxlen=1)
        if last and not last[0].startswith(b'[0, 0, {"workbook": '):
            raise InputError(
                f"{file.notes_path} holds the results of a batch that did not finish. Add `resume` "
                "to go on with it, or delete that file."
            )

    def finished(self) -> Iterator[Finished]:
        for position, note in enumerate(self._file.checked_notes()):
            if "header" in note:
                self._table.keep_columns(note["inputs"], note["header"])
            elif "workbook" in note:
                self._written.add(note["workbook"])
            else:
                yield Finished(position, note["case"], note)
        self._check_replaceable()

    def entry(self, case: Case, digest: str, record: Json) -> Entry:
        table = self._table
        if not table.has_columns:
            from dial.jobs import workbook  # only a workbook pays for importing XlsxWriter

            table.choose_columns(case)
            workbook.check_width(len(table.header))
            self._file.write_with_checksum({"header": table.header, "inputs": table.inputs}, "")
        return sealed(_note(digest, record) | {"row": table.row(case, record)}, "")

    def finish(self) -> None:
        """Write the workbook, whole or not at all, if there is any result to put in it."""
        from dial.jobs import workbook

        def rows() -> Iterator[workbook.Row]:
            for note in self._file.checked_notes():
                if "row" in note:
                    yield workbook.Row(note["row"], is_tinted=note.get("review") is True)

        if next(rows(), None) is None:
            return
        table = self._table
        kinds = [workbook.Kind.UNTYPED if table.is_from_table else workbook.Kind.TYPED]
        kinds *= len(table.inputs)
        keys = [None if column.in_answer else column.key for column in table.results]
        special = {"confidence": workbook.Kind.PERCENTAGE}
        if "review" in keys:  # it is for people, and these would push the flag off their screen
            special |= dict.fromkeys(("finish", "seed", "choices"), workbook.Kind.HIDDEN)
        kinds += [special.get(key or "", workbook.Kind.TYPED) for key in keys]
        with tempfile.TemporaryDirectory(prefix="dial-") as folder:
            draft = Path(folder, "draft.xlsx")
            with files.naming_errors(draft):
                notes = workbook.write(draft, table.header, kinds, rows)
            self._publish(draft)
        table.notes |= dict.fromkeys(notes)

    def _publish(self, draft: Path) -> None:
        """Replace the workbook. Its digest is noted first, so a crash leaves one that is known."""
        self._check_replaceable()  # again, since it may have been edited while the batch ran
        self._file.write_with_checksum({"workbook": _file_digest(draft)}, "")
        self._file.sync_notes()
        with draft.open("rb") as source, files.atomic_write(self._file.path) as target:
            shutil.copyfileobj(source, target)

    def _check_replaceable(self) -> None:
        path = self._file.path
        if path.exists() and path.stat().st_size and _file_digest(path) not in self._written:
            raise InputError(
                f"{path} has been edited, or is not this batch's, so it is left as it is. Move it "
                f"away, and `resume` writes a new one from {self._file.notes_path}."
            )


def _note(digest: str, record: Json) -> Json:
    """What a table notes of a result, to resume without reading its row."""
    return {"id": record["id"], **counted_part(record), "case": digest}


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
