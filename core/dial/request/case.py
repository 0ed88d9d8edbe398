"""One request among many."""

from dataclasses import dataclass, field

from dial.errors import InputError
from dial.jsonio import Json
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
    expect: str | None = None
    notes: tuple[str, ...] = ()
    """What the user should hear, once, about how it was read."""

    def checked(self) -> Request:
        if isinstance(self.request, InputError):
            raise self.request
        return self.request

    @property
    def question(self) -> str:
        """The prompt, or its last message."""
        prompt = self.checked().prompt
        return prompt if isinstance(prompt, str) else prompt[-1]["content"]
