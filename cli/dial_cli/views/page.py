"""A sweep as one HTML page that needs nothing else. The template escapes every value."""

from importlib import resources

import jinja2

from dial.studies.sweep_report import SweepReport
from dial_cli.views import knobs, sweep_rows
from dial_cli.views.heat import HeatMap, heat
from dial_cli.views.spelling import visible
from dial_cli.views.verdict import verdict


def sweep_page(report: SweepReport, title: str, command: str | None) -> str:
    names = knobs.row_names(report.design.axes, [row.variant for row in report.rows])
    name = dict(zip(report.rows, names, strict=True))
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            visible(value) if isinstance(value, str) else "" if value is None else value
        ),
    )
    source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        report=report,
        title=title,
        command=command,
        name=name,
        shared=knobs.shared([row.sampler for row in report.rows]),
        verdict=[line.plain for line in verdict(report, name.__getitem__)],
        records=sweep_rows.records(
            report, [str(n) for n, _ in enumerate(report.design.axes.systems, 1)]
        ),
        map=HeatMap.of(report, names),
        heat=lambda row: heat(report, row),
        standing=lambda row: sweep_rows.standing(report, row),
    )
