"""Finds the fit under which the right answers are likeliest.

Mild priors keep it from following the luck of a few cases.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from dial.calibration.fits import LEAST_SHARE, Curve, LabelFit

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# The standard deviations of the Gaussian priors.
_BIAS_SPREAD = 1.5
_SLOPE_SPREAD = 2.0
_INTERCEPT_SPREAD = 4.0
_LEAST_SLOPE = 0.01  # so that a likelier answer always gets more confidence
_INNER_FOLDS = 4


def folds(count: int, parts: int) -> Iterator[tuple[Indices, Indices]]:
    """Split cases for cross-validation. Yields those to fit on, and those that are held out."""
    order = np.random.default_rng(0).permutation(count)  # since a sheet may be sorted by label
    for part in range(parts):
        yield np.delete(order, np.s_[part::parts]), order[part::parts]


def fit_labels(labels: Sequence[str], shares: Floats, golds: Indices) -> LabelFit:
    """Fit a temperature, and biases too if they put more answers right than they spoil.

    `shares` has a row for each case and a column for each label, and `golds` the right columns.
    """
    logs = np.log(np.maximum(shares, LEAST_SHARE))
    is_biased = _biases_help(logs, golds)
    slope, biases = _softmax_regression(logs, golds, is_biased)
    return LabelFit(1 / slope, dict(zip(labels, biases.tolist(), strict=True)) if is_biased else {})


def _biases_help(logs: Floats, golds: Indices) -> bool:
    """Whether biases mend more held-out answers than they break, by over a standard deviation."""
    was_right = logs.argmax(axis=1) == golds
    is_right = was_right.copy()
    for seen, unseen in folds(len(golds), _INNER_FOLDS):
        slope, biases = _softmax_regression(logs[seen], golds[seen], is_biased=True)
        is_right[unseen] = (slope * logs[unseen] + biases).argmax(axis=1) == golds[unseen]
    mended = np.count_nonzero(is_right & ~was_right)
    broken = np.count_nonzero(was_right & ~is_right)
    return bool(mended - broken > math.sqrt(mended + broken))


def _softmax_regression(logs: Floats, golds: Indices, is_biased: bool) -> tuple[float, Floats]:
    """Find the slope and the biases for `softmax(slope * logs + biases)`."""
    logs = logs - logs.max(axis=1, keepdims=True)
    cases, labels = logs.shape
    gold_logs = logs[np.arange(cases), golds].sum()
    gold_counts = np.bincount(golds, minlength=labels)
    unit = math.sqrt(labels) * 2  # the search is quickest if all its variables matter alike

    def loss(point: Floats) -> tuple[float, Floats]:
        slope = point[0] / unit
        biases = point[1:]
        weights = np.exp(slope * logs + biases)
        totals = weights.sum(axis=1)
        value = np.log(totals).sum() - slope * gold_logs - biases @ gold_counts
        value += ((slope - 1) / _SLOPE_SPREAD) ** 2 / 2 + biases @ biases / _BIAS_SPREAD**2 / 2
        by_slope = np.einsum("ij,ij->i", weights, logs) @ (1 / totals) - gold_logs
        by_slope += (slope - 1) / _SLOPE_SPREAD**2
        by_biases = (1 / totals) @ weights - gold_counts + biases / _BIAS_SPREAD**2
        return value, np.append(by_slope / unit, by_biases)

    most = 50 if is_biased else 0
    bounds = [(_LEAST_SLOPE * unit, None), *[(-most, most)] * labels]
    start = np.append(unit, np.zeros(labels))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
    return float(best[0] / unit), best[1:]


def fit_curve(log_likelihoods: Floats, passed: NDArray[np.bool_]) -> Curve:
    """Fit the rising curve from likelihood to the chance of passing."""
    features = np.array([Curve.features(each) for each in log_likelihoods]).reshape(-1, 2)
    centres = features.mean(axis=0)
    scales = np.maximum(features.std(axis=0), 0.25)
    table = np.column_stack([(features - centres) / scales, np.ones(len(passed))])
    spreads = np.array([_SLOPE_SPREAD, _SLOPE_SPREAD, _INTERCEPT_SPREAD])

    def loss(point: Floats) -> tuple[float, Floats]:
        logits = table @ point
        value = np.logaddexp(0, logits).sum() - logits @ passed + ((point / spreads) ** 2).sum() / 2
        return value, (expit(logits) - passed) @ table + point / spreads**2

    bounds = [(_LEAST_SLOPE, None), (0, None), (None, None)]
    best = minimize(loss, np.ones(3), jac=True, method="L-BFGS-B", bounds=bounds).x
    low, high = slopes = best[:2] / scales
    return Curve((float(low), float(high)), float(best[2] - slopes @ centres))
