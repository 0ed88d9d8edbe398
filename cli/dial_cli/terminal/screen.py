"""Consoles, and printing a finished view."""

import io
import os
import sys
from typing import TextIO

from rich.console import Console, RenderableType

from dial import files
from dial_cli.terminal import streams

PIPED_WIDTH = 100


def console_for(stream: TextIO) -> Console:
    """Make a console. Only a real terminal gets styles, whatever the environment says."""
    for name in ("COLUMNS", "LINES"):
        if not os.environ.get(name, "").strip("0"):  # Rich would print nothing into a size of 0
            os.environ.pop(name, None)
    terminal = stream.isatty()
    return Console(
        file=stream,
        force_terminal=terminal,
        width=None if terminal else PIPED_WIDTH,
        markup=False,
        emoji=False,
        highlight=False,
    )


def recorder(width: int) -> Console:
    return Console(
        file=io.StringIO(), record=True, width=width, markup=False, emoji=False, highlight=False
    )


def rendered(console: Console, view: RenderableType) -> str:
    with console.capture() as capture:
        console.print(view)
    return capture.get()


def show(view: RenderableType) -> None:
    with files.naming_errors("stdout"):  # Rich flushes it
        text = rendered(console_for(sys.stdout), view)
    if not sys.stdout.isatty():
        text = "\n".join(line.rstrip(" ") for line in text.split("\n"))
    streams.write(text, styled=True)


def width() -> int:
    return console_for(sys.stdout).width
