"""The judges of a job, as one list. A sample must pass each that applies to its case."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, fields, replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from dial import defaults
from dial.engine.run import Result
from dial.errors import InputError
from dial.judges import pattern
from dial.judges.attempt import Attempt
from dial.judges.check import Check
from dial.judges.rubric import Rubric
from dial.judges.simple import EqualsGold, Expect, Function
from dial.models import names
from dial.request.case import Case
from dial.request.gold_fields import GoldFields
from dial.request.reader import Reader
from dial.request.request import Request

if TYPE_CHECKING:
    from dial.engine.engine import Engine

Verdict = bool | Future[bool] | None
"""Whether a sample passes: a future while `check` is at work, and None if there is no judge."""
NEEDS_A_JUDGE = "needs a judge: give `gold`, `expect`, `check` or `rubric`."


class Judge(Protocol):
    def applies(self, case: Case) -> bool: ...

    def verdict(self, attempt: Attempt) -> bool | Future[bool]: ...


@dataclass(frozen=True)
class JudgeOptions:
    """Which judges a job has. The names are those of the options and of Python's keywords."""

    gold: str | Sequence[str] | None = None
    expect: str | None = None
    judge: Callable[..., object] | None = None
    check: str | None = None
    check_timeout: float = defaults.CHECK_SECONDS
    rubric: str | None = None
    judge_model: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.judge_model, PathLike):
            object.__setattr__(self, "judge_model", fspath(self.judge_model))

    @staticmethod
    def take_from(keywords: dict[str, Any]) -> "JudgeOptions":
        """Remove the judges' keywords from these, and return them as options."""
        given = [each.name for each in fields(JudgeOptions) if each.name in keywords]
        return JudgeOptions(**{name: keywords.pop(name) for name in given})

    @property
    def gold_names(self) -> list[str]:
        given = [self.gold] if isinstance(self.gold, str) else self.gold or []
        if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
            raise InputError(f"`gold` must name a field or a list of them, not {self.gold!r}.")
        return list(dict.fromkeys(given))


class Judges:
    """Builds the judges that the options name, and asks each in turn about a sample.

    `find_model` gives the path of the judge's model, and downloads it if need be.
    """

    def __init__(
        self, options: JudgeOptions, find_model: Callable[[str], Path] = names.resolve
    ) -> None:
        seconds = options.check_timeout
        if not 0 < seconds <= 86_400:
            raise InputError(f"`check_timeout` must be above 0 and at most a day, not {seconds}.")
        self._check_compares = "DIAL_GOLD" in (options.check or "")
        if self._check_compares and not options.gold_names:
            raise InputError("`check` uses DIAL_GOLD, which is empty unless you give `gold` too.")
        self.options = options
        self._matcher = pattern.Matcher(seconds)
        self._check = None if options.check is None else Check(options.check, seconds)
        self._judges: list[Judge] = [Expect(options.expect, self._matcher)]
        if not self._check_compares:
            self._judges.append(EqualsGold())
        if options.judge is not None:
            self._judges.append(Function(options.judge))
        self._rubric = None
        if options.rubric is not None or options.judge_model is not None:
            self._rubric = Rubric(options.rubric, options.judge_model, find_model)
            self._judges.append(self._rubric)
        if self._check:
            self._judges.append(self._check)  # last, since it gives its verdict later

    def reader(
        self, requests: Sequence[Request], keep: Sequence[str], same_settings: bool = False
    ) -> Reader:
        """Make the reader for the cases of a job with these judges."""
        options = self.options
        extracts = [each.extract for each in requests if each.extract is not None]
        gold = None
        if options.gold_names:
            must_be_label = not extracts and not self._check_compares
            gold = GoldFields(options.gold_names, partial(self._extracted, extracts), must_be_label)
        literal = {"expect": options.expect, "check": options.check, "rubric": options.rubric}
        return Reader(requests, gold=gold, keep=keep, literal=literal, same_settings=same_settings)

    def start(self, under_test: "Engine") -> None:
        """Get ready to judge this model's samples."""
        if self._rubric:
            self._rubric.start(under_test)

    @property
    def are_given(self) -> bool:
        """Whether the job's options name a judge. A case may bring its own even if not."""
        return replace(self.options, check_timeout=defaults.CHECK_SECONDS) != JudgeOptions()

    def check_request(self, request: Request, options: Request) -> None:
        """Refuse a bad `extract`, and an `extract` or `vote_by` that nothing would use.

        Only the user's own `options` are refused as unused, and not a preset's fields.
        """
        pattern.check(request.extract, "extract")
        if options.extract is not None and not self.options.gold_names and request.vote == 1:
            raise InputError("`extract` finds the answer for `gold` or `vote`; give one of those.")
        if options.vote_by is not None and request.vote == 1:
            raise InputError("`vote_by` says what a vote counts; give `vote` too.")

    def any_applies(self, case: Case) -> bool:
        """Whether this case has any judge. A bad pattern of its own is refused."""
        return any(judge.applies(case) for judge in self._judges)

    def only_gold_applies(self, case: Case) -> bool:
        """Whether comparing with the right answer is all that decides this case's verdict."""
        return [type(judge) for judge in self._judges if judge.applies(case)] == [EqualsGold]

    def answer(self, request: Request, result: Result) -> str | None:
        """The part of a sample that is compared and voted on. None if it gave no answer."""
        if result.complete is False:
            return None
        if request.extract is not None:
            return self._extracted([request.extract], result.text)
        return None if result.cut_short else result.text

    def _extracted(self, expressions: Sequence[str], text: str) -> str | None:
        """The last match of the first of these expressions that has any."""
        for expression in expressions:
            if matches := self._matcher.find(expression, text):
                return matches[-1]
        return None

    def verdict(self, attempt: Attempt) -> Verdict:
        """Whether a sample passes every judge. One that left its constraint incomplete fails."""
        verdict: Verdict = None
        for judge in self._judges:
            if judge.applies(attempt.case) and attempt.case.is_judged:
                if attempt.result.complete is False:
                    return False
                verdict = judge.verdict(attempt)
                if verdict is False:
                    return False
        return verdict

    @property
    def timeouts(self) -> int:
        """How many distinct texts a judge took too long over."""
        return len(self._matcher.timed_out) + (self._check.timeouts if self._check else 0)

    @property
    def complaint(self) -> str | None:
        """What the command wrote to stderr, the first time that it failed and wrote something."""
        return self._check.complaint if self._check else None

    def close(self) -> None:
        if self._check:
            self._check.close()
        if self._rubric:
            self._rubric.close()


def is_ready(verdict: Verdict) -> bool:
    return not isinstance(verdict, Future) or verdict.done()


def wait_for(verdict: Verdict) -> bool | None:
    return verdict.result() if isinstance(verdict, Future) else verdict
