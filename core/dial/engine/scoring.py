"""How likely the model finds each token of a given text. No row of logits is kept."""

import itertools
from collections import defaultdict
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dial.cache.prefix import Prefix
from dial.engine.row import LogitsRow
from dial.sampling import cuts


class TokenScore(NamedTuple):
    """The model's own log-probability of a token, and what it found likeliest in that place."""

    logprob: float
    likeliest: tuple[tuple[int, float], ...]
    """Tokens with their log-probabilities, the likeliest first."""


def score_token(row: LogitsRow, token: int, top: int) -> TokenScore:
    """Score the token that follows a row of logits, and list the row's `top` likeliest."""
    ids = cuts.top_k(row.logits, top).tolist() if top else []
    ids.sort(key=lambda each: (-row.logits[each], each))
    return TokenScore(row.log_p(token), tuple((each, row.log_p(each)) for each in ids))


def prefixes_up_to(last: Prefix, shortest: int = 1) -> list[Prefix]:
    """List a text's prefixes from the length `shortest` on. Their rows score what follows."""
    prefixes = list(itertools.takewhile(lambda each: each.length >= shortest, last.lineage()))
    return prefixes[::-1]


KnownScores = defaultdict[int, WeakKeyDictionary[Prefix, list[TokenScore]]]
"""Scores that need no decode, by `top` and then by prefix.

A prefix has the scores that its parent's rows gave, the last of which is for its own first token.
They are forgotten with the prefix, once neither the KV cache nor a request holds it.
"""


class PromptScoring:
    """Scores each token of the prompt `end` but the first, as a scheduler hands it rows."""

    def __init__(self, end: Prefix, top: int, known: KnownScores, number: int) -> None:
        self.end = end
        self.number = number
        self.scores: list[TokenScore] = []
        self._top = top
        self._known = known[top]
        self._prefixes = prefixes_up_to(end)
        self._tokens = [token for prefix in self._prefixes for token in prefix.tokens]
        self._next = 0  # the index of the prefix whose rows are needed next

    @property
    def unscored(self) -> int:
        """How many tokens are still to be scored."""
        return self.end.length - 1 - len(self.scores)

    def skip_known(self) -> None:
        """Go past the tokens that were scored for another prompt with the same beginning."""
        while self.unscored and (scores := self._known.get(self._prefixes[self._next + 1])):
            self.scores += scores
            self._next += 1

    def wanted(self, most: int) -> list[Prefix]:
        """The prefixes whose rows it needs next, in order."""
        stop = min(self._next + most, len(self._prefixes) - 1)
        return self._prefixes[self._next : stop]

    def visit(self, prefix: Prefix, row: LogitsRow) -> None:
        """Score a token, if this is the row that it needs next. A block brings a row per token."""
        if not self.unscored or prefix is not self._prefixes[self._next]:
            return
        token = self._tokens[len(self.scores) + 1]
        key = TokenScore, token, self._top
        self.scores.append(row.shared(key, lambda: score_token(row, token, self._top)))
        if len(self.scores) == prefix.length:
            self._next += 1
            self._known[self._prefixes[self._next]] = self.scores[prefix.parent.length :]
