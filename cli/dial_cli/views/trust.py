"""What a calibration found, and what it says of new answers, in sentences."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dial.calibration.calibration import Calibration
from dial.calibration.fits import LabelFit
from dial.engine.run import Result
from dial_cli.views import amounts
from dial_cli.views.spelling import one_line

if TYPE_CHECKING:
    from dial.jobs.tally import Tally
    from dial.studies.calibrate import CalibrationReport

_NAMED = 5


def verdict(report: "CalibrationReport") -> list[str]:
    """The conclusion, then its grounds or advice, how the claims came true, and any warnings."""
    return [_conclusion(report), *_advice(report), _claims(report), *_warnings(report)]


def _conclusion(report: "CalibrationReport") -> str:
    found = report.assessment
    limit = _rate(found.max_error)
    model = report.plan.judges.options.judge_model
    wrong = f"wrong, as judged by {one_line(model)}" if model else "wrong"
    if found.threshold is None:
        return (
            f"Every answer needs checking: these {len(found.outcomes):,} cases do not show that "
            f"even the surest are at most {limit} {wrong}."
        )
    if found.coverage == 1:
        return f"All answers can go unchecked: at most {limit} of them will be {wrong}."
    kept = min(99, max(1, round(found.coverage * 100)))
    return (
        f"{kept}% of answers can go unchecked, and at most {limit} of those will be {wrong}. "
        f"Check the other {100 - kept}%."
    )


def _claims(report: "CalibrationReport") -> str:
    before, after = report.assessment.before, report.assessment.after
    claim = f"claimed {before.claimed:.0%}"
    if not report.request.labels and report.request.vote == 1:
        claim = (
            f"gave its exact words a likelihood of {amounts.percent(before.claimed)} on average,"
        )
    correction = "With its odds corrected"
    if isinstance(report.assessment.fit, LabelFit) and report.assessment.fit.biases:
        correction += ", which changes some answers"
    return (
        f"The model {claim} and was right {before.accuracy:.0%} of the time. "
        f"{correction}, it claims {after.claimed:.0%} and is right {after.accuracy:.0%}."
    )


def _advice(report: "CalibrationReport") -> Iterator[str]:
    found = report.assessment
    if found.threshold is not None:
        yield (
            f"That is 95% certain for cases like these {len(found.outcomes):,}. It has a safety "
            f"margin: here {found.wrong_among_kept:,} of the {found.kept:,} unflagged were wrong."
        )
        if looser := found.looser:
            rate, coverage = looser
            yield f"More cases would narrow it, or --max-error {rate:g} would keep {coverage:.0%}."
        return
    cures = []
    if found.cases_needed:
        more = math.ceil((found.cases_needed - len(found.outcomes)) / 10) * 10
        cures.append(f"about {more:,} more cases")
    if found.reachable_error:
        cures.append(f"--max-error {found.reachable_error:g}")
    if cures:
        yield f"What would probably let some go unchecked: {', or '.join(cures)}."
    if not found.cases_needed:
        yield (
            f"More cases are unlikely to reach {_rate(found.max_error)}. Try a larger model, more "
            "examples or a clearer prompt."
        )


def _warnings(report: "CalibrationReport") -> Iterator[str]:
    if report.assessment.tells_nothing:
        yield "Confidence tells nothing here: surer answers were not clearly more often right."
    if report.rows_tried > 1:
        yield (
            f"A sweep picked this setting from {report.rows_tried:,} on these same cases, so the "
            "threshold allows for that luck."
        )
    if unseen := report.unseen_labels:
        names = ", ".join(map(one_line, unseen[:_NAMED])) + (" and more" if unseen[_NAMED:] else "")
        yield f"No case has the label {names}, so the promise does not cover cases that should."
    if report.repeats:
        yield (
            f"{amounts.count(report.repeats, 'case')} repeated an earlier one's text. The promise "
            "holds only if new cases repeat as often, so remove any that are mere copies."
        )


def of_answer(result: Result) -> str:
    """Say how far one answer can be trusted, and why it is flagged if it is."""
    confidence = f"confidence {amounts.percent(min(result.confidence or 0, 0.999))}"
    if not result.review:
        return f"{confidence}, so it can go unchecked."
    runner_up = f" The runner-up is {one_line(result.runner_up)}." if result.runner_up else ""
    return f"check this answer ({confidence}): {result.review_reason}.{runner_up}"


def of_batch(tally: "Tally", calibration: Calibration) -> Iterator[str]:
    """Say how many answers are flagged, whether that is as expected, and how the rest did."""
    answers = tally.flagged + tally.unflagged
    if not answers:
        return
    share = tally.flagged / answers
    total = amounts.count(answers, "answer")
    yield f"{tally.flagged:,} of {total} flagged for review ({share:.0%})."
    expected = 1 - calibration.coverage
    pooled = (tally.flagged + expected * calibration.cases) / (answers + calibration.cases)
    noise = math.sqrt(pooled * (1 - pooled) * (1 / answers + 1 / calibration.cases))
    if abs(share - expected) > max(3 * noise, 0.05):
        yield (
            f"that is far from the {expected:.0%} that was measured. These cases may be unlike "
            "those that were calibrated, and then the promise does not hold."
        )
    if judged := tally.unflagged_judged:
        wrong = tally.unflagged_wrong
        yield (
            f"{wrong:,} of {amounts.count(judged, 'unflagged answer')} failed "
            f"({wrong / judged:.0%}); the promise was at most {_rate(calibration.max_error)}."
        )


def _rate(rate: float) -> str:
    return f"{rate * 100:g}%"
