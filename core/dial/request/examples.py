"""Worked examples, which a model is shown as earlier turns of the conversation."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from dial.errors import InputError
from dial.jsonio import Json
from dial.request import filling
from dial.request.prompt_template import value_of
from dial.text.messages import Message


class Example(NamedTuple):
    prompt: str | tuple[tuple[str, str], ...]
    """Its text, or for a template of several fields, each field's name and text."""
    answer: str

    def values(self, template: str | None) -> Json:
        """What it has to fill this template with."""
        if isinstance(self.prompt, str):
            return {filling.fields_of(template or "{text}")[0]: self.prompt}
        return dict(self.prompt)

    def fills(self, template: str | None) -> bool:
        values = self.values(template)
        names = filling.fields_of(template or "{text}")
        return all(value_of(name, values) is not None for name in names)

    def question(self, template: str | None, labels: Sequence[str]) -> str:
        if not self.fills(template):
            raise InputError(
                "the examples were made for another template, and do not have this one's fields. "
                "Give `examples` that do, or `shots` 0."
            )
        return filling.filled(template or "{text}", self.values(template), labels)

    @property
    def digest(self) -> bytes:
        texts = [self.prompt] if isinstance(self.prompt, str) else dict(self.prompt).values()
        return hashlib.blake2b("\0".join(texts).encode(errors="replace"), digest_size=8).digest()

    def to_json(self) -> Json:
        prompt = self.prompt if isinstance(self.prompt, str) else dict(self.prompt)
        return {"prompt": prompt, "answer": self.answer}


def checked(value: object, name: str) -> tuple[Example, ...]:
    """Check a list of examples, each of which may be in the form that `to_json` gives."""
    if not isinstance(value, list | tuple):
        raise InputError(f"{name} must be a list, not {value!r}.")
    return tuple(each if isinstance(each, Example) else _from_json(each) for each in value)


def _from_json(body: object) -> Example:
    if isinstance(body, Mapping) and body.keys() == {"prompt", "answer"}:
        prompt = body["prompt"]
        texts = list(prompt.values()) if isinstance(prompt, Mapping) else [prompt]
        if all(isinstance(each, str) for each in (*texts, body["answer"])):
            pairs = tuple(prompt.items()) if isinstance(prompt, Mapping) else prompt
            return Example(pairs, body["answer"])
    raise InputError(f'an example needs a "prompt" and an "answer", both text, not {body!r}.')


def in_drawing_order(examples: Iterable[Example]) -> list[Example]:
    """Sort examples so that any number from the top are spread evenly over the answers.

    Each answer gets a turn before any has another. A hash of the text decides the rest, so adding
    an example seldom changes those at the top.
    """
    turns: Counter[str] = Counter()
    ranked = []
    for example in sorted(examples, key=lambda each: each.digest):
        turns[example.answer] += 1
        ranked.append((turns[example.answer], example))
    return [example for _, example in sorted(ranked, key=lambda pair: pair[0])]


@lru_cache(maxsize=64)
def drawn(examples: tuple[Example, ...], shots: int | None) -> tuple[Example, ...]:
    """So many of the examples, or with no number, all of them in their own order."""
    if shots is None:
        return examples
    if shots > len(examples):
        raise InputError(f"`shots` asks for {shots:,} examples, and there are {len(examples):,}.")
    return tuple(in_drawing_order(examples)[:shots])


def as_messages(turns: Sequence[tuple[str, str]]) -> list[Message]:
    messages: list[Message] = []
    for question, answer in turns:
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": answer})
    return messages


def as_turns(turns: Sequence[tuple[str, str]], prompt: str | Sequence[Message]) -> list[Message]:
    """Put questions and answers before a prompt, but after its system message."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    start = 1 if messages[0]["role"] == "system" else 0
    return [*messages[:start], *as_messages(turns), *messages[start:]]


def as_paragraphs(turns: Sequence[tuple[str, str]], prompt: str) -> str:
    """Put questions and answers before a raw prompt, with a paragraph for each pair.

    An answer goes on a line of its own, unless its question ends with a colon or a space.
    """
    paragraphs = []
    for question, answer in turns:
        space = " " if question.endswith(":") else ""
        paragraphs.append(_ready_for_answer(question) + space + answer)
    return "\n\n".join([*paragraphs, _ready_for_answer(prompt)])


def _ready_for_answer(question: str) -> str:
    return question if question.endswith((":", " ", "\n")) else f"{question}\n"
