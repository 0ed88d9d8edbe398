"""The one decode loop. It advances a set of runs; `generate` is a set of one."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from dial.engine.guess import Guesser
from dial.engine.labels import LabelOdds
from dial.engine.prefix import Prefix
from dial.engine.row import Row
from dial.engine.run import Failure, Result, Run, Step
from dial.engine.writer import Writer
from dial.errors import DialError, InputError

if TYPE_CHECKING:
    from dial.engine.model import Model

_MAX_LIVE = 4096


class Loop:
    """Runs that have written the same so far form a group, which takes one row of a decode."""

    def __init__(self, model: Model, candidates: int | None = None) -> None:
        if candidates is not None and candidates < 0:
            raise InputError(f"candidates must be 0 or more, not {candidates}.")
        self._model = model
        self._candidates = candidates
        self._groups: dict[Prefix, list[Writer]] = {}
        self._labels: dict[int, LabelOdds] = {}
        self._guesser: Guesser | None = None
        self._added = 0
        self.live = 0

    @property
    def hungry(self) -> bool:
        """Whether to add a run. One group more than fits may wait, so that its kin join it."""
        return len(self._groups) <= self._model.tree.width and self.live < _MAX_LIVE

    def add(self, run: Run) -> int:
        """Start a run, and return the number that its steps will carry."""
        prefix = self._model.tree.root.reading(run.prompt).along(run.written)
        self._groups.setdefault(prefix, []).append(Writer(self._model, run, self._added))
        self.live += 1
        self._added += 1
        return self._added - 1

    def advance(self) -> list[Step | Failure]:
        """Write a token for as many groups as fit."""
        # The furthest on go first: they free their cells soonest, and the rest branch off them.
        queue = sorted(self._groups, key=lambda prefix: -self._groups[prefix][0].position)
        count = self._model.tree.fitting(queue)
        wanted = self._guess(queue[0]) if len(queue) == 1 else queue[:count]
        steps = []
        for prefix, logits in self._model.tree.logits(wanted, later=queue[count:]):
            row = Row(logits, self._model.vocabulary)
            for writer in self._groups.pop(prefix, ()):  # no run reaches a wrong guess
                steps.append(step := self._step(writer, prefix, row))
                if isinstance(step, Failure) or step.result:
                    self.live -= 1
                else:
                    self._groups.setdefault(prefix.then(step.id), []).append(writer)
        return [self._with_labels(step) for step in steps] if self._labels else steps

    def results(self) -> list[tuple[int, Result | DialError]]:
        """Advance, and return the runs that finished or failed."""
        ends = ((s.run, s.error if isinstance(s, Failure) else s.result) for s in self.advance())
        return [(number, end) for number, end in ends if end]

    def _step(self, writer: Writer, prefix: Prefix, row: Row) -> Step | Failure:
        try:
            self._weigh_labels(writer, prefix, row)
            return writer.step(row, self._candidates)
        except DialError as error:
            self._labels.pop(writer.number, None)
            return Failure(writer.number, error)

    def _guess(self, prefix: Prefix) -> list[Prefix]:
        """This prefix, and those that it will probably grow into."""
        chain, writer = [prefix], self._groups[prefix][0]
        if self._model.guess_ahead and writer.position:
            if not self._guesser or self._guesser.history is not writer.history:
                self._guesser = Guesser(writer.history)
            for token in self._guesser.guess(writer.room - 1):
                chain.append(chain[-1].then(token))
        return chain

    def _weigh_labels(self, writer: Writer, prefix: Prefix, row: Row) -> None:
        constraint = writer.run.constraint
        if constraint and constraint.labels and writer.answer is not None and not writer.answer:
            weigh = partial(LabelOdds, self._model, constraint, prefix, row.logits)
            self._labels[writer.number] = row.shared(constraint, weigh)

    def _with_labels(self, step: Step | Failure) -> Step | Failure:
        if isinstance(step, Step) and step.result and (labels := self._labels.pop(step.run, None)):
            return replace(step, result=replace(step.result, choices=labels.settle()))
        return step
