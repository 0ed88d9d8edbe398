"""Learns when one setting's answers can be trusted, from a sweep that has only that row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from dial import defaults
from dial.calibration.fits import LabelFit
from dial.errors import DialError, InputError
from dial.jobs.sources import CaseSource
from dial.jsonio import Json
from dial.judges.judges import NEEDS_A_JUDGE, Judges
from dial.judges.voting import elect
from dial.request import calibrated
from dial.request.case import Case
from dial.request.presets import Preset
from dial.request.request import Request
from dial.request.selection import Selection
from dial.studies.grid import Grid
from dial.studies.plan import Plan
from dial.studies.sweep_report import SweepReport

if TYPE_CHECKING:
    from dial.calibration.assessment import Outcome

DEFAULTS = Request(temp=0)
_RISK = 0.05


def check_max_error(rate: float) -> float:
    if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 < rate < 1:
        is_percent = isinstance(rate, int | float) and 1 <= rate < 100
        hint = f" Did you mean {rate / 100:g}?" if is_percent else ""
        raise InputError(f"`max_error` must be between 0 and 1, not {rate!r}.{hint}")
    return rate


def one_setting(grid: Grid) -> Grid:
    """Refuse a grid of several rows, and a vote that could not tell answers apart."""
    if len(grid.variants) > 1:
        raise InputError(
            f"a calibration is of one setting, and these options make {len(grid.variants):,}. "
            "Choose one with `dial sweep`, and give it here as `preset`."
        )
    (request,) = grid.requests
    if request.vote > 1 and request.sampler.is_greedy:
        raise InputError("at temperature 0 every `vote` is unanimous, so give a higher `temp`.")
    return grid


def plan_for(
    grid: Grid, cases: CaseSource, judges: Judges, keep: Sequence[str], ray: str | None
) -> Plan:
    """Plan one pass over the cases, and refuse cases from which nothing could be learnt."""
    if not grid.requests[0].examples:  # so that its template is held to the rules of a preset's
        grid = grid.with_fields(Request(shots=0))
    (request,) = grid.requests
    source = cases.name
    reader = judges.reader([request], keep, same_settings=True)
    plan = Plan(
        grid, cases.cases(reader), judges, source=source, samples=request.vote, keep=keep, ray=ray
    )
    reader.check_kept()
    if not plan.judged:
        raise InputError(f"a calibration checks answers against the truth, so it {NEEDS_A_JUDGE}")
    if len(plan.cases) < defaults.MIN_CALIBRATION_CASES:
        raise InputError(
            f"{source} has too few cases to judge: {len(plan.cases)}. A calibration needs at least "
            f"{defaults.MIN_CALIBRATION_CASES}, and about 200 to let many answers go unchecked."
        )
    labels = {_right_label(plan, case) for case in plan.cases}
    if len(labels) == 1 and None not in labels:
        raise InputError(
            f"every case has the one label {labels.pop()!r}, so a fit would always give that. Add "
            "cases of the other labels."
        )
    return plan


class CalibrationReport:
    """How far a setting's answers can be trusted, going by the finished sweep of it."""

    def __init__(self, sweep: SweepReport, max_error: float) -> None:
        from dial.calibration.assessment import Assessment  # SciPy

        if not sweep.finished:
            raise DialError("the cases are not all answered, so there is nothing to calibrate.")
        self.sweep = sweep
        self.plan = sweep.plan
        (row,) = sweep.rows
        self.request = sweep.request_of(row)
        essences = [case.essence(self.request.template) for case in self.plan.cases]
        self.repeats = len(essences) - len(set(essences))
        """How many cases have the same text as an earlier one."""
        self.rows_tried = Selection.of(1, essences, self.request.picked_from).rows
        """How many settings this one was picked from, on these same cases."""
        self.assessment = Assessment(list(self._outcomes()), max_error, _RISK / self.rows_tried)

    def _outcomes(self) -> Iterator[Outcome]:
        from dial.calibration.assessment import Outcome

        vote = self.request.vote
        for start in range(0, len(self.sweep.samples), vote):
            samples = self.sweep.samples[start : start + vote]
            results = [sample.result for sample in samples]
            index, result, _ = elect(results, [s.answer for s in samples], self.request.vote_by)
            chosen = samples[index]
            yield Outcome(result, bool(chosen.passed), _right_label(self.plan, chosen.case))

    @property
    def fitted_temp(self) -> float | None:
        fit = self.assessment.fit
        return fit.temp if isinstance(fit, LabelFit) else None

    @property
    def unseen_labels(self) -> list[str]:
        """The labels that are no case's right answer."""
        seen = {each.label for each in self.assessment.outcomes}
        return [label for label in self.request.labels if label not in seen and None not in seen]

    def preset(self) -> Preset:
        """The setting that was measured, with its calibration."""
        loading = self.sweep.models[0]
        own = {name for case in self.plan.cases for name in calibrated.own_names(case)}
        calibration = replace(self.assessment.calibration(), case_fields=tuple(sorted(own)))
        calibration = calibrated.sealed(calibration, self.request, loading)
        return Preset.of(self.request.but(calibration=calibration), loading)

    def to_json(self) -> Json:
        found = self.assessment
        return {
            "cases": len(found.outcomes),
            "before": found.before.to_json(),
            "after": found.after.to_json(),
            "auroc": found.auroc,
            "tells_nothing": found.tells_nothing,
            "fitted_temp": self.fitted_temp,
            "bins": [each._asdict() for each in found.after.bins],
            "max_error": found.max_error,
            "threshold": found.threshold,
            "coverage": found.coverage,
            "unflagged_error": found.wrong_among_kept / found.kept if found.kept else None,
            "cases_needed": found.cases_needed,
            "reachable_error": found.reachable_error,
            "rows_tried": self.rows_tried,
            "reused": self.sweep.reused,
            "judged_by": self.plan.judges.options.judge_model,
        }


def _right_label(plan: Plan, case: Case) -> str | None:
    """The one label that would pass, if that is known without asking the model or a judge."""
    (request,) = plan.grid.requests
    is_one_choice = request.labels and request.vote == 1 and "constraint" not in case.own_fields
    if not is_one_choice or request.extract or not plan.judges.only_gold_applies(case):
        return None
    passing = case.gold.among(request.labels) if case.gold else []
    return passing[0] if len(passing) == 1 else None
