"""`sweep`: the verdict, a table of measures, the commonest answers, and the command to use."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Group, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from dial.studies.columns import ReportColumn
from dial.studies.sweep_report import SweepReport
from dial.studies.sweep_row import SweepRow
from dial_cli.views import axes, sweep_rows
from dial_cli.views.breakdown import breakdown_view
from dial_cli.views.grids import grid, one_line
from dial_cli.views.heat import heat_view
from dial_cli.views.lines import ACCENT, DIM, WINNER, as_block, bar, phrases
from dial_cli.views.verdict import Namer, verdict

_BAR = 6


def sweep_view(report: SweepReport, width: int, command: str | None = None) -> Group:
    plan, names = report.plan, sweep_rows.names(report)
    name = names.__getitem__
    columns = sweep_rows.shown_columns(report)
    title = sweep_rows.heading(report)
    legend = sweep_rows.legend(report)
    parts: list[RenderableType] = [*verdict(report, name), "", as_block(phrases(title, width))]
    parts += [one_line(f"{short}: {source}") for short, source in axes.key(plan.grid)]
    parts += [*_tables(report, name, columns, width), as_block(phrases(legend, width))]
    parts += heat_view(report, list(names.values()), width)
    if not plan.has_several_cases or not report.best:  # else the failures say more
        parts += ["", _commonest(report, name)]
    parts += [*_failures(report, width), *breakdown_view(report)]
    if command:
        parts += ["", Text(command)]
    return Group(*parts)


def _tables(
    report: SweepReport, name: Namer, shown: list[ReportColumn], width: int
) -> Iterator[Table]:
    """One table; or two, where the screen is too narrow for it."""

    def spare(columns: Sequence[ReportColumn]) -> int:
        texts = ([each.heading or "", *map(each.text_of, report.rows)] for each in columns)
        used = sum(1 + max(map(len, each)) for each in texts)
        return width - used - max(cell_len(name(row)) for row in report.rows) - 3

    layout = [shown]
    if spare(shown) < 0:
        first = [each for each in shown if each.judged] or shown[: len(shown) // 2]
        layout = [first, shown[len(first) :]]
    for columns in layout:
        room_for_bars = max(0, spare(columns)) // (_BAR + 1)
        bars = [column for column in columns if column.share][:room_for_bars]
        roomy = spare(columns) - len(bars) * (_BAR + 2) >= len(columns)
        yield _table(report, name, columns, bars, tight=not roomy)


def _table(
    report: SweepReport,
    name: Namer,
    columns: list[ReportColumn],
    bars: list[ReportColumn],
    tight: bool,
) -> Table:
    table = grid(tight)
    table.add_column("")
    cells = [[_label(report, row, name(row)) for row in report.rows]]
    for column in columns:
        table.add_column(column.heading or "", justify="right", no_wrap=True)
        cells.append([Text(column.text_of(row)) for row in report.rows])
        if column.share and column in bars:
            table.add_column(width=_BAR, style=ACCENT)
            shares = [column.share(row) for row in report.rows]
            longest = 1 if column.judged else max(shares) or 1
            cells.append([Text(bar(share / longest, _BAR)) for share in shares])
    for row in zip(*cells, strict=True):
        table.add_row(*row)
    return table


def _label(report: SweepReport, row: SweepRow, name: str) -> Text:
    if row is report.best:
        return Text(f"{name} ◀", WINNER)
    return Text(f"{name} ✗", DIM) if row.dropped else Text(name)


def _commonest(report: SweepReport, name: Namer) -> Table:
    table = grid()
    table.add_column("commonest", no_wrap=True)
    table.add_column("", justify="right", no_wrap=True)
    table.add_column("", ratio=1)
    for row in report.rows:
        repeated = [each for each in row.commonest[1:2] if each[1] > 1]
        for rank, (text, count) in enumerate([row.commonest[0], *repeated]):
            table.add_row(Text("" if rank else name(row)), f"{count}×", one_line(text))
    table.expand = True
    return table


def _failures(report: SweepReport, width: int) -> Iterator[str | Table]:
    """The cases that fail most. The prompt gives up its room first, so that labels stay whole."""
    misses = report.failures if report.best else report.hardest
    if not misses:
        return
    columns = {"passed": [Text(f"{miss.passed}/{miss.samples}") for miss in misses]}
    if any(miss.case.gold for miss in misses):
        columns["right"] = [one_line(miss.right) for miss in misses]
    columns["said instead"] = [one_line(miss.answer) for miss in misses]
    table = grid()
    table.add_column("the best fails on" if report.best else "hardest", ratio=1, no_wrap=True)
    for heading, cells in columns.items():
        justify: JustifyMethod = "right" if heading == "passed" else "left"
        widest = max(len(heading), *(cell.cell_len for cell in cells))
        table.add_column(heading, justify=justify, no_wrap=True, width=min(widest, width // 3))
    questions = [one_line(f"{miss.case.id}: {miss.question}") for miss in misses]
    for row in zip(questions, *columns.values(), strict=True):
        table.add_row(*row)
    table.expand = True
    yield from ("", table)
