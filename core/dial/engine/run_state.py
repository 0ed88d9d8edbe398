"""One run in progress: given a row of logits, it rolls a token and says what that released."""

import math
import time
from array import array
from copy import copy

from dial.cache.prefix import Prefix
from dial.engine.language import Language
from dial.engine.row import Row
from dial.engine.run import TAIL, Finish, Result, Run, Step
from dial.sampling import dice
from dial.sampling.distribution import Distribution
from dial.sampling.sampler import Sampler
from dial.text.stream import TextStream

_TAIL_BITS = -math.log2(TAIL)


class RunState:
    def __init__(self, language: Language, run: Run, start: Prefix, number: int = 0) -> None:
        """`start` is the prefix that is the run's prompt."""
        language.vocabulary.check(run.prompt.tokens, "the prompt")
        language.vocabulary.check(run.written, "`written`")
        self._language = language
        self._started = time.perf_counter()
        self._answer_start = 0 if run.prompt.thinking == "off" else None
        self._bits, self._tail = 0.0, 0
        self.run = run
        self.number = number
        self.prefix = start
        """The prompt and all that is written: the next token is rolled from its logits."""
        self.history = array("i", run.prompt.tokens)
        self.stream = TextStream(run.stop, run.prompt.thinking)
        self.position = 0
        self.finish: Finish | None = None
        for token in run.written:
            self.take(token)

    def fork(self) -> "RunState":
        """A copy that can go its own way."""
        twin = copy(self)
        twin.history, twin.stream = copy(self.history), self.stream.fork()
        return twin

    @property
    def room(self) -> int:
        """How many more tokens may be written."""
        return min(self.run.max_tokens - self.position, self._language.context - len(self.history))

    @property
    def answer(self) -> "array[int] | None":
        """The tokens that a constraint applies to: None until the reasoning is over."""
        if self._answer_start is None:
            return None
        return self.history[len(self.run.prompt.tokens) + self._answer_start :]

    def odds(self, row: Row, sampler: Sampler, coin: bool) -> Distribution:
        constraint = self.run.constraint

        def distribution() -> Distribution:
            mask = None
            if constraint and (answer := self.answer) is not None:
                mask = self._language.guide.mask(constraint, answer)
            lexicon = self._language.vocabulary
            return sampler.distribution(
                row.logits, history=self.history, mask=mask, coin=coin, lexicon=lexicon
            )

        return row.shared((sampler, coin, constraint, self.position), distribution)

    def step(self, row: Row, candidates: int | None = None, token: int | None = None) -> Step:
        """Write the next token: the one that the dice pick, unless `token` overrules them."""
        run, position = self.run, self.position
        odds = self.odds(row, run.sampler, dice.coin(run.seed, position, run.sampler.xtc))
        token = odds.roll(run.seed, position) if token is None else token
        surprise = row.surprise(token)
        self._bits += surprise
        self._tail += surprise > _TAIL_BITS
        reasoning, text = self.take(token)
        return Step(
            run=self.number,
            position=position,
            id=token,
            piece=self._language.vocabulary.piece(token),
            text=text,
            reasoning=reasoning,
            surprise=surprise,
            table=None if candidates is None else row.table(odds, token, candidates),
            result=self._result(self.finish) if self.finish else None,
        )

    def take(self, token: int) -> tuple[str, str]:
        """Add a token, and return the reasoning and the text that it releases."""
        self.history.append(token)
        self.prefix = self.prefix.then(token)
        self.position += 1
        reasoning, text = self.stream.feed(self._language.vocabulary.text(token))
        if self._answer_start is None and self.stream.answering:
            self._answer_start = self.position
        self.finish = self._finish(token)
        if self.finish:
            last_reasoning, last_text = self.stream.finish()
            return reasoning + last_reasoning, text + last_text
        return reasoning, text

    def _finish(self, token: int) -> Finish | None:
        if self._language.vocabulary.is_end(token):
            return "end"
        if self.stream.stopped:
            return "stop"
        if self.room > 0:
            return None
        constraint, answer = self.run.constraint, self.answer
        if constraint and answer and self._language.guide.is_finished(constraint, answer):
            return "end"
        return "length" if self.position >= self.run.max_tokens else "context"

    def _result(self, finish: Finish) -> Result:
        run = self.run
        complete = finish == "end" and self._answer_start is not None
        return Result(
            text=self.stream.text,
            finish=finish,
            seed=run.seed,
            model=self._language.name,
            sampler=run.sampler,
            prompt_tokens=len(run.prompt.tokens),
            ids=self.history[len(run.prompt.tokens) :],
            seconds=time.perf_counter() - self._started,
            surprise=self._bits / (self.position - len(run.written)),
            tail=self._tail,
            raw=run.prompt.raw,
            reasoning=None if run.prompt.thinking == "off" else self.stream.reasoning.strip(),
            complete=complete if run.constraint else None,
        )
