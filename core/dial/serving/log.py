"""`serve --log`: each request, as a line that `batch` and `sweep --prompts` read."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from dial import files, jsonio
from dial.errors import InputError
from dial.jsonio import Json


class Log:
    def __init__(self, path: Path, complain: Callable[[str], object]) -> None:
        files.check_writable(path)
        self._path, self._complain = path, complain
        self._file = open(  # noqa: SIM115
            path, "ab+", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)
        )
        self._torn = False
        if stat.S_ISREG((found := os.fstat(self._file.fileno())).st_mode):
            if found.st_size and self._byte_at(0) != b"{":
                self.close()
                raise InputError(f"{path} is not a log of requests; choose another name.")
            self._torn = bool(found.st_size) and self._byte_at(found.st_size - 1) != b"\n"
            path.chmod(0o600)

    def add(self, case: Json) -> None:
        """A full disk is no reason to stop answering."""
        line = b"\n" * self._torn + f"{jsonio.dumps(case)}\n".encode()
        try:
            self._torn = self._file.write(line) < len(line)
        except OSError as error:
            self._complain(f"a request is missing from {self._path}: {error.strerror}.")

    def close(self) -> None:
        self._file.close()

    def _byte_at(self, place: int) -> bytes:
        self._file.seek(place)
        return self._file.read(1)
