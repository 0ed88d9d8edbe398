"""The order of the stages. A stage that is off is never called."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from dial.errors import DialError, InputError
from dial.sampling import cuts, penalties, quick_top_p
from dial.sampling.cuts import Places, Scores
from dial.sampling.distribution import Distribution
from dial.sampling.settings import Settings


class Lexicon(Protocol):
    """What bias and DRY need to know about a vocabulary."""

    def tokens_for(self, text: str) -> Sequence[int]: ...
    def is_breaker(self, token: int) -> bool: ...
    @property
    def ends(self) -> Sequence[int]: ...


def run_chain(
    sampler: Settings,
    logits: ArrayLike,
    history: Sequence[int],
    mask: ArrayLike | None,
    coin: bool,
    lexicon: Lexicon | None,
) -> Distribution:
    adjusted = adjust(sampler, checked(logits), history, lexicon)
    ids, scores = _every_id(len(adjusted)), adjusted
    trail = []

    def keep(stage: str, places: Places) -> None:
        nonlocal ids, scores
        if not len(places):
            raise DialError("no token is left to roll: the bias or the constraint forbids all.")
        ids, scores = (places if len(ids) == len(adjusted) else ids[places]), scores[places]
        trail.append((stage, ids))

    if mask is not None:
        if np.shape(mask) != adjusted.shape:
            raise InputError("the mask must have one entry for each logit.")
        keep("constraint", np.flatnonzero(np.asarray(mask)))
    if scores.min() == -np.inf:
        keep("ban", np.flatnonzero(scores > -np.inf))
    if sampler.top_n_sigma and len(ids) > 1:
        keep("top-n-sigma", cuts.top_n_sigma(scores, sampler.top_n_sigma))
    temp = 1.0 if sampler.temp_last else _temperature(sampler, scores)
    for stage, cut in _cuts(sampler, temp, coin):
        if len(ids) > 1:
            keep(stage, cut(scores))
    temp = _temperature(sampler, scores) if sampler.temp_last else temp
    if float(scores.min()) - float(scores.max()) <= temp * cuts.UNDERFLOW:
        keep("temp", cuts.possible(scores, temp))
    scores = scores if trail else scores.copy()  # the caller may reuse its array
    return Distribution(ids, scores, temp, adjusted, trail)


def checked(logits: ArrayLike) -> Scores:
    scores = np.asarray(logits)
    if scores.ndim != 1 or not len(scores):
        raise InputError(f"logits must be one row of numbers, not an array of {scores.shape}.")
    checked_best(scores)
    return scores if scores.dtype == np.float32 else scores.astype(np.float64)


def checked_best(scores: Scores) -> float:
    if not (best := float(scores.max())) < math.inf:
        raise DialError("the model gave NaN or infinite logits; its file may be damaged.")
    return best


def adjust(s: Settings, logits: Scores, history: Sequence[int], lexicon: Lexicon | None) -> Scores:
    """The logits after the bias, the penalties and DRY."""
    amounts = s.repeat_penalty, s.frequency_penalty, s.presence_penalty
    if not s.bias and amounts == (1, 0, 0) and not s.dry and not s.ignore_eos:
        return logits
    scores = logits.copy()
    for place, amount in biases(s, lexicon).items():
        if place >= len(scores):
            raise InputError(f"a bias needs the id of one of these logits, not {place}.")
        scores[place] += amount
    if amounts != (1, 0, 0) and s.penalty_window:
        ids, lowered = penalties.repetition(scores, history[-s.penalty_window :], *amounts)
        scores[ids] = lowered
    if s.dry and s.dry_window:
        is_breaker = lexicon.is_breaker if lexicon else lambda token: False
        recent = history[-s.dry_window :]
        ids, lowered = penalties.dry(scores, recent, s.dry, s.dry_base, s.dry_length, is_breaker)
        scores[ids] = lowered
    return scores


def biases(s: Settings, lexicon: Lexicon | None) -> dict[int, float]:
    """By token id. A token that is named exactly is not covered by its word's bias too."""
    named: dict[int, float] = {}
    covered: dict[int, float] = {}
    for token, amount in dict(s.bias).items():
        if not isinstance(token, str):
            named[token] = amount
        elif lexicon:
            (covered if token[:1].isalnum() else named).update(
                dict.fromkeys(lexicon.tokens_for(token), amount)
            )
        else:
            raise InputError(f"a bias needs the id of one of these logits, not {token!r}.")
    ends = dict.fromkeys(lexicon.ends if lexicon and s.ignore_eos else (), -math.inf)
    return covered | named | ends


def _temperature(s: Settings, scores: Scores) -> float:
    """A dynamic one rises with the entropy of these tokens, as a share of the most it could be."""
    if not s.dynatemp or len(scores) < 2 or s.temp == math.inf:
        return s.temp
    probs = cuts.softmax(scores, 1)
    probs = probs[probs > 0]
    unsure = abs(float((probs * np.log(probs)).sum())) / math.log(len(scores))
    low = max(0.0, s.temp - s.dynatemp)
    return low + (s.temp + s.dynatemp - low) * math.pow(min(unsure, 1), s.dynatemp_exp)


def _cuts(s: Settings, temp: float, coin: bool) -> Iterator[tuple[str, Callable[[Scores], Places]]]:
    """The cuts in force. Temperature keeps the tokens' order, so each cut applies it for itself."""
    if temp == 0:
        return
    if s.top_k:
        yield "top-k", lambda scores: cuts.top_k(scores, s.top_k)
    if s.typical < 1:
        yield "typical", lambda scores: cuts.typical(scores, temp, s.typical)
    if s.top_p < 1:
        yield "top-p", lambda scores: quick_top_p.top_p(scores, temp, s.top_p)
    if s.min_p:
        yield "min-p", lambda scores: cuts.min_p(scores, temp, s.min_p)
    if s.xtc and coin:
        yield "xtc", lambda scores: cuts.xtc(scores, temp, s.xtc_threshold)


@lru_cache(maxsize=4)
def _every_id(count: int) -> Places:
    ids = np.arange(count)
    ids.flags.writeable = False
    return ids
