"""What a sweep may claim, by simulation on cases whose truth is known.

A trial is a real sweep, with its real race and report. Only the model is left out: the samples are
made up, and pass with a chance that the test chooses.
"""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from dial import Request, Sampler
from dial.judges.judges import JudgeOptions, Judges
from dial.request.case import Case
from dial.studies import inference, study
from dial.studies.grid import Grid
from dial.studies.plan import Plan
from dial.studies.samples import Sample
from dial.studies.sweep import Sweep


class Simulated(Sweep):
    """A sweep whose runs pass as `passed[row][case][number]` says."""

    def __init__(self, plan, passed):
        self._passed = passed
        super().__init__(plan, self)

    def rows_by_model(self, variants, cases, samples):
        return {"model": range(len(variants))}

    def _open(self, model):
        return None

    def _results(self, engine, rows, units):
        return self._places(rows, units)

    def _judged(self, engine, places):
        for place in places:
            passed = self._passed[place.row][place.case][place.number]
            self._samples.append(Sample(self._plan, place, None, False, None, passed))
        return ()


def reports(seed, draw, prompts, samples, trials, shared=0.5, **options):
    """The reports of many sweeps. A sample's luck is every row's with the chance `shared`."""
    random = np.random.default_rng(seed)
    samplers = [Sampler(temp=1 + row) for row in range(len(draw(random, 1)))]
    grid = Grid(Request(seed=seed), {}, Request(), {}, lambda _: samplers)
    cases = [Case(n, n, Request("go")) for n in range(prompts)]
    judges = Judges(JudgeOptions(expect=""))
    plan = Plan(grid, cases, judges, source="", samples=samples, **options)
    shape = len(samplers), prompts, samples
    for _ in range(trials):
        chances = draw(random, prompts)
        is_shared = random.random(shape) < shared
        luck = np.where(is_shared, random.random(shape[1:]), random.random(shape))
        yield study.run(Simulated(plan, (luck < chances[..., None]).tolist()), None)


def sole_winner(report):
    return report.best.index if report.best and not report.rivals else None


def left_out(report):
    """The rows that the report rules out as the best."""
    return {row.index for row in report.rows if row not in (report.best, *report.rivals)}


def mixed(*kinds):
    """Prompts drawn from kinds, each a share and then every row's chance of passing it."""
    shares, chances = np.array(kinds)[:, 0], np.array(kinds)[:, 1:]
    return lambda random, prompts: chances[random.choice(len(kinds), prompts, p=shares)].T


TIES = {
    "one prompt": (mixed((1, 0.5, 0.5)), 1, 64, 1),
    "one prompt, pass@4": (mixed((1, 0.2, 0.2)), 1, 64, 4),
    "one prompt, fifty rows": (mixed((1, *[0.5] * 50)), 1, 32, 1),
    "two good rows among fifty": (mixed((1, 0.7, 0.7, *[0.1] * 48)), 1, 32, 1),
    "easy and hard": (mixed((0.5, 0.95, 0.95), (0.5, 0.05, 0.05)), 20, 8, 1),
    "each suits half": (mixed((0.5, 0.9, 0.1), (0.5, 0.1, 0.9)), 12, 8, 1),
    "mostly a little better": (mixed((0.9, 1, 0.9), (0.1, 0, 0.9)), 15, 32, 1),
    "frozen or not, pass@4": (mixed((0.6, 1, 1 - 0.4**0.25), (0.4, 0, 1 - 0.4**0.25)), 10, 8, 4),
    "many prompts, fifty rows": (mixed((0.5, *[0.8] * 50), (0.5, *[0.3] * 50)), 12, 4, 1),
}


def assert_claims_hold(found):
    """The first two rows are equally good, and none is better."""
    found = [(sole_winner(each), left_out(each)) for each in found]
    assert np.mean([winner is not None for winner, _ in found]) <= 0.05
    assert np.mean([row in out for row, (_, out) in product((0, 1), found)]) <= 0.05


