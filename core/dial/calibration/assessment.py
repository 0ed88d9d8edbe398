"""Fits a calibration to judged answers, and tests it on answers that it did not see."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dial.calibration import fitting, scores
from dial.calibration.calibration import Calibration, is_whole, log_likelihood
from dial.calibration.fits import Curve, LabelFit
from dial.calibration.scores import Claims, Floats
from dial.calibration.threshold import Ranking
from dial.engine.run import Result

_FOLDS = 5
_MORE_CASES = (1.25, 1.5, 2, 3, 5, 10, 20)
_LOOSER_RATES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
_CLEARLY_MORE = 0.1
_FEW = 10  # with fewer right or wrong answers, nothing is said of how well they are told apart


class Outcome(NamedTuple):
    """A case's answer, and its verdict."""

    result: Result
    passed: bool
    label: str | None = None
    """The case's one right label, if the judge would pass that and no other."""


class Tested(NamedTuple):
    """A fit, and for each case what a fit that did not see the case made of it."""

    fit: LabelFit | Curve
    claims: Claims
    ranks: Floats
    """What the threshold is compared with. The higher, the surer."""


class Assessment:
    """What some outcomes say about when to trust an answer.

    The promise is that at most `max_error` of the unflagged answers are wrong. `risk` is the
    chance, over the luck of the cases, that it is false.
    """

    def __init__(self, outcomes: Sequence[Outcome], max_error: float, risk: float) -> None:
        self.outcomes, self.max_error, self.risk = outcomes, max_error, risk
        logs = np.array([log_likelihood(each.result) for each in outcomes])
        self.before = Claims(np.exp(logs), np.array([each.passed for each in outcomes]))
        answered = [each for each in outcomes if each.result.choices]
        if len(answered) >= len(outcomes) / 2 and all(each.label for each in outcomes):
            tested = _tested_labels(outcomes)
        else:
            tested = _tested_curve(logs, self.before)
        self.fit, self.after, self._ranks = tested
        whole = np.array([is_whole(each.result) for each in outcomes])
        self.ranking = Ranking.of(self._ranks[whole], self.after.passed[whole])
        self._lowest = self.ranking.lowest_safe(max_error, risk)

    @property
    def threshold(self) -> float | None:
        if self._lowest is None:
            return None
        rank = float(self.ranking.scores[self._lowest])
        return self.fit.confidence(rank) if isinstance(self.fit, Curve) else rank

    @property
    def kept(self) -> int:
        return 0 if self._lowest is None else int(self.ranking.kept[self._lowest])

    @property
    def wrong_among_kept(self) -> int:
        return 0 if self._lowest is None else int(self.ranking.wrong[self._lowest])

    @property
    def coverage(self) -> float:
        return self.kept / len(self.outcomes)

    @cached_property
    def auroc(self) -> float | None:
        return scores.auroc(self._ranks, self.after.passed)

    @property
    def tells_nothing(self) -> bool:
        """Whether there are enough answers of each kind, and confidence does not separate them."""
        passed = self.after.passed
        if self.auroc is None or min(np.count_nonzero(passed), np.count_nonzero(~passed)) < _FEW:
            return False
        return not scores.beats_chance(self.auroc, passed)

    @property
    def cases_needed(self) -> int | None:
        """If there is no threshold: about how many cases like these would give one, if any do."""
        for factor in _MORE_CASES if self._lowest is None else ():
            if self.ranking.times(factor).lowest_safe(self.max_error, self.risk) is not None:
                return math.ceil(len(self.outcomes) * factor / 10) * 10
        return None

    @property
    def reachable_error(self) -> float | None:
        """If there is no threshold: the strictest round rate that these cases do support."""
        return self.looser[0] if self.looser and self._lowest is None else None

    @cached_property
    def looser(self) -> tuple[float, float] | None:
        """The strictest round rate that would keep clearly more answers, and the share it keeps."""
        for rate in _LOOSER_RATES:
            lowest = self.ranking.lowest_safe(rate, self.risk)
            if rate > self.max_error and lowest is not None:
                coverage = int(self.ranking.kept[lowest]) / len(self.outcomes)
                if coverage > self.coverage + _CLEARLY_MORE:
                    return rate, coverage
        return None

    def calibration(self) -> Calibration:
        masses = [each.result.choices_mass for each in self.outcomes]
        return Calibration(
            self.fit,
            self.threshold,
            self.max_error,
            self.coverage,
            cases=len(self.outcomes),
            least_mass=min((mass for mass in masses if mass is not None), default=0.0),
        )


def _tested_curve(logs: Floats, before: Claims) -> Tested:
    """Any rising curve keeps the answers' order, so they are ranked with no fit at all."""
    chances = np.empty(len(logs))
    for seen, unseen in fitting.folds(len(logs), _FOLDS):
        curve = fitting.fit_curve(logs[seen], before.passed[seen])
        chances[unseen] = [curve.confidence(each) for each in logs[unseen]]
    return Tested(fitting.fit_curve(logs, before.passed), Claims(chances, before.passed), logs)


def _tested_labels(outcomes: Sequence[Outcome]) -> Tested:
    """A run that never got past its reasoning has no shares. It claims nothing, and is wrong."""
    choices = {index: each.result.choices for index, each in enumerate(outcomes)}
    answered = {index: shares for index, shares in choices.items() if shares}
    places = list(answered)
    labels = list(answered[places[0]])
    shares = np.array([[each[label] for label in labels] for each in answered.values()])
    golds = np.array([labels.index(outcomes[place].label or "") for place in places])
    claims = Claims(np.zeros(len(outcomes)), np.zeros(len(outcomes), bool))
    for seen, unseen in fitting.folds(len(places), _FOLDS):
        fit = fitting.fit_labels(labels, shares[seen], golds[seen])
        for place in (places[index] for index in unseen):
            label, confidence = next(iter(fit.confidences(answered[place]).items()))
            claims.chances[place] = confidence
            claims.passed[place] = label == outcomes[place].label
    return Tested(fitting.fit_labels(labels, shares, golds), claims, claims.chances)
