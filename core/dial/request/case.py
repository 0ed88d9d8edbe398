"""One request among many."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from dial.errors import InputError
from dial.jsonio import Json
from dial.request.gold import Gold
from dial.request.request import Request


@dataclass(frozen=True, eq=False)
class Case:
    line: int
    id: str | int | None
    """None for a sweep's only prompt."""
    request: Request | InputError
    """Or what is wrong with it."""
    source: str = ""
    """The line as it was written."""
    fields: Json = field(default_factory=dict)
    own: frozenset[str] = frozenset()
    """The fields of its request that the case set itself."""
    expect: str | None = None
    gold: Gold | None = None
    notes: tuple[str, ...] = ()
    """What the user should hear, once, about how it was read."""

    def checked(self) -> Request:
        if isinstance(self.request, InputError):
            raise self.request
        return self.request

    @contextmanager
    def named(self) -> Iterator[None]:
        """Let an error in this block say which case it is about."""
        try:
            yield
        except InputError as error:
            if self.id is None:
                raise
            raise InputError(f"line {self.line}: {error}") from error

    def but(self, **defaults: Any) -> "Case":
        """The case with other values for what it did not set itself."""
        changes = {name: value for name, value in defaults.items() if name not in self.own}
        return replace(self, request=self.checked().but(**changes))

    @property
    def question(self) -> str:
        return self.checked().question
