"""A report as one HTML page that needs nothing else. The template escapes every value."""

import jinja2

from dial.studies.calibrate import CalibrationReport
from dial.studies.sweep_report import SweepReport
from dial_cli.views import axes, breakdown, calibration, sweep_rows, trust
from dial_cli.views.heat import HeatMap, heat
from dial_cli.views.spelling import visible
from dial_cli.views.verdict import verdict


def sweep_page(report: SweepReport, title: str, command: str | None) -> str:
    name = sweep_rows.names(report)
    return _rendered(
        "sweep",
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


def calibration_page(report: CalibrationReport, title: str) -> str:
    return _rendered(
        "calibrate",
        title=title,
        verdict=trust.verdict(report),
        plots=calibration.both_plots(report),
        kinds={"·": "guide", "○": "before", "●": "after", "•": "after", "◆": "chosen"},
        figures=calibration.figures(report),
        task={
            "system message": report.request.system_message,
            "template": report.request.template,
            "labels": ", ".join(report.request.labels),
        },
        unseen=calibration.UNSEEN,
    )


def _rendered(command_name: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dial_cli", "views"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_as_text,
    )
    return environment.get_template(f"{command_name}.html").render(
        command_name=command_name, **values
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
