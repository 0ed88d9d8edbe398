"""Which tokens a constraint allows next, from llguidance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dial.errors import DialError, InputError
from dial.llama.vocabulary import Vocabulary
from dial.text.constraint import Constraint

if TYPE_CHECKING:
    from llguidance import LLMatcher

_REMEMBERED = 128


class Guide:
    """It answers for any tokens, so forks and rewinds need no care from the caller.

    Matchers have state, so each is filed under the tokens that it has read, and moves on with
    the first run that does.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._matchers: dict[tuple[Constraint, tuple[int, ...]], LLMatcher] = {}

    @cached_property
    def _compile(self) -> Callable[[str], LLMatcher]:
        from llguidance import LLMatcher, llamacpp  # only a run with a constraint pays for this

        vocabulary = self._vocabulary
        tokenizer = llamacpp.lltokenizer_from_vocab(vocabulary.pointer, eos_token=vocabulary.ends)
        return partial(LLMatcher, tokenizer, log_level=0)

    def mask(self, constraint: Constraint, answer: Sequence[int]) -> NDArray[np.bool_]:
        matcher = self._matcher(constraint, tuple(answer))
        bits = np.frombuffer(matcher.compute_bitmask(), dtype=np.uint8)
        if matcher.is_error():
            reason = matcher.get_error().partition("\n")[0]
            if "NoExtension" in reason:
                raise InputError("no text can satisfy the constraint.")
            raise DialError(f"the constraint cannot be followed: {reason}")
        return np.unpackbits(bits, count=self._vocabulary.size, bitorder="little").view(np.bool_)

    def is_finished(self, constraint: Constraint, answer: Sequence[int]) -> bool:
        """Whether nothing but an end token can follow."""
        allowed = self.mask(constraint, answer)
        return bool(np.count_nonzero(allowed) == allowed[self._vocabulary.ends].sum())

    def _matcher(self, constraint: Constraint, answer: tuple[int, ...]) -> LLMatcher:
        matcher = self._matchers.pop((constraint, answer), None)
        if matcher is None and not answer:
            matcher = self._compile(constraint.grammar)
        elif matcher is None:
            if len(answer) > 1 and (matcher := self._matchers.pop((constraint, answer[:-1]), None)):
                matcher.consume_token(answer[-1])
            else:
                matcher = self._matcher(constraint, ()).deep_copy()
                matcher.consume_tokens(list(answer))
        self._matchers[constraint, answer] = matcher
        if len(self._matchers) > _REMEMBERED:
            del self._matchers[next(iter(self._matchers))]
        return matcher
