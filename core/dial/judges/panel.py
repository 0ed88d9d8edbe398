"""The judges of a job, together. A sample must pass each of them."""

from collections.abc import Callable, Sized
from concurrent.futures import Future
from typing import Any

from dial import defaults
from dial.engine.run import Result
from dial.errors import InputError
from dial.judges.check import Check
from dial.judges.pattern import Pattern
from dial.request.case import Case

Judge = Callable[[str], object]
"""Given a sample's text, it returns whether that passes."""
Verdict = bool | Future[bool] | None
"""A future while a command is at work, and None if there is no judge."""


class Panel:
    def __init__(
        self,
        expect: str | None = None,
        judge: Judge | None = None,
        check: str | None = None,
        check_timeout: float = defaults.CHECK_SECONDS,
    ) -> None:
        if judge is not None and not callable(judge):
            raise InputError(f"judge must be a function of a sample's text, not {judge!r}.")
        if not 0 < check_timeout <= 86_400:
            raise InputError(
                f"--check-timeout must be above 0 and at most a day, not {check_timeout}."
            )
        self._expect, self._seconds = expect, check_timeout
        self._patterns = (
            {} if expect is None else {expect: Pattern("expect", expect, check_timeout)}
        )
        self._judge = judge
        self._check = None if check is None else Check(check, check_timeout)

    def judges(self, case: Case) -> bool:
        """Whether any judge applies to this case. A bad pattern of its own is refused."""
        return bool(self._pattern(case) or self._judge or self._check)

    def verdict(self, case: Case, result: Result) -> Verdict:
        if not self.judges(case):
            return None
        pattern = self._pattern(case)
        if result.complete is False or (pattern and not pattern.is_in(result.text)):
            return False
        if self._judge and not _yes_or_no(self._judge(result.text)):
            return False
        return self._check.submit(result.text) if self._check else True

    def _pattern(self, case: Case) -> Pattern | None:
        expression = self._expect if case.expect is None else case.expect
        if expression is not None and expression not in self._patterns:
            self._patterns[expression] = Pattern("expect", expression, self._seconds)
        return None if expression is None else self._patterns[expression]

    @property
    def timeouts(self) -> int:
        """How many distinct texts a judge took too long over."""
        slow = sum(len(pattern.timed_out) for pattern in self._patterns.values())
        return slow + (self._check.timeouts if self._check else 0)

    @property
    def complaint(self) -> str | None:
        """The end of what the command wrote to stderr, the first time that it failed with a
        word.
        """
        return self._check.complaint if self._check else None

    def close(self) -> None:
        if self._check:
            self._check.close()


def _yes_or_no(verdict: Any) -> bool:
    """A score, a pair or a coroutine would count as true, and pass every sample."""
    is_match = hasattr(verdict, "groups")
    if verdict is None or is_match or (not isinstance(verdict, Sized) and verdict in (0, 1)):
        return bool(verdict)
    raise InputError(f"a judge must return True or False, not {verdict!r}.")
