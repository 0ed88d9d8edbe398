"""Cases from a producer that may be slow, read on a thread so that answers need not wait."""

import queue
import threading
from collections.abc import Callable, Iterator

from dial.request.case import Case


class Inbox:
    def __init__(self, cases: Iterator[Case], slow: bool) -> None:
        self._cases = cases
        self._queue: queue.Queue[Case | Exception | None] | None = None
        self._flowing = True
        self.ended = False
        if slow:
            self._queue = queue.Queue(maxsize=64)
            threading.Thread(target=self._read, args=[self._queue.put], daemon=True).start()

    def _read(self, put: Callable[[Case | Exception | None], None]) -> None:
        try:
            for case in self._cases:
                put(case)
            put(None)
        except Exception as error:
            put(error)

    def take(self, wait: bool) -> Case | None:
        """The next case, or None if there is none yet, or none left."""
        item: Case | Exception | None
        if self.ended:
            return None
        try:
            # While lines flow, allow for the thread's lag, so that timing does not shape batches.
            patience = None if wait else 0.05 * self._flowing
            item = self._queue.get(timeout=patience) if self._queue else next(self._cases, None)
        except queue.Empty:
            self._flowing = False
            return None
        if isinstance(item, Exception):
            raise item
        self._flowing, self.ended = True, item is None
        return item
