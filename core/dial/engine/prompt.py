"""A prompt as tokens, with the plan for reading it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dial.engine.messages import Message
from dial.engine.template import Template
from dial.engine.text import THINK_OPEN, Thinking
from dial.engine.vocabulary import Vocabulary
from dial.errors import ContextFull

BLOCK = 64
"""From this many rows in a decode, llama.cpp uses its faster attention kernel on a CPU."""

_SAMPLE = 2**19  # characters; tokenising more takes seconds
_NONCHARACTERS = [chr(code) for code in range(0xFDD0, 0xFDF0)]


@dataclass(frozen=True)
class Prompt:
    """The two attention kernels round differently, so which one reads a token is part of the
    prompt: it must never depend on what else is running."""

    tokens: tuple[int, ...]
    blocks: tuple[int, ...]
    """Where each stretch of `BLOCK` tokens for the fast kernel begins."""
    raw: bool = True
    thinking: Thinking = "off"

    @staticmethod
    def of(tokens: Sequence[int], opening: int = 0) -> "Prompt":
        """No block crosses the end of the `opening`, so other prompts can share all of that."""
        blocks = _blocks(0, opening) + _blocks(opening, len(tokens) - 1)
        return Prompt(tuple(tokens), blocks)

    def following(self, earlier: "Prompt", written: Sequence[int] = ()) -> "Prompt":
        """This prompt, planned to reuse the reading of an earlier one and of its answer."""
        pairs = zip(self.tokens[:-1], (*earlier.tokens, *written), strict=False)
        same = [ours == theirs for ours, theirs in pairs]
        shared = same.index(False) if False in same else len(same)
        kept = tuple(start for start in earlier.blocks if start + BLOCK <= shared)
        shared = min([shared, *earlier.blocks[len(kept) :]])
        return replace(self, blocks=kept + _blocks(shared, len(self.tokens) - 1))


def _blocks(start: int, end: int) -> tuple[int, ...]:
    return tuple(range(start, end - BLOCK + 1, BLOCK))


def check_fits(tokens: int, context: int, what: str = "the prompt has") -> None:
    if tokens >= context:
        raise ContextFull(
            f"{what} {tokens:,} tokens, and the context of {context:,} must hold the answer too. "
            "Shorten it, or raise --ctx."
        )


def refuse_if_vast(vocabulary: Vocabulary, text: str, context: int) -> None:
    if len(text) > _SAMPLE and (start := len(vocabulary.tokenize(text[:_SAMPLE]))) > context:
        check_fits(start * len(text) // _SAMPLE, context, "the prompt has about")


def raw_prompt(vocabulary: Vocabulary, text: str) -> Prompt:
    return Prompt.of(_with_bos(vocabulary, vocabulary.tokenize(text, control=True)))


def chat_prompt(
    vocabulary: Vocabulary,
    template: Template,
    messages: Sequence[Message],
    think: bool,
    begin_thought: bool,
) -> Prompt:
    """Only the template makes control tokens: a spelling of one in a message stays text."""
    said = "".join(message["content"] for message in messages)
    mark = next((each for each in _NONCHARACTERS if each not in said), "".join(_NONCHARACTERS))
    defused = [{**m, "content": _defuse(vocabulary, m["content"], mark)} for m in messages]
    text = template.render(defused, think)
    if begin_thought and not text.rstrip().endswith(THINK_OPEN):
        text += f"{THINK_OPEN}\n"

    # Each stretch between the template's control tokens is tokenised whole.
    controls = _controls(vocabulary, text)
    last_message = text.rfind(defused[-1]["content"].strip())
    tokens: list[int] = []
    opening = offset = 0
    for stretch in re.split(f"({_any_of(controls)})", text):
        if offset <= last_message:
            opening = len(tokens)
        offset += len(stretch)
        if stretch in controls:
            tokens.append(controls[stretch])
        else:
            swallowed = tokens and vocabulary.swallows_space(tokens[-1])
            stretch = stretch.lstrip(" \t\n\r\v\f") if swallowed else stretch
            tokens += vocabulary.tokenize(stretch.replace(mark, ""))

    begun = text.rstrip().endswith(THINK_OPEN)
    thinking: Thinking = "begun" if begun else "allowed" if think else "off"
    return replace(Prompt.of(_with_bos(vocabulary, tokens), opening), raw=False, thinking=thinking)


def _controls(vocabulary: Vocabulary, text: str) -> dict[str, int]:
    found = filter(vocabulary.is_control, set(vocabulary.tokenize(text, control=True)))
    return {spelling: token for token in found if (spelling := vocabulary.piece(token))}


def _any_of(spellings: dict[str, int]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"


def _defuse(vocabulary: Vocabulary, text: str, mark: str) -> str:
    """Put `mark` inside each spelling of a control token, so that it matches nothing."""
    spelled = f"(?={_any_of(_controls(vocabulary, text))})."
    return re.sub(spelled, lambda first: first[0] + mark, text, flags=re.DOTALL)


def _with_bos(vocabulary: Vocabulary, tokens: list[int]) -> list[int]:
    if vocabulary.wants_bos and tokens[:1] != [vocabulary.bos]:
        return [vocabulary.bos, *tokens]
    return tokens