@pytest.mark.parametrize("shared", [0, 0.7])
@pytest.mark.parametrize("name", TIES)
def test_of_equals_none_wins_alone_and_none_is_ruled_out(name, shared):
    draw, prompts, samples, tries = TIES[name]
    trials = 100 if "fifty" in name else 1000
    assert_claims_hold(reports(1, draw, prompts, samples, trials, shared, best_of=tries))


@pytest.mark.parametrize(
    ("draw", "prompts", "samples", "tries"),
    [
        (mixed((1, 0.9, 0.4)), 1, 32, 1),
        (mixed((1, 0.95, *[0.3] * 49)), 1, 64, 1),
        (mixed((0.5, 0.95, 0.6), (0.5, 0.5, 0.1)), 20, 16, 1),
        (mixed((0.4, 0.7, 1), (0.6, 0.5, 0)), 40, 16, 4),
    ],
)
def test_a_clear_winner_stands_alone(draw, prompts, samples, tries):
    found = reports(2, draw, prompts, samples, 100, best_of=tries)
    assert list(map(sole_winner, found)).count(0) >= 90


@pytest.mark.parametrize(
    ("draw", "prompts", "samples", "trials"),
    [
        (mixed((1, 0.5, 0.5)), 1, 200, 600),
        (mixed((1, 0.6, 0.6, *[0.3] * 48)), 1, 100, 60),
        (mixed((1, *[0.5] * 20)), 1, 100, 100),
        (mixed((0.5, 0.9, 0.1), (0.5, 0.1, 0.9)), 100, 2, 600),
    ],
)
def test_a_race_keeps_the_promise_however_often_it_looks(draw, prompts, samples, trials):
    assert_claims_hold(reports(5, draw, prompts, samples, trials, shared=0, race=True))


@pytest.mark.parametrize(("prompts", "samples"), [(1, 128), (60, 8)])
def test_a_race_finds_a_clear_winner_for_half_the_samples(prompts, samples):
    draw = mixed((1, 0.9, 0.55, 0.4, 0.3, 0.2, 0.2, 0.1, 0.1))
    found = list(reports(6, draw, prompts, samples, 100, race=True))
    assert list(map(sole_winner, found)).count(0) >= 95
    assert np.mean([len(each.samples) / each.plan.total for each in found]) <= 0.5


def test_shared_dice_let_a_small_lead_show():
    draw = mixed((1, 0.6, 0.5))
    paired, apart = (list(map(sole_winner, reports(3, draw, 1, 100, 100, s))) for s in (1, 0))
    assert paired.count(0) > 85 > 40 > apart.count(0)


@pytest.mark.parametrize("prompts", [2, 5, 12, 40])
@pytest.mark.parametrize(
    "kinds",
    [
        ((0.5, 1), (0.5, 0)),
        ((0.9, 0.95), (0.1, 0)),
        ((0.75, 0.9), (0.25, 0)),
        ((0.97, 0.05), (0.03, 1)),
        ((1, 0.5),),
    ],
)
def test_an_interval_over_prompts_holds_the_truth(kinds, prompts):
    truth = sum(share * chance for share, chance in kinds)
    found = [each.rows[0].passes.interval for each in reports(4, mixed(*kinds), prompts, 16, 300)]
    assert sum(low <= truth <= high for low, high in found) >= 0.93 * len(found)
    assert all(low < high for low, high in found)


@pytest.mark.parametrize(
    ("passes", "samples"), [(0, 5), (1, 16), (8, 10), (48, 48), (7500, 10_000)]
)
def test_with_one_prompt_the_interval_is_clopper_and_pearsons(passes, samples):
    exact = stats.binomtest(passes, samples).proportion_ci()
    assert inference.interval([1] * passes + [0] * (samples - passes)) == pytest.approx(
        exact, abs=1e-6
    )


def test_with_one_prompt_the_test_is_mcnemars():
    for wins, losses in np.ndindex(15, 6):
        exact = wins > losses and stats.binomtest(wins, wins + losses).pvalue <= 0.05
        assert inference.is_ahead([1] * wins + [-1] * losses + [0] * 9, risk=0.025) == exact
