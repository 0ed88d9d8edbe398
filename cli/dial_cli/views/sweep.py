"""`sweep`: a table of measures, the commonest answers, and what to conclude."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.console import Group
from rich.table import Table
from rich.text import Text

from dial.engine.run import TAIL
from dial.studies.sweep_report import TAIL_SHARE, Row, SweepReport
from dial_cli.views import amounts, knobs, spelling
from dial_cli.views.grids import grid, one_line
from dial_cli.views.lines import ACCENT, BOLD, DIM, WINNER, bar

_ROOMY, _CRAMPED = 96, 76


class _Column(NamedTuple):
    heading: str
    text: Callable[[Row], str]
    share: Callable[[Row], float] | None = None
    """How long its bar is, if it has one."""


def sweep_view(report: SweepReport, width: int, seed: int, command: str | None = None) -> Group:
    samplers = [row.sampler for row in report.rows]
    names = dict(zip(map(id, report.rows), knobs.headings(samplers), strict=True))

    def name(row: Row) -> str:
        return names[id(row)]

    title = [knobs.shared(samplers), amounts.count(len(report.samples), "sample"), f"seed {seed}"]
    if len(report.by_case) > 1:
        title.insert(1, amounts.count(len(report.by_case), "prompt"))
    answers = grid()
    answers.add_column("commonest", no_wrap=True)
    answers.add_column("", justify="right", no_wrap=True)
    answers.add_column("", ratio=1)
    for row in report.rows:
        repeated = [each for each in row.commonest[1:2] if each[1] > 1]
        for rank, (text, count) in enumerate([row.commonest[0], *repeated]):
            answers.add_row("" if rank else name(row), f"{count}×", one_line(text))
    answers.expand = True
    return Group(
        Text(" · ".join(filter(None, title)), DIM),
        *(part for table in _tables(report, name, width) for part in ("", table)),
        "",
        answers,
        *_hardest(report),
        "",
        *(_verdict(report, name) if report.judged else _landmarks(report, name)),
        *([Text(f"  {spelling.visible(command)}")] if command else []),
    )


def _tables(report: SweepReport, name: Callable[[Row], str], width: int) -> Iterator[Table]:
    """One table; or two, where the screen is too narrow for it."""
    size = 8 if width >= _ROOMY else 6 if width >= _CRAMPED else 0
    hottest = max(row.surprise for row in report.rows) or 1

    measures = [
        _Column("distinct", lambda row: f"{row.distinct}/{row.samples}"),
        _Column("loops", lambda row: str(row.loops)),
        _Column("surprise", lambda row: f"{row.surprise:.2f}", lambda row: row.surprise / hottest),
        _Column("tail", lambda row: f"{row.tail:.0%}"),
    ]
    judged = [
        _Column("passed", lambda row: f"{_rate(row):.0%}", _rate),
        _Column("95%", _interval),
        _Column(f"pass@{report.k}", lambda row: f"{row.passes.at_k:.0%}" if row.passes else ""),
    ]
    cut = [_Column("cut", lambda row: str(row.cut_short))]
    parts = [judged + cut, measures] if report.judged else [measures + cut]
    if report.judged and size:
        parts = [judged + measures + cut]
    best = report.best
    for columns in parts:
        table = grid(tight=width < _ROOMY)
        table.add_column("")
        for column in columns:
            table.add_column(column.heading, justify="right", no_wrap=True)
            if column.share and size:
                table.add_column(width=size, style=ACCENT)
        for row in report.rows:
            cells = []
            for column in columns:
                cells.append(column.text(row))
                if column.share and size:
                    cells.append(bar(column.share(row), size))
            table.add_row(
                Text(name(row) + " ◀", WINNER) if row is best else Text(name(row)), *cells
            )
        yield table


def _rate(row: Row) -> float:
    return row.passes.rate if row.passes else 0


def _interval(row: Row) -> str:
    if not row.passes or not row.passes.interval:
        return "–"
    return "{:.0f}–{:.0f}%".format(*(100 * end for end in row.passes.interval))


def _hardest(report: SweepReport) -> Iterator[str | Table]:
    if hardest := report.hardest:
        table = grid()
        table.add_column("hardest", no_wrap=True, max_width=24)
        table.add_column("passed", justify="right", no_wrap=True)
        table.add_column("", ratio=1)
        for case, passed, samples in hardest:
            table.add_row(one_line(str(case.id)), f"{passed}/{samples}", one_line(case.question))
        table.expand = True
        yield from ("", table)


def _verdict(report: SweepReport, name: Callable[[Row], str]) -> Iterator[Text]:
    if report.timeouts:
        yield Text(
            f"The check timed out on {amounts.count(report.timeouts, 'text')}, which failed."
        )
    if not (best := report.best):
        yield Text("Nothing passed, so there is no best setting. Look at the answers above.", BOLD)
        return
    yield Text(f"Best: {name(best)}, with pass@{report.best_of} {report.merit(best):.0%}.", BOLD)
    if rivals := report.rivals:
        others = ", ".join(map(name, rivals[:6])) + (" and more" if rivals[6:] else "")
        if len(rivals) == len(report.rows) - 1:
            others = "any other setting"
        yield Text(f"These samples cannot tell it apart from {others}.")


def _landmarks(report: SweepReport, name: Callable[[Row], str]) -> Iterator[Text]:
    looping, derailed = report.last_looping, report.first_derailed
    yield Text(f"Loops last appear at {name(looping)}." if looping else "No sample ends in a loop.")
    tail = f"{TAIL_SHARE:.0%} of tokens had a probability under {TAIL:.1%}"
    if derailed:
        yield Text(f"The tail begins at {name(derailed)}, where at least {tail}.")
    else:
        yield Text(f"No setting reaches the tail, where {tail}.")
    yield Text("No best setting is named without --expect or --check.", DIM)
