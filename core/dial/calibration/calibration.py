"""What `dial calibrate` keeps in a preset, and how it gives a result its confidence."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from dial.calibration.fits import LEAST_SHARE, Curve, LabelFit
from dial.engine.run import Result, Step
from dial.errors import InputError
from dial.jsonio import Json

_LEAST_LOG_LIKELIHOOD = -1e4


@dataclass(frozen=True)
class Calibration:
    fit: LabelFit | Curve | None
    """None only if it is `void`."""
    threshold: float | None = None
    """An answer with less confidence is flagged for review. With None, every answer is."""
    max_error: float = 0
    coverage: float = 0
    """The share of the measured cases that were not flagged."""
    cases: int = 0
    least_mass: float = 0
    """The lowest `choices_mass` that was seen. A prompt with less is unlike those cases."""
    case_fields: tuple[str, ...] = ()
    """The request fields that the measured cases set for themselves, as later ones then may."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """A digest of each thing that it was measured with."""
    why_void: str | None = None

    @staticmethod
    def void(reason: str) -> "Calibration":
        """Stand in for one that does not hold: give no confidence, and flag every answer."""
        return Calibration(fit=None, why_void=reason)

    def applied(self, result: Result) -> Result:
        """The result with its confidence. Under a `LabelFit`, its label may change too."""
        if self.fit is None:
            return replace(result, review=True, review_reason=self.why_void)
        runner_up = None
        if isinstance(self.fit, Curve):
            log = log_likelihood(result)
            confidence = self.fit.confidence(log)
            if result.likelihood is None:
                result = replace(result, likelihood=math.exp(log))
            others = {
                label: p for label, p in (result.choices or {}).items() if label != result.text
            }
            runner_up = max(others, key=others.__getitem__, default=None)
        elif result.choices:
            (label, confidence), (runner_up, _), *_ = self.fit.confidences(result.choices).items()
            result = replace(result, text=label, likelihood=result.choices[label])
        else:  # it stopped while it was still reasoning
            confidence = 0.0
        reason = self._why_flagged(result, confidence)
        return replace(
            result,
            confidence=confidence,
            review=bool(reason),
            review_reason=reason,
            runner_up=runner_up,
        )

    def _why_flagged(self, result: Result, confidence: float) -> str | None:
        if not is_whole(result):
            return "the answer is unfinished"
        if result.choices_mass is not None and result.choices_mass < self.least_mass:
            return "unlike the cases that were calibrated, so its confidence means little"
        if self.threshold is None:
            return "this calibration flags every answer"
        return f"confidence under {self.threshold:.1%}" if confidence < self.threshold else None

    def applied_to_step(self, step: Step) -> Step:
        """The step with its result calibrated, if it has one. A label is always one last step."""
        if not step.result:
            return step
        result = self.applied(step.result)
        if result.text == step.result.text:
            return replace(step, result=result)
        already_written = len(step.result.text) - len(step.text)
        step = replace(step, text=result.text[already_written:], piece=result.text, result=result)
        for candidate in step.table.candidates if step.table else ():
            if step.table and candidate.piece == result.text:
                step = replace(step, id=candidate.id, table=replace(step.table, chosen=candidate))
        return step

    @property
    def needs_surprise(self) -> bool:
        """Whether a run may have to be `measured`, for the probability of its whole text."""
        return isinstance(self.fit, Curve)

    def to_json(self) -> Json:
        body = asdict(self)
        body |= body.pop("fit")
        return {name: value for name, value in body.items() if value is not None}


def log_likelihood(result: Result) -> float:
    """The log of a label's or a majority's share, or else of the whole text's probability."""
    if result.likelihood is not None:
        return math.log(max(result.likelihood, LEAST_SHARE))
    return max(-result.surprise * len(result.ids) * math.log(2), _LEAST_LOG_LIKELIHOOD)


def is_whole(result: Result) -> bool:
    """Whether the model finished its answer. If not, the answer is always flagged."""
    return bool(result.text) and not result.cut_short and result.complete is not False


def checked(value: Any, name: str) -> Calibration:
    """Check a calibration, which may be in the form that `to_json` gives."""
    if isinstance(value, Calibration):
        return value
    try:
        body = dict(value)
        fit: LabelFit | Curve
        if "slopes" in body:
            low, high = map(float, body.pop("slopes"))
            fit = Curve((low, high), float(body.pop("intercept")))
        else:
            fit = LabelFit(float(body.pop("temp")), dict(body.pop("biases")))
        body |= {"case_fields": tuple(body["case_fields"]), "digests": dict(body["digests"])}
        return Calibration(fit, **body)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"its {name} is damaged. Remove that section, and run `dial calibrate` again."
        ) from error
