"""Tokens' bytes in, readable text out: whole characters, reasoning apart, no stop string."""

import codecs
from collections.abc import Sequence
from copy import copy
from typing import Literal

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
Thinking = Literal["off", "allowed", "begun"]


class Until:
    """Passes text on up to the first marker, holding back whatever could be the start of one."""

    def __init__(self, markers: Sequence[str]) -> None:
        self._markers = markers
        self.held = ""
        self.after: str | None = None

    def feed(self, text: str) -> str:
        if not self._markers:
            return text
        text, self.held = self.held + text, ""
        if found := [(text.index(marker), marker) for marker in self._markers if marker in text]:
            start, marker = min(found)
            self.after = text[start + len(marker) :]
            return text[:start]
        for start in range(len(text)):
            if any(marker.startswith(text[start:]) for marker in self._markers):
                text, self.held = text[:start], text[start:]
                break
        return text


class TextStream:
    def __init__(self, stop: Sequence[str], thinking: Thinking) -> None:
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")
        self._answer = Until(stop)
        self._thought = Until([THINK_CLOSE])
        self._opening = "" if thinking != "off" else None
        self._in_thought = thinking == "begun"
        self._in_gap = False
        self.text = self.reasoning = ""

    def fork(self) -> "TextStream":
        twin = copy(self)
        twin._characters, twin._answer, twin._thought = (
            copy(self._characters),
            copy(self._answer),
            copy(self._thought),
        )
        return twin

    @property
    def stopped(self) -> bool:
        return self._answer.after is not None

    @property
    def answering(self) -> bool:
        return self._opening is None and not self._in_thought

    def feed(self, data: bytes) -> tuple[str, str]:
        """The reasoning and the answer that these bytes release."""
        reasoning, text = self._split(self._characters.decode(data))
        return self._release(reasoning, self._answer.feed(text))

    def finish(self) -> tuple[str, str]:
        """Release what was held back. Half a character is dropped."""
        unsure = self._opening or ""
        if self._in_thought:
            return self._release(unsure + self._thought.held, "")
        return self._release("", self._answer.feed(unsure) + self._answer.held)

    def _release(self, reasoning: str, text: str) -> tuple[str, str]:
        self.reasoning += reasoning
        self.text += text
        return reasoning, text

    def _split(self, text: str) -> tuple[str, str]:
        if self._opening is not None:
            text = self._opening = self._opening + text
            if THINK_OPEN.startswith(text.lstrip()):
                return "", ""
            self._opening = None
            if text.lstrip().startswith(THINK_OPEN):
                text, self._in_thought = text.lstrip().removeprefix(THINK_OPEN), True
        reasoning = ""
        if self._in_thought:
            reasoning = self._thought.feed(text if self.reasoning else text.lstrip())
            if self._thought.after is None:
                return reasoning, ""
            text, self._in_thought, self._in_gap = self._thought.after, False, True
        if self._in_gap:
            text = text.lstrip()
            self._in_gap = not text
        return reasoning, text
