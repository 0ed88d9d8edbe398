"""One finished run of a sweep."""

from dataclasses import dataclass
from typing import NamedTuple

from dial.engine.run import Result
from dial.jsonio import Json
from dial.request.case import Case


class Place(NamedTuple):
    """Where a run belongs, as indices."""

    case: int
    setting: int
    number: int

    def unit(self, several: bool) -> int:
        """What it counts towards: its prompt if there are several, and else its number."""
        return self.case if several else self.number


@dataclass(frozen=True, slots=True)
class Sample:
    place: Place
    case: Case
    result: Result
    loops: bool
    passed: bool | None
    answer: str | None
    """As --gold and --vote read it."""
    tag: Json

    def to_json(self) -> Json:
        extras = {"id": self.case.id, "passed": self.passed, **self.tag}
        return self.result.to_json() | {k: v for k, v in extras.items() if v is not None}
