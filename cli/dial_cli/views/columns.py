"""`compare`: runs in columns, with what each shares with the first dimmed."""

import math

from rich.console import RenderableType
from rich.segment import Segment

from dial.studies.compare import Column, Comparison
from dial_cli.views import amounts, spelling
from dial_cli.views.headings import Headings, ending
from dial_cli.views.lines import (
    ACCENT,
    BOLD,
    DIM,
    MARKED,
    PLAIN,
    WINNER,
    Flow,
    Line,
    as_block,
    bar,
    beside,
    fit,
    phrases,
    tint,
)
from dial_cli.views.table import listed, name_width_for

CANDIDATES = 3
_NARROWEST, _WIDEST = 22, 60
_SHORTEST = 8  # lines for a row of columns while they run


def comparison_view(comparison: Comparison, width: int) -> RenderableType:
    return as_block(ComparisonView(comparison).frame(width - 1))


class ComparisonView:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._headings = Headings(comparison)
        self._flows: dict[tuple[int, bool], tuple[Flow, int]] = {}
        self.outgrown = False

    def frame(self, width: int, height: int | None = None) -> list[Line]:
        """Draw the columns: within a height, the newest text and the candidates; else all text."""
        groups = self._comparison.merged()
        across = min(len(groups), max(1, (width + 3) // (_NARROWEST + 3)))
        down = math.ceil(len(groups) / across)
        across = math.ceil(len(groups) / down)  # so that the last row is not nearly empty
        each = min(_WIDEST, (width + 3) // across - 3)
        lines = phrases(self._headings.title, width)
        rows = [groups[start : start + across] for start in range(0, len(groups), across)]
        room = None
        if height is not None:
            fitting = max(1, (height - len(lines)) // _SHORTEST)
            busy = [row for row in rows if not all(group[0].result for group in row)]
            rows = rows if len(rows) <= fitting else (busy or rows)[:fitting]
            if hidden := len(groups) - sum(map(len, rows)):
                lines = phrases([*self._headings.title, f"{hidden} more at the end"], width)
            room = (height - len(lines)) // len(rows) - 1
        for row in rows:
            lines += [[], *self._row(row, each, room)]
        self.outgrown |= height is not None and len(lines) >= min(height - 1, 16)
        return lines

    def _row(self, groups: list[list[Column]], width: int, room: int | None) -> list[Line]:
        heads = [(phrases([self._headings.of(g)], width, BOLD), width) for g in groups]
        feet = [(self._foot(group[0], width, room is not None), width) for group in groups]
        head, foot = beside(heads), beside(feet)
        rows = None if room is None else max(1, room - len(head) - len(foot))
        texts = [
            (self._flow(group[0], room is not None).lines(width, rows), width) for group in groups
        ]
        return [*head, *beside(texts), *foot]

    def _flow(self, column: Column, is_live: bool) -> Flow:
        flow, read = self._flows.get((id(column), is_live), (Flow(), 0))
        is_first = column is self._comparison.columns[0]
        known = len(column.steps) if is_first or column.parted else column.shared
        for step in column.steps[read:known]:
            flow.add_reasoning(step.reasoning)
            if is_live:
                flow.add_taken_back(step.taken_back)
            if column.parted and step.position == column.shared:
                word = step.text.lstrip(" ")
                flow.add_answer(step.text.removesuffix(word), PLAIN)
                add = flow.add_answer if step.text else flow.add
                add("▸" + word, MARKED)
            else:
                flow.add_answer(
                    step.text, DIM if step.position < column.shared else tint(step.surprise)
                )
        self._flows[id(column), is_live] = flow, known
        return flow

    def _foot(self, column: Column, width: int, running: bool) -> list[Line]:
        if column.result or not running or not column.table:
            return phrases(ending(column) or ["…"], width)
        lines = []
        shown = listed(column.table, CANDIDATES)
        name_width = name_width_for(shown, usual=10, most=width - 7)
        for each in shown:
            won = each.id == column.table.chosen.id
            odds = "–" if each.cut_by else amounts.percent(each.p)
            text = f"{fit(spelling.piece(each.piece), name_width)}{odds:>6}{'◀' if won else ' '}"
            style = WINNER if won else DIM
            picture = bar(each.p, max(0, width - name_width - 7))
            lines.append([Segment(text, style), Segment(picture, ACCENT)])
        return lines
