"""`--template`: a prompt with blanks, filled from each line's fields."""

import re

from dial import jsonio
from dial.errors import InputError
from dial.jsonio import Json

_BLANK = re.compile(r"\{([^\W\d][\w-]*(?: [\w-]+)*)\}")


class PromptTemplate:
    """Braces are left alone unless a line has a field of that name. From then on, all must."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._required: set[str] = set()
        self.names: set[str] = set(_BLANK.findall(text))

    def fill(self, fields: Json) -> str:
        values = {name: fields[name] for name in self.names if fields.get(name) is not None}
        self._required |= self.names & fields.keys()
        if missing := self._required - values.keys():
            raise InputError(f"it has no {min(missing)!r} for the template.")
        if not values:
            names = ", ".join(sorted(self.names)) or "it names none"
            raise InputError(f"it has no field that the template names ({names}).")

        def spelled(blank: re.Match[str]) -> str:
            value = values.get(blank[1], blank[0])
            return value if isinstance(value, str) else jsonio.dumps(value)

        return _BLANK.sub(spelled, self._text)
