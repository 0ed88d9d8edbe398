"""A conversation as tokens. Only the template makes special tokens: a message's text stays text."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from dial.errors import InputError
from dial.jsonio import Json
from dial.llama.vocabulary import Vocabulary
from dial.text.chat_template import ChatTemplate
from dial.text.messages import Message
from dial.text.prompt import Prompt
from dial.text.tool_turns import TOOL_TAGS, Layout, layouts_of
from dial.text.tools import ToolUse

_NONCHARACTERS = [chr(code) for code in range(0xFDD0, 0xFDF0)]


@dataclass(frozen=True)
class _Tokenised:
    """A rendered conversation, up to one of its special tokens."""

    text: str = ""
    tokens: tuple[int, ...] = ()


class ChatTokenizer:
    """Applies a chat template to messages, and tokenises the result.

    A message that spells out a special token, such as <|im_end|>, is escaped: a mark (a Unicode
    noncharacter) goes inside the spelling, and comes out again once the real ones have been found.
    The last conversation is remembered, so that a chat's turn tokenises only what is new.
    """

    def __init__(self, vocabulary: Vocabulary, source: str) -> None:
        ids = vocabulary.bos, vocabulary.eos
        bos, eos = (vocabulary.piece(token) if token >= 0 else "" for token in ids)
        self.template = ChatTemplate(source, bos, eos)
        self._vocabulary = vocabulary
        self._template_text = " ".join([source, *self.template.format.markers])
        self._mark = ""
        self._escaped: dict[str, str] = {}
        self._last = _Tokenised()
        self._last_messages: tuple[Sequence[Message], list[Message]] = [], []
        """The messages of the last conversation, as they were given and as they were escaped."""

    def prompt(self, messages: Sequence[Message], think: bool, prefill: str | None) -> Prompt:
        escaped = self._escape_new(messages, prefill or "")
        self._last_messages = messages, escaped
        return self._prompt(escaped, [], think, prefill)

    def _escape_new(self, messages: Sequence[Message], prefill: str) -> list[Message]:
        """Escape messages. If they go on from the last conversation, only the new ones need it."""
        earlier, escaped = self._last_messages
        if earlier and messages[: len(earlier)] == earlier:
            mark = self._mark
            new, _ = self._escape_all(messages[len(earlier) :], [], prefill)
            if self._mark == mark:
                return escaped + new
        return self._escape_all(messages, [], prefill)[0]

    def _prompt(
        self, messages: Sequence[Message], tools: Sequence[Json], think: bool, prefill: str | None
    ) -> Prompt:
        """Render messages and tools that are already escaped, and tokenise the text."""
        *earlier, last = self.template.adapt(messages)
        # Two marks after the last message's text show where that ends in the template's output.
        flag = 2 * self._mark
        content = last["content"].rstrip()
        flagged = {**last, "content": content + flag + last["content"][len(content) :]}
        rendered = self.template.render([*earlier, flagged], think, tools)
        rendered = rendered.replace(_as_code(self._mark), self._mark)
        before, _, ending = rendered.rpartition(flag)
        text = before + ending
        lead = self.template.answer_start(ending, think)
        begins = text.rfind(content.lstrip())
        if prefill:
            lead = replace(lead, prefill=prefill.removesuffix(" "), space=prefill.endswith(" "))
            if not lead.may_reason:
                text += self._escape(prefill.removesuffix(" "))
        tokens, opening, closing = self._tokenise(text, begins, len(before))
        prompt = Prompt.of(self._vocabulary.with_bos(tokens), opening)
        added = len(prompt.tokens) - len(tokens)
        return replace(prompt, lead=lead, landmarks=(opening + added, closing + added))

    def _escape_all(
        self, messages: Sequence[Message], tools: Sequence[Json], prefill: str
    ) -> tuple[list[Message], list[Json]]:
        """Choose a mark that occurs in none of these, and escape every text in them with it."""
        given = [list(map(self.template.without_reasoning, messages)), tools]
        texts: list[str] = []
        _with_texts(given, texts.append)
        all_text = "".join(texts) + prefill
        unused = (m for m in _NONCHARACTERS if m not in all_text and _as_code(m) not in all_text)
        mark = next(unused, "".join(_NONCHARACTERS))
        if mark != self._mark:
            self._mark = mark
            self._escaped = {}
            self._last = _Tokenised()
        known = self._escaped
        self._escaped = {text: known.get(text) or self._escape(text) for text in set(texts)}
        escaped_messages, escaped_tools = _with_texts(given, self._escaped.get)
        return escaped_messages, escaped_tools

    def _escape(self, text: str) -> str:
        """Put the mark inside each spelling of a special token, so that it matches nothing."""
        spelled = f"(?={_any_of(self._specials_in(text))})."
        return re.sub(spelled, lambda first: first[0] + self._mark, text, flags=re.DOTALL)

    def _tokenise(self, text: str, begins: int, ends: int) -> tuple[list[int], int, int]:
        """Tokenise a rendered conversation whose last message is `text[begins:ends]`.

        Each stretch between the template's special tokens is tokenised whole. Returns the tokens,
        and the positions among them at which the last message's stretch begins and ends.
        """
        known = self._last
        if len(known.text) > min(begins, ends) or not text.startswith(known.text):
            known = _Tokenised()
        tokens = list(known.tokens)
        offset = len(known.text)
        specials = self._specials_in(text[offset:])
        opening = opening_ends = closing = 0
        for stretch in re.split(f"({_any_of(specials)})", text[offset:]):
            if offset <= begins:
                opening = len(tokens)
                opening_ends = offset
            if stretch in specials:
                tokens.append(specials[stretch])
            else:
                tokens += self._tokenise_plain(stretch, tokens)
            if offset < ends:
                closing = len(tokens)
            offset += len(stretch)
        if opening and self._is_special(tokens[opening - 1]):
            self._last = _Tokenised(text[:opening_ends], tuple(tokens[:opening]))
        return tokens, opening, closing

    def _tokenise_plain(self, stretch: str, before: list[int]) -> list[int]:
        vocabulary = self._vocabulary
        if before and vocabulary.swallows_space(before[-1]):
            stretch = stretch.lstrip(" \t\n\r\v\f")
        tokens = vocabulary.tokenize(stretch.replace(self._mark, ""))
        if self._mark in stretch and any(map(self._is_special, set(tokens))):
            # llama.cpp always finds a user-defined token, unless its spelling is split.
            first, *rest = stretch.split(self._mark)
            tokens = vocabulary.tokenize(first)
            for piece in rest:
                tokens += vocabulary.continuation(piece)
        return tokens

    def _specials_in(self, text: str) -> dict[str, int]:
        vocabulary = self._vocabulary
        found = filter(self._is_special, set(vocabulary.tokenize(text, control=True)))
        return {spelling: token for token in found if (spelling := vocabulary.piece(token))}

    def _is_special(self, token: int) -> bool:
        """A control token, or an added one that the template or the reasoning uses as a tag."""
        vocabulary = self._vocabulary
        if not vocabulary.is_added(token):
            return vocabulary.is_control(token)
        piece = vocabulary.piece(token)
        return len(piece) > 2 and piece[0] in "<[" and piece in self._template_text


class ToolTokenizer(ChatTokenizer):
    """A `ChatTokenizer` for conversations with tools, where a call's markers are special too."""

    def __init__(self, vocabulary: Vocabulary, source: str) -> None:
        super().__init__(vocabulary, source)
        self._layouts = layouts_of(self.template, source)
        self._template_text += " ".join(TOOL_TAGS)

    def prompt_with(
        self, use: ToolUse, messages: Sequence[Message], think: bool, prefill: str | None
    ) -> Prompt:
        """Tokenise a conversation in the first layout that the template does not refuse."""
        definitions = [json.loads(tool.definition) for tool in use.tools]
        messages, tools = self._escape_all(messages, definitions, prefill or "")

        def laid_out(layout: Layout) -> Prompt:
            turns = layout.arranged(messages, tools, use.required)
            prompt = self._prompt(turns, tools if layout.shows_tools else [], think, prefill)
            tool_use = replace(use, format=layout.format)
            return replace(prompt, lead=replace(prompt.lead, tool_use=tool_use))

        *preferred, plain = self._layouts
        for layout in preferred:
            with suppress(InputError):  # Llama's template, say, refuses two calls in one turn
                return laid_out(layout)
        return laid_out(plain)


def _with_texts(value: Any, change: Callable[[str], object]) -> Any:
    """A copy of a JSON value, with `change` applied to each text in it, its keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(str(key)): _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(item, change) for item in value]
    return value


def _as_code(mark: str) -> str:
    """A mark as a template writes it when it prints an object as Python, or as ASCII JSON."""
    return ascii(mark).strip("'")


def _any_of(spellings: dict[str, int]) -> str:
    """A pattern for any of these spellings, longest first. With none, it matches nothing."""
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
