"""The one importer of llama_cpp, and the manners that calling into it needs."""

import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llama_cpp.llama_cpp

lib: Any = llama_cpp.llama_cpp

_ERROR = 4  # GGML_LOG_LEVEL_ERROR; the binding's own table of levels is stale
_SIGNALS: list[int] = [
    each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")
]
_errors: deque[bytes] = deque(maxlen=8)


def _log(level: int, text: bytes, _: object) -> None:
    if level == _ERROR:
        _errors.append(text)


_log_callback = lib.llama_log_callback(_log)  # llama.cpp holds only a pointer to it
lib.llama_log_set(_log_callback, None)
lib.llama_backend_init()


def complaint() -> str:
    """The first error of the latest guarded call: the later ones only repeat that it failed."""
    text = _errors[0].decode(errors="replace").strip() if _errors else "no reason given"
    return text.partition(": ")[2] or text


@contextmanager
def guarded() -> Iterator[list[int]]:
    """Hold Ctrl-C and its kin back until the block ends. The list fills when one comes.

    Raised inside a callback from C it would be printed and lost, and raised between a decode
    and its bookkeeping it would leave the two at odds.
    """
    _errors.clear()
    held: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if callable(handler := signal.getsignal(number)):
                handlers[number] = handler
                signal.signal(number, lambda number, _: held.append(number))
    try:
        yield held
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in dict.fromkeys(held):
            handlers[number](number, None)
