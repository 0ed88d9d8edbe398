"""The one look that every finished table has."""

from rich.table import Table
from rich.text import Text

from dial_cli.views import spelling


def grid(tight: bool = False) -> Table:
    return Table(box=None, pad_edge=False, padding=(0, 1, 0, 0) if tight else (0, 1))


def one_line(text: str) -> Text:
    """Somebody's text, in a cell that is cut short and never wraps."""
    return Text(spelling.one_line(text[:400]), no_wrap=True, overflow="ellipsis")
