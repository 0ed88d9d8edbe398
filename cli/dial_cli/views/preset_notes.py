"""What a preset that a sweep saved says of itself."""

from dial.studies.sweep_report import SweepReport
from dial_cli.views import amounts, knobs


def comments(report: SweepReport) -> list[str]:
    best, design = report.best, report.design
    if not best or not best.ranked:
        return []
    names = dict(
        zip(
            report.rows,
            knobs.row_names(design.axes, [row.variant for row in report.rows]),
            strict=True,
        )
    )
    how = f", with --vote {design.judging.vote}" if best.votes else ""
    lines = [
        f"The best of a sweep: {names[best]}. It passed {best.ranked.rate:.0%} on "
        f"{amounts.count(len(design.cases), 'prompt')}{how}."
    ]
    if report.rivals:
        lines.append(
            f"Rivals, which may be as good: {', '.join(map(names.__getitem__, report.rivals))}."
        )
    return lines
