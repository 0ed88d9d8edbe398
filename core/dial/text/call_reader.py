"""Splits an answer into words and tool calls as it streams."""

from collections.abc import Mapping


class CallReader:
    """Passes words on until a call begins, and gathers all that follows in `text`.

    `openings` maps each text that begins a call to what it stands for. Unless `after_words`, one
    counts only at the start of the answer. With `is_open`, the whole answer is calls.
    """

    def __init__(self, openings: Mapping[str, str], after_words: bool, is_open: bool) -> None:
        self._openings = openings
        self._after_words = after_words
        self._held = ""
        self.is_open = is_open
        self.opening = ""
        """How the calls began, in the format's own words."""
        self.text = ""

    @property
    def held(self) -> str:
        """The text that is held back, since it may begin a call."""
        return self._held

    def feed(self, text: str) -> str:
        """The words that this text releases. White space before a call is dropped."""
        if self.is_open:
            self.text += text
            return ""
        text = self._held + text
        start, opening = self._first_opening(text)
        words = text[:start].rstrip()
        if words and not self._after_words:
            self._openings = {}
            self._held = ""
            return text
        self._held = text[len(words) :]
        if opening:
            self.is_open = True
            self.opening = self._openings[opening]
            self.text = self.opening + text[start + len(opening) :]
            self._held = ""
        return words

    def finish(self, cut_short: bool) -> str:
        """Release what was held back, unless it is the start of a call that was cut short."""
        held, self._held = self._held, ""
        return "" if cut_short and held.strip() else held

    def _first_opening(self, text: str) -> tuple[int, str | None]:
        """Where the first opening is, and which. It is None if the text ends before it does."""
        for start in range(len(text)):
            for opening in self._openings:
                if text.startswith(opening, start):
                    return start, opening
            if any(opening.startswith(text[start:]) for opening in self._openings):
                return start, None
        return len(text), None
