"""A shell command as a judge."""

import os
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import IO, NamedTuple

from dial.errors import InputError
from dial.judges import windows_command
from dial.judges.attempt import Attempt
from dial.request.case import Case

_COMPLAINT_BYTES = 600
_IS_WINDOWS = os.name == "nt"
_CANNOT_RUN = {126: "is not executable", 127: "was not found", 9009: "was not found"}
"""What the shell's own exit codes mean. The last is a Windows batch file's."""


class _Input(NamedTuple):
    text: str
    id: str
    gold: str


class Check:
    """A shell command that reads a text on stdin, and exits 0 to pass it.

    It runs on a thread, so that decoding goes on; and on one text at a time, since a script may
    use one scratch file.
    """

    def __init__(self, command: str, seconds: float) -> None:
        if not command.strip():
            raise InputError("the `check` command is empty.")
        if os.name == "posix":
            parsed = subprocess.run(["/bin/sh", "-nc", command], capture_output=True, text=True)
            if parsed.returncode:
                raise InputError(f"the `check` command cannot run: {parsed.stderr.strip()}")
        self._command = command
        self._seconds = seconds
        self._environment = dict(os.environ)  # the user's, before Ray changes it
        self._exit_codes: dict[_Input, int | None] = {}
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._lock = threading.Lock()  # so that no process starts unseen by `close`
        self._running: subprocess.Popen[bytes] | None = None
        self._closed = False
        self.timeouts = 0
        self.complaint: str | None = None

    def applies(self, case: Case) -> bool:
        return True

    def verdict(self, attempt: Attempt) -> Future[bool]:
        case = attempt.case
        case_id = "" if case.id is None else str(case.id)
        gold = case.gold.text if case.gold else ""
        return self._worker.submit(self._passes, _Input(attempt.result.text, case_id, gold))

    def close(self) -> None:
        """Drop what is waiting, and kill what is running. Neither gets a verdict."""
        with self._lock:
            self._closed = True
            if self._running:
                _kill(self._running)
        self._worker.shutdown(cancel_futures=True)

    def _passes(self, given: _Input) -> bool:
        is_new = given not in self._exit_codes
        code = self._exit_code(given)
        if code is None and is_new:
            self.timeouts += 1
        # A check that executes the text can get these codes through the text's fault. The command
        # itself is at fault only if an empty text gets them too.
        if code in _CANNOT_RUN and self._exit_code(given._replace(text="")) in _CANNOT_RUN:
            raise self._cannot_run(_CANNOT_RUN[code])
        if code and _IS_WINDOWS and self._is_missing_on_windows:
            raise self._cannot_run("was not found")
        return code == 0

    @cached_property
    def _is_missing_on_windows(self) -> bool:
        return windows_command.is_missing(self._command, self._environment)

    def _cannot_run(self, why: str) -> InputError:
        return InputError(f"the `check` command cannot run: {self._command!r} {why}.")

    def _exit_code(self, given: _Input) -> int | None:
        """The command's exit code, or None if it timed out. It runs once for each input."""
        if given not in self._exit_codes:
            self._exit_codes[given] = self._run(given)
        return self._exit_codes[given]

    def _run(self, given: _Input) -> int | None:
        """Run the command, and keep the end of its stderr if this is its first complaint."""
        with tempfile.TemporaryFile() as stderr:
            code = self._call(given, stderr)
            if code and not self.complaint:
                size = stderr.seek(0, os.SEEK_END)
                stderr.seek(max(0, size - _COMPLAINT_BYTES))
                lines = stderr.read().decode(errors="replace").strip().splitlines()
                words = " ".join(lines[-4:]).split()
                self.complaint = " ".join(words) or None
        return code

    def _call(self, given: _Input, stderr: IO[bytes]) -> int | None:
        if "\0" in given.id + given.gold:
            raise InputError(
                "a case's id or gold answer holds a NUL, which `check` cannot be given."
            )
        variables = {"DIAL_ID": given.id, "DIAL_GOLD": given.gold}
        with self._lock:
            self._refuse_if_closed()
            process = self._running = subprocess.Popen(
                self._command,
                shell=True,
                env=self._environment | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
            )
        with process:
            try:
                process.communicate(given.text.encode(), timeout=self._seconds)
            except subprocess.TimeoutExpired:
                return None
            finally:
                self._running = None
                _kill(process)
        self._refuse_if_closed()
        return process.returncode

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise CancelledError


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # and whatever it started
    process.kill()
