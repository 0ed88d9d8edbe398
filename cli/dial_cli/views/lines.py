"""Screens as lists of styled lines. They cost a fraction of Rich's layout, frame after frame."""

import bisect
import io
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.segment import Segment, SegmentLines
from rich.style import Style
from rich.text import Text

from dial_cli.views.spelling import visible

Line = list[Segment]

PLAIN = Style()
DIM = Style(dim=True)
BOLD = Style(bold=True)
ACCENT = Style(color="cyan")
WINNER = Style(color="green", bold=True)
MARKED = Style(reverse=True, bold=True)
THOUGHT = Style(dim=True, italic=True)
LABEL = Style(color="cyan", bold=True)
TYPED = Style(color="blue", italic=True)
TAKEN_BACK = Style(color="red", dim=True, strike=True)
DIVIDER = Segment(" │ ", DIM)

# Bold and underline carry the meaning where there is no colour.
_BITS = (1, 2.5, 4.5, 8)
_TINTS = (
    PLAIN,
    Style(color="green"),
    Style(color="yellow"),
    Style(color="red", bold=True),
    Style(color="magenta", bold=True, underline=True),
)
_EIGHTHS = " ▏▎▍▌▋▊▉"
_RULER = Console(file=io.StringIO())


def as_block(lines: list[Line]) -> RenderableType:
    return SegmentLines(lines, new_lines=True)


def tint(surprise: float) -> Style:
    """The style for a token that was this surprising, in bits."""
    return _TINTS[bisect.bisect(_BITS, surprise)]


def bar(share: float, width: int) -> str:
    """Draw this share of a bar. Any share above 0 is visible."""
    whole, part = divmod(round(min(share, 1) * width * 8), 8)
    drawn = ("█" * whole + _EIGHTHS[part]).rstrip()
    return "▏" if share and width and not drawn else drawn


def fit(text: str, width: int) -> str:
    """Pad or clip a text to exactly `width` cells."""
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…" if width > 0 else ""
    return set_cell_size(text, width)


def beside(columns: Sequence[tuple[Sequence[Line], int]]) -> list[Line]:
    """Blocks of lines, each with its width, side by side."""
    rows = []
    for index in range(max(len(lines) for lines, _ in columns)):
        row: Line = []
        for lines, width in columns:
            line = lines[index] if index < len(lines) else []
            row += [DIVIDER, *Segment.adjust_line_length(line, width)]
        rows.append(row[1:])
    return rows


def phrases(parts: Sequence[str], width: int, style: Style = DIM) -> list[Line]:
    """Join phrases with dots, and wrap between them but never inside one."""
    rows: list[str] = []
    for part in " · ".join(filter(None, parts)).split(" · "):
        if rows and cell_len(joined := f"{rows[-1]} · {part}") <= width:
            rows[-1] = joined
        else:
            rows.append(part)
    return [[Segment(fit(row, width).rstrip(), style)] for row in rows]


class Flow:
    """Growing text, wrapped. Only the last line is ever wrapped twice."""

    def __init__(self) -> None:
        self.spans: list[tuple[str, Style]] = []
        self._reasoning = False
        self._restart(0)

    def add_reasoning(self, text: str) -> None:
        """Add some of the model's reasoning, under a label if it begins here."""
        if text and not self._reasoning:
            self.add("Reasoning: ", LABEL)
            self._reasoning = True
        self.add(text, THOUGHT)

    def add_answer(self, text: str, style: Style) -> None:
        """Add some of the answer, under a label if it follows reasoning."""
        if text and self._reasoning:
            self.add("Answer: " if self.spans[-1][0].endswith("\n") else "\nAnswer: ", LABEL)
            self._reasoning = False
        self.add(text, style)

    def add_taken_back(self, attempts: Sequence[str]) -> None:
        """Add the words that a ban took back, struck through."""
        for words in attempts:
            self.add_answer(words.replace("\n", " ") + "↩", TAKEN_BACK)

    def add(self, text: str, style: Style) -> None:
        if text:
            self.spans.append((visible(text), style))

    def _restart(self, width: int) -> None:
        self._width, self._read = width, 0
        self._done: list[Line] = []
        self._open = Text()

    def lines(self, width: int, last: int | None = None) -> list[Line]:
        """Wrap the text to this width, and return all of its lines or the `last` few."""
        width = max(2, width)
        if width != self._width:
            self._restart(width)
        fresh = self.spans[self._read :]
        self._read = len(self.spans)
        text = Text.assemble(self._open, *((s.replace("\t", "    "), style) for s, style in fresh))
        *whole, unfinished = text.wrap(_RULER, width)
        self._done += (list(line.render(_RULER)) for line in whole)
        if text.plain.endswith(" ") and not unfinished.plain.endswith(" "):
            unfinished.append(" ")  # wrapping took it, and the next word needs it
        self._open = unfinished
        earlier = self._done if last is None else self._done[max(0, len(self._done) - last + 1) :]
        return [*earlier, list(unfinished.render(_RULER))]
