"""Text or messages in, a prompt's tokens out."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

from dial import files
from dial.errors import ContextFull, InputError
from dial.llama.vocabulary import Vocabulary
from dial.models.packaging import Packaging
from dial.text.chat_tokens import ChatTokenizer, ToolTokenizer
from dial.text.markers import marker_tokens
from dial.text.messages import Message, checked_messages
from dial.text.prompt import AnswerStart, Prompt
from dial.text.reasoning import format_of
from dial.text.tools import ToolUse

_SAMPLE_CHARACTERS = 2**19  # tokenising more takes seconds


class Prompter:
    """Builds one model's prompts, and checks that they fit its context.

    `context` is the length in force, and `trained` is the length that the model was trained for.
    """

    def __init__(
        self,
        name: str,
        vocabulary: Vocabulary,
        template: str | None,
        context: int,
        trained: int,
        packaging: Packaging,
    ) -> None:
        self._trained = trained
        self._name = name
        self._vocabulary = vocabulary
        self._template = template
        self._context = context
        self._packaging = packaging

    def prompt(
        self,
        content: str | Sequence[Message],
        *,
        system: str | None = None,
        raw: bool = False,
        think: bool = False,
        prefill: str | None = None,
        heal: bool = True,
        tool_use: ToolUse | None = None,
    ) -> Prompt:
        """Tokenise text or a conversation, through the chat template unless `raw` or there is none.

        With `heal`, a space that ends a raw prompt is held back, for the first token to begin with.
        """
        messages = _conversation(content, system)
        files.checked_text(messages[-1]["content"], "the prompt")
        self.check_rough_length(
            "".join(message["content"] for message in messages) + (prefill or "")
        )
        if self._template and not raw:
            if self._packaging.system and messages[0]["role"] != "system":
                messages = [{"role": "system", "content": self._packaging.system}, *messages]
            prompt = self._templated(messages, think, prefill or None, tool_use)
        elif self._packaging.has_template and not raw:
            raise InputError(
                f"{self._name} has its chat template only in Ollama's own language. Give a Jinja "
                "one with `chat_template`, or use this model's GGUF file from huggingface.co, or "
                "`raw`."
            )
        elif isinstance(content, str) and system is None and not tool_use:
            prompt = self._raw(content, prefill or None, heal)
        else:
            why = "`raw` uses none" if raw else f"{self._name} has none; `chat_template` gives one"
            what = "giving `tools`" if tool_use else "a system message or a conversation"
            raise InputError(f"{what} needs a chat template, and {why}.")
        if not prompt.tokens:
            raise InputError("the prompt is empty.")
        self.check_fits(len(prompt.tokens))
        return prompt

    def check_fits(self, tokens: int, what: str = "the prompt has", spare: int = 0) -> None:
        """Refuse so many tokens if they leave no room for an answer. `what` opens the message."""
        if tokens >= self._context + spare:
            advice = "use a model with a longer context"
            if tokens < self._trained + spare:
                advice = f"raise `ctx`, which this model allows up to {self._trained:,}"
            raise ContextFull(
                f"{what} {tokens:,} tokens, and the context of {self._context:,} must hold the "
                f"answer too. Shorten it, or {advice}."
            )

    def check_rough_length(self, text: str) -> None:
        """Refuse a text whose start alone overfills the context, without tokenising the rest."""
        if len(text) > _SAMPLE_CHARACTERS:
            sampled = len(self._vocabulary.tokenize(text[:_SAMPLE_CHARACTERS]))
            if sampled > self._context:
                self.check_fits(sampled * len(text) // _SAMPLE_CHARACTERS, "the prompt has about")

    def _templated(
        self, messages: list[Message], think: bool, prefill: str | None, use: ToolUse | None
    ) -> Prompt:
        """Tokenise a conversation through the chat template."""
        if use and use.tools and prefill:
            raise InputError("`prefill` cannot go with `tools`, since the answer may be a call.")
        # A tokenizer has state, so a copy is used: a server may tokenise on many threads.
        if use or any("tool_calls" in message for message in messages):
            return copy(self._tool_chat).prompt_with(use or ToolUse(), messages, think, prefill)
        chat = copy(self._chat)
        prompt = chat.prompt(messages, think, prefill)
        self._chat = chat
        return prompt

    @cached_property
    def _tool_chat(self) -> ToolTokenizer:
        return ToolTokenizer(self._vocabulary, self._template or "")

    @cached_property
    def _chat(self) -> ChatTokenizer:
        return ChatTokenizer(self._vocabulary, self._template or "")

    @property
    def reasoning_name(self) -> str | None:
        """The name of the reasoning format that the chat template uses, if any."""
        template = self._chat.template
        return template.format.name if self._template and template.knows_reasoning else None

    @property
    def can_reason(self) -> bool:
        """Whether the chat template or the vocabulary shows any sign of reasoning."""
        format = format_of(self._template or "")
        if not self._template or not format.opens:
            return False
        if format.signature or format.opens[0] in self._template:
            return True
        return len(marker_tokens(self._vocabulary, format.opens[0])) == 1

    def will_reason(self, think: bool) -> bool:
        return bool(self._template) and self._chat.template.will_reason(think)

    def _raw(self, text: str, prefill: str | None, heal: bool) -> Prompt:
        text += prefill or ""
        space = heal and text.endswith(" ") and len(text) > 1
        if space:
            text = text[:-1]
            if prefill:
                prefill = prefill[:-1]
        tokens = self._vocabulary.with_bos(self._vocabulary.tokenize(text, control=True))
        return replace(Prompt.of(tokens), lead=AnswerStart(prefill=prefill, space=space))


def _conversation(content: str | Sequence[Message], system: str | None) -> list[Message]:
    """The checked messages, with `system` put first."""
    if isinstance(content, str):
        content = [{"role": "user", "content": content}]
    messages = checked_messages(content)
    if "tool_calls" in messages[-1]:
        raise InputError(
            "the messages end with a call that has no result. Add a message with the role tool, "
            "or use `gold` assistant if the call is the right answer."
        )
    if messages[-1]["role"] == "assistant":
        raise InputError(
            "the messages end with the assistant's. Give it as `prefill` if the model should go on "
            "from it, or use `gold` assistant if it is the right answer."
        )
    if system is not None and messages[0]["role"] == "system":
        raise InputError('there is both "system" and a system message; give one.')
    return messages if system is None else [{"role": "system", "content": system}, *messages]
