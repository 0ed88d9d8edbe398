"""The one importer of llama_cpp, and the manners that calling into it needs."""

import re
import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp.llama_cpp
from llama_cpp._ctypes_extensions import load_shared_library

lib: Any = llama_cpp.llama_cpp

_ERROR = 4  # GGML_LOG_LEVEL_ERROR; the binding's own table of levels is stale
_SIGNALS: list[int] = [
    each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")
]
_errors: deque[bytes] = deque(maxlen=8)
_CACHE = re.compile(rb"(\w+): size = +([\d.]+) MiB \( *(\d+) cells")
caches: list[tuple[str, float]] = []
"""Each cache that the latest guarded call made, with its bytes for a cell. Only the log says."""


def _log(level: int, text: bytes, _: object) -> None:
    if level == _ERROR:
        _errors.append(text)
    elif b" cells, " in text and (made := _CACHE.match(text)):
        caches.append((made[1].decode(), float(made[2]) * 2**20 / max(1, int(made[3]))))


_log_callback = lib.llama_log_callback(_log)  # llama.cpp holds only a pointer to it
lib.llama_log_set(_log_callback, None)
lib.llama_backend_init()


def ggml(library: str, name: str, result: Any, *arguments: Any) -> Any:
    """A function of ggml that the binding leaves out. On Windows only its own library has it."""
    function = _library(library)[name]
    function.restype, function.argtypes = result, arguments
    return function


@cache
def _library(name: str) -> Any:
    return load_shared_library(name, Path(lib._base_path))


def refused_bytes() -> int | None:
    """The size of the allocation that failed in the latest guarded call, if one did."""
    sizes = re.findall(rb"buffer of size (\d+)\s*$", b"".join(_errors), re.MULTILINE)
    return int(sizes[0]) if sizes else None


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
    caches.clear()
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
