"""Whether a sample passes: a regular expression, a command, or both."""

import os
import re
import signal
import subprocess
from contextlib import suppress

from dial import defaults
from dial.errors import InputError

_CANNOT_RUN = (126, 127)  # the shell's codes for "not executable" and "not found"


def pattern(expression: str) -> re.Pattern[str]:
    try:
        return re.compile(expression)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"expect {expression!r} is not a regular expression: {error}.") from error


class Check:
    """A shell command that reads a text on stdin, and exits 0 to pass it."""

    def __init__(self, command: str, seconds: float = defaults.CHECK_SECONDS) -> None:
        if not command.strip():
            raise InputError("the --check command is empty.")
        if not 0 < seconds <= 86_400:
            raise InputError(f"--check-timeout must be above 0 and at most a day, not {seconds}.")
        if os.name == "posix":
            parsed = subprocess.run(["/bin/sh", "-nc", command], capture_output=True, text=True)
            if parsed.returncode:
                raise InputError(f"the --check command cannot run: {parsed.stderr.strip()}")
        self._command = command
        self._seconds = seconds
        self._codes: dict[str, int | None] = {}
        self.timeouts = 0

    def passes(self, text: str) -> bool:
        known = text in self._codes
        code = self._code(text)
        self.timeouts += code is None and not known
        # A check that runs the text can end so through the text's fault; then no text passes it.
        if code in _CANNOT_RUN and self._code("") in _CANNOT_RUN:
            why = "was not found" if code == 127 else "is not executable"
            raise InputError(f"the --check command cannot run: {self._command!r} {why}.")
        return code == 0

    def _code(self, text: str) -> int | None:
        if text not in self._codes:
            self._codes[text] = self._run(text)
        return self._codes[text]

    def _run(self, text: str) -> int | None:
        with subprocess.Popen(
            self._command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                process.communicate(text.encode(), timeout=self._seconds)
            except subprocess.TimeoutExpired:
                return None
            finally:
                if os.name == "posix":
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)  # and whatever it started
                process.kill()
            return process.returncode
