"""`--race`: a sweep in rounds, which stops spending on a setting once it is clearly beaten.

Each look at the data is another chance of a false win, so the looks share a part of the 5% risk,
and the final verdict gets the rest.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from dial.studies import inference, ranking
from dial.studies.ranking import Passes

_FIRST_ROUND = 12
_RISK_OF_LOOKS = 0.02


def rounds(units: Sequence[int], multiple: int = 1) -> list[Sequence[int]]:
    """Each round doubles the evidence. A last one that would be small joins the one before."""
    ends = [0, max(1, _FIRST_ROUND // multiple) * multiple]
    while ends[-1] < len(units):
        ends.append(2 * ends[-1])
    if len(ends) > 3 and len(units) < 1.25 * ends[-2]:
        del ends[-2]
    return [units[start:end] for start, end in pairwise(ends)]


def beaten(live: Mapping[int, Passes], units: Collection[int], rounds: int) -> set[int]:
    """The settings to drop after a round."""
    leader = ranking.best(list(live.values()))
    risk = _RISK_OF_LOOKS / (rounds - 1)
    return {key for key, other in live.items() if leader and leader.beats(other, units, risk)}


def final_risk(rounds: int) -> float:
    return inference.RISK - (_RISK_OF_LOOKS if rounds > 1 else 0)
