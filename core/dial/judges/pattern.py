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
        return self.last_in(text, first_will_do=True) is not None

    def last_in(self, text: str, first_will_do: bool = False) -> str | None:
        """The last match, or its first group."""
        found = None
        try:
            for match in (
                ()
                if text in self.timed_out
                else self._pattern.finditer(text, timeout=self._seconds)
            ):
                found = str((match[1] if self._pattern.groups else match[0]) or "")
                if first_will_do:
                    break
        except TimeoutError:
            self.timed_out.add(text)
            return None
        return found
