"""Small plots of one share against another, as values, and as lines for a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from dial_cli.views.lines import BOLD, DIM, PLAIN, Line, phrases

Point = tuple[float, float]
WIDTH = 38
_COLUMNS, _ROWS = 31, 11
_MARGIN = " " * 5


class Series(NamedTuple):
    name: str
    mark: str
    style: Style
    points: Sequence[Point]
    is_line: bool = False
    """Whether its points are joined up. They then run from left to right."""

    def at(self, x: float) -> float | None:
        """The height of its line at `x`, if the line reaches there."""
        for (x0, y0), (x1, y1) in zip(self.points, self.points[1:], strict=False):
            if x0 <= x <= x1:
                return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
        return None


@dataclass(frozen=True)
class Plot:
    """Across, it runs from 0 to 1, and up, from 0 to `top`. Later series cover earlier ones."""

    title: str
    across: str
    top: float
    series: Sequence[Series]


def plot_lines(plot: Plot) -> list[Line]:
    cells = [[Segment(" ")] * _COLUMNS for _ in range(_ROWS)]
    for series in plot.series:
        for x, y in _marks(series):
            row = round(min(y / plot.top, 1) * (_ROWS - 1))
            cells[row][round(x * (_COLUMNS - 1))] = Segment(series.mark, series.style)
    lines = [[Segment(plot.title, BOLD)]]
    for row in reversed(range(_ROWS)):
        has_tick = row in (0, _ROWS // 2, _ROWS - 1)
        axis = f"{plot.top * row / (_ROWS - 1):4.0%} ┤" if has_tick else f"{_MARGIN}│"
        lines.append([Segment(axis, DIM), *cells[row]])
    lines.append([Segment(f"{_MARGIN}└{'─' * _COLUMNS}", DIM)])
    lines.append([Segment(f"{_MARGIN} 0%{plot.across:^{_COLUMNS - 6}}100%", DIM)])
    legend = [f"{series.mark} {series.name}" for series in reversed(plot.series) if series.points]
    return lines + [line for entry in legend for line in phrases([entry], WIDTH, PLAIN)]


def _marks(series: Series) -> Sequence[Point]:
    if not series.is_line:
        return series.points
    places = [column / (_COLUMNS - 1) for column in range(_COLUMNS)]
    return [(x, y) for x in places if (y := series.at(x)) is not None]
