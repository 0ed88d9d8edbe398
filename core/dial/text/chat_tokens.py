"""A conversation as tokens. Only the template makes special tokens: a message's text stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dial.llama.vocabulary import Vocabulary
from dial.text.chat_template import ChatTemplate
from dial.text.messages import Message
from dial.text.prompt import Prompt

_NONCHARACTERS = [chr(code) for code in range(0xFDD0, 0xFDF0)]


@dataclass(frozen=True)
class _Tokenised:
    """A rendered conversation, up to one of its special tokens."""

    text: str = ""
    tokens: tuple[int, ...] = ()


class ChatTokenizer:
    """It remembers the last conversation, so that a chat's turn tokenises only what is new."""

    def __init__(self, vocabulary: Vocabulary, source: str) -> None:
        ids = vocabulary.bos, vocabulary.eos
        bos, eos = (vocabulary.piece(token) if token >= 0 else "" for token in ids)
        self.template = ChatTemplate(source, bos, eos)
        self._vocabulary = vocabulary
        self._structure = " ".join([source, *self.template.format.markers])
        self._mark = ""
        self._defused: dict[str, str] = {}
        self._last = _Tokenised()

    def prompt(self, messages: Sequence[Message], think: bool, prefill: str | None) -> Prompt:
        *earlier, last = self._defuse(self.template.arranged(messages), prefill or "")
        said = last["content"].rstrip()
        flagged = {**last, "content": said + self._mark + last["content"][len(said) :]}
        before, _, ending = self.template.render([*earlier, flagged], think).rpartition(self._mark)
        text, lead = before + ending, self.template.lead(ending, think)
        begins = text.rfind(said.lstrip())
        if prefill:
            lead = replace(lead, prefill=prefill.removesuffix(" "), space=prefill.endswith(" "))
            text += "" if lead.reasons else self._marked(prefill.removesuffix(" "))
        tokens, opening, closing = self._tokenise(text, begins, len(before))
        prompt = Prompt.of(self._vocabulary.with_bos(tokens), opening)
        added = len(prompt.tokens) - len(tokens)
        return replace(prompt, lead=lead, landmarks=(opening + added, closing + added))

    def _defuse(self, messages: Sequence[Message], prefill: str) -> list[Message]:
        """Put a mark inside each spelling of a special token, so that it matches nothing."""
        contents = [message["content"] for message in messages]
        said = "".join(contents) + prefill
        mark = next((each for each in _NONCHARACTERS if each not in said), "".join(_NONCHARACTERS))
        if mark != self._mark:
            self._mark, self._defused, self._last = mark, {}, _Tokenised()
        self._defused = {text: self._defused.get(text) or self._marked(text) for text in contents}
        return [{**message, "content": self._defused[message["content"]]} for message in messages]

    def _marked(self, text: str) -> str:
        spelled = f"(?={_any_of(self._specials(text))})."
        return re.sub(spelled, lambda first: first[0] + self._mark, text, flags=re.DOTALL)

    def _tokenise(self, text: str, begins: int, ends: int) -> tuple[list[int], int, int]:
        """The tokens, and how many there are before and after the last message's stretch.

        Each stretch between the template's special tokens is tokenised whole.
        """
        known = self._last
        if len(known.text) > min(begins, ends) or not text.startswith(known.text):
            known = _Tokenised()
        tokens, offset = list(known.tokens), len(known.text)
        specials = self._specials(text[offset:])
        opening = opening_ends = closing = 0
        for stretch in re.split(f"({_any_of(specials)})", text[offset:]):
            if offset <= begins:
                opening, opening_ends = len(tokens), offset
            tokens += [specials[stretch]] if stretch in specials else self._plain(stretch, tokens)
            if offset < ends:
                closing = len(tokens)
            offset += len(stretch)
        if opening and self._is_special(tokens[opening - 1]):
            self._last = _Tokenised(text[:opening_ends], tuple(tokens[:opening]))
        return tokens, opening, closing

    def _plain(self, stretch: str, before: list[int]) -> list[int]:
        vocabulary = self._vocabulary
        if before and vocabulary.swallows_space(before[-1]):
            stretch = stretch.lstrip(" \t\n\r\v\f")
        tokens = vocabulary.tokenize(stretch.replace(self._mark, ""))
        if self._mark in stretch and any(map(self._is_special, set(tokens))):
            # llama.cpp always finds a user-defined token, unless its spelling is split.
            first, *rest = stretch.split(self._mark)
            return vocabulary.tokenize(first) + [
                t for each in rest for t in vocabulary.continuation(each)
            ]
        return tokens

    def _specials(self, text: str) -> dict[str, int]:
        vocabulary = self._vocabulary
        found = filter(self._is_special, set(vocabulary.tokenize(text, control=True)))
        return {spelling: token for token in found if (spelling := vocabulary.piece(token))}

    def _is_special(self, token: int) -> bool:
        """A control token, or an added one that the template or the reasoning uses as a tag."""
        vocabulary = self._vocabulary
        if not vocabulary.is_added(token):
            return vocabulary.is_control(token)
        piece = vocabulary.piece(token)
        return len(piece) > 2 and piece[0] in "<[" and piece in self._structure


def _any_of(spellings: dict[str, int]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
