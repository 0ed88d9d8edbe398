"""The judges that answer at once: a pattern, a gold answer and a Python function."""

import inspect
from collections.abc import Callable, Sized
from types import MappingProxyType

from dial.errors import InputError
from dial.judges import pattern
from dial.judges.attempt import Attempt
from dial.request.case import Case


class Expect:
    """Passes a text in which the case's own pattern is found, or else the job's."""

    def __init__(self, expression: str | None, matcher: pattern.Matcher) -> None:
        pattern.check(expression, "expect")
        self._expression, self._matcher = expression, matcher

    def applies(self, case: Case) -> bool:
        pattern.check(case.expect, "expect")
        return self._expression is not None or case.expect is not None

    def verdict(self, attempt: Attempt) -> bool:
        own = attempt.case.expect
        expression = self._expression if own is None else own
        return bool(self._matcher.find(expression or "", attempt.result.text, most=1))


class EqualsGold:
    """Passes an answer that equals the case's gold answer."""

    def applies(self, case: Case) -> bool:
        return case.gold is not None

    def verdict(self, attempt: Attempt) -> bool:
        gold, answer = attempt.case.gold, attempt.answer
        if gold is None or answer is None:
            return False
        labels = attempt.result.choices or {}
        if gold.text in labels and answer in labels:  # the labels 20 and 10-20 end in one number
            return answer == gold.text
        return gold.matches(answer)


class Function:
    """Passes a text for which a Python function returns true.

    A function that requires a second argument also gets the case's fields.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        if not callable(function):
            raise InputError(f"`judge` must be a function of a sample's text, not {function!r}.")
        self._function = function
        self._takes_case = _required_arguments(function) > 1

    def applies(self, case: Case) -> bool:
        return True

    def verdict(self, attempt: Attempt) -> bool:
        text = attempt.result.text
        if self._takes_case:
            return _yes_or_no(self._function(text, MappingProxyType(attempt.case.fields)))
        return _yes_or_no(self._function(text))


def _required_arguments(function: Callable[..., object]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return 1
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return len([p for p in parameters if p.kind in positional and p.default is p.empty])


def _yes_or_no(verdict: object) -> bool:
    """Turn a function's result into a verdict. It may be true, false, a regex match or None.

    A score, a pair or a coroutine is refused, since it would count as true and pass every sample.
    """
    is_match = hasattr(verdict, "groups")
    if verdict is None or is_match or (not isinstance(verdict, Sized) and verdict in (0, 1)):
        return bool(verdict)
    raise InputError(f"a judge must return True or False, not {verdict!r}.")
