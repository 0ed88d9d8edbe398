"""`sweep`: the verdict, a table of measures, the commonest answers, and the command to use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dial.engine.run import TAIL
from dial.studies.sweep_report import SweepReport
from dial.studies.sweep_row import Row
from dial_cli.views import amounts, knobs
from dial_cli.views.grids import grid, one_line
from dial_cli.views.heat import heat_view
from dial_cli.views.lines import ACCENT, DIM, WINNER, as_block, bar, phrases
from dial_cli.views.verdict import Namer, verdict

_BAR = 6
_CONFUSIONS = 8


@dataclass(frozen=True)
class _Column:
    heading: str
    text: Callable[[Row], str]
    share: Callable[[Row], float] | None = None
    """How long its bar is, if there is room for one."""


def sweep_view(
    report: SweepReport, width: int, systems: Sequence[str] = (), command: str | None = None
) -> Group:
    samplers = [row.sampler for row in report.rows]
    names = knobs.row_names(report.design.axes, [row.variant for row in report.rows])
    name = dict(zip(report.rows, names, strict=True)).__getitem__
    prompts = len(report.design.cases)
    title = [knobs.shared(samplers), amounts.count(prompts, "prompt") if prompts > 1 else ""]
    title += [amounts.count(len(report.samples), "sample"), f"seed {report.design.request.seed}"]
    legend = ["range: 95% interval" if report.judged else "", "surprise: bits a token"]
    legend.append(f"tail: tokens under {TAIL:.1%} likely")
    parts: list[RenderableType] = [*verdict(report, name), "", as_block(phrases(title, width))]
    parts += [one_line(f"system {n}: {each}") for n, each in enumerate(systems, 1)]
    parts += [*_tables(report, name, width), as_block(phrases(legend, width))]
    parts += heat_view(report, names, width)
    if prompts == 1 or not report.best:  # else the failures say more
        parts += ["", _commonest(report, name)]
    parts += [*_failures(report), *_confusions(report)]
    if command:
        parts += ["", Text(command)]
    return Group(*parts)


def _tables(report: SweepReport, name: Namer, width: int) -> Iterator[Table]:
    """One table; or two, where the screen is too narrow for it."""
    hottest = max(row.surprise for row in report.rows) or 1
    judged = [
        _Column("passed", lambda row: f"{_rate(row):.0%}", _rate),
        _Column("range", _interval),
        _Column(
            f"pass@{report.k}", lambda row: f"{row.passes.at(report.k):.0%}" if row.passes else ""
        ),
    ]
    if (vote := report.design.judging.vote) > 1:
        judged[-1] = _Column(
            f"vote@{vote}", lambda row: f"{row.votes.rate:.0%}" if row.votes else ""
        )
    measures = [
        _Column("distinct", lambda row: f"{row.distinct}/{row.samples}"),
        _Column("loops", lambda row: str(row.loops)),
        _Column("surprise", lambda row: f"{row.surprise:.2f}", lambda row: row.surprise / hottest),
        _Column("tail", lambda row: f"{row.tail:.0%}"),
    ]
    truncated = [_Column("truncated", lambda row: str(row.cut_short))]

    def spare(columns: Sequence[_Column]) -> int:
        used = sum(
            1 + max(len(c.heading), *(len(c.text(row)) for row in report.rows)) for c in columns
        )
        return width - used - max(cell_len(name(row)) for row in report.rows) - 3

    layout = [(judged if report.judged else []) + measures + truncated]
    if spare(layout[0]) < 0:
        layout = [judged + truncated, measures] if report.judged else [measures, truncated]
    for columns in layout:
        bars = [column for column in columns if column.share][
            : max(0, spare(columns)) // (_BAR + 1)
        ]
        roomy = spare(columns) - len(bars) * (_BAR + 2) >= len(columns)
        yield _table(report, name, columns, bars, tight=not roomy)


def _table(
    report: SweepReport,
    name: Namer,
    columns: Sequence[_Column],
    bars: Sequence[_Column],
    tight: bool,
) -> Table:
    table = grid(tight)
    table.add_column("")
    for column in columns:
        table.add_column(column.heading, justify="right", no_wrap=True)
        if column in bars:
            table.add_column(width=_BAR, style=ACCENT)
    for row in report.rows:
        cells = []
        for column in columns:
            cells.append(column.text(row))
            if column.share and column in bars:
                cells.append(bar(column.share(row), _BAR))
        table.add_row(_label(report, row, name(row)), *cells)
    return table


def _label(report: SweepReport, row: Row, name: str) -> Text:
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


def _rate(row: Row) -> float:
    return row.passes.rate if row.passes else 0


def _interval(row: Row) -> str:
    if not row.passes or not row.passes.interval:
        return "–"
    return "{:.0f}–{:.0f}%".format(*(100 * end for end in row.passes.interval))


def _failures(report: SweepReport) -> Iterator[str | Table]:
    if misses := report.failures if report.best else report.hardest:
        has_gold = any(miss.case.gold for miss in misses)
        table = grid()
        table.add_column("the best fails on" if report.best else "hardest", ratio=3, no_wrap=True)
        table.add_column("passed", justify="right", no_wrap=True)
        if has_gold:
            table.add_column("right", ratio=1, no_wrap=True)
        table.add_column("said instead", ratio=2, no_wrap=True)
        for miss in misses:
            case = miss.case
            gold = [one_line(case.gold.text if case.gold else "")] if has_gold else []
            table.add_row(
                one_line(f"{case.id}: {case.question}"),
                f"{miss.passed}/{miss.samples}",
                *gold,
                one_line(miss.said),
            )
        table.expand = True
        yield from ("", table)


def _confusions(report: SweepReport) -> Iterator[str | Table]:
    if any(said for _, said, _ in report.confusions):
        table = grid()
        for heading in ("right", "mistaken for", "samples"):
            table.add_column(heading, justify="right" if heading == "samples" else "left")
        for gold, said, count in report.confusions[:_CONFUSIONS]:
            table.add_row(one_line(gold), one_line(said or "(no label)"), f"{count:,}")
        yield from ("", table)
