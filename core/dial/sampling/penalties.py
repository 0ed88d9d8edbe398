"""The stages that adjust logits: the bias, the repetition penalties and DRY.

Each `apply_` function changes `scores` in place. `history` is the prompt and the text so far, or
the text alone if `penalty_scope` is "answer".
"""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from dial.errors import InputError
from dial.sampling.cuts import Scores
from dial.sampling.settings import Settings

_MAX_LOG_PENALTY = 60  # leaves room in float32 for the largest multiplier


class Lexicon(Protocol):
    """What bias and DRY need to know about a vocabulary."""

    def tokens_for(self, text: str) -> Sequence[int]: ...
    def is_breaker(self, token: int) -> bool: ...
    @property
    def ends(self) -> Sequence[int]: ...


def apply_bias(
    sampler: Settings, scores: Scores, history: Sequence[int], lexicon: Lexicon | None
) -> None:
    """Add each bias to its token's logit, and ban the end tokens under `ignore_eos`."""
    for token, amount in bias_by_id(sampler, lexicon).items():
        if token >= len(scores):
            raise InputError(f"a bias needs the id of one of these logits, not {token}.")
        scores[token] += amount
    if sampler.ignore_eos and lexicon:
        scores[list(lexicon.ends)] = -math.inf


def bias_by_id(sampler: Settings, lexicon: Lexicon | None) -> dict[int, float]:
    """The bias, by token id. One that names a token exactly wins over one for its word."""
    exact: dict[int, float] = {}
    by_word: dict[int, float] = {}
    for token, amount in dict(sampler.bias).items():
        if not isinstance(token, str):
            exact[token] = amount
        elif lexicon:
            amounts = by_word if token[:1].isalnum() else exact
            amounts.update(dict.fromkeys(lexicon.tokens_for(token), amount))
        else:
            raise InputError(f"a bias needs the id of one of these logits, not {token!r}.")
    return by_word | exact


def apply_repetition(
    sampler: Settings, scores: Scores, history: Sequence[int], lexicon: Lexicon | None
) -> None:
    """Scale each recent token's logit down by the repeat penalty, then subtract the other two."""
    recent = history
    if sampler.penalty_scope == "window":
        recent = _last(history, sampler.penalty_window)
    ids, counts = np.unique(np.asarray(recent, dtype=np.intp), return_counts=True)
    seen = scores[ids]
    scaled = np.where(seen > 0, seen / sampler.repeat_penalty, seen * sampler.repeat_penalty)
    scores[ids] = scaled - (counts * sampler.frequency_penalty + sampler.presence_penalty)


def apply_dry(
    sampler: Settings, scores: Scores, history: Sequence[int], lexicon: Lexicon | None
) -> None:
    """Subtract dry * dry_base^(L - dry_length) where a token would extend a repeat of L tokens."""
    is_breaker = lexicon.is_breaker if lexicon else lambda token: False
    backwards = _last(history, sampler.dry_window)[::-1]
    repeats = list(_repeats(backwards))
    # No repeat counts further back than the latest sequence breaker.
    limit = max((size for _, size in repeats), default=0)
    limit = next((back for back in range(limit) if is_breaker(backwards[back])), limit)
    longest: dict[int, int] = {}
    for token, size in repeats:
        length = min(size, limit)
        if length >= max(sampler.dry_length, longest.get(token, 0)) and not is_breaker(token):
            longest[token] = length
    ids = np.array(list(longest), dtype=np.intp)
    lengths = np.array(list(longest.values()))
    logs = (lengths - sampler.dry_length) * math.log(sampler.dry_base)
    scores[ids] = scores[ids] - sampler.dry * np.exp(np.minimum(logs, _MAX_LOG_PENALTY))


def _last(history: Sequence[int], count: int) -> Sequence[int]:
    return history[-count:] if count else ()


def _repeats(backwards: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each earlier place where the text's ending occurred: the next token, and the length.

    This is the Z algorithm, which is linear, visiting only the places where the last token is.
    """
    tokens = np.asarray(backwards)
    sizes: dict[int, int] = {}
    left = right = 0
    for start in np.flatnonzero(tokens == tokens[:1])[1:].tolist():
        size = min(sizes[start - left], right - start) if start < right else 0
        while start + size < len(backwards) and backwards[size] == backwards[start + size]:
            size += 1
        sizes[start] = size
        if start + size > right:
            left, right = start, start + size
        yield backwards[start - 1], size
