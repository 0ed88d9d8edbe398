"""`--expect`: a regular expression that a passing sample contains."""

import re

from dial.errors import InputError


class Expect:
    def __init__(self, expression: str) -> None:
        try:
            self._pattern = re.compile(expression)
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(
                f"expect {expression!r} is not a regular expression: {error}."
            ) from error

    def passes(self, text: str) -> bool:
        return bool(self._pattern.search(text))
