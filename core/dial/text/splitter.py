"""Splits a model's output into reasoning and answer as it streams, and drops the markers."""

import re

from dial.text.reasoning import Part, ReasoningFormat

_MAX_GAP = 2  # characters of white space that a model may put before an answer that is shaped


class Splitter:
    """Tracks which `part` the output is in, and holds back text that may become a marker.

    Unless reasoning is `expected`, a marker counts only as the very first text. A `shaped`
    answer, which is one under a constraint or a prefill, begins only at `begin_answer`.
    """

    def __init__(self, format: ReasoningFormat, part: Part, expected: bool, shaped: bool) -> None:
        self._markers, self._in_answer = format.markers, format.in_answer
        self._expected, self._shaped = expected, shaped
        self._seen_marker = False
        self._held = ""
        self.part = part

    def feed(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that this text releases."""
        if self.part == "answer" and not self._in_answer:
            return "", text
        self._held += text
        released = dict.fromkeys(("header", "thought", "answer"), "")
        while self._held:
            if self.part == "between" and not self._leave_between():
                break
            part = self.part
            if part != "between":
                passed, found = self._up_to_a_marker()
                released[part] += passed
                if not found:
                    break
        return released["thought"], released["answer"]

    def finish(self) -> tuple[str, str]:
        """Release what was held back in case it was a marker."""
        held, self._held = self._held, ""
        if self.part == "thought":
            return held, ""
        unmarked = self.part == "between" and not self._seen_marker and not self._shaped
        return "", held if self.part == "answer" or unmarked else ""

    def defers(self, text: str) -> bool:
        """Whether this text, in the gap before an answer, would be more of the gap or a marker."""
        if not text:
            return False
        bare = (self._held + text).lstrip()
        if not bare:
            return len(self._held) < _MAX_GAP
        return any(marker.startswith(bare) or bare.startswith(marker) for marker in self._markers)

    @property
    def held(self) -> str:
        """The text that is held back, since it may become a marker."""
        return self._held

    @property
    def held_answer(self) -> str:
        """The held text that will belong to the answer if it proves to be no marker."""
        if self.part == "between":
            return self._held.lstrip() if self._seen_marker or self._shaped else self._held
        return self._held if self.part == "answer" else ""

    def begin_answer(self, verbatim: bool) -> None:
        """Begin a shaped answer. In a `verbatim` one, a marker is ordinary text."""
        self.part = "answer"
        self._held = ""
        self._shaped = False
        if verbatim:
            self._in_answer = False

    def _leave_between(self) -> bool:
        """Take a marker, or begin the answer. False if it is too soon to tell which."""
        bare = self._held.lstrip() if self._expected or self._seen_marker else self._held
        if self._is_partial_marker(bare):
            return False
        if marker := next(filter(bare.startswith, self._markers), None):
            self._consume_marker(marker, bare)
        elif self._shaped:
            self._held = ""  # the token that ended a marker ran on, and no constraint had seen it
        else:
            self.part = "answer"
            if self._seen_marker:
                self._held = bare
        return True

    def _up_to_a_marker(self) -> tuple[str, bool]:
        """Release the held text up to a marker, and say whether a whole marker was found."""
        text = self._held
        if self.part == "answer" and not self._in_answer:
            self._held = ""
            return text, False
        for start in range(len(text)):
            rest = text[start:]
            if self._is_partial_marker(rest):
                self._held = rest
                return text[:start], False
            if marker := next(filter(rest.startswith, self._markers), None):
                self._consume_marker(marker, rest)
                return text[:start], True
        self._held = ""
        return text, False

    def _is_partial_marker(self, text: str) -> bool:
        return any(marker.startswith(text) and marker != text for marker in self._markers)

    def _consume_marker(self, marker: str, text: str) -> None:
        self.part = self._markers[marker]
        self._held = text[len(marker) :]
        self._seen_marker = True


def part_after(format: ReasoningFormat, text: str) -> Part | None:
    """The part that the last marker in this text leads to, if it holds one."""
    found = re.findall("|".join(map(re.escape, format.markers)), text)
    return format.markers[found[-1]] if found else None


def without_reasoning(format: ReasoningFormat, text: str) -> str:
    """Strip the reasoning from an earlier answer, unless that would leave nothing."""
    if not text.lstrip().startswith(format.opens):
        return text
    splitter = Splitter(format, "between", expected=True, shaped=False)
    _, answer = splitter.feed(text)
    _, rest = splitter.finish()
    return (answer + rest) or text
