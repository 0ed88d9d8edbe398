"""The only module that imports llama_cpp. It captures the log, and defers signals during calls."""

import re
import signal
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any


def _import_binding() -> Any:
    """Import llama-cpp-python's C binding without the rest of its package.

    The package's `__init__` imports its own high-level API, with NumPy and Jinja, and the weights
    could not begin to load until that was done. It still runs if anything asks for what it defines.
    """
    spec = None if "llama_cpp" in sys.modules else find_spec("llama_cpp")
    if spec:
        sys.modules["llama_cpp"] = package = module_from_spec(spec)
    import llama_cpp.llama_cpp as binding

    def finish_import(name: str) -> Any:
        if hasattr(binding, name) and not name.startswith("_"):
            return getattr(binding, name)  # the package only passes these on
        del vars(package)["__getattr__"]
        assert spec and spec.loader
        spec.loader.exec_module(package)
        lib.llama_log_set(_log_callback, None)  # the package has just set its own
        return getattr(package, name)

    if spec:
        vars(package)["__getattr__"] = finish_import
    return binding


lib = _import_binding()

_ERROR = 4  # GGML_LOG_LEVEL_ERROR; the binding's own table of levels is stale
_SIGNALS: list[int] = [
    each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")
]
_errors: deque[bytes] = deque(maxlen=8)
_recordings: list[list[bytes]] = []
_callers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
"""The threads that have made a guarded call."""


def _log(level: int, text: bytes, _: object) -> None:
    if level == _ERROR:
        _errors.append(text)
    for recording in _recordings:
        recording.append(text)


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
    return lib.load_shared_library(name, Path(lib._base_path))


def refused_bytes() -> int | None:
    """The size of the allocation that failed in the latest guarded call, if one did."""
    sizes = re.findall(rb"buffer of size (\d+)\s*$", b"".join(_errors), re.MULTILINE)
    return int(sizes[0]) if sizes else None


def logged_error() -> str:
    """The first error of the latest guarded call: the later ones only repeat that it failed."""
    text = _errors[0].decode(errors="replace").strip() if _errors else "no reason given"
    return text.partition(": ")[2] or text


@contextmanager
def recorded() -> Iterator[list[bytes]]:
    """Collect every line that llama.cpp logs during the block."""
    lines: list[bytes] = []
    _recordings.append(lines)
    try:
        yield lines
    finally:
        _recordings[:] = [each for each in _recordings if each is not lines]


def finaliser(
    owner: object, free: Callable[..., None], *arguments: Any
) -> "weakref.finalize[..., Any]":
    """Call `free` once: when the result is called, `owner` is collected, or Python exits.

    Metal aborts a process that exits with any of its buffers still allocated.
    """
    return weakref.finalize(owner, _free_unless_in_use, free, *arguments)


def _free_unless_in_use(free: Callable[..., None], *arguments: Any) -> None:
    """Call `free`, unless Python is exiting while a daemon thread may be inside llama.cpp."""
    is_exiting = not threading.main_thread().is_alive()
    if is_exiting and any(each.daemon and each.is_alive() for each in _callers):
        return
    free(*arguments)


@contextmanager
def guarded() -> Iterator[list[int]]:
    """Defer SIGINT, SIGTERM and SIGHUP until the block ends, and start a fresh log.

    The list that it yields fills as signals arrive. An exception raised inside a callback from C
    would be printed and lost, and one between a decode and its bookkeeping would leave the two
    at odds.
    """
    _errors.clear()
    _callers.add(threading.current_thread())
    deferred: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            handler = signal.getsignal(number)
            if callable(handler):
                handlers[number] = handler
                signal.signal(number, lambda number, _: deferred.append(number))
    try:
        yield deferred
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in dict.fromkeys(deferred):
            handlers[number](number, None)
