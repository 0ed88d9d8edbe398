"""The two kinds of fit, and how each turns likelihood into confidence. They need no NumPy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

LEAST_SHARE = 1e-12
"""A smaller share counts as this much, so that one mislabelled case cannot sway a fit."""
_LEAST_DOUBT = 1e-4  # a likelihood of 1, as of a unanimous vote, still leaves this much doubt


@dataclass(frozen=True)
class LabelFit:
    """For a choice: one temperature, and a bias for each label."""

    temp: float
    biases: Mapping[str, float] = field(default_factory=dict)

    def confidences(self, shares: Mapping[str, float]) -> dict[str, float]:
        """The chance that each label is right, likeliest first, given the model's shares."""
        logits = {
            label: math.log(max(share, LEAST_SHARE)) / self.temp + self.biases.get(label, 0)
            for label, share in shares.items()
        }
        ranked = sorted(logits, key=logits.__getitem__, reverse=True)
        weights = {label: math.exp(logits[label] - logits[ranked[0]]) for label in ranked}
        total = sum(weights.values())
        return {label: weight / total for label, weight in weights.items()}


@dataclass(frozen=True)
class Curve:
    """For any other answer: a logistic curve that rises with the likelihood (beta calibration)."""

    slopes: tuple[float, float]
    """One for each of `features`. Neither is negative."""
    intercept: float

    @staticmethod
    def features(log_likelihood: float) -> tuple[float, float]:
        """The first tells unlikely answers apart, and the second tells likely ones apart."""
        doubt = max(-math.expm1(log_likelihood), _LEAST_DOUBT)
        return log_likelihood, -math.log(doubt)

    def confidence(self, log_likelihood: float) -> float:
        low, high = self.features(log_likelihood)
        logit = self.slopes[0] * low + self.slopes[1] * high + self.intercept
        return 1 / (1 + math.exp(min(-logit, 700)))
