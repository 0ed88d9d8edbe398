"""A sweep as one HTML page that needs nothing else. The template escapes every value."""

from importlib import resources

import jinja2

from dial.studies.sweep_report import SweepReport
from dial_cli.views import axes, breakdown, sweep_rows
from dial_cli.views.heat import HeatMap, heat
from dial_cli.views.spelling import visible
from dial_cli.views.verdict import verdict


def sweep_page(report: SweepReport, title: str, command: str | None) -> str:
    name = sweep_rows.names(report)
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        report=report,
        title=title,
        command=command,
        name=name,
        heading=sweep_rows.heading(report),
        caption=_caption(report),
        verdict=[line.plain for line in verdict(report, name.__getitem__)],
        key=axes.key(report.plan.grid, whole=True),
        columns=sweep_rows.shown_columns(report),
        legend=sweep_rows.legend(report),
        fields=breakdown.field_rows(report),
        labels=breakdown.label_rows(report),
        labels_legend=breakdown.LABELS_LEGEND,
        map=HeatMap.of(report, list(name.values())),
        heat=lambda row: heat(report, row),
        standing=lambda row: sweep_rows.standing(report, row),
    )


def _as_text(value: object) -> object:
    if isinstance(value, str):
        return visible(value)
    return "" if value is None else value


def _caption(report: SweepReport) -> str:
    plan = report.plan
    if not report.rows[0].ranked:
        return "Each dot is a setting's mean surprise, in bits a token."
    if plan.best_of > 1:
        return f"Each dot is the chance that at least one of {plan.best_of} tries passes."
    what = (
        "how often a setting's majority passed" if plan.votes[-1] > 1 else "a setting's pass rate"
    )
    return f"Each dot is {what}, from 0 to 100%, and its line is the 95% confidence interval."
