"""An output file, with the notes beside it that let its job be resumed.

`FILE.resume` holds a line of JSON that describes the job, then a note for each record. A note is
written before its record, so however the process dies, every whole record has one.
"""

import io
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

from dial import files, jsonio
from dial.errors import InputError
from dial.jsonio import Json

Seal = tuple[int, int, Any]
"""A record's size and checksum, and its note."""
SEPARATORS = {".csv": ",", ".tsv": "\t"}


class Entry(NamedTuple):
    """A line of the notes, and the bytes of the output that it stands for."""

    note: str
    record: bytes


class ResumableOutput:
    """Writes records to a file and notes beside it, and holds a lock on both until it is closed.

    `kind` names the notes' format, and `newest` is the latest version of it. With `notes_suffice`,
    a job is resumed from its notes even if the output is gone. With `notes_only`, every record
    is empty and the output is never opened: the caller makes it from the notes.
    """

    def __init__(
        self,
        path: Path,
        resume: bool,
        kind: str,
        newest: int,
        notes_suffice: bool = False,
        notes_only: bool = False,
    ) -> None:
        files.check_writable(path)
        if not notes_only and path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            table = path.with_suffix(".csv")
            raise InputError(f"dial cannot write {path}; a spreadsheet opens `output` {table}.")
        self.separator = SEPARATORS.get(path.suffix.lower())
        """What separates a table's cells, or None for JSON Lines."""
        if path.is_symlink():
            path = path.resolve()
        self.path = path
        self.notes_path = path.with_name(f"{path.name}.resume")
        self._output_draft = path.with_name(f".{path.name}.dial-draft")
        self._notes_draft = path.with_name(f".{path.name}.resume.dial-draft")
        self._kind = kind
        self._notes_only = notes_only
        self._stack = ExitStack()
        self.earlier: Json | None = None
        """The header of the job that is being resumed."""
        with self._stack:
            self._stack.enter_context(files.locked(path, Path(f"{self.notes_path}.lock")))
            self._settle_drafts()
            has_results = path.exists() and path.stat().st_size > 0
            if not has_results and not self._notes_are_ours():
                raise InputError(f"{self.notes_path} is not dial's, and {path} needs that name.")
            if (notes_suffice or notes_only) and (resume or path.exists()):
                has_results |= self._has_notes()
            if has_results and not resume:
                raise InputError(
                    f"{path} exists. Add `resume` to go on with it, or name another file."
                )
            if has_results:
                self.earlier = self._read_header(newest)
            self._stack = self._stack.pop_all()  # nothing was refused, so keep the lock
        self._files = self._stack.enter_context(ExitStack())

    @property
    def seed(self) -> int | None:
        return self.earlier["job"]["seed"] if self.earlier else None

    def _notes_are_ours(self) -> bool:
        """Whether the notes' file may be replaced: it is missing, empty, or begun by dial."""
        start = b'{"format": "dial-'
        with suppress(FileNotFoundError), self.notes_path.open("rb") as notes:
            return start.startswith(notes.read(len(start)))
        return True

    def _has_notes(self) -> bool:
        """Whether anything follows the notes' header."""
        with suppress(FileNotFoundError), self.notes_path.open("rb") as notes:
            return bool(notes.readline() and notes.read(1))
        return False

    def _read_header(self, newest: int) -> Json:
        with (
            suppress(OSError, ValueError, LookupError, TypeError),
            self.notes_path.open("rb") as notes,
        ):
            header = dict(json.loads(notes.readline()))
            is_known = header["format"] == self._kind and header["version"] <= newest
            if is_known and "seed" in header["job"]:
                return header
        raise InputError(
            f"cannot resume {self.path}: {self.notes_path} is missing or damaged, or is another "
            f"command's or a later dial's."
        )

    def _open(self) -> None:
        """Open both files, to read the first record and its note."""
        with files.naming_errors(self.notes_path):  # closing tries again a write that failed
            self._files.close()
        self._output: BinaryIO = io.BytesIO()
        if not self._notes_only:
            self._output = self._files.enter_context(self.path.open("a+b"))
        self.notes_path.touch(mode=0o600)
        self.notes_path.chmod(0o600)  # it holds the system message and the template
        self._notes = self._files.enter_context(self.notes_path.open("a+b"))
        self._output.seek(0)
        self._notes.seek(0)
        self._notes.readline()

    def restart(self, version: int, job: Json, notes: Iterable[Json] = ()) -> None:
        """Empty the output, and leave only this job and these notes beside it."""
        if not self._notes_only:
            self.path.write_bytes(b"")  # first, or a crash could leave records that have no notes
        self.replace_notes(version, job, (seal(note, b"") for note in notes))

    def replace_notes(self, version: int, job: Json, seals: Iterable[Seal]) -> None:
        self._files.close()
        with files.atomic_write(self.notes_path, mode=0o600) as file:
            header = {"format": self._kind, "version": version, "job": job}
            file.writelines(f"{jsonio.dumps(each)}\n".encode() for each in chain([header], seals))
        self._open()

    def write(self, note: str, record: bytes) -> None:
        with files.naming_errors(self.notes_path):
            self._notes.write(f"{note}\n".encode())
            self._notes.flush()
        with files.naming_errors(self.path):
            self._output.write(record)
            self._output.flush()

    def sync_notes(self) -> None:
        """Wait until the notes are on the disk, where a power cut cannot lose them."""
        with files.naming_errors(self.notes_path):
            os.fsync(self._notes.fileno())

    def write_with_checksum(self, note: object, record: str) -> None:
        """Write a record of any form. Its note is sealed with the record's size and checksum."""
        self.write(*sealed(note, record))

    def replace_entries(self, entries: Mapping[int, Entry], have_checksums: bool) -> None:
        """Replace the entries at these positions, counted from 0, and keep all the others.

        Two files cannot be replaced in one step. So both are drafted, and the change takes effect
        when the output's draft is renamed. `_settle_drafts` mends a crash on either side of that.
        """
        self._settle_drafts()
        if not self._notes_only:
            self._open()
            with files.atomic_write(self._output_draft, mode=0o600) as draft:
                for position, note in enumerate(self._notes):
                    if have_checksums:
                        record = self._output.read(json.loads(note)[0])
                    else:
                        record = self._output.readline()
                    draft.write(entries[position].record if position in entries else record)
            shutil.copymode(self.path, self._output_draft)
        self._files.close()
        with (
            self.notes_path.open("rb") as notes,
            files.atomic_write(self._notes_draft, mode=0o600) as draft,
        ):
            draft.write(notes.readline())
            for position, note in enumerate(notes):
                draft.write(f"{entries[position].note}\n".encode() if position in entries else note)
        if not self._notes_only:
            self._output_draft.replace(self.path)
        self._notes_draft.replace(self.notes_path)
        self._open()

    def _settle_drafts(self) -> None:
        """Undo a `replace_entries` that was cut short, or finish it if it had taken effect."""
        if self._output_draft.exists():
            self._notes_draft.unlink(missing_ok=True)
            self._output_draft.unlink()
        elif self._notes_draft.exists():
            self._notes_draft.replace(self.notes_path)

    def checked_notes(self) -> Iterator[Any]:
        """Yield the note of each whole record that has a checksum, then drop the rest."""
        self._open()
        notes_end = self._notes.tell()
        output_end = 0
        for (_, _, note), is_whole in self._seals():
            if not is_whole:
                break
            notes_end = self._notes.tell()
            output_end = self._output.tell()
            yield note
        self._notes.truncate(notes_end)
        self._output.truncate(output_end)

    def all_seals(self) -> list[Seal]:
        """All that `write_with_checksum` noted, whether or not its record is still there."""
        self._open()
        return [each for each, _ in self._seals()]

    def _seals(self) -> Iterator[tuple[Seal, bool]]:
        """Each seal, and whether its record is whole. An output that was edited is refused."""
        while (line := self._notes.readline()).endswith(b"\n"):
            text = line.decode(errors="replace")
            size, checksum, note = jsonio.loads(text, str(self.notes_path))
            data = self._output.read(size)
            if len(data) == size and zlib.crc32(data) != checksum:
                raise self._edited_error()
            yield (size, checksum, note), len(data) == size
        if self._output.read(1):
            raise self._edited_error()

    def lines(self) -> Iterator[tuple[str | None, Json]]:
        """Yield each whole line of JSON with its note, then drop the rest.

        A note that was lost is None, and the caller puts it back with `restore`.
        """
        self._open()
        output_end = 0
        for line in self._output:
            if not line.endswith(b"\n"):
                break
            note = self._notes.readline()
            record = jsonio.loads(line.decode(errors="replace"), f"a line of {self.path}")
            if note.endswith(b"\n"):
                yield note.decode(errors="replace")[:-1], record
            else:  # a power cut can lose the note and keep the record
                self._notes.truncate(self._notes.tell() - len(note))
                yield None, record
            output_end += len(line)
        self._output.truncate(output_end)
        self._notes.truncate(self._notes.tell())

    def restore(self, note: str) -> None:
        self.write(note, b"")
        self._notes.seek(0, os.SEEK_END)

    def refusal(self, reason: str) -> InputError:
        return InputError(f"cannot resume {self.path}: {reason}")

    def _edited_error(self) -> InputError:
        return self.refusal("it has been edited. Undo that, or move it away to keep your changes.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with files.naming_errors(self.path):
            self._stack.close()


def seal(note: object, record: bytes) -> Seal:
    return len(record), zlib.crc32(record), note


def sealed(note: object, record: str) -> Entry:
    """Make the entry for a record of any form, whose note holds its size and checksum."""
    data = record.encode(errors="backslashreplace")
    return Entry(jsonio.dumps(seal(note, data)), data)
