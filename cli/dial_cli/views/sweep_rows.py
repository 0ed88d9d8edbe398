"""A sweep's rows as CSV and as Markdown."""

import re
from collections.abc import Sequence

from dial import jsonio
from dial.jobs import sheets
from dial.jsonio import Json
from dial.studies.sweep_report import SweepReport
from dial.studies.sweep_row import Row
from dial_cli.views import spelling


def standing(report: SweepReport, row: Row) -> str:
    return (
        "best"
        if row is report.best
        else "rival"
        if row in report.rivals
        else "dropped"
        if row.dropped
        else ""
    )


def records(report: SweepReport, systems: Sequence[str] = ()) -> list[Json]:
    names = dict.fromkeys(name for row in report.rows for name in row.sampler.stated())

    def record(row: Row) -> Json:
        cells: Json = {"model": row.model}
        if systems:
            cells["system"] = systems[row.variant.system]
        cells |= {
            name: dict(row.sampler.bias)
            if name == "bias"
            else jsonio.finite(getattr(row.sampler, name))
            for name in names
        }
        cells["samples"] = row.samples
        if passes := row.passes:
            low, high = passes.interval or (None, None)
            cells |= {"passed": passes.count, "rate": passes.rate, "low": low, "high": high}
            cells |= {f"pass@{report.k}": passes.at(report.k), "verdict": standing(report, row)}
        if report.design.judging.vote > 1:
            cells["vote"] = row.votes and row.votes.rate
        cells |= {
            "distinct": row.distinct,
            "loops": row.loops,
            "surprise": row.surprise,
            "tail": row.tail,
        }
        cells |= {"truncated": row.cut_short, "commonest": row.commonest[0][0]}
        return {
            k: round(v, 4) if isinstance(v, float) and k not in names else v
            for k, v in cells.items()
        }

    return list(map(record, report.rows))


def as_csv(report: SweepReport, systems: Sequence[str]) -> str:
    rows = records(report, systems)
    return "".join(
        sheets.row(each).removesuffix("\r\n") + "\n"
        for each in (*rows[:1], *(row.values() for row in rows))
    )


def as_markdown(report: SweepReport, systems: Sequence[str]) -> str:
    def cell(value: object) -> str:
        text = spelling.one_line(str(value)[:80]) if value not in (None, "") else ""
        return (
            re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;")
        )

    rows = records(report, systems)
    head = [list(rows[0]), ["---"] * len(rows[0])] if rows else []
    return "".join(
        f"| {' | '.join(line)} |\n" for line in (*head, *(map(cell, row.values()) for row in rows))
    )
