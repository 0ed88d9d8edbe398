"""`explore`'s full-screen app. The model works on its own thread, so keys never wait for it."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from rich.segment import Segment
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from dial.engine.row import Row
from dial.engine.run import Step
from dial.errors import DialError
from dial.sampling.sampler import SETTINGS
from dial.studies.exploration import Exploration
from dial_cli.options.writing import unescape
from dial_cli.views.explore import ExploreView
from dial_cli.views.lines import Line

T = TypeVar("T")
_FRAME = 1 / 12  # seconds
_HOTTEST = 5  # the key goes on from here to inf


class Canvas(Widget):
    def __init__(self, frame: Callable[[int, int], list[Line]]) -> None:
        super().__init__()
        self._frame = frame
        self._lines: list[Line] | None = None

    def redraw(self) -> None:
        self._lines = None
        self.refresh()

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        if self._lines is None:
            self._lines = self._frame(*self.size)
        line = self._lines[y] if y < len(self._lines) else []
        return Strip(Segment.apply_style(line, self.rich_style)).adjust_cell_length(
            self.size.width, self.rich_style
        )


class Explorer(App[None]):
    CSS = "Canvas { height: 1fr; } Input { display: none; }"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        ("space", "toggle_run"),
        ("full_stop,n", "step"),
        ("left", "move(-1)"),
        ("right", "move(1)"),
        ("shift+left", "move(-10)"),
        ("shift+right", "move(10)"),
        ("home", "move(-1_000_000_000)"),
        ("end", "move(1_000_000_000)"),
        ("up", "select(-1)"),
        ("down", "select(1)"),
        ("enter", "pick"),
        ("plus,equals_sign", "turn('temp', 0.1)"),
        ("minus", "turn('temp', -0.1)"),
        ("right_square_bracket", "turn('top_p', 0.05)"),
        ("left_square_bracket", "turn('top_p', -0.05)"),
        ("b", "branch"),
        ("t", "type"),
        ("s", "save"),
        ("q", "quit"),
        Binding("ctrl+c", "interrupt", priority=True),
    ]

    def __init__(
        self, tree: Exploration, candidates: int, pace: float | None, path: Path | None
    ) -> None:
        super().__init__(ansi_color=True)
        self.exploration = tree
        self.view = ExploreView(tree, candidates)
        self._candidates, self._pace, self._path = candidates, pace, path
        self._engine = ThreadPoolExecutor(max_workers=1)
        self._row: Row | None = None
        self._owed_steps = 0
        self._failure: BaseException | None = None
        self._canvas = Canvas(self.view.frame)
        self._words = Input(placeholder="Your words, with any leading space. Esc cancels.")

    def explore(self) -> None:
        """Run until the user leaves."""
        self.run(mouse=False)
        if self._failure:
            raise self._failure

    def compose(self) -> ComposeResult:
        yield from (self._canvas, self._words)

    def on_mount(self) -> None:
        self._settle()

    def on_unmount(self) -> None:
        self._engine.shutdown(cancel_futures=True)  # the model must not close under a decode

    def _start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def guarded() -> None:
            try:
                await work()
            except DialError as error:
                self._failure = error
                self.exit()

        self.run_worker(guarded, exclusive=True)  # type: ignore[arg-type]
        self._canvas.redraw()

    async def _ask(self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._engine, job)

    def _settle(self) -> None:
        """Pause at the cursor, and fetch the logits there."""
        self.view.running, self.view.note, self._row = False, "", None
        self._show(None)
        self._start(self._look)

    async def _look(self) -> None:
        tree = self.exploration
        while not tree.cursor.finish:
            run = tree.run()
            self._row = await self._ask(lambda run=run: tree.model.row(run))  # type: ignore[misc]
            if not self._owed_steps:
                self._show(tree.preview(self._row, self._candidates))
                return
            self._owed_steps -= 1
            tree.follow(tree.preview(self._row, None))
            self._row = None
            self._canvas.redraw()
        self._owed_steps = 0

    async def _write(self) -> None:
        tree = self.exploration
        steps = tree.model.steps([] if tree.cursor.finish else [tree.run()], self._candidates)
        next_frame = 0.0
        while step := await self._ask(lambda: next(steps, None)):
            tree.follow(step)
            self.view.step = step
            if time.monotonic() >= next_frame:  # drawing every token would keep keys waiting
                next_frame = time.monotonic() + _FRAME
                self._show(step)
            await asyncio.sleep(1 / self._pace if self._pace else 0)
        self._settle()

    def _show(self, step: Step | None) -> None:
        self.view.step, self.view.selected = step, None
        self._canvas.redraw()

    def _tell(self, note: str) -> None:
        self.view.note = note
        self._canvas.redraw()

    def action_toggle_run(self) -> None:
        self._owed_steps = 0
        if self.view.running:
            self._settle()
        else:
            self.view.running, self.view.note, self._row = True, "", None
            self._start(self._write)

    def action_step(self) -> None:
        if self._row:
            self.exploration.follow(self.exploration.preview(self._row, None))
            self._settle()
        elif self.view.running:
            self._settle()
        else:
            self._owed_steps += 1

    def action_move(self, tokens: int) -> None:
        self._owed_steps = 0
        self.exploration.move(tokens)
        self._settle()

    def action_branch(self) -> None:
        self.exploration.next_branch()
        self.action_move(0)

    def action_select(self, rows: int) -> None:
        if self.view.running:
            self._settle()
        self.view.select(rows)
        self._canvas.redraw()

    def action_pick(self) -> None:
        tree, token = self.exploration, self.view.selected
        if not self._row or token is None:
            self.action_step()
            return
        if self.view.is_forbidden(token):
            self._tell("the constraint forbids that token")
            return
        tree.follow(tree.preview(self._row, None, token))
        self._settle()

    def action_turn(self, name: str, change: float) -> None:
        tree, setting = self.exploration, SETTINGS[name]
        value = round(min(getattr(tree.sampler, name), _HOTTEST - min(change, 0)) + change, 6)
        value = setting.high if value > _HOTTEST else min(max(value, setting.low), setting.high)
        tree.sampler = tree.sampler.but(**{name: value})
        if self.view.running:
            self._start(self._write)
        elif self._row:
            self._show(tree.preview(self._row, self._candidates))
        self._canvas.redraw()

    def action_type(self) -> None:
        self.action_move(0)
        self._words.display = True
        self.set_focus(self._words)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self.exploration.type(unescape(event.value))
        except DialError as error:
            self._tell(str(error))
        else:
            self._close_words()
            self._settle()

    def on_key(self, event: events.Key) -> None:
        if event.key == "escape":
            self._close_words()

    def _close_words(self) -> None:
        self._words.value, self._words.display = "", False
        self.set_focus(None)

    def action_save(self) -> None:
        if not self._path:
            self._tell("start with --save FILE to save")
            return
        try:
            self.exploration.save(self._path)
            self._tell(f"saved to {self._path}")
        except (DialError, OSError) as error:
            self._tell(str(error))

    def action_interrupt(self) -> None:
        self._failure = KeyboardInterrupt()
        self.exit()
