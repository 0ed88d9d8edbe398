"""A flag that other threads set, to wake the main thread."""

from contextlib import suppress
from queue import Empty, SimpleQueue


class Wakeup:
    """Like `threading.Event`, for one waiting thread, in which a signal's handler may raise.

    An exception in the middle of `Event.wait` can leave its lock in the wrong state. Each of
    `SimpleQueue`'s methods is a single call into C, so none can be left half done.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        if self._calls.empty():
            self._calls.put(None)

    def clear(self) -> None:
        while not self._calls.empty():
            self._calls.get()

    def wait(self, timeout: float) -> None:
        """Return once the flag is set, or after `timeout` seconds."""
        with suppress(Empty):
            self._calls.get(timeout=timeout)
