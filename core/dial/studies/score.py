"""How likely a given text is, token by token."""

from __future__ import annotations

import itertools
import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dial.engine.prompt import Prompt, check_fits, refuse_if_vast
from dial.engine.row import Row
from dial.engine.text import TextStream
from dial.errors import InputError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler

if TYPE_CHECKING:
    from dial.engine.model import Model


@dataclass(frozen=True, slots=True)
class Scored:
    id: int
    piece: str
    text: str
    logprob: float
    p: float
    cut_by: str | None
    expected: str
    """The model's favourite at this place."""
    p_expected: float

    @property
    def surprise(self) -> float:
        return abs(self.logprob) / math.log(2)

    def to_json(self) -> Json:
        return {
            "id": self.id,
            "piece": self.piece,
            "p_model": math.exp(self.logprob),
            "p": self.p,
            "cut_by": self.cut_by,
            "expected": {"piece": self.expected, "p_model": self.p_expected},
        }


@dataclass(frozen=True)
class Score:
    text: str
    tokens: list[Scored]

    @property
    def logprob(self) -> float:
        return sum(token.logprob for token in self.tokens)

    @property
    def perplexity(self) -> float:
        nats = -self.logprob / len(self.tokens)
        return math.exp(nats) if nats < 700 else math.inf

    def to_json(self) -> Json:
        return {
            "text": self.text,
            "logprob": self.logprob,
            "perplexity": self.perplexity,
            "tokens": [token.to_json() for token in self.tokens],
        }


class Scoring:
    """After a chat prompt, the text is the whole reply, and an end token is scored too.

    With no prompt, the text starts a document.
    """

    def __init__(self, model: Model, text: str, prompt: Prompt | None) -> None:
        refuse_if_vast(model.vocabulary, text, model.context)
        self._model = model
        self._prompt = prompt or Prompt.of([model.vocabulary.document_start])
        continues = prompt and prompt.raw
        self._ids = (model.vocabulary.continuation if continues else model.vocabulary.tokenize)(
            text
        )
        self.text = text
        self.total = len(self._ids) + (not self._prompt.raw)
        if not self._ids:
            raise InputError("the text to score is empty.")
        size = len(self._prompt.tokens) + self.total
        if size > model.context + 1:  # the last token is never read
            check_fits(size, model.context, "the text and its prompt have")

    def tokens(self, sampler: Sampler) -> Iterator[Scored]:
        model, prompt = self._model, self._prompt
        text = Prompt.of([*self._ids[: self.total - 1], 0])  # a prompt's last token is no block's
        last = model.tree.root.reading(prompt).reading(text).parent
        wanted = list(itertools.takewhile(lambda p: p.length >= len(prompt.tokens), last.lineage()))
        rows = (logits for _, logits in model.tree.logits(reversed(wanted)))
        history, stream = array("i", prompt.tokens), TextStream((), "off")
        for token, logits in itertools.zip_longest(self._ids, rows):
            if token is None:
                token = max(model.vocabulary.ends, key=lambda end: logits[end])
            _, said = stream.feed(model.vocabulary.spelling(token))
            yield self._scored(Row(logits, model.vocabulary), token, said, sampler, history)
            history.append(token)

    def _scored(
        self, row: Row, token: int, text: str, sampler: Sampler, history: array[int]
    ) -> Scored:
        vocabulary = self._model.vocabulary
        p, cut_by = 0.0, None
        for coin, chance in sampler.coins:
            odds = sampler.distribution(row.logits, history=history, coin=coin, lexicon=vocabulary)
            p += chance * float(odds.p([token])[0])
            cut_by = cut_by or odds.cut_by(token)
        favourite = int(row.logits.argmax())
        return Scored(
            id=token,
            piece=vocabulary.piece(token),
            text=text,
            logprob=row.log_p(token),
            p=p,
            cut_by=None if p else cut_by,
            expected=vocabulary.piece(favourite),
            p_expected=math.exp(row.log_p(favourite)),
        )
