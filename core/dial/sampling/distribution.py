"""What is left after the cuts, and the roll that picks from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dial.sampling import cuts, dice
from dial.sampling.cuts import Places, Scores

_CROWD = 512  # with more kept tokens than this, it pays to rule out the hopeless first
_HANDICAP = 6.0


@dataclass(frozen=True, eq=False)
class Distribution:
    """The kept tokens of one step."""

    ids: Places
    """In rising order."""
    scores: Scores
    temp: float
    adjusted: Scores
    """The whole vocabulary's logits after bias and penalties, before any cut. It may be the very
    array that was passed in, so `tempered` must be called before that changes."""
    trail: Sequence[tuple[str, Places]]
    """Each cut that ran, and the ids that it left."""

    @cached_property
    def probs(self) -> NDArray[np.float64]:
        return cuts.softmax(self.scores, self.temp or 1)

    @cached_property
    def entropy(self) -> float:
        """In bits."""
        probs = self.probs[self.probs > 0]
        return abs(float((probs * np.log2(probs)).sum()))

    def roll(self, seed: int, position: int) -> int:
        """Draw a token. The same seed and position give every token the same luck."""
        return int(self.ids[winner(self.ids, self.scores, self.temp, seed, position)])

    def p(self, ids: Places | Sequence[int]) -> NDArray[np.float64]:
        """The probability of rolling each of these tokens: 0 if it was cut."""
        places = np.minimum(self.ids.searchsorted(ids), len(self.ids) - 1)
        return np.where(self.ids[places] == ids, self.probs[places], 0)

    def cut_by(self, token: int) -> str | None:
        """The stage that removed this token, if one did."""
        return next((stage for stage, ids in self.trail if not _has(ids, token)), None)

    def tempered(self, ids: Places | Sequence[int]) -> NDArray[np.float64]:
        """These tokens' probabilities after the temperature, before any cut."""
        return self._tempered[ids].astype(np.float64)

    @cached_property
    def _tempered(self) -> Scores:
        if self.temp == 0:
            return np.eye(1, len(self.adjusted), int(self.adjusted.argmax())).ravel()
        weights = cuts.rough_weights(self.adjusted, self.temp)
        weights[weights < 1e-34] = 0  # the floor that rough weights have, and so every ban
        weights /= weights.sum()
        return weights


def winner(ids: Places, scores: Scores, temp: float, seed: int, position: int) -> int:
    """The place of the token that the dice pick."""
    if len(ids) == 1:
        return 0
    faces = dice.faces(seed, position, ids)
    if len(ids) <= _CROWD:
        return int((cuts.log_weights(scores, temp) + dice.luck(faces)).argmax())
    # A token far behind the favourite can win only with luck enough to close the gap.
    best = [scores.argmax()]
    needed = dice.face_for(dice.luck(faces[best])[0] + _HANDICAP - 0.1)
    near = scores >= max(float(scores[best][0]) - _HANDICAP * temp, -3e38)
    hopeful = np.flatnonzero(near | (faces >= needed))
    merits = cuts.log_weights(scores[hopeful], temp) + dice.luck(faces[hopeful])
    return int(hopeful[merits.argmax()])


def _has(ids: Places, token: int) -> bool:
    place = int(ids.searchsorted(token))
    return place < len(ids) and bool(ids[place] == token)
