"""The logits after one prefix, and what is worked out from them once for all who share them."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from dial.engine.run import Candidate, Table
from dial.llama.context import Logits
from dial.llama.vocabulary import Vocabulary
from dial.sampling import cuts
from dial.sampling.chain import checked
from dial.sampling.distribution import Distribution

T = TypeVar("T")


class Row:
    def __init__(self, logits: Logits, vocabulary: Vocabulary) -> None:
        self.logits = logits
        self._vocabulary = vocabulary
        self._shared: dict[Hashable, Any] = {}

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        if (value := self._shared.get(key)) is None:
            value = self._shared[key] = make()
        return cast(T, value)

    @cached_property
    def _log_total(self) -> float:
        logits = checked(self.logits)
        return float(logits.max()) + math.log(cuts.rough_weights(logits, 1).sum())

    def log_p(self, token: int) -> float:
        """The natural logarithm of the model's own probability."""
        return min(0.0, float(self.logits[token]) - self._log_total)

    def surprise(self, token: int) -> float:
        return abs(self.log_p(token)) / math.log(2)

    def table(self, odds: Distribution, chosen: int, count: int) -> Table:
        ids = [*self._candidates(odds, count), chosen]
        *candidates, winner = (
            Candidate(
                id=token,
                piece=self._vocabulary.piece(token),
                logit=float(self.logits[token]),
                p_model=math.exp(self.log_p(token)),
                p_temp=p_temp,
                p=p,
                cut_by=odds.cut_by(token),
            )
            for token, p_temp, p in zip(
                ids, odds.tempered(ids).tolist(), odds.p(ids).tolist(), strict=True
            )
        )
        size, kept = len(self.logits), len(odds.ids)
        cut_mass = max(0.0, 1 - float(odds.tempered(odds.ids).sum())) if kept < size else 0.0
        return Table(tuple(candidates), winner, size, kept, cut_mass, odds.entropy)

    def _candidates(self, odds: Distribution, count: int) -> list[int]:
        """The model's favourites. Up to half give way to kept tokens, if it favours none."""
        if not count:
            return []

        def by(scores: cuts.Scores, ids: cuts.Places) -> list[int]:
            return cast(list[int], ids[np.lexsort((ids, -scores[ids]))].tolist())

        kept = odds.ids[cuts.top_k(odds.scores, count // 2)].tolist() if count > 1 else []
        favourites = by(self.logits, cuts.top_k(self.logits, count))
        return by(odds.adjusted, np.array(list(dict.fromkeys(kept + favourites))[:count]))
