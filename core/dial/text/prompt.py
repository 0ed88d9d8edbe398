"""A prompt as tokens, with the plan for processing it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dial.llama.kernels import BLOCK
from dial.text.reasoning import Part, ReasoningFormat
from dial.text.tools import ToolUse

_SLICE = 256  # tokens


@dataclass(frozen=True)
class AnswerStart:
    """How the model's output begins: with reasoning or not, with what prefill, and what tools."""

    format: ReasoningFormat | None = None
    """None with no chat template."""
    may_reason: bool = False
    """Whether reasoning or a marker may well come before the answer."""
    part: Part = "between"
    prefill: str | None = None
    """The answer's opening. It is in the prompt's tokens unless the model `may_reason` first."""
    space: bool = False
    """Whether a final space was held back for a token to begin with (token healing)."""
    tool_use: ToolUse | None = None
    """None if the conversation has nothing to do with tools."""

    @property
    def hides_space(self) -> bool:
        """Whether the held-back space is a raw prompt's, and so is left out of the answer."""
        return self.space and self.prefill is None


@dataclass(frozen=True)
class Prompt:
    """A prompt's tokens, and which of them are decoded in whole blocks.

    llama.cpp's two attention kernels round differently, so which one a token meets is fixed here,
    as part of the prompt. It must never depend on what else is running.
    """

    tokens: tuple[int, ...]
    blocks: tuple[int, ...]
    """Where each stretch of `BLOCK` tokens for the fast kernel begins."""
    lead: AnswerStart = field(default_factory=AnswerStart)
    landmarks: tuple[int, ...] = ()
    """Lengths at which another prompt is likely to diverge from this one."""

    @property
    def raw(self) -> bool:
        return self.lead.format is None

    @staticmethod
    def of(tokens: Sequence[int], opening: int = 0) -> "Prompt":
        """Plan a prompt. No block crosses position `opening`, so others can share all before it."""
        blocks = _blocks(0, opening) + _blocks(opening, len(tokens) - 1)
        return Prompt(tuple(tokens), blocks)

    def extends(self, earlier: "Prompt") -> bool:
        """Whether this begins with all of an earlier prompt, in the same blocks."""
        blocks = tuple(start for start in self.blocks if start < len(earlier.tokens))
        return blocks == earlier.blocks and self.tokens[: len(earlier.tokens)] == earlier.tokens

    def following(self, earlier: "Prompt", written: Sequence[int] = ()) -> "Prompt":
        """This prompt, planned to reuse the KV cache of an earlier one and of its answer."""
        shared = _common_length(self.tokens[:-1], (*earlier.tokens, *written))
        kept = tuple(start for start in earlier.blocks if start + BLOCK <= shared)
        shared = min([shared, *earlier.blocks[len(kept) :]])  # a partly shared block is redone
        return replace(self, blocks=kept + _blocks(shared, len(self.tokens) - 1))


def _common_length(ours: tuple[int, ...], theirs: tuple[int, ...]) -> int:
    """How many tokens these begin with alike. Whole slices are compared first, as that is quick."""
    shorter = min(len(ours), len(theirs))
    start = 0
    while start < shorter and ours[start : start + _SLICE] == theirs[start : start + _SLICE]:
        start += _SLICE
    pairs = enumerate(zip(ours[start:], theirs[start:], strict=False), start)
    return next((index for index, (one, other) in pairs if one != other), shorter)


def _blocks(start: int, end: int) -> tuple[int, ...]:
    return tuple(range(start, end - BLOCK + 1, BLOCK))
