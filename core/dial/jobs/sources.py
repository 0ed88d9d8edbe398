"""Where cases come from: a file, or a list in Python."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from dial.request.case import Case
from dial.request.reader import Reader


class CaseSource(Protocol):
    name: str
    """What to call it in an error."""

    def cases(self, reader: Reader) -> Iterator[Case]:
        """Yield each case as it arrives. This uses the source up."""

    def peek(self, reader: Reader) -> list[Case]:
        """Read every case, and leave them to be read again."""


@dataclass
class CaseList:
    """Prompts or dictionaries, from any iterable."""

    items: Iterable[object]
    name: str

    def cases(self, reader: Reader) -> Iterator[Case]:
        return reader.from_all(self.items)

    def peek(self, reader: Reader) -> list[Case]:
        self.items = list(self.items)
        return list(self.cases(reader))
