"""A sweep's rows in plain text: their names, and their tables as CSV and as Markdown."""

import re

from dial import jsonio
from dial.jobs import sheets
from dial.jsonio import Json
from dial.studies.columns import ReportColumn
from dial.studies.sweep_report import SweepReport
from dial.studies.sweep_row import SweepRow
from dial_cli.views import amounts, axes, knobs, spelling


def names(report: SweepReport) -> dict[SweepRow, str]:
    spelled = axes.row_names(report.plan.grid, [row.variant for row in report.rows])
    return dict(zip(report.rows, spelled, strict=True))


def shown_columns(report: SweepReport) -> list[ReportColumn]:
    """The columns for the screen and the page."""
    has_gold = report.plan.judges.options.gold is not None
    columns = [each for each in report.columns if each.heading]
    if not report.plan.judged:
        return [each for each in columns if not each.judged]
    return [each for each in columns if not (has_gold and each.free_text)]


def legend(report: SweepReport) -> list[str]:
    return [f"{each.heading}: {each.legend}" for each in shown_columns(report) if each.legend]


def heading(report: SweepReport) -> list[str]:
    """Phrases that say what the rows have in common. Some may be empty."""
    plan = report.plan
    repeats = plan.samples > 1 and any(row.sampler.is_greedy for row in report.rows)
    samples = amounts.count(sum(len(row.samples) for row in report.rows), "sample")
    return [
        knobs.shared([row.sampler for row in report.rows]),
        amounts.count(len(plan.cases), "prompt") if plan.has_several_cases else "",
        f"{samples} (T 0 counts once, as its samples are all the same)" if repeats else samples,
        f"seed {plan.grid.seed}",
    ]


def result(report: SweepReport, row: SweepRow) -> str:
    """The figure that ranks a row, in words such as "passed 90% by a vote of 9"."""
    words = f"passed {row.ranked.rank_score if row.ranked else 0:.0%}"
    if report.plan.best_of > 1:
        words += f" within {report.plan.best_of} tries"
    return f"{words} by a vote of {row.variant.request.vote}" if row.votes else words


def standing(report: SweepReport, row: SweepRow) -> str:
    if row.dropped:
        return "dropped"
    if not report.finished:
        return "partial"
    if row is report.best:
        return "best"
    return "rival" if row in report.rivals else ""


def _measures(report: SweepReport, row: SweepRow) -> Json:
    """A row's cells in a table, after those that say which row it is."""
    cells: Json = {}
    for column in report.columns:
        if column.name == "vote" and (report.plan.judged or not report.finished):
            cells["verdict"] = standing(report, row)
        if report.plan.judged or not column.judged:
            cells |= column.cells_of(row)
    if judge := report.plan.judges.options.judge_model:
        cells["judged_by"] = judge
    return {name: round(x, 4) if isinstance(x, float) else x for name, x in cells.items()}


def _records(report: SweepReport) -> list[Json]:
    values = report.plan.grid.axes
    settings = dict.fromkeys(name for row in report.rows for name in row.sampler.stated())
    return [
        {"model": row.variant.request.model}
        | {name: axes.source_of(values[name][index]) for name, index in row.variant.places.items()}
        | {name: jsonio.finite(knobs.value_of(row.sampler, name)) for name in settings}
        | _measures(report, row)
        for row in report.rows
    ]


def as_csv(report: SweepReport) -> str:
    rows = _records(report)
    lines = (*rows[:1], *(row.values() for row in rows))
    return "".join(sheets.row(each).removesuffix("\r\n") + "\n" for each in lines)


def as_markdown(report: SweepReport) -> str:
    def cell(value: object) -> str:
        text = spelling.one_line(str(value)[:80]) if value not in (None, "") else ""
        return (
            re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;")
        )

    rows = _records(report)
    head = [list(rows[0]), ["---"] * len(rows[0])] if rows else []
    return "".join(
        f"| {' | '.join(line)} |\n" for line in (*head, *(map(cell, row.values()) for row in rows))
    )
