"""A batch's output file, with the notes beside it that let it be resumed.

`FILE.resume` holds a line of JSON that describes the job, then a digest of each input line. A
digest is written before its record, so however the process dies, every whole record has one.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from dial import files, jsonio
from dial.errors import InputError
from dial.jobs.batch import failed
from dial.jsonio import Json
from dial.request.case import Case
from dial.request.request import Request

_KIND, _VERSION = "dial-batch-resume", 1


class ResumableOutput:
    def __init__(self, path: Path, resume: bool) -> None:
        files.check_writable(path)
        self._path = path = path.resolve() if path.is_symlink() else path
        self._notes_path = path.with_name(f"{path.name}.resume")
        self._stack = ExitStack()
        self._earlier: Json | None = None
        self.done = self.failures = 0
        with self._stack:
            self._stack.enter_context(files.claimed(path, Path(f"{self._notes_path}.lock")))
            has_results = path.exists() and path.stat().st_size > 0
            if has_results and not resume:
                raise InputError(f"{path} exists. Add --resume to go on with it, or remove it.")
            if not has_results and not self._notes_are_ours():
                raise InputError(f"{self._notes_path} is not dial's, and {path} needs that name.")
            if has_results:
                self._earlier = self._read_job()
            self._stack = self._stack.pop_all()

    @property
    def seed(self) -> int | None:
        """The seed of the run that is being resumed."""
        return self._earlier["seed"] if self._earlier else None

    def _notes_are_ours(self) -> bool:
        start = jsonio.dumps({"format": _KIND}).removesuffix("}").encode()
        with suppress(FileNotFoundError), self._notes_path.open("rb") as notes:
            return start.startswith(notes.read(len(start)))
        return True

    def _read_job(self) -> Json:
        try:
            with self._notes_path.open("rb") as notes:
                header = json.loads(notes.readline())
            if (header["format"], header["version"]) == (_KIND, _VERSION):
                return dict(header["job"])
        except (OSError, ValueError, LookupError, TypeError):
            pass
        raise InputError(f"cannot resume {self._path}: {self._notes_path} is missing or damaged.")

    def begin(self, request: Request, rest: Json, cases: Iterator[Case]) -> None:
        """Start afresh; or check that this is the same job, and take the cases that are done."""
        job = request.to_json() | rest
        job["sampler setting"] = job.pop("settings")
        self._output = self._stack.enter_context(self._path.open("a+b"))
        self._notes_path.touch(mode=0o600)
        self._notes_path.chmod(0o600)  # it holds the system message and the template
        self._notes = self._stack.enter_context(self._notes_path.open("a+b"))
        self._notes.seek(0)
        self._output.seek(0)
        if self._earlier is None:
            self._notes.truncate()
            header = {"format": _KIND, "version": _VERSION, "job": job}
            self._notes.write(f"{jsonio.dumps(header)}\n".encode())
            return
        job = json.loads(jsonio.dumps(job))
        for name in dict.fromkeys([*job, *self._earlier]):
            # Version 0.1.0 noted a digest of the whole input. Those of its lines are enough.
            if name != "input" and job.get(name) != self._earlier.get(name):
                raise self._refusal(
                    f"a different {name}: {jsonio.dumps(self._earlier.get(name))[:120]}"
                )
        self._notes.readline()
        self._skip_done(cases)

    def _skip_done(self, cases: Iterator[Case]) -> None:
        whole = 0
        for line in self._output:
            if not line.endswith(b"\n"):
                break
            case, digest = next(cases, None), self._notes.readline()
            record = jsonio.loads(line.decode(errors="replace"), f"a line of {self._path}")
            if not case or not isinstance(record, dict) or record.get("id") != case.id:
                raise self._refusal("a different input, or has been edited")
            if not digest.endswith(b"\n"):  # a power cut can lose the note and keep the record
                self._notes.truncate(self._notes.tell() - len(digest))
                self._notes.write(_digest(case))
                self._notes.flush()
                self._notes.seek(0, os.SEEK_END)
            elif digest != _digest(case):
                raise self._refusal(f"a different input (line {case.line})")
            whole += len(line)
            self.done += 1
            self.failures += failed(record)
        self._output.truncate(whole)
        self._notes.truncate(self._notes.tell())

    def _refusal(self, difference: str) -> InputError:
        return InputError(
            f"cannot resume {self._path}: it was begun with {difference}. Undo that, or start "
            f"afresh with another -o."
        )

    def write(self, case: Case, record: Json) -> None:
        line = f"{jsonio.dumps(record)}\n".encode()
        for file, data in ((self._notes, _digest(case)), (self._output, line)):
            with files.naming(Path(file.name)):
                file.write(data)
                file.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with files.naming(self._path):
            self._stack.close()


def _digest(case: Case) -> bytes:
    text = f"{case.line} {case.source}".encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=8).hexdigest().encode() + b"\n"
