"""The judges of a job, together. A sample must pass each of them."""

from collections.abc import Callable, Sized
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from dial import defaults
from dial.engine.run import Result
from dial.errors import InputError
from dial.judges.check import Check
from dial.judges.pattern import Pattern
from dial.request.case import Case
from dial.request.gold import plain

Judge = Callable[[str], object]
"""Given a sample's text, it returns whether that passes."""
Verdict = bool | Future[bool] | None
"""A future while a command is at work, and None if there is no judge."""


@dataclass(frozen=True)
class Judging:
    """How a job's samples are judged and counted."""

    expect: str | None = None
    judge: Judge | None = None
    check: str | None = None
    check_timeout: float = defaults.CHECK_SECONDS
    gold: str | None = None
    extract: str | None = None
    vote: int = 1


class Panel:
    def __init__(self, judging: Judging) -> None:
        expect, judge, check, check_timeout = (
            judging.expect,
            judging.judge,
            judging.check,
            judging.check_timeout,
        )
        if not isinstance(judging.vote, int) or not 1 <= judging.vote <= defaults.MAX_SAMPLES:
            raise InputError(
                f"--vote must be from 1 to {defaults.MAX_SAMPLES:,}, not {judging.vote}."
            )
        if judging.extract is not None and judging.gold is None and judging.vote == 1:
            raise InputError("--extract finds the answer for --gold or --vote; give one of those.")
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
        self._extract = (
            None if judging.extract is None else Pattern("extract", judging.extract, check_timeout)
        )
        self._check_compares = "DIAL_GOLD" in (check or "")
        self._judge = judge
        self._check = None if check is None else Check(check, check_timeout)

    def judges(self, case: Case) -> bool:
        """Whether any judge applies to this case. A bad pattern of its own is refused."""
        return bool(self._pattern(case) or case.gold or self._judge or self._check)

    def answer(self, case: Case, result: Result) -> str | None:
        """What a sample answered, in the form that is compared and counted. None if nothing."""
        if self._extract:
            text = self._extract.last_in(result.text)
        else:
            text = None if result.cut_short or result.complete is False else result.text
        if text is None:
            return None
        return case.gold.read(text) if case.gold else plain(text)

    def verdict(self, case: Case, result: Result) -> Verdict:
        if not self.judges(case):
            return None
        pattern = self._pattern(case)
        if result.complete is False or (pattern and not pattern.is_in(result.text)):
            return False
        if case.gold and not self._check_compares and self.answer(case, result) != case.gold.answer:
            return False
        if self._judge and not _yes_or_no(self._judge(result.text)):
            return False
        if not self._check:
            return True
        return self._check.submit(
            result.text,
            "" if case.id is None else str(case.id),
            case.gold.text if case.gold else "",
        )

    def _pattern(self, case: Case) -> Pattern | None:
        expression = self._expect if case.expect is None else case.expect
        if expression is not None and expression not in self._patterns:
            self._patterns[expression] = Pattern("expect", expression, self._seconds)
        return None if expression is None else self._patterns[expression]

    @property
    def timeouts(self) -> int:
        """How many distinct texts a judge took too long over."""
        slow = sum(
            len(pattern.timed_out)
            for pattern in (*self._patterns.values(), self._extract)
            if pattern
        )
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
