"""What a calibration claims holds on scripted models whose truth is known.

Each trial draws cases, runs the real fit and threshold, and applies the calibration to the model's
whole population of cases.
"""

import numpy as np
import pytest
from scipy.stats import binom

from dial.calibration.assessment import Assessment
from dial.calibration.scores import Claims, auroc
from scripted import MODELS, Labeller, Trial, Writer

SIZES = (30, 100, 300, 1000)


def trials(make, sizes, each, seed=0):
    random = np.random.default_rng(seed)
    for size in sizes:
        model = make(random)
        for _ in range(each):
            yield Trial.of(model, model.outcomes(random, size))


def assert_promise_holds(done):
    """It may fail in 5% of trials, give or take what chance adds once in 200 simulations."""
    broken = sum(trial.error > 0.1 for trial in done)
    assert broken <= binom.ppf(0.995, len(done), 0.05)


@pytest.mark.parametrize("name", MODELS)
def test_the_promise_holds(name):
    assert_promise_holds(list(trials(MODELS[name], SIZES, 25)))


def test_the_promise_holds_where_it_is_hardest_to_keep():
    """Just over a tenth is wrong at every confidence, so any threshold at all breaks it."""
    done = list(trials(lambda random: Writer.of(random, accuracy=0.899), SIZES, 100))
    assert_promise_holds(done)
    assert any(trial.kept for trial in done)


def test_the_promise_holds_after_a_sweep_only_if_the_risk_is_shared():
    random = np.random.default_rng(0)
    model, rows = Writer.of(random, accuracy=0.899), 20
    winners = []
    for _ in range(100):
        swept = [model.outcomes(random, 100) for _ in range(rows)]
        winners.append(max(swept, key=lambda row: sum(each.passed for each in row)))
    assert_promise_holds([Trial.of(model, each, risk=0.05 / rows) for each in winners])
    with pytest.raises(AssertionError):
        assert_promise_holds([Trial.of(model, each) for each in winners])


def test_easy_cases_are_kept():
    done = list(trials(lambda random: Labeller.of(random, easy=0.5), [300] * 4, 5))
    assert min(trial.kept for trial in done) >= 0.4


@pytest.mark.parametrize("labels", [2, 12])
@pytest.mark.parametrize("size", [30, 200])
def test_the_fit_costs_under_a_point_where_the_model_was_right(labels, size):
    done = list(trials(lambda random: Labeller.of(random, labels, signal=2), [size] * 3, 10))
    assert np.mean([trial.accuracy - trial.accuracy_before for trial in done]) > -0.01


def test_the_fit_mends_a_lean():
    done = list(trials(MODELS["leaning to one label"], [200], 10))
    assert np.mean([trial.accuracy - trial.accuracy_before for trial in done]) > 0.15


@pytest.mark.parametrize("sureness", [0.3, 3])
def test_the_fitted_temperature_is_the_true_one(sureness):
    (trial,) = trials(lambda random: Labeller.of(random, signal=1.5, sureness=sureness), [1000], 1)
    found = trial.assessment
    assert found.fit.temp == pytest.approx(sureness, rel=0.15)
    assert found.after.calibration_error < 0.05 < 0.15 < found.before.calibration_error


def test_no_figure_comes_from_a_case_that_the_fit_saw():
    """With 40 labels and 40 cases, a fit that saw its cases would seem far better than it is."""
    done = list(trials(lambda random: Labeller.of(random, 40, signal=0.1, lean=3), [40], 40))
    reported = np.mean([trial.assessment.after.accuracy for trial in done])
    assert reported == pytest.approx(np.mean([trial.accuracy for trial in done]), abs=0.015)


def test_it_says_when_confidence_tells_nothing():
    idle = [each.assessment.tells_nothing for each in trials(MODELS["idle free text"], [300], 20)]
    telling = [each.assessment.tells_nothing for each in trials(MODELS["free text"], [300], 20)]
    assert sum(idle) >= 17
    assert not any(telling)


def test_with_no_threshold_it_estimates_what_would_help():
    random = np.random.default_rng(0)
    outcomes = Writer.of(random, accuracy=1).outcomes(random, 24)
    found = Assessment(outcomes, 0.1, 0.05)
    assert (found.threshold, found.coverage, found.reachable_error) == (None, 0, 0.15)
    assert Assessment((outcomes * 9)[: found.cases_needed], 0.1, 0.05).coverage == 1
    hopeless = Assessment(Writer.of(random, accuracy=0.3).outcomes(random, 300), 0.1, 0.05)
    assert (hopeless.cases_needed, hopeless.reachable_error) == (None, None)


def test_the_scores_of_a_worked_example():
    chances = np.array([0.95, 0.95, 0.55, 0.55, 1.0])
    passed = np.array([True, False, True, False, True])
    assert Claims(chances, passed).calibration_error == pytest.approx((0.9 + 0.1) / 5)
    assert auroc(chances, passed) == pytest.approx((1.5 + 0.5 + 2) / 6)
