"""A case's right answer, and whether a text gives it."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dial import jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.request import answers
from dial.request.numbers import Number, only_number
from dial.request.prompt_template import value_of
from dial.text.call_formats import as_text

_NO_GOLD = re.compile(
    r"\s*(|NaN|nan|#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!|#N/A|#NAME\?|Err:\d+)\s*"
)
_MAX_DEPTH = 50

Expected = Number | str | dict[str, Any] | list[Any] | None
"""A number, text in normal form, or a JSON value whose parts are these."""


class _AnyOrder(list[Any]):
    """Expected items that may come in any order."""


@dataclass(frozen=True, eq=False)
class Gold:
    text: str
    """The right answer as the case gives it."""
    short: str
    """How a report shows it: a worked solution by its answer alone."""
    accepted: tuple[Expected, ...]
    """A text passes if it gives any of these."""
    first_of_list: str | None = None

    @staticmethod
    def of(value: object) -> "Gold | None":
        """Read a case's gold field. None if it is blank, or an error such as #N/A."""
        if is_missing(value):
            return None
        text = value.strip() if isinstance(value, str) else jsonio.dumps(value)
        if isinstance(value, list | tuple):
            items = [each for each in value if not is_missing(each)]
            if not items:
                return None
            accepted = list(map(_expected, items))
            first = items[0] if isinstance(items[0], str) else jsonio.dumps(items[0])
            return Gold(text, text, (*accepted, list(accepted)), first)
        return Gold(text, answers.marked(text) or text, _readings(value))

    @staticmethod
    def of_calls(calls: Sequence[Json]) -> "Gold":
        """A right answer that makes all of these calls and no other, in any order."""
        text = as_text(calls)
        expected = _AnyOrder(map(_expected, calls))
        return Gold(text, text, (expected[0] if len(calls) == 1 else expected,))

    @property
    def is_number(self) -> bool:
        return isinstance(self.accepted[0], Number)

    @property
    def is_text(self) -> bool:
        return isinstance(self.accepted[0], str)

    @property
    def is_plain(self) -> bool:
        """Whether it is one text or number, and not JSON or a list of answers."""
        return all(isinstance(each, str | Number) for each in self.accepted)

    def matches(self, text: str) -> bool:
        return any(_text_gives(text, expected) for expected in self.accepted)

    def among(self, labels: Sequence[str]) -> list[str]:
        """The labels that would pass. If one is spelled just as the gold is, only that does."""
        return [self.text] if self.text in labels else list(filter(self.matches, labels))

    @property
    def model_answer(self) -> str:
        """One answer that passes, to show as an example."""
        return self.first_of_list or self.text

    def fields_matching(self, text: str | None) -> dict[str, bool]:
        """If it is a JSON object: whether the text has each field right, by a name like `a.b`."""
        expected = self.accepted[0]
        if not isinstance(expected, dict):
            return {}
        return dict(_fields_matching(answers.json_of(text or ""), expected))

    def beside(self, text: str) -> tuple[str, str]:
        """What a report shows of the right answer and of a wrong text: the parts that differ."""
        right, said = answers.json_of(self.text), answers.json_of(text)
        wrong = [name for name, passed in self.fields_matching(text).items() if not passed]
        if wrong and isinstance(right, dict) and isinstance(said, dict):
            names = [name for name in right if any(_is_within(each, name) for each in wrong)]
            return _listed(names, right), _listed(names, said)
        number = answers.number_of(text) if self.is_number else None
        return self.short, text if number is None else number.as_written


def _is_within(path: str, name: str) -> bool:
    return path == name or path.startswith(f"{name}.")


def _listed(names: list[str], fields: dict[str, Any]) -> str:
    return ", ".join(f"{name}: {jsonio.dumps(value_of(name, fields))}" for name in names)


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return _NO_GOLD.fullmatch(value) is not None
    return value is None or (isinstance(value, float) and math.isnan(value))


def _readings(value: object) -> tuple[Expected, ...]:
    """What a gold stands for. A workbook's cell stands for what it shows and what it stores."""
    readings = [_stored_if_negative(value)]
    if hasattr(value, "exact"):
        readings.append(value.exact)
    return tuple(map(_expected, readings))


def _stored_if_negative(value: object) -> object:
    """A cell's stored value in place of an accountant's (20), which would be read as 20."""
    exact = getattr(value, "exact", "")
    return exact if exact.startswith("-") and "(" in str(value) else value


def _expected(value: object, depth: int = 0) -> Expected:
    """Turn a gold answer, or a part of one, into what is compared."""
    if depth > _MAX_DEPTH:
        raise InputError(f"its right answer is nested more than {_MAX_DEPTH} levels deep.")
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(InputError):
            value = jsonio.loads(value, "it")
    if isinstance(value, dict):
        stored = {name: _stored_if_negative(part) for name, part in value.items()}
        return {str(name): _expected(part, depth + 1) for name, part in stored.items()}
    if isinstance(value, list | tuple):
        return [_expected(part, depth + 1) for part in value]
    if value is None:
        return None
    text = str(value)
    text = answers.marked(text) or text
    number = only_number(text.strip().removesuffix("."))
    return answers.normal_text(text) if number is None else number


def _text_gives(text: str, expected: Expected) -> bool:
    if isinstance(expected, Number):
        return _numbers_agree(answers.number_of(text), expected)
    if isinstance(expected, str):
        return expected in (
            answers.text_of(text),
            answers.normal_text(text),
            answers.option_of(text),
        )
    found = answers.json_of(text)
    return found is not None and _value_gives(found, expected)


def _numbers_agree(found: Number | None, expected: Number) -> bool:
    """20% equals 0.2. It also answers the gold 20, as for "what percentage?"."""
    if found is None:
        return False
    if found.currency and expected.currency and found.currency != expected.currency:
        return False
    if found.is_percent and not expected.is_percent and abs(expected.value) >= 1:
        return expected.value in (found.value, found.value * 100)
    return found.value == expected.value


def _value_gives(found: object, expected: Expected) -> bool:
    """Compare a part of a JSON answer. A list must have the same items, in the same order."""
    if isinstance(expected, dict):
        passed = (each for _, each in _fields_matching(found, expected))
        return isinstance(found, dict) and all(passed) and bool(expected or not found)
    if isinstance(expected, list):
        if not isinstance(found, list) or len(found) != len(expected):
            return False
        if isinstance(expected, _AnyOrder):
            return _can_be_paired(found, expected)
        return all(map(_value_gives, found, expected))
    if expected is None or found is None or isinstance(found, dict | list):
        return expected is None and found is None
    return _text_gives(str(found), expected)


def _can_be_paired(found: list[object], expected: list[Expected]) -> bool:
    """Whether each item that was found gives an expected one of its own."""
    from scipy.optimize import linear_sum_assignment

    gives = [[_value_gives(item, each) for each in expected] for item in found]
    pairs = zip(*linear_sum_assignment(gives, maximize=True), strict=True)
    return all(gives[row][column] for row, column in pairs)


def _fields_matching(found: object, expected: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    for name, part in expected.items():
        value = value_of(name, found) if isinstance(found, dict) else None
        if isinstance(part, dict) and part:
            for inner, passed in _fields_matching(value, part):
                yield f"{name}.{inner}", passed
        else:
            yield name, isinstance(found, dict) and _value_gives(value, part)
