"""The results of a batch's corrected cases, kept safe until they replace the failed ones."""

import json
import os
from contextlib import suppress
from pathlib import Path

from dial import files, jsonio
from dial.jsonio import Json


class Corrections:
    """A file with a line for each result, under the digest of its case.

    A result in the middle of the output can be replaced only by writing the whole output again.
    That is done once for all of them, and this file is what a crash before then leaves behind.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> dict[str, Json]:
        """Each result by its case's digest. A line that a crash tore is skipped."""
        results = {}
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    digest, record = json.loads(line)
                    results[digest] = record
        return results

    def add(self, digest: str, record: Json) -> None:
        with (
            files.naming_errors(self._path),
            open(self._path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
        ):
            # The newline comes first, to end a line that was torn.
            file.write(f"\n{jsonio.dumps([digest, record])}".encode())

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
