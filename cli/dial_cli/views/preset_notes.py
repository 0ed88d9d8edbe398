"""What a preset that a sweep saved says of itself."""

from dial.studies.sweep_report import SweepReport
from dial_cli.views import amounts, judging, sweep_rows
from dial_cli.views.spelling import quoted


def comments(report: SweepReport) -> list[str]:
    if not (best := report.best):
        return []
    names = sweep_rows.names(report)
    cases = amounts.count(len(report.plan.cases), "prompt")
    result = f"{sweep_rows.result(report, best)} on {cases}{judging.judged_by(report.plan.judges)}"
    lines = [f"The best of a sweep: {names[best]}. It {result}."]
    if best.request.template is not None and not best.request.keeps_template:
        lines.append(f"It was measured with --template {quoted(best.request.template)}")
    if report.rivals:
        rivals = ", ".join(names[row] for row in report.rivals)
        lines.append(f"Rivals, which may be as good: {rivals}.")
    return lines
