"""What a judge is given."""

from typing import NamedTuple

from dial.engine.run import Result
from dial.request.case import Case
from dial.request.request import Request


class Attempt(NamedTuple):
    """One sample of one case."""

    case: Case
    request: Request
    """What the job or its row sends, apart from the case."""
    result: Result
    answer: str | None
    """The part of the text that is compared and voted on. None if it gave no answer."""
