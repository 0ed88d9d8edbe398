"""What a sweep may claim, by simulation on cases whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from dial.studies import inference, race, ranking
from dial.studies.ranking import Passes


def rows_of(random, chances, samples, tries=1, shared=0.5):
    """`chances[row, prompt]`. A sample's luck is every row's with the chance `shared`."""
    shape = *chances.shape, samples
    luck = np.where(random.random(shape) < shared, random.random(shape[1:]), random.random(shape))
    passed = (luck < chances[..., None]).tolist()
    outcomes = ({case: dict(enumerate(each)) for case, each in enumerate(row)} for row in passed)
    return [Passes(each, chances.shape[1] > 1, False, tries) for each in outcomes]


def sole_winner(rows):
    best = ranking.best(rows)
    if best and all(best.beats(row, best.units) for row in rows if row is not best):
        return rows.index(best)
    return None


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


@pytest.mark.parametrize("shared", [0, 0.7])
@pytest.mark.parametrize("name", TIES)
def test_equals_seldom_have_a_sole_winner(name, shared):
    draw, prompts, samples, tries = TIES[name]
    random, trials = np.random.default_rng(1), 200 if "fifty" in name else 1000
    winners = [
        sole_winner(rows_of(random, draw(random, prompts), samples, tries, shared))
        for _ in range(trials)
    ]
    assert sum(winner is not None for winner in winners) <= 0.05 * trials


@pytest.mark.parametrize(
    ("draw", "prompts", "samples", "tries"),
    [
        (mixed((1, 0.9, 0.4)), 1, 32, 1),
        (mixed((1, 0.95, *[0.3] * 49)), 1, 48, 1),
        (mixed((0.5, 0.95, 0.6), (0.5, 0.5, 0.1)), 20, 16, 1),
        (mixed((0.4, 0.7, 1), (0.6, 0.5, 0)), 40, 16, 4),
    ],
)
def test_a_clear_winner_stands_alone(draw, prompts, samples, tries):
    random = np.random.default_rng(2)
    winners = [
        sole_winner(rows_of(random, draw(random, prompts), samples, tries)) for _ in range(100)
    ]
    assert winners.count(0) >= 90


def raced(rows):
    """The sole winner of a race on these outcomes, if it has one, and the share of them that it
    used.
    """
    several, (first, *_) = rows[0].several, rows[0].outcomes.values()
    rounds = race.rounds(range(len(rows[0].outcomes if several else first)))
    live, seen, spent = dict(enumerate(rows)), [], 0

    def so_far(row):
        part = (
            {case: row.outcomes[case] for case in seen}
            if several
            else {0: {n: row.outcomes[0][n] for n in seen}}
        )
        return Passes(part, several, False, row.tries)

    for units in rounds:
        seen += units
        spent += len(units) * len(live)
        live = {key: so_far(rows[key]) for key in live}
        if units is not rounds[-1]:
            live = {key: live[key] for key in live.keys() - race.beaten(live, seen, len(rounds))}
    best, risk = ranking.best(list(live.values())), race.final_risk(len(rounds))
    alone = best and all(best.beats(row, seen, risk) for row in live.values() if row is not best)
    return next(key for key in live if live[key] is best) if alone else None, spent / len(
        seen
    ) / len(rows)


@pytest.mark.parametrize(
    ("draw", "prompts", "samples", "trials"),
    [
        (mixed((1, 0.5, 0.5)), 1, 200, 600),
        (mixed((1, 0.6, 0.6, *[0.3] * 48)), 1, 100, 200),
        (mixed((0.5, 0.9, 0.1), (0.5, 0.1, 0.9)), 100, 2, 600),
    ],
)
def test_a_race_keeps_the_promise_however_often_it_looks(draw, prompts, samples, trials):
    random = np.random.default_rng(5)
    winners = [
        raced(rows_of(random, draw(random, prompts), samples, shared=0))[0] for _ in range(trials)
    ]
    assert sum(winner is not None for winner in winners) <= 0.05 * trials


@pytest.mark.parametrize(("prompts", "samples"), [(1, 128), (60, 8)])
def test_a_race_finds_a_clear_winner_for_half_the_samples(prompts, samples):
    random, draw = np.random.default_rng(6), mixed((1, 0.9, 0.55, 0.4, 0.3, 0.2, 0.2, 0.1, 0.1))
    trials = [rows_of(random, draw(random, prompts), samples) for _ in range(100)]
    winners, shares = zip(*map(raced, trials), strict=True)
    assert sum(a == b == 0 for a, b in zip(winners, map(sole_winner, trials), strict=True)) >= 95
    assert np.mean(shares) <= 0.5


def test_shared_dice_let_a_small_lead_show():
    random, chances = np.random.default_rng(3), np.array([[0.6], [0.5]])
    paired, apart = (
        [sole_winner(rows_of(random, chances, 100, shared=s)) for _ in range(100)] for s in (1, 0)
    )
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
    random, truth = np.random.default_rng(4), sum(share * chance for share, chance in kinds)
    found = [rows_of(random, mixed(*kinds)(random, prompts), 16)[0].interval for _ in range(300)]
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
        assert inference.is_ahead([1] * wins + [-1] * losses + [0] * 9) == exact
