"""Tokens' bytes in, readable text out: whole characters, reasoning apart, no stop string."""

import codecs
from collections.abc import Sequence
from copy import copy

from dial.text.call_reader import CallReader
from dial.text.splitter import Splitter


class Stops:
    """Passes text on up to the first stop string, holding back what could begin one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self.held = ""
        self.stopped = False

    def feed(self, text: str) -> str:
        if not self._stops:
            return text
        if self.stopped:
            return ""
        text = self.held + text
        self.held = ""
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            self.stopped = True
            return text[: min(found)]
        for start in range(len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                self.held = text[start:]
                return text[:start]
        return text


class TextStream:
    """One run's output: decodes UTF-8, splits off reasoning and calls, then looks for stop strings.

    So a stop string ends only words, and never a call.
    """

    def __init__(
        self,
        stops: Sequence[str] = (),
        splitter: Splitter | None = None,
        calls: CallReader | None = None,
    ) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stops = Stops(stops)
        self.splitter = splitter
        self.calls = calls
        self.text = self.reasoning = ""

    def fork(self) -> "TextStream":
        twin = copy(self)
        twin._decoder = copy(self._decoder)
        twin._stops = copy(self._stops)
        twin.splitter = copy(self.splitter)
        twin.calls = copy(self.calls)
        return twin

    @property
    def stopped(self) -> bool:
        return self._stops.stopped

    @property
    def answer_length(self) -> int:
        """How many characters of the answer have been begun, whether released or held back."""
        partial_bytes, _ = self._decoder.getstate()
        length = len(self.text) + len(self._stops.held) + len(partial_bytes[:1])
        if self.splitter:
            length += len(self.splitter.held_answer)
        if self.calls:
            length += len(self.calls.held)
        return length

    def drop_partial_character(self) -> None:
        """Forget the bytes of a character that will never be finished."""
        self._decoder.reset()

    def feed(self, data: bytes) -> tuple[str, str]:
        """The reasoning and the answer that these bytes release."""
        text = self._decoder.decode(data)
        reasoning, text = self.splitter.feed(text) if self.splitter else ("", text)
        if self.calls:
            text = self.calls.feed(text)
        return self._release(reasoning, self._stops.feed(text))

    def finish(self, cut_short: bool = False) -> tuple[str, str]:
        """Release what was held back. Half a character is dropped."""
        reasoning, text = self.splitter.finish() if self.splitter else ("", "")
        if self.calls:
            text = self.calls.feed(text) + self.calls.finish(cut_short)
        return self._release(reasoning, self._stops.feed(text) + self._stops.held)

    def _release(self, reasoning: str, text: str) -> tuple[str, str]:
        if not self.reasoning:
            reasoning = reasoning.lstrip()
        self.reasoning += reasoning
        self.text += text
        return reasoning, text
