"""A user's regular expression, under a time limit: some take for ever on an unlucky text."""

from dial.errors import InputError


class Pattern:
    def __init__(self, option: str, expression: str, seconds: float) -> None:
        import regex  # only a judged job pays for the import; `re` has no time limit

        try:
            self._pattern = regex.compile(expression)
        except (regex.error, OverflowError, RecursionError) as error:
            raise InputError(
                f"{option} {expression!r} is not a regular expression: {error}."
            ) from error
        self._seconds = seconds
        self.timed_out: set[str] = set()

    def is_in(self, text: str) -> bool:
        try:
            return text not in self.timed_out and bool(
                self._pattern.search(text, timeout=self._seconds)
            )
        except TimeoutError:
            self.timed_out.add(text)
            return False
