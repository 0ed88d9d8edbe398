"""Text or messages in, a prompt's tokens out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dial.errors import ContextFull, InputError
from dial.llama.vocabulary import Vocabulary
from dial.text.chat_template import ChatTemplate
from dial.text.messages import Message, checked_messages
from dial.text.prompt import Lead, Prompt
from dial.text.reasoning import THINK

_SAMPLE = 2**19  # characters; tokenising more takes seconds
_NONCHARACTERS = [chr(code) for code in range(0xFDD0, 0xFDF0)]


@dataclass(frozen=True)
class _Tokenised:
    """A rendered conversation, up to one of its control tokens."""

    text: str = ""
    tokens: tuple[int, ...] = ()


class Prompter:
    """It remembers the last conversation, so that a chat's turn tokenises only what is new."""

    def __init__(
        self, name: str, vocabulary: Vocabulary, template: str | None, context: int, trained: int
    ) -> None:
        """`context` is the limit in force, and `trained` the model's own."""
        self._trained = trained
        self._name = name
        self._vocabulary = vocabulary
        self._source = template
        self._context = context
        self._mark = ""
        self._defused: dict[str, str] = {}
        self._last = _Tokenised()

    def prompt(
        self,
        content: str | Sequence[Message],
        *,
        system: str | None = None,
        raw: bool = False,
        think: bool = False,
        prefill: str | None = None,
        heal: bool = True,
    ) -> Prompt:
        """A model with no chat template always reads raw."""
        for name, text in (("system", system), ("prefill", prefill)):
            if not isinstance(text, str | None):
                raise InputError(f"{name} must be text, not {text!r}.")
        messages = _conversation(content, system)
        self.refuse_if_vast("".join(message["content"] for message in messages) + (prefill or ""))
        if self._source and not raw:
            prompt = self._chat(messages, think, prefill or None)
        elif isinstance(content, str) and system is None:
            prompt = self._raw(content, prefill or None, heal)
        else:
            why = "--raw uses none" if raw else f"{self._name} has none; --chat-template gives one"
            raise InputError(
                f"a system message or a conversation needs a chat template, and {why}."
            )
        if not prompt.tokens:
            raise InputError("the prompt is empty.")
        self.check_fits(len(prompt.tokens))
        return prompt

    def check_fits(self, tokens: int, what: str = "the prompt has", spare: int = 0) -> None:
        if tokens >= self._context + spare:
            advice = "use a model with a longer context"
            if tokens < self._trained + spare:
                advice = f"raise --ctx, which this model allows up to {self._trained:,}"
            raise ContextFull(
                f"{what} {tokens:,} tokens, and the context of {self._context:,} must hold the "
                f"answer too. Shorten it, or {advice}."
            )

    def refuse_if_vast(self, text: str) -> None:
        if len(text) > _SAMPLE:
            start = len(self._vocabulary.tokenize(text[:_SAMPLE]))
            if start > self._context:
                self.check_fits(start * len(text) // _SAMPLE, "the prompt has about")

    @cached_property
    def _template(self) -> ChatTemplate:
        ids = self._vocabulary.bos, self._vocabulary.eos
        bos, eos = (self._vocabulary.piece(token) if token >= 0 else "" for token in ids)
        return ChatTemplate(self._source or "", bos, eos)

    def _raw(self, text: str, prefill: str | None, heal: bool) -> Prompt:
        text += prefill or ""
        space = heal and text.endswith(" ") and len(text) > 1
        if space:
            text, prefill = text[:-1], prefill and prefill[:-1]
        tokens = self._with_bos(self._vocabulary.tokenize(text, control=True))
        return replace(Prompt.of(tokens), lead=Lead(prefill=prefill, space=space))

    def _chat(self, messages: Sequence[Message], think: bool, prefill: str | None) -> Prompt:
        messages = self._defuse(self._template.arranged(messages), prefill or "")
        text, last = self._template.render(messages, think), messages[-1]["content"].strip()
        last_message = text.rfind(last)
        lead = self._lead(text[last_message + len(last) :], think)
        if prefill:
            lead = replace(lead, prefill=prefill.removesuffix(" "), space=prefill.endswith(" "))
            text += "" if lead.reasons else self._marked(prefill.removesuffix(" "))
        tokens, opening = self._tokenise(text, last_message)
        return replace(Prompt.of(self._with_bos(tokens), opening), lead=lead)

    def _lead(self, ending: str, think: bool) -> Lead:
        """What the model will begin with, given how the template ends."""
        ending = ending.rstrip()
        if ending.endswith(THINK.opens):
            return Lead(THINK, reasons=True, part="thought")
        mentioned = any(marker in (self._source or "") for marker in THINK.markers)
        return Lead(THINK, reasons=(think or mentioned) and THINK.closes[0] not in ending)

    def _defuse(self, messages: Sequence[Message], prefill: str) -> list[Message]:
        """Only the template makes control tokens: a spelling of one in a message stays text.

        A mark goes inside each such spelling, so that it matches nothing.
        """
        contents = [message["content"] for message in messages]
        said = "".join(contents) + prefill
        mark = next((each for each in _NONCHARACTERS if each not in said), "".join(_NONCHARACTERS))
        if mark != self._mark:
            self._mark, self._defused, self._last = mark, {}, _Tokenised()
        self._defused = {text: self._defused.get(text) or self._marked(text) for text in contents}
        return [{**message, "content": self._defused[message["content"]]} for message in messages]

    def _marked(self, text: str) -> str:
        spelled = f"(?={_any_of(self._controls(text))})."
        return re.sub(spelled, lambda first: first[0] + self._mark, text, flags=re.DOTALL)

    def _tokenise(self, text: str, last_message: int) -> tuple[list[int], int]:
        """The tokens, and how many come before the stretch that holds `last_message`.

        Each stretch between the template's control tokens is tokenised whole.
        """
        vocabulary, known = self._vocabulary, self._last
        if len(known.text) > last_message or not text.startswith(known.text):
            known = _Tokenised()
        tokens, offset = list(known.tokens), len(known.text)
        controls = self._controls(text[offset:])
        opening = opening_ends = 0
        for stretch in re.split(f"({_any_of(controls)})", text[offset:]):
            if offset <= last_message:
                opening, opening_ends = len(tokens), offset
            offset += len(stretch)
            if stretch in controls:
                tokens.append(controls[stretch])
            else:
                swallowed = tokens and vocabulary.swallows_space(tokens[-1])
                stretch = stretch.lstrip(" \t\n\r\v\f") if swallowed else stretch
                tokens += vocabulary.tokenize(stretch.replace(self._mark, ""))
        if opening and vocabulary.is_control(tokens[opening - 1]):
            self._last = _Tokenised(text[:opening_ends], tuple(tokens[:opening]))
        return tokens, opening

    def _controls(self, text: str) -> dict[str, int]:
        vocabulary = self._vocabulary
        found = filter(vocabulary.is_control, set(vocabulary.tokenize(text, control=True)))
        return {spelling: token for token in found if (spelling := vocabulary.piece(token))}

    def _with_bos(self, tokens: list[int]) -> list[int]:
        if self._vocabulary.wants_bos and tokens[:1] != [self._vocabulary.bos]:
            return [self._vocabulary.bos, *tokens]
        return tokens


def _conversation(content: str | Sequence[Message], system: str | None) -> list[Message]:
    messages = checked_messages(
        [{"role": "user", "content": content}] if isinstance(content, str) else content
    )
    if messages[-1]["role"] == "assistant":
        raise InputError(
            "the messages end with the assistant's. Give it as `prefill` if the model should go on "
            "from it, or use --gold assistant if it is the right answer."
        )
    if system is not None and messages[0]["role"] == "system":
        raise InputError('there is both "system" and a system message; give one.')
    return messages if system is None else [{"role": "system", "content": system}, *messages]


def _any_of(spellings: dict[str, int]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
