"""What a run needs to know of its model, apart from logits."""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from dial.llama.vocabulary import Vocabulary
from dial.text.labels import LabelSpellings, TokenIndex
from dial.text.tools import ToolUse

if TYPE_CHECKING:
    from dial.text.call_grammar import CallGrammar
    from dial.text.guide import Guide


class ModelInfo:
    def __init__(self, name: str, vocabulary: Vocabulary, context_size: int) -> None:
        self.name = name
        self.vocabulary = vocabulary
        self.context_size = context_size
        """The most tokens in one run, prompt included."""
        self.label_spellings = lru_cache(maxsize=64)(self._label_spellings)
        self.call_grammar = lru_cache(maxsize=64)(self._call_grammar)

    @cached_property
    def guide(self) -> "Guide":
        from dial.text.guide import Guide  # only a run with a grammar pays for llguidance

        return Guide(self.vocabulary)

    @cached_property
    def _index(self) -> TokenIndex:
        return TokenIndex(self.vocabulary.texts)

    def _call_grammar(self, use: ToolUse, answer: str | None) -> "CallGrammar":
        from dial.text.call_grammar import CallGrammar

        return CallGrammar(self.vocabulary, use, answer)

    def _label_spellings(self, labels: tuple[str, ...], opening: str) -> LabelSpellings:
        return LabelSpellings(self._index, labels, opening, self.vocabulary.continuation)
