"""The part of a run that concerns tools: when a call begins, what holds it, and what it says."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dial import jsonio
from dial.engine.model_info import ModelInfo
from dial.errors import InputError
from dial.jsonio import Json
from dial.text.call_reader import CallReader
from dial.text.constraint import Constraint
from dial.text.tools import ToolUse


class Calls(NamedTuple):
    """An answer's finished calls, or else why they cannot be used."""

    valid: list[Json] | None = None
    violation: str | None = None


class Calling:
    """How one run may call tools. `answer` is the constraint on an answer that makes no call.

    Words are free, and the grammar of calls takes over when the model begins one. It holds from
    the start if a call is required, or if the other choice is an answer under a constraint.
    """

    def __init__(self, info: ModelInfo, use: ToolUse, answer: Constraint | None) -> None:
        if use.tools and answer and answer.labels:
            raise InputError("`tools` cannot go with a choice among labels.")
        self._info = info
        self._use = use
        self._answer = answer
        self._openings = use.openings
        self.allows_calls = bool(use.tools)
        self.holds_from_start = self.allows_calls and (use.required or answer is not None)
        if self.allows_calls:
            instead = answer.grammar if answer and not use.required else None
            self._grammar = info.call_grammar(use, instead)

    @property
    def constraint(self) -> Constraint:
        return Constraint(self._grammar.grammar)

    def reader(self) -> CallReader:
        return CallReader(self._openings, self._answer is None, self._use.required)

    def begun_with(self, text: str) -> tuple[int, ...] | None:
        """The tokens that bring the grammar up to this text. None if it does not allow it."""
        tokens = self._grammar.tokens(text)
        is_allowed = self._info.guide.allows((self._grammar.grammar, False), tokens)
        return tuple(tokens) if is_allowed else None

    def text_of(self, token: int, in_call: bool) -> bytes:
        """What a token adds to the output. A control token counts in a call, or if it opens one."""
        vocabulary = self._info.vocabulary
        text = vocabulary.text(token)
        if text or vocabulary.is_end(token):
            return text
        piece = vocabulary.piece(token)
        counts = in_call or any(piece in opening for opening in self._openings)
        return vocabulary.spelling(token) if counts else b""

    @cached_property
    def words_only(self) -> NDArray[np.bool_]:
        """A mask that forbids each token that would begin a call by itself."""
        vocabulary = self._info.vocabulary
        mask = np.ones(vocabulary.size, dtype=np.bool_)
        for opening in self._openings:
            tokens = vocabulary.tokenize(opening, control=True)
            if len(tokens) == 1:
                mask[tokens] = False
        return mask

    def calls_in(self, text: str) -> Calls:
        """Parse finished calls, and validate their arguments against the whole schemas."""
        from dial.text.validation import violation

        try:
            calls = list(self._use.format.parsed(text))
        except (ValueError, RecursionError):
            calls = []
        if not calls:
            return Calls(violation="the call is too deep or too large to read")
        schemas = {tool.name: tool.schema for tool in self._use.tools}
        for call in calls:
            if found := violation(schemas[call["name"]], jsonio.dumps(call["arguments"])):
                return Calls(violation=f"in the call of {call['name']}, {found}")
        return Calls(calls)
