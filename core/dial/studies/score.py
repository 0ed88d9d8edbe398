"""How likely a given text is, token by token."""

import itertools
import math
from array import array
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from dial import jsonio
from dial.engine.engine import Engine
from dial.engine.row import LogitsRow
from dial.engine.run import Run
from dial.engine.scoring import prefixes_up_to, score_token
from dial.errors import InputError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler
from dial.text.prompt import Prompt
from dial.text.stream import TextStream


@dataclass(frozen=True, slots=True)
class ScoredToken:
    """One token of a scored text."""

    id: int
    piece: str
    text: str
    logprob: float
    """The natural log of the model's own probability."""
    p: float
    """Its probability under the sampler."""
    cut_by: str | None
    """The sampler's stage that ruled it out, if one did."""
    expected: str
    """The model's likeliest token at this position."""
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
    tokens: list[ScoredToken]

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


@dataclass(frozen=True)
class ScoreReport:
    texts: list[Score]
    sampler: Sampler
    reasoning: str = ""
    """What a reasoning model thought first."""

    def to_json(self) -> Json:
        texts = jsonio.finite([each.to_json() for each in self.texts])
        return {"texts": texts, **({"reasoning": self.reasoning} if self.reasoning else {})}


class Scoring:
    """The study that scores texts.

    After a chat prompt, a text is the whole reply, and an end token is scored too. After a raw
    prompt it is a continuation, and with no `run` it starts a document.
    """

    def __init__(
        self, engine: Engine, texts: Sequence[str], run: Run | None, sampler: Sampler
    ) -> None:
        self._tree, self._prompter = engine.tree, engine.prompter
        self._vocabulary = engine.info.vocabulary
        engine.check_sampler(sampler)
        if run:
            start = engine.at_answer(run)
            self._prompt = replace(start.run.prompt, tokens=tuple(start.history))
            reasoning = start.stream.reasoning.strip()
        else:
            self._prompt = Prompt.of([self._vocabulary.document_start])
            reasoning = ""
        self._continues = run is not None and self._prompt.raw
        self._needs_space = self._prompt.lead.space
        """Whether token healing took a space off the prompt, for the text to begin with."""
        self._end_tokens = 0 if self._prompt.raw else 1
        self._texts = [(text, self._tokenised(text)) for text in texts]
        self._report = ScoreReport([], sampler, reasoning)
        self.total = sum(len(ids) + self._end_tokens for _, ids in self._texts)

    def _tokenised(self, text: str) -> list[int]:
        if not isinstance(text, str) or not text:
            raise InputError("there is no text to score, or one is empty.")
        self._prompter.check_rough_length(text)
        if self._needs_space:
            text = " " + text
        if self._continues:
            ids = self._vocabulary.continuation(text)
        else:
            ids = self._vocabulary.tokenize(text)
        size = len(self._prompt.tokens) + len(ids) + self._end_tokens
        # The last token is never decoded, and no answer follows it.
        self._prompter.check_fits(size, "the text and its prompt have", spare=2)
        return ids

    def work(self) -> Generator[ScoredToken, None, None]:
        for text, ids in self._texts:
            tokens = []
            for token in self._tokens(ids):
                tokens.append(token)
                yield token
            self._report.texts.append(Score(text, tokens))

    def report(self) -> ScoreReport:
        """The texts that were scored to their end."""
        return self._report

    def _tokens(self, ids: list[int]) -> Iterator[ScoredToken]:
        """Score each of these tokens and, after a chat prompt, the likeliest end token."""
        vocabulary, prompt = self._vocabulary, self._prompt
        decoded = ids if self._end_tokens else ids[:-1]
        # A prompt's last token is never part of a block, so add a dummy and then step back over it.
        padded = Prompt.of([*decoded, 0])
        last = self._tree.prefix_for(prompt).prefix_for(padded).parent
        wanted = prefixes_up_to(last, shortest=len(prompt.tokens))
        rows = (logits for _, logits in self._tree.logits(wanted))
        history = array("i", prompt.tokens)
        stream = TextStream()
        for token, logits in itertools.zip_longest(ids, rows):
            if token is None:
                token = max(vocabulary.ends, key=lambda end: logits[end])
            spelling = vocabulary.spelling(token)
            mask = None
            if self._needs_space and len(history) == len(prompt.tokens):
                spelling = spelling[1:]  # the space is the prompt's
                mask = vocabulary.starts_with_space
            _, text = stream.feed(spelling)
            yield self._scored(LogitsRow(logits, vocabulary), token, text, history, mask)
            history.append(token)

    def _scored(
        self, row: LogitsRow, token: int, text: str, history: Sequence[int], mask: ArrayLike | None
    ) -> ScoredToken:
        vocabulary, sampler = self._vocabulary, self._report.sampler
        p, cut_by = 0.0, None
        for coin, chance in sampler.coins:  # with and without XTC, each by its chance
            odds = row.distribution(sampler, history, mask, coin)
            p += chance * float(odds.p([token])[0])
            cut_by = cut_by or odds.cut_by(token)
        score = score_token(row, token, top=1)
        favourite, favourite_logprob = score.likeliest[0]
        return ScoredToken(
            id=token,
            piece=vocabulary.piece(token),
            text=text,
            logprob=score.logprob,
            p=p,
            cut_by=None if p else cut_by,
            expected=vocabulary.piece(favourite),
            p_expected=math.exp(favourite_logprob),
        )
