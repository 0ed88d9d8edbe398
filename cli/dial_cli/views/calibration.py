"""`calibrate`: the verdict, two plots, and the figures behind them."""

import math
from itertools import zip_longest

from rich.console import Group, RenderableType
from rich.segment import Segment
from rich.text import Text

from dial.calibration.assessment import Assessment
from dial.calibration.fits import LabelFit
from dial.calibration.scores import Claims
from dial.studies.calibrate import CalibrationReport
from dial_cli.views import amounts, knobs, plots, trust
from dial_cli.views.lines import ACCENT, BOLD, DIM, PLAIN, WINNER, Line, as_block, phrases
from dial_cli.views.plots import Plot, Point, Series
from dial_cli.views.spelling import one_line

_FEWEST = 5  # a point that stands for fewer cases than this is only noise
UNSEEN = "Each corrected figure comes from cases that the correction was not fitted to."


def calibration_view(report: CalibrationReport, width: int) -> Group:
    first, *others = trust.verdict(report)
    parts: list[RenderableType] = [Text(first, BOLD), *map(Text, others), ""]
    left, right = map(plots.plot_lines, both_plots(report))
    if width < 2 * plots.WIDTH + 2:
        parts += [as_block(left), "", as_block(right)]
    else:
        blank: Line = []
        pairs = zip_longest(left, right, fillvalue=blank)
        rows = [[*Segment.adjust_line_length(a, plots.WIDTH + 2), *b] for a, b in pairs]
        parts.append(as_block(rows))
    return Group(*parts, "", as_block(phrases(figures(report), width)), Text(UNSEEN, DIM))


def both_plots(report: CalibrationReport) -> tuple[Plot, Plot]:
    return _claimed_against_true(report.assessment), _error_against_kept(report.assessment)


def figures(report: CalibrationReport) -> list[str]:
    """What was measured, and the figures that a statistician would ask for."""
    found, request = report.assessment, report.request
    parts = [one_line(request.model), knobs.settings(request.sampler)]
    if request.shown_examples:
        parts.append(amounts.count(len(request.shown_examples), "example"))
    if request.vote > 1:
        parts.append(f"a vote of {request.vote}")
    parts.append(amounts.count(len(found.outcomes), "case"))
    errors = f"{found.before.calibration_error:.2f} → {found.after.calibration_error:.2f}"
    parts.append(f"calibration error {errors}")
    if found.auroc is not None:
        parts.append(f"AUROC {found.auroc:.2f}")
    if isinstance(found.fit, LabelFit):
        parts.append(f"fitted temperature {found.fit.temp:.2f}")
        parts.append("a bias for each label" if found.fit.biases else "no biases")
    return parts


def _claimed_against_true(found: Assessment) -> Plot:
    series = [
        Series("where a true claim would lie", "·", DIM, [(0, 0), (1, 1)], is_line=True),
        Series("the model's own likelihood", "○", PLAIN, _bin_points(found.before)),
        Series("confidence, once corrected", "●", ACCENT, _bin_points(found.after)),
    ]
    return Plot("How often it was right", "what it claimed", 1, series)


def _bin_points(claims: Claims) -> list[Point]:
    return [(each.claimed, each.accuracy) for each in claims.bins if each.cases >= _FEWEST]


def _error_against_kept(found: Assessment) -> Plot:
    cases = len(found.outcomes)
    steps = zip(found.ranking.kept.tolist(), found.ranking.wrong.tolist(), strict=True)
    errors = [(kept / cases, wrong / kept) for kept, wrong in steps if kept >= _FEWEST]
    highest = max([found.max_error * 1.5, *(error for _, error in errors)])
    limit = [(0, found.max_error), (1, found.max_error)]
    series = [
        Series("the most that is allowed", "·", DIM, limit, is_line=True),
        Series("keeping the surest first", "•", ACCENT, errors, is_line=len(errors) > 1),
    ]
    if found.threshold is not None:
        name = f"the threshold: confidence {amounts.percent(found.threshold)}"
        chosen = found.coverage, found.wrong_among_kept / found.kept
        series.append(Series(name, "◆", WINNER, [chosen]))
    top = min(1, math.ceil(highest * 10 - 1e-9) / 10)
    return Plot("How many of those kept were wrong", "kept unchecked", top, series)
