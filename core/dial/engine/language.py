"""What a run needs to know of its model, apart from logits."""

from dataclasses import dataclass

from dial.llama.vocabulary import Vocabulary
from dial.text.guide import Guide


@dataclass(frozen=True)
class Language:
    name: str
    vocabulary: Vocabulary
    guide: Guide
    context: int
    """The most tokens in one run, prompt included."""
