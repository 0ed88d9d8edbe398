"""The screen on which a live view is redrawn."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.segment import Segment

from dial_cli.terminal.screen import console_for, rendered
from dial_cli.views.lines import Line, as_block

_ROOMY = 20  # with fewer rows than this, the view takes the whole screen
_FRAME, _SLOWEST_FRAME = 1 / 15, 1 / 2  # seconds between frames
_BRIEF = 0.25  # seconds; a view that is gone so soon would only make the screen flash
_ERASE = "\r \x1b[J\r"  # without the space, tmux would save a frame at its top to scrollback
_SHARE = 1 / 50  # the share of the time that may go to drawing


class LiveView(Protocol):
    outgrown: bool

    def frame(self, width: int, height: int) -> list[Line]: ...


class LiveScreen:
    """Draws each frame over the last, without erasing it first.

    Between frames the cursor waits at the top corner, so a resize that rewraps the frame cannot
    make it lose count of the lines, as it would make Rich's `Live`. But rewrapping can push a frame
    into scrollback, where it cannot be erased. So a view that lasts more than a moment, or needs
    the room, moves to the alternate screen, which has no scrollback. That hides what was printed
    before, so a `title` is drawn above the view there.
    """

    def __init__(self, on_stdout: bool, title: Line | None = None) -> None:
        self._title = [title] if title else []
        self.console = console_for(sys.stdout if on_stdout else sys.stderr)
        self.animated = self.console.is_terminal and not self.console.is_dumb_terminal
        self._next_frame = 0.0
        self._may_fill = on_stdout  # else what the pipe's reader prints would vanish with it
        self._full_screen = False
        self._size = self.console.size
        self._lasting_from = math.inf

    def draw(self, view: LiveView, now: bool = False) -> None:
        started = time.perf_counter()
        if not self.animated or (started < self._next_frame and not now):
            return
        columns, rows = self.console.size
        title = self._title if self._full_screen and rows >= _ROOMY else []
        room = rows - len(title)
        lines = [*title, *view.frame(columns - 1, room)[-room:]]
        cramped = view.outgrown or rows < _ROOMY or (columns, rows) != self._size
        if len(lines) > 2:
            self._lasting_from = min(self._lasting_from, started + _BRIEF)
        is_lasting = started >= self._lasting_from
        if (cramped or is_lasting) and self._may_fill and not self._full_screen:
            self._full_screen = True
            self._write(f"{_ERASE}\x1b[?1049h")
        lines = [Segment.adjust_line_length(line, columns - 1, pad=False) for line in lines]
        text = rendered(self.console, as_block(lines)).removesuffix("\n")
        back = f"\x1b[{len(lines) - 1}A" if len(lines) > 1 else ""
        self._write("\x1b[?25l\r" + text.replace("\n", "\x1b[K\n") + f"\x1b[J\r{back}")
        rest = (time.perf_counter() - started) / _SHARE
        self._next_frame = started + min(max(_FRAME, rest), _SLOWEST_FRAME)

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Allow drawing in this block, and erase the last frame after it."""
        try:
            yield
        finally:
            self.erase()

    def erase(self) -> None:
        """Remove the last frame, so that ordinary lines can be printed."""
        if self.animated:
            leave = "\x1b[?1049l" if self._full_screen else ""
            self._write(f"{_ERASE}{leave}\x1b[?25h")
            self._full_screen = False

    def _write(self, text: str) -> None:
        self.console.file.write(text)
        self.console.file.flush()
