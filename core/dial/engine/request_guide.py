"""A guide for one request to a server, which follows its grammar on a thread of its own."""

import time
from collections.abc import Sequence

from dial.errors import DialError
from dial.text.guide import Guide, Rules


class RequestGuide(Guide):
    """Has the tokenizer of the `shared` guide, which is slow to build, and matchers of its own.

    It proposes no forced text once a mask has taken more than `patience` seconds. llguidance lets
    other threads run while it computes a mask, but not while it finds the forced text, which takes
    about as long.
    """

    def __init__(self, shared: Guide, patience: float) -> None:
        vars(self).update(vars(shared))
        self._matchers = {}
        self._patience = patience
        self._is_slow = False

    def forced(self, rules: Rules, answer: Sequence[int]) -> list[int]:
        if self._is_slow:
            return []
        started = time.thread_time()
        try:
            self.mask(rules, answer)
        except DialError:  # sampling will meet it again, and report it
            return []
        self._is_slow = time.thread_time() - started > self._patience
        return [] if self._is_slow else super().forced(rules, answer)
