"""What a sweep's preset was picked from. The best of many rows is lucky on those very cases."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from dial.errors import InputError
from dial.jsonio import Json


class Selection(NamedTuple):
    rows: int
    cases: frozenset[str]
    """A digest of each case."""

    @staticmethod
    def of(rows: int, essences: Iterable[str], earlier: "Selection | None") -> "Selection":
        """Record a sweep. If it began from an `earlier` pick on these cases, both picks count."""
        cases = frozenset(map(_digest, essences))
        if earlier and not earlier.cases.isdisjoint(cases):
            return Selection(rows * earlier.rows, cases | earlier.cases)
        return Selection(rows, cases)

    def to_json(self) -> Json:
        return {"rows": self.rows, "cases": " ".join(sorted(self.cases))}


def checked(value: object, name: str) -> Selection:
    if isinstance(value, Selection):
        return value
    match value:
        case {"rows": int(rows), "cases": str(cases)} if rows > 0:
            return Selection(rows, frozenset(cases.split()))
    raise InputError(f"{name} needs a number of rows, and the cases' digests as text.")


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=5).hexdigest()
