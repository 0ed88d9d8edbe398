"""`serve --log`: each request and its response, as a line that `batch` and `sweep` read."""

import json
import mmap
import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dial import files, jsonio
from dial.engine.run import Result
from dial.errors import InputError
from dial.jsonio import Json

_LINE_START = b'{"id": '
_SERVERS_ID = re.compile(r"(chat)?cmpl-[0-9a-f]{24}")


def response_of(result: Result | None) -> str | None:
    """What the log keeps of an answer. None if it is no gold: cancelled, failed or incomplete."""
    return result.text if result and result.complete is not False else None


class Log:
    """A file of requests to append to. Opening it mends a torn last line, and says so."""

    def __init__(self, path: Path, complain: Callable[[str], object]) -> None:
        files.check_writable(path)
        self._path = path
        self._complain = complain
        self._file = open(  # noqa: SIM115
            path, "ab+", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)
        )
        try:
            self._check_and_mend()
            if path.is_file():
                path.chmod(0o600)
        except BaseException:
            self.close()
            raise

    def add(self, name: str, case: Json, result: Result | None) -> None:
        """Append a request. A failure is only reported: a full disk is no reason to stop."""
        entry = {"id": name} | case | {"response": response_of(result)}
        line = f"{jsonio.dumps(entry)}\n".encode()
        written = 0
        try:
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            self._complain(f"a request is missing from {self._path}: {error.strerror}.")
            if written:
                with suppress(OSError):
                    self._file.truncate(self._file.tell() - written)

    def close(self) -> None:
        self._file.close()

    def _check_and_mend(self) -> None:
        """Refuse a file that is no log. Leave a log with a whole last line."""
        found = os.fstat(self._file.fileno())
        if not found.st_size:
            return
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            first = data.readline() if data[:1] == b"{" else b"?"
            unended = data[data.rfind(b"\n") + 1 :] if first != b"?" else b""
        is_private = stat.S_IMODE(found.st_mode) == 0o600
        if not _is_entry(first, is_private) and not _is_torn(first):
            raise InputError(f"{self._path} is not a log of requests; choose another name.")
        if _is_torn(unended):
            self._file.truncate(found.st_size - len(unended))
            self._complain(f"the last line of {self._path} was cut short, so it was removed.")
        elif unended:
            self._file.write(b"\n")


def _parsed(line: bytes) -> object:
    """The JSON value on a line, or None."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_entry(line: bytes, is_private: bool) -> bool:
    """Whether a server wrote this line.

    An older log has no responses. If its client also chose the ids, only the file's permissions
    tell it from a file of cases.
    """
    entry = _parsed(line)
    if not isinstance(entry, dict) or "id" not in entry or "finish" in entry:
        return False
    if not entry.keys() & {"messages", "prompt"}:
        return False
    return "response" in entry or bool(_SERVERS_ID.match(str(entry["id"]))) or is_private


def _is_torn(line: bytes) -> bool:
    """Whether this is the beginning of an entry, whose end was never written."""
    if not line or line.endswith(b"\n"):
        return False
    return _LINE_START.startswith(line[: len(_LINE_START)]) and _parsed(line) is None
