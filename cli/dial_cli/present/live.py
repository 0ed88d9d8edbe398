"""The live views of one run, and of a comparison. They need Rich, so a pipe never imports this."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.segment import Segment
from rich.text import Text

from dial.engine.run import Step
from dial.errors import DialError
from dial.studies.compare import Comparison
from dial_cli.options.output import Display
from dial_cli.terminal.live import LiveScreen
from dial_cli.terminal.screen import show
from dial_cli.views.columns import ComparisonView
from dial_cli.views.lines import BOLD, as_block, phrases
from dial_cli.views.run import RunView
from dial_cli.views.spelling import one_line


def screen_under(question: str, display: Display) -> LiveScreen:
    """Print a question as a heading, and make the screen for the view of its answer."""
    heading = f"› {one_line(question[:500])}"
    screen = LiveScreen(display.on_screen, title=[Segment(heading, BOLD)])
    screen.console.print(Text(f"\n{heading}", BOLD), no_wrap=True, overflow="ellipsis")
    return screen


def one_run(
    steps: Iterable[Step],
    view: RunView,
    display: Display,
    written: Callable[[Iterable[Step]], Iterable[Step]],
    screen: LiveScreen | None = None,
) -> Iterator[Step]:
    """Pass steps through, and redraw the view after each.

    If a person is reading stdout, the view is drawn there. Otherwise it is drawn on stderr, and
    `written` sends the steps to stdout.
    """
    screen = screen or LiveScreen(display.on_screen)
    replaces_text = display.on_screen and screen.animated
    try:
        with screen.shown():
            screen.draw(view)
            for step in steps if replaces_text else written(steps):
                screen.draw(view, now=bool(display.pace) or not step.position)
                yield step
    finally:
        if replaces_text and view.step:
            show(view.text())
        elif view.step and not display.on_screen:
            screen.console.print(as_block(view.frame(screen.console.width - 1, 1000)))
        if display.on_screen and (view.step or not isinstance(sys.exception(), DialError)):
            show(as_block(phrases(view.summary(), screen.console.width)))


@contextmanager
def columns(comparison: Comparison, display: Display) -> Iterator[Callable[[], None]]:
    """Show a comparison live. Yields the function that redraws it."""
    view, screen = ComparisonView(comparison), LiveScreen(display.on_screen)
    with screen.shown():
        screen.draw(view)
        yield lambda: screen.draw(view, now=bool(display.pace))
    if not display.on_screen:
        screen.console.print(as_block(view.frame(screen.console.width - 1)))
