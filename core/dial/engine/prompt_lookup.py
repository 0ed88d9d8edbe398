"""Speculative decoding by prompt lookup: guessing the next tokens from text that already appeared.

A guess is only ever checked against the dice, so where logits are exact it cannot change the text.
"""

import sys
from array import array
from collections.abc import Mapping, Sequence

_KEYS = (4, 2)  # the lengths of ending that are looked up, longest first
_SURE = 4  # a match this long is judged apart from shorter ones
_EDIT = 6  # after a miss, a copy is looked for this many tokens further on
_MEMORY = 0.95


class PromptLookup:
    """Follows the latest earlier place where the text's ending occurred.

    Every prediction is scored, even one too doubtful to decode, so it backs off and
    comes back at no cost.
    """

    def __init__(self, history: "array[int]") -> None:
        self.history = history
        self._read = len(history) - 1
        # One character for each token, so that `rfind` can do the searching.
        self._text = (
            history[: self._read].tobytes().decode(f"utf-32-{sys.byteorder[0]}e", "surrogatepass")
        )
        self._cursor: int | None = None
        self._left_off: int | None = None
        self._matched = 0
        self._hit_rate = {False: 0.55, True: 0.8}  # by whether the match was a sure one

    def guess(self, costs: Mapping[int, float]) -> Sequence[int]:
        """`costs` is what a decode takes with each number of guesses that may be made."""
        while self._read < len(self.history):
            self._read += 1
            self._text += chr(self.history[self._read - 1])
            self._follow(self.history[self._read - 1])
            self._look_up()
        if self._cursor is None:
            return ()

        def speed(count: int) -> float:
            tokens = chance = 1.0
            for ahead in range(count):
                chance *= self._hit_rate[self._matched + ahead >= _SURE]
                tokens += chance
            return tokens / costs[count]

        count = max(costs, key=speed)
        period = self.history[self._cursor : self._cursor + count]
        return [period[index % len(period)] for index in range(count)]

    def _follow(self, token: int) -> None:
        if self._cursor is not None:
            hit, sure = self.history[self._cursor] == token, self._matched >= _SURE
            self._hit_rate[sure] = _MEMORY * self._hit_rate[sure] + (1 - _MEMORY) * hit
            if hit:
                self._cursor += 1
                self._matched += 1
                return
            self._left_off = self._cursor if sure else self._left_off
            self._cursor = None
        if self._left_off is not None:
            nearby = self.history[self._left_off : min(self._left_off + _EDIT, self._read - 1)]
            if token in nearby:
                self._cursor, self._matched = self._left_off + nearby.index(token) + 1, _SURE - 1
                self._left_off = None

    def _look_up(self) -> None:
        for size in _KEYS:
            if size < self._read and (self._cursor is None or self._matched < size):
                place = self._text.rfind(self._text[-size:], 0, -1)
                if place >= 0:
                    self._cursor, self._matched = place + size, size
