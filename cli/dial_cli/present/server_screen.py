"""Shows a server's notices and requests, on a thread that the server never waits for."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dial.engine.run import Step
from dial.request.request import Request
from dial.serving.monitor import Event, Monitor
from dial_cli import views
from dial_cli.options.output import Display
from dial_cli.terminal import streams
from dial_cli.views.spelling import one_line

_LAST_WORDS = 3.0  # seconds that the screen is given to finish


@contextmanager
def watching(monitor: Monitor, display: Display) -> Iterator[None]:
    """Show the monitor's events while the block runs."""
    thread = threading.Thread(target=_show_all, args=(monitor, display), daemon=True)
    thread.start()
    try:
        yield
    finally:
        monitor.close()
        thread.join(_LAST_WORDS)
        if thread.is_alive():  # it is stuck in a write, and Python's own exit would wait for that
            os._exit(_exit_code(sys.exception()))


def _exit_code(error: BaseException | None) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return error.code
    return 130 if isinstance(error, KeyboardInterrupt) else 1


def _show_all(monitor: Monitor, display: Display) -> None:
    events = monitor.events()
    for event in events:
        if isinstance(event, str):
            streams.notice(one_line(event))
        elif isinstance(event, Request):
            with suppress(OSError, streams.ReaderLeft):  # a lost terminal is no reason to stop
                _show_run(event, events, display)


def _show_run(request: Request, events: Iterator[Event], display: Display) -> None:
    """Follow one run under its prompt, and print any notice meanwhile above its table."""
    from dial_cli.present import live

    view = views.RunView(request, display.candidates)
    screen = live.screen_under(request.question, display)

    def steps() -> Iterator[Step]:
        for event in events:
            if isinstance(event, Step):
                view.add(event, time.perf_counter())
                yield event
            elif isinstance(event, str):
                screen.erase()
                streams.notice(one_line(event))
                screen.draw(view, now=True)
            else:
                return

    deque(live.one_run(steps(), view, display, iter, screen), maxlen=0)
