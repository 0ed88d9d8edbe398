"""Stdout and stderr. Whatever a user or a model wrote stays text on a terminal."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TextIO

from dial import jsonio

_OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]")
_quiet = False
_reserved: list[TextIO] = []


class ReaderLeft(Exception):  # not an OSError, which Typer would turn into exit code 1
    """Nobody is reading stdout any more."""


def visible(text: str) -> str:
    """Replace each character that a terminal would obey, except newline and tab."""
    return _OBEYED.sub(lambda match: _picture(match[0]), text)


def _picture(character: str) -> str:
    return chr(0x2400 + ord(character)) if character < " " else ascii(character)[1:-1]


def write(text: str, styled: bool = False) -> None:
    """A pipe gets the text exactly. `styled` text has been made safe already."""
    stdout = _reserved[0] if _reserved else sys.stdout
    try:
        stdout.write(visible(text) if not styled and stdout.isatty() else text)
        stdout.flush()
    except BrokenPipeError as error:
        raise ReaderLeft from error


@contextmanager
def reserved() -> Iterator[None]:
    """Keep stdout for `write` alone. What a library prints there goes to stderr."""
    _reserved.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved.pop()


def write_json(value: object) -> None:
    write(jsonio.dumps(value) + "\n")


def final_newline(text: str) -> str:
    return "" if text.endswith("\n") else "\n"


def be_quiet(quiet: bool) -> None:
    global _quiet
    _quiet = quiet


def is_quiet() -> bool:
    return _quiet


def notice(message: str) -> None:
    """A line on stderr that -q silences."""
    if not _quiet:
        complain(message)


def complain(message: str) -> None:
    if sys.stderr:
        with suppress(OSError):
            print(f"dial: {visible(message)}", file=sys.stderr, flush=True)
