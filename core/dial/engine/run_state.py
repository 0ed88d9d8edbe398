"""One run in progress: given a row of logits, it samples a token and returns the new text."""

import math
import time
from array import array
from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np
from numpy.typing import NDArray

from dial.cache.prefix import Prefix
from dial.engine.calling import Calling, Calls
from dial.engine.labels import USUAL, Effort, LabelSearch
from dial.engine.model_info import ModelInfo
from dial.engine.prompt_lookup import PromptLookup
from dial.engine.row import LabelRow, LogitsRow
from dial.engine.run import TAIL, Finish, Result, Run, Step
from dial.engine.shape import Shape, only
from dial.engine.think_budget import ThinkBudget
from dial.sampling import dice
from dial.sampling.distribution import Distribution
from dial.sampling.sampler import Sampler
from dial.text.call_formats import as_text
from dial.text.splitter import Splitter
from dial.text.stream import TextStream

_TAIL_BITS = -math.log2(TAIL)


class RunState:
    """What a run has written, from `start`, which is the prefix of its prompt.

    The output may hold reasoning, then a gap of markers and white space, and then the answer.
    A prefill or a constraint (see `Shape`) applies to the answer alone. So do tool calls (see
    `Calling`), which become the shape once they begin. A `ThinkBudget` may cut the reasoning off.
    """

    def __init__(self, info: ModelInfo, run: Run, start: Prefix, number: int = 0) -> None:
        info.vocabulary.check(run.prompt.tokens, "the prompt")
        info.vocabulary.check(run.written, "`written`")
        lead = run.prompt.lead
        calling = Calling(info, lead.tool_use, run.constraint) if lead.tool_use else None
        constraint = calling.constraint if calling and calling.holds_from_start else run.constraint
        shaped = bool(constraint) or lead.prefill is not None
        splitter = (
            Splitter(lead.format, lead.part, lead.may_reason, shaped) if lead.format else None
        )
        self._info = info
        self._started = time.perf_counter()
        self._total_surprise = 0.0
        self._tail_tokens = 0
        self._shape = Shape(info, lead, constraint) if shaped or lead.space else None
        self._constraint = constraint
        self._calling = calling
        self._calls = Calls()
        self._answer: tuple[int, ...] | None = None
        """The tokens that the shape applies to. None until the answer begins."""
        self._lookup: PromptLookup | None = None
        self.run = run
        self.number = number
        self.prefix = start
        """The prompt and all that is written: the next token is sampled from its logits."""
        self.history = array("i", run.prompt.tokens)
        self.stream = TextStream(run.stop, splitter, calling.reader() if calling else None)
        self.position = 0
        self.candidates: int | None = None
        """The size of the table that the scheduler asks for."""
        self.finish: Finish | None = None
        self._budget: ThinkBudget | None = None
        if run.think_budget is not None and lead.format:
            self._budget = ThinkBudget(run.think_budget, lead.format, info.vocabulary)
            self._budget.close_if_spent(self.stream)
        if self._shape and not lead.may_reason:
            self._begin_answer(self._shape.prefill)
        for token in run.written:
            self.take(token)

    def fork(self) -> "RunState":
        """A copy that can go its own way."""
        twin = copy(self)
        twin.history = copy(self.history)
        twin.stream = self.stream.fork()
        twin._lookup = None
        twin._budget = self._budget and copy(self._budget)
        return twin

    @property
    def closing(self) -> tuple[int, ...]:
        """The tokens that must come next, to close reasoning whose budget is spent."""
        return self._budget.due if self._budget else ()

    @property
    def room(self) -> int:
        """How many more tokens may be written. A prefill's do not count against the limit."""
        limit = self.run.max_tokens
        if self._shape and self.run.prompt.lead.may_reason:  # its prefill is not in the prompt
            limit += len(self._shape.prefill)
        return min(limit - self.position, self._info.context_size - len(self.history))

    def guess(self, costs: Mapping[int, float]) -> Sequence[int]:
        """Propose speculative tokens: those that are forced, or else a copy of earlier text.

        `costs` is what a decode takes with each number of them that may be proposed.
        """
        if not self.position:
            return ()
        forced: Sequence[int] = self.closing
        if self._shape and self._answer is not None:
            forced = self._shape.forced(self._answer)
        if forced:
            count = max(costs, key=lambda count: (min(count, len(forced)) + 1) / costs[count])
            return forced[: min(count, self.room - 1)]
        self._lookup = self._lookup or PromptLookup(self.history)
        return self._lookup.guess(costs)[: self.room - 1]

    def precedes_answer(self, row: LogitsRow) -> bool:
        """Whether the next token is reasoning or a marker, going by the model's favourite."""
        splitter = self.stream.splitter
        if not splitter or not self.run.prompt.lead.may_reason:
            return False
        if splitter.part == "between" and not self.closing:
            return self._extends_gap(row.favourite)
        return splitter.part != "answer"

    def label_search(self, row: LogitsRow, effort: Effort = USUAL) -> LabelSearch | None:
        """The search for the labels' odds, if a label of a choice comes next."""
        shape = self._shape
        if not shape or not shape.spellings or self._answer_so_far(row) != shape.prefill:
            return None
        spellings = shape.spellings
        prefill = (self.run.prompt.lead.prefill or "").encode()
        key = id(spellings), prefill, effort
        return row.shared(key, lambda: LabelSearch(spellings, self.prefix, prefill, row, effort))

    def odds(self, row: LogitsRow, sampler: Sampler, coin: bool) -> Distribution:
        """The distribution of the next token under `sampler`, within what the shape allows."""
        history = self._penalised(sampler)

        def distribution() -> Distribution:
            mask = None if isinstance(row, LabelRow) else self._mask(row)
            return row.distribution(sampler, history, mask, coin)

        shape_key = None
        if self._shape or self._calling:
            shape_key = self.run.constraint, self.run.prompt.lead, self.position
        return row.shared((sampler, len(history), coin, shape_key, self.closing), distribution)

    def step(self, row: LogitsRow, candidates: int | None = None, token: int | None = None) -> Step:
        """Write the next token: `token` if given, or else one sampled from `row`."""
        run, position = self.run, self.position
        sampler = self._sampler
        if token is None and candidates is None and not self._is_masked:
            token = row.quick_roll(sampler, self._penalised(sampler), run.seed, position)
        table = None
        if token is None or candidates is not None:
            coin = dice.coin(run.seed, position, sampler.xtc)
            odds = self.odds(row, sampler, coin)
            if token is None:
                token = odds.roll(run.seed, position)
            if candidates is not None:
                table = row.table(odds, token, candidates)
        surprise = row.surprise(token) if run.measured else math.nan
        closes_reasoning = bool(self.closing)
        if not closes_reasoning:
            self._total_surprise += surprise
            self._tail_tokens += surprise > _TAIL_BITS
        calls = self.stream.calls
        called = len(calls.text) if calls else 0
        reasoning, text = self.take(token)
        return Step(
            run=self.number,
            position=position,
            id=token,
            piece=row.piece(token),
            text=text,
            reasoning=reasoning,
            surprise=surprise,
            table=table,
            result=self._result(self.finish, row) if self.finish else None,
            call=calls.text[called:] if calls and self._is_calling else "",
            closes_reasoning=closes_reasoning,
        )

    def reportable(self, step: Step) -> list[Step]:
        """Take the latest step, and return the steps to report now. Only a ban holds any back."""
        return [step]

    def take(self, token: int) -> tuple[str, str]:
        """Add a token, and return the reasoning and the text that it releases."""
        if self._in_gap and not self._extends_gap(token):
            self._leave_gap()
        reasoning, text = self.stream.feed(self._bytes_of(token))
        self.history.append(token)
        self.prefix = self.prefix.then(token)
        self.position += 1
        if self._budget:
            self._budget.count(token, self.stream)
        if self._answer is not None and self._is_constrained:
            self._answer += (token,)
        if self._calling and self._is_calling and not self._constraint:
            self._begin_calls(self._calling)
        self.finish = self._finish_reason(token)
        if self.finish:
            last_reasoning, last_text = self.stream.finish(cut_short=self.finish != "end")
            return reasoning + last_reasoning, text + last_text + self._finish_calls()
        return reasoning, text

    @property
    def _sampler(self) -> Sampler:
        """The settings for the next token."""
        return self.run.sampler

    @property
    def _has_opened_call(self) -> bool:
        return self.stream.calls is not None and self.stream.calls.is_open

    @property
    def _is_calling(self) -> bool:
        """Whether the rest of the answer is tool calls."""
        return self._has_opened_call and not self._forbids_calls and not self.stream.stopped

    @property
    def _forbids_calls(self) -> bool:
        return self._calling is not None and not self._calling.allows_calls

    def _begin_calls(self, calling: Calling) -> None:
        """Hold the rest of the answer to the grammar of calls, now that the model has begun one."""
        calls = self.stream.calls
        assert calls
        self._constraint = calling.constraint
        self._shape = Shape(self._info, self.run.prompt.lead, self._constraint)
        if calling.begun_with(calls.text) is None:  # its token ran on, unseen by the grammar
            calls.text = calls.opening
        self._begin_answer(calling.begun_with(calls.text) or ())

    def _finish_calls(self) -> str:
        """Read the calls that an answer has ended with, and return what they add to its text."""
        if not self._calling or not self._is_calling or not self._has_ended_answer:
            return ""
        assert self.stream.calls
        self._calls = self._calling.calls_in(self.stream.calls.text)
        if not self._calls.valid:
            return ""
        line_break = "\n" if self.stream.text else ""
        return line_break + as_text(self._calls.valid)

    @property
    def _has_ended_answer(self) -> bool:
        return self.finish == "end" and self._answer is not None

    def _penalised(self, sampler: Sampler) -> Sequence[int]:
        """The tokens that this sampler's penalties may count."""
        if sampler.penalty_scope == "answer":
            return self.history[len(self.run.prompt.tokens) :]
        return self.history

    @property
    def _is_masked(self) -> bool:
        """Whether some tokens may be ruled out as the next."""
        return self._is_constrained or self._forbids_calls or bool(self.closing)

    @property
    def _is_constrained(self) -> bool:
        """Whether the shape may have a say in the next token."""
        if self._answer is None:
            return self._in_gap
        return bool(self._shape and self._shape.constrains(self._answer))

    @property
    def _in_gap(self) -> bool:
        """Whether a shaped answer could begin with the next token, and has not yet."""
        if not self._shape or self._answer is not None or self.closing:
            return False
        splitter = self.stream.splitter
        return splitter is not None and splitter.part == "between"

    def _extends_gap(self, token: int) -> bool:
        """Whether this token would be more white space or a marker, and not begin the answer."""
        splitter = self.stream.splitter
        vocabulary = self._info.vocabulary
        text = vocabulary.text(token) if token < vocabulary.size else b""
        return bool(splitter and splitter.defers(text.decode(errors="replace")))

    def _begin_answer(self, given: tuple[int, ...]) -> None:
        self._answer = given
        if self.stream.splitter:
            self.stream.splitter.begin_answer(verbatim=bool(self._constraint))

    def _leave_gap(self) -> None:
        """Begin the answer, and take into it any part of a call's marker that the gap holds."""
        begun = self._begun_in_gap()
        if begun and self.stream.calls and self.stream.splitter:
            self.stream.calls.feed(self.stream.splitter.held.lstrip())
        self._begin_answer(begun)

    def _begun_in_gap(self) -> tuple[int, ...]:
        """The tokens of a call that the gap holds, as it does the `<` that may begin `<think>`."""
        if not self._calling or self._forbids_calls or not self.stream.splitter:
            return ()
        return self._calling.begun_with(self.stream.splitter.held.lstrip()) or ()

    def _answer_so_far(self, row: LogitsRow) -> tuple[int, ...] | None:
        """The answer's tokens, or None. In the gap, the favourite decides whether it begins."""
        if self._in_gap and not self._extends_gap(row.favourite):
            return self._begun_in_gap()
        return self._answer

    def _mask(self, row: LogitsRow) -> NDArray[np.bool_] | None:
        if self.closing:
            return only(self.closing[0], row.size)
        if self._calling and self._forbids_calls and not self._is_constrained:
            return self._calling.words_only
        if not self._shape:
            return None
        answer = self._answer_so_far(row)
        if answer is None:
            return only(row.favourite, row.size) if self._in_gap else None
        return self._shape.mask(answer)

    def _bytes_of(self, token: int) -> bytes:
        """What a token adds to the output. The first also adds a prefill that is in the prompt."""
        lead = self.run.prompt.lead
        vocabulary = self._info.vocabulary
        prefill = (lead.prefill or "").encode()
        if self.run.constraint and token >= vocabulary.size:
            label = self.run.constraint.labels[token - vocabulary.size]
            data = label.encode()[len(prefill) :]
        elif lead.hides_space and not self.position:
            data = vocabulary.text(token).removeprefix(b" ")
        elif self._calling:
            data = self._calling.text_of(token, self._has_opened_call)
        else:
            data = vocabulary.text(token)
        return data if self.position or lead.may_reason else prefill + data

    def _finish_reason(self, token: int) -> Finish | None:
        vocabulary = self._info.vocabulary
        if self.stream.stopped or (self._forbids_calls and self._has_opened_call):
            return "stop"
        if token >= vocabulary.size or vocabulary.is_end(token):
            return "end"
        if self.room > 0:
            return None
        if self._shape and self._answer and self._shape.is_finished(self._answer):
            return "end"
        return "length" if self.position >= self.run.max_tokens else "context"

    def _result(self, finish: Finish, row: LogitsRow) -> Result:
        run = self.run
        reasoning = self.stream.reasoning.strip()
        words = self.stream.text
        calls, violation = self._calls
        if run.constraint and self._has_ended_answer and not self._is_calling:
            violation = run.constraint.violation(words)
        complete = self._has_ended_answer and not violation
        return Result(
            text=as_text(calls) if calls else words,
            finish=finish,
            seed=run.seed,
            model=self._info.name,
            sampler=run.sampler,
            prompt_tokens=len(run.prompt.tokens),
            ids=self.history[len(run.prompt.tokens) :],
            seconds=time.perf_counter() - self._started,
            surprise=self._total_surprise / (self.position - len(run.written)),
            tail=self._tail_tokens,
            raw=run.prompt.raw,
            reasoning=reasoning if reasoning or run.prompt.lead.may_reason else None,
            complete=complete if self._constraint else None,
            violation=violation,
            tool_calls=calls,
            preamble=words if calls and words else None,
            choices=row.choices if isinstance(row, LabelRow) else None,
            choices_mass=row.mass if isinstance(row, LabelRow) else None,
        )
