"""What the server has to show. The server never waits for whoever is watching."""

import math
import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue

from dial.engine.run import Step
from dial.request.request import Request

_MAX_BACKLOG = 4096  # events; a screen that is this far behind misses what comes next
_CAUGHT_UP = 64  # with fewer events than this to show, a screen is given another run
_REPORTS_A_MINUTE = 20
_REPORT_CHARACTERS = 400


class RunEnd:
    """The run that was being shown has ended, or the screen could not keep up with it."""


Event = str | Request | Step | RunEnd
"""A notice; or the request of a run to show, which its steps and a `RunEnd` will follow."""


class Monitor:
    """A bounded queue of events, from any of the server's threads to the one that shows them.

    `candidates` is the size of a shown run's table, or None if no runs are shown. `key` is the
    API key, which is kept out of every report.
    """

    def __init__(self, candidates: int | None = None, key: str | None = None) -> None:
        self.candidates = candidates
        self._key = key
        self._events: SimpleQueue[Event | None] = SimpleQueue()
        self._lock = threading.Lock()  # guards the next two
        self._minute_began = -math.inf
        self._reports = 0

    def events(self) -> Iterator[Event]:
        """Yield the events as they come, until `close`."""
        while (event := self._events.get()) is not None:
            yield event

    def close(self) -> None:
        self._events.put(None)

    def report(self, problem: str) -> None:
        """Tell of a problem that a client can cause at will, briefly and not too often."""
        with self._lock:
            if time.monotonic() - self._minute_began > 60:
                self._minute_began = time.monotonic()
                self._reports = 0
            self._reports += 1
            count = self._reports
        if count <= _REPORTS_A_MINUTE:
            self._offer(self._fit_to_show(problem))
        elif count == _REPORTS_A_MINUTE + 1:
            self._offer("more requests went wrong; the rest of this minute's are not shown.")

    def begin_run(self, request: Request) -> bool:
        """Offer a run to show. False if none are shown, or the screen is still behind."""
        if self.candidates is None or self._events.qsize() >= _CAUGHT_UP:
            return False
        return self._offer(request)

    def add_step(self, step: Step) -> bool:
        """Offer a step of the shown run. False if the screen is too far behind to take it."""
        return self._offer(step)

    def end_run(self) -> None:
        self._events.put(RunEnd())

    def _offer(self, event: Event) -> bool:
        has_room = self._events.qsize() < _MAX_BACKLOG
        if has_room:
            self._events.put(event)
        return has_room

    def _fit_to_show(self, problem: str) -> str:
        """Hide the API key, which a message may quote with the rest of a request, and shorten."""
        if self._key:
            quoted = repr(self._key)[1:-1]
            problem = problem.replace(quoted, "[key]").replace(self._key, "[key]")
        if len(problem) > _REPORT_CHARACTERS:
            return problem[:_REPORT_CHARACTERS] + "…"
        return problem
