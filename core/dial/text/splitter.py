"""Parts a model's output into reasoning and answer as it streams, and drops the markers."""

import re

from dial.text.reasoning import Part, ReasoningFormat

_GAP = 2  # characters of white space that a model may put before an answer that is shaped


class Splitter:
    def __init__(self, format: ReasoningFormat, part: Part, expected: bool, shaped: bool) -> None:
        """Unless reasoning is `expected`, a marker counts only as the very first text.

        A `shaped` answer, under a constraint or a prefill, begins only at `begin_answer`.
        """
        self._markers, self._in_answer = format.markers, format.in_answer
        self._expected, self._shaped = expected, shaped
        self._marked = False
        self._held = ""
        self.part = part

    def feed(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that this text releases."""
        if self.part == "answer" and not self._in_answer:
            return "", text
        self._held += text
        released = dict.fromkeys(("header", "thought", "answer"), "")
        while self._held and (self.part != "between" or self._leave_between()):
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
        unmarked = self.part == "between" and not self._marked and not self._shaped
        return "", held if self.part == "answer" or unmarked else ""

    def defers(self, text: str) -> bool:
        """Whether this text, in the gap before an answer, would be more of the gap or a marker."""
        bare = (self._held + text).lstrip()
        if not bare:
            return bool(text) and len(self._held) < _GAP
        return bool(text) and any(m.startswith(bare) or bare.startswith(m) for m in self._markers)

    def begin_answer(self, verbatim: bool) -> None:
        self.part, self._held, self._shaped = "answer", "", False
        self._in_answer &= not verbatim

    def _leave_between(self) -> bool:
        """Take a marker, or begin the answer. False if it is too soon to tell which."""
        bare = self._held.lstrip() if self._expected or self._marked else self._held
        if self._unfinished(bare):
            return False
        if marker := next(filter(bare.startswith, self._markers), None):
            self._take(marker, bare)
        elif self._shaped:
            self._held = ""  # the token that ended a marker ran on, and no constraint had seen it
        else:
            self.part, self._held = "answer", bare if self._marked else self._held
        return True

    def _up_to_a_marker(self) -> tuple[str, bool]:
        """Let go of the held text that is no marker, and say whether one came after it."""
        text = self._held
        for start in range(len(text) if self.part != "answer" or self._in_answer else 0):
            rest = text[start:]
            if self._unfinished(rest):
                self._held = rest
                return text[:start], False
            if marker := next(filter(rest.startswith, self._markers), None):
                self._take(marker, rest)
                return text[:start], True
        self._held = ""
        return text, False

    def _unfinished(self, text: str) -> bool:
        return any(marker.startswith(text) and marker != text for marker in self._markers)

    def _take(self, marker: str, text: str) -> None:
        self.part, self._held, self._marked = self._markers[marker], text[len(marker) :], True


def part_after(format: ReasoningFormat, text: str) -> Part | None:
    """The part that the last marker in this text leads to, if it holds one."""
    found = re.findall("|".join(map(re.escape, format.markers)), text)
    return format.markers[found[-1]] if found else None


def without_reasoning(format: ReasoningFormat, text: str) -> str:
    """An earlier answer that was kept with its reasoning, without it."""
    if not text.lstrip().startswith(format.opens):
        return text
    splitter = Splitter(format, "between", expected=True, shaped=False)
    return splitter.feed(text)[1] + splitter.finish()[1] or text
