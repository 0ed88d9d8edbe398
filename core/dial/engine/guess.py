"""Guessing the next tokens from text that already appeared.

A guess is only ever checked against the dice, so it changes the speed and never the text.
"""

from collections.abc import Sequence

_KEYS = (4, 2)  # the lengths of ending that are looked up, longest first
_SURE = 4  # a match this long is judged apart from shorter ones
_MEMORY = 0.94

# What a decode with this many guessed tokens costs against one with none, on two CPU cores.
# With more cores it is cheaper, so these err towards guessing too little.
_COST = {0: 1.0, 1: 1.6, 3: 2.4, 7: 3.7, 15: 6.4}


class Guesser:
    """Follows the latest earlier place where the text's ending occurred.

    Every prediction is scored, even one too doubtful to decode, so the guesser backs off and
    comes back at no cost.
    """

    def __init__(self, history: Sequence[int]) -> None:
        self.history = history
        self._places: dict[tuple[int, ...], int] = {}
        self._cursor: int | None = None
        self._matched = 0
        self._hit_rate = {False: 0.3, True: 0.7}  # by whether the match was a sure one
        self._read = len(history) - 1
        for end in range(1, len(history)):
            self._index(end)
        self._cursor = None

    def guess(self, most: int) -> Sequence[int]:
        while self._read < len(self.history):
            self._score(self.history[self._read])
            self._read += 1
            self._index(self._read)
        if self._cursor is None:
            return ()
        first, later = self._hit_rate[self._matched >= _SURE], self._hit_rate[True]

        def speed(count: int) -> float:
            return (1 + first * sum(later**more for more in range(count))) / _COST[count]

        count = min(max(_COST, key=speed), most)
        period = self.history[self._cursor : self._cursor + count]
        return [period[index % len(period)] for index in range(count)]

    def _score(self, token: int) -> None:
        if self._cursor is not None:
            hit, sure = self.history[self._cursor] == token, self._matched >= _SURE
            self._hit_rate[sure] = _MEMORY * self._hit_rate[sure] + (1 - _MEMORY) * hit
            self._cursor = self._cursor + 1 if hit else None
            self._matched += 1

    def _index(self, end: int) -> None:
        for size in _KEYS:
            if size <= end:
                key = tuple(self.history[end - size : end])
                if key in self._places and (self._cursor is None or self._matched <= size):
                    self._cursor, self._matched = self._places[key], size
                self._places[key] = end
