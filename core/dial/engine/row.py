"""The logits after one prefix, and what is computed from them once for every run at that prefix."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from dial.engine.run import Candidate, Table
from dial.llama.vocabulary import Vocabulary
from dial.sampling import cuts, shortlist
from dial.sampling.chain import adjust, truncate
from dial.sampling.distribution import Distribution
from dial.sampling.sampler import Sampler

T = TypeVar("T")
_UNREACHED = -1e6  # the logit, against the best, of a label that the search did not reach


class LogitsRow:
    def __init__(self, logits: cuts.Scores, vocabulary: Vocabulary) -> None:
        self.logits = logits
        self._scanned = shortlist.ScannedLogits(logits)
        self._vocabulary = vocabulary
        self._shared: dict[Hashable, Any] = {}
        self.size = len(logits)

    def copy(self) -> "LogitsRow":
        """A row with its own copy of the logits, which outlives the next decode."""
        return LogitsRow(self.logits.copy(), self._vocabulary)

    def piece(self, token: int) -> str:
        return self._vocabulary.piece(token)

    def distribution(
        self, sampler: Sampler, history: Sequence[int], mask: ArrayLike | None, coin: bool
    ) -> Distribution:
        return sampler.distribution(
            self.logits, history=history, mask=mask, coin=coin, lexicon=self._vocabulary
        )

    def quick_roll(
        self, sampler: Sampler, history: Sequence[int], seed: int, position: int
    ) -> int | None:
        """Sample by the fast path. None if only the full `distribution` can decide."""

        def make() -> shortlist.Shortlist:
            if not shortlist.suits(sampler):
                return shortlist.UNDECIDED
            adjusted = adjust(sampler, self.logits, history, self._vocabulary)
            if adjusted is self.logits:
                return shortlist.shortlist(sampler, self._scanned)
            return shortlist.shortlist(sampler, shortlist.ScannedLogits(adjusted))

        return self.shared((sampler, len(history)), make).roll(seed, position)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Call `make` once for each key, so that runs at this row share the result."""
        value = self._shared.get(key)
        if value is None:
            value = self._shared[key] = make()
        return cast(T, value)

    @cached_property
    def log_total(self) -> float:
        return cuts.log_total(self.logits, self._scanned.best)

    @cached_property
    def favourite(self) -> int:
        return int(self.logits.argmax())

    def log_p(self, token: int) -> float:
        """The natural logarithm of the model's own probability."""
        return min(0.0, float(self.logits[token]) - self.log_total)

    def surprise(self, token: int) -> float:
        """The token's negative log-probability, in bits."""
        return abs(self.log_p(token)) / math.log(2)

    def table(self, odds: Distribution, chosen: int, count: int) -> Table:
        """Describe this step: `count` candidates, the `chosen` token and the model's favourite."""
        ids = [*self._candidates(odds, min(count, self.size)), chosen, self.favourite]
        tempered = odds.tempered(ids).tolist()
        final = odds.p(ids).tolist()
        *candidates, winner, favourite = (
            Candidate(
                id=token,
                piece=self.piece(token),
                logit=float(self.logits[token]),
                p_model=math.exp(self.log_p(token)),
                p_temp=p_temp,
                p=p,
                cut_by=odds.cut_by(token),
            )
            for token, p_temp, p in zip(ids, tempered, final, strict=True)
        )
        kept = len(odds.ids)
        cut_mass = max(0.0, 1 - float(odds.tempered(odds.ids).sum())) if kept < self.size else 0.0
        return Table(
            tuple(candidates), winner, favourite, self.size, kept, cut_mass, odds.entropy, odds.temp
        )

    def _candidates(self, odds: Distribution, count: int) -> list[int]:
        """The tokens to list: up to half are the best kept ones, and the rest the model's best."""
        if not count:
            return []

        def best_first(scores: cuts.Scores, ids: cuts.Places) -> list[int]:
            return cast(list[int], ids[np.lexsort((ids, -scores[ids]))].tolist())

        kept = odds.ids[cuts.top_k(odds.scores, count // 2)].tolist() if count > 1 else []
        favourites = best_first(self.logits, cuts.top_k(self.logits, count))
        listed = list(dict.fromkeys(kept + favourites))[:count]
        return best_first(odds.adjusted, np.array(listed))


class LabelRow(LogitsRow):
    """A row whose candidates are the labels of a choice. Their ids follow the vocabulary's.

    `first` is the row of tokens at which the label begins.
    """

    def __init__(self, first: LogitsRow, labels: Sequence[str], log_odds: cuts.Scores) -> None:
        self._first, self._labels = first, labels
        floored = np.maximum(log_odds, max(log_odds.max(), _UNREACHED) + _UNREACHED)
        no_tokens = np.full(first.size, -np.inf)
        super().__init__(np.concatenate([no_tokens, floored]), first._vocabulary)
        self.size = len(labels)
        self.mass = min(1.0, float(np.exp(log_odds).sum()))
        odds = cuts.softmax(floored, 1).tolist()
        self.choices: dict[str, float] = dict(zip(labels, odds, strict=True))

    def piece(self, token: int) -> str:
        return self._labels[token - self._first.size]

    def distribution(
        self, sampler: Sampler, history: Sequence[int], mask: ArrayLike | None, coin: bool
    ) -> Distribution:
        """Apply the sampler to the labels. A bias or a penalty on a label's tokens moves it too."""
        logits = self.logits
        before = self._first.logits
        after = adjust(sampler, before, history, self._vocabulary)
        if after is not before:
            logits = logits.copy()
            for place, label in enumerate(self._labels, self._first.size):
                for token in set(self._vocabulary.continuation(label)):
                    if before[token] > -np.inf:
                        logits[place] += after[token] - before[token]
        return truncate(sampler, logits, None, coin)
