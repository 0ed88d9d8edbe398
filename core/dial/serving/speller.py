"""Finds the tokens that spell an answer, so that its logprobs cover the answer and nothing else."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from dial.engine.run import Step


@dataclass
class Spelled:
    """A token, and the bytes of the answer that it wrote."""

    step: Step
    pending: bytes
    """Its bytes that have been neither released nor passed over."""
    data: bytes = b""


class Speller:
    """Matches the text that one run releases to the tokens that wrote it.

    Text is released late if it might have been a marker or a stop string, and those are never
    released. A token that is partly one of them counts for its other part. A token that wrote
    nothing is left out, unless `keeps_silent` is set.
    """

    def __init__(self, stops: Sequence[str], keeps_silent: bool = False) -> None:
        self._keeps_silent = keeps_silent
        self._stops = [stop.encode() for stop in stops]
        self._waiting: deque[Spelled] = deque()
        self._has_begun = False

    def add(self, step: Step, token: bytes, text: str) -> list[Spelled]:
        """Take a step, its token's bytes and the text that it released. Returns settled tokens."""
        if step.reasoning and not text and not self._has_begun:
            self._waiting.clear()
        self._waiting.append(Spelled(step, token))
        if text:
            self._share_out(text.encode())
        settled = []
        while self._waiting and (step.result or not self._waiting[0].pending):
            settled.append(self._waiting.popleft())
        return [each for each in settled if each.data or self._keeps_silent]

    def _share_out(self, text: bytes) -> None:
        pending = b"".join(each.pending for each in self._waiting)
        start = self._start_of(text, pending)
        self._has_begun = True
        if start < 0:  # no token wrote it so, as with a prefill: it goes to the latest
            for each in self._waiting:
                each.pending = b""
            self._waiting[-1].data += text
            return
        end = start + len(text)
        for each in self._waiting:
            size = len(each.pending)
            each.data += each.pending[start:end]
            each.pending = each.pending[end:]
            start = max(0, start - size)
            end = max(0, end - size)

    def _start_of(self, text: bytes, pending: bytes) -> int:
        """Where released text is among the pending bytes, or -1. It may also occur in a marker."""
        if self._has_begun and pending.startswith(text):
            return 0
        start = pending.find(text)
        while start >= 0:
            rest = pending[start + len(text) :]
            if any(stop.startswith(rest) or rest.startswith(stop) for stop in self._stops):
                return start
            start = pending.find(text, start + 1)
        return pending.rfind(text)
