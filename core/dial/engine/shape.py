"""What an answer is held to: a prefill, a space that was held back, and a constraint."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dial.engine.model_info import ModelInfo
from dial.errors import InputError
from dial.text.constraint import Constraint
from dial.text.prompt import AnswerStart


class Shape:
    """Says which tokens may come next in an answer, given its tokens so far."""

    def __init__(self, info: ModelInfo, lead: AnswerStart, constraint: Constraint | None) -> None:
        self._info = info
        self._needs_space = lead.space
        self._rules = (constraint.grammar, lead.hides_space) if constraint else None
        self.prefill = tuple(info.vocabulary.continuation(lead.prefill)) if lead.prefill else ()
        self.spellings = None
        """The labels' spellings, if the constraint is a choice."""
        opening = (lead.prefill or "") + (" " if lead.space else "")
        if constraint and constraint.labels:
            self.spellings = info.label_spellings(constraint.labels, opening)
        if constraint and lead.prefill is not None and not self._can_begin(opening):
            raise InputError(
                f"no answer that begins with the prefill {opening!r} fits the constraint, "
                "which holds for the whole answer. JSON is on one line, and a label includes it."
            )

    def _can_begin(self, opening: str) -> bool:
        if self.spellings is not None or not self._rules:
            return bool(self.spellings)
        tokens = self._info.vocabulary.continuation(opening)
        return self._info.guide.allows(self._rules, tokens)

    def mask(self, answer: Sequence[int]) -> NDArray[np.bool_] | None:
        """The tokens that may follow the answer so far; None if any may."""
        if len(answer) < len(self.prefill):
            return only(self.prefill[len(answer)], self._info.vocabulary.size)
        mask = self._info.guide.mask(self._rules, answer) if self._rules else None
        if self._needs_space and len(answer) == len(self.prefill):
            spaced = self._info.vocabulary.starts_with_space
            return spaced if mask is None else mask & spaced
        return mask

    def forced(self, answer: Sequence[int]) -> Sequence[int]:
        """The text that must follow, as the tokenizer would split it."""
        if len(answer) < len(self.prefill) or self.spellings is not None or not self._rules:
            return self.prefill[len(answer) :]
        return self._info.guide.forced(self._rules, answer)

    def constrains(self, answer: Sequence[int]) -> bool:
        """Whether anything after this answer is still held to the shape."""
        return bool(self._rules) or len(answer) <= len(self.prefill)

    def is_finished(self, answer: Sequence[int]) -> bool:
        return bool(self._rules and self._info.guide.is_finished(self._rules, answer))


def only(token: int, size: int) -> NDArray[np.bool_]:
    """A mask that allows this one token, of a vocabulary of this size."""
    mask = np.zeros(size, dtype=np.bool_)
    mask[token] = True
    return mask
