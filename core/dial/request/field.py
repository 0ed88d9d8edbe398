"""How a field of a request is declared, and how its values are checked."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeVar, cast

from dial import defaults
from dial.engine.run import stop_strings
from dial.errors import InputError
from dial.text.constraint import Constraint

T = TypeVar("T")
NO_BUDGET = -1  # as in llama.cpp


class Scope(Enum):
    """What a field is about. This decides where it can be given, and what keeps it."""

    RUN = auto()
    """What belongs to one run alone, so that no preset holds it."""
    WRITING = auto()
    """How a text is written. A case may have its own, and a saved chat keeps it."""
    JOB = auto()
    """How a job makes its prompts and reads its answers."""
    MODEL = auto()
    """Which model writes."""
    MEASURED = auto()
    """What was measured of the other fields. Only a preset holds it."""


class Kind(Enum):
    """A field's type. This decides its form as an option and as a cell of a table."""

    TEXT = auto()
    TEXT_LIST = auto()
    NUMBER = auto()
    SWITCH = auto()
    OTHER = auto()


class _HasGivenFields(Protocol):
    @property
    def given(self) -> Mapping[str, Any]: ...


@dataclass
class Field(Generic[T]):
    """A descriptor that declares one field of `Request`.

    Read on a request, it gives the value that was set, or else the default.
    """

    kind: Kind
    scope: Scope
    default: T
    help: str = ""
    _: KW_ONLY
    check: Callable[[Any, str], T] | None = None
    """Takes a value and the field's name, and returns the valid value. Default: its kind's."""
    metavar: str | None = None
    short: str | None = None
    spellings: tuple[str, ...] = ()
    """What other tools call it."""

    def __get__(self, request: _HasGivenFields, owner: type) -> T:
        return cast(T, request.given.get(self.name, self.default))

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def parse(self, value: object, name: str | None = None) -> T:
        """Turn what a user gave into a valid value, or refuse it under this name."""
        check = self.check or _DEFAULT_CHECKS[self.kind]
        return cast(T, check(value, name or self.name))


def text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {value!r}.")
    return value


def path(value: object, name: str) -> str:
    """Check the path of a file, and return it as text."""
    return text(os.fspath(value) if isinstance(value, os.PathLike) else value, name)


def scale(value: object, name: str) -> float:
    """Check a factor, which may be negative or be spelled as text."""
    with suppress(ValueError):
        number = float(str(value))
        if abs(number) <= 1000:
            return number
    raise InputError(f"{name} must be a number from -1000 to 1000, not {value!r}.")


def switch(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return value


def as_whole(value: object) -> object:
    """The value as an int, if it spells one. Spreadsheets and data frames write 4 as 4.0 or "4"."""
    digits = re.fullmatch(r"(-?[0-9]{1,100})(\.0*)?", str(value))
    return int(digits[1]) if digits else value


def whole(least: int, most: int | None = None) -> Callable[[object, str], int]:
    """Make the check for a whole number within these bounds."""

    def check(value: object, name: str) -> int:
        number = as_whole(value)
        if type(number) is int and number >= least and (most is None or number <= most):
            return number
        end = "up" if most is None else f"to {most:,}"
        raise InputError(f"{name} must be a whole number from {least} {end}, not {value!r}.")

    return check


class DefaultLimit(int):
    """A token limit that the user did not choose, so a budget for reasoning may raise it."""


def token_limit(value: object, name: str) -> int:
    if isinstance(value, DefaultLimit):
        return value
    if as_whole(value) in (-1, -2):  # llama.cpp's and Ollama's words for no limit
        return defaults.NO_LIMIT
    try:
        return whole(1)(value, name)
    except InputError as error:
        raise InputError(f"{error} For no limit but the context, give -1.") from error


def think_budget(value: object, name: str) -> int:
    if as_whole(value) == NO_BUDGET:
        return NO_BUDGET
    try:
        return whole(0)(value, name)
    except InputError as error:
        raise InputError(f"{error} To reason with no budget, give {NO_BUDGET}.") from error


def one_of(*allowed: str) -> Callable[[object, str], str]:
    """Make the check for one of a few words."""

    def check(value: object, name: str) -> str:
        if value not in allowed:
            raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
        return str(value)

    return check


def constraint(value: object, name: str) -> Constraint:
    if not isinstance(value, Constraint):
        raise InputError(f"{name} must be a Constraint, not {value!r}.")
    return value


_DEFAULT_CHECKS: dict[Kind, Callable[[Any, str], Any]] = {
    Kind.TEXT: text,
    Kind.TEXT_LIST: lambda value, name: stop_strings(value),
    Kind.NUMBER: whole(0),
    Kind.SWITCH: switch,
    Kind.OTHER: lambda value, name: value,
}
