"""A run that never writes certain phrases: it takes one back, and samples again where it began.

Steps are held while they may yet be taken back, so those that are reported only ever append.
"""

import math
from collections import deque
from dataclasses import dataclass, field, replace

from dial.cache.prefix import Prefix
from dial.engine.model_info import ModelInfo
from dial.engine.row import LogitsRow
from dial.engine.run import Finish, Run, Step
from dial.engine.run_state import RunState
from dial.errors import DialError
from dial.sampling.sampler import Sampler
from dial.text.phrases import Scan, checked_phrases

# A run may take back this many phrases, and so many more for each token of its answer.
_TAKE_BACKS, _TAKE_BACKS_A_TOKEN = 256, 2
_MAX_HELD = 256  # steps; only a text that loops is never clear of every phrase for so long
_HOPELESS = 100.0  # a token whose logit is this far below the best is no alternative


@dataclass
class _Place:
    """A position that the run can still go back to."""

    before: RunState
    """A copy of the run, as it was before this position's token."""
    offset: int
    """Where in the answer that token's text begins."""
    anchor: int
    """The earliest position whose phrase another token here could complete, directly or not."""
    step: Step | None = None
    excluded: list[int] = field(default_factory=list)
    """The tokens here that led to a phrase."""
    taken_back: list[str] = field(default_factory=list)


class BanningState(RunState):
    """The state of a run with a `ban`. Pass each of its steps through `reportable`.

    If the model has nothing else to say, or says too many phrases, the answer ends there.
    """

    def __init__(self, info: ModelInfo, run: Run, start: Prefix, number: int = 0) -> None:
        self._has_given_up = False
        super().__init__(info, run, start, number)
        self._phrases = checked_phrases(run.ban, "`ban`")
        self._scan = Scan(len(self.stream.text))
        self._take_backs = 0
        self._furthest = 0
        self._places: deque[_Place] = deque()
        """A place for each step that is held, and then one for the next token."""
        self._add_place()

    def step(self, row: LogitsRow, candidates: int | None = None, token: int | None = None) -> Step:
        if self._places[-1].excluded and self._is_stuck(row):
            self._has_given_up = True
            token = self._end_token()
        return super().step(row, candidates, token)

    def reportable(self, step: Step) -> list[Step]:
        """Take the latest step, and return those that can no longer be taken back.

        If it completes a phrase, the run goes back instead.
        """
        place = self._places[-1]
        place.step = replace(step, taken_back=tuple(place.taken_back)) if place.excluded else step
        self._scan = self._scan.after(step.text, self._phrases, is_last=bool(step.result))
        if self._scan.found:
            self._take_back(*self._scan.found)
            return []
        if step.result:
            return self._release(self.position)
        self._add_place()
        return self._release(max(self._places[-1].anchor, self.position - _MAX_HELD))

    @property
    def _sampler(self) -> Sampler:
        sampler = self.run.sampler
        excluded = self._places[-1].excluded
        if not excluded:
            return sampler
        return sampler.but(bias=dict(sampler.bias) | dict.fromkeys(excluded, -math.inf))

    def _finish_reason(self, token: int) -> Finish | None:
        return "ban" if self._has_given_up else super()._finish_reason(token)

    def _add_place(self) -> None:
        """Note the present position as one to go back to."""
        place = _Place(self.fork(), self.stream.answer_length, anchor=self.position)
        self._places.append(place)
        place.anchor = self._place_of(self._scan.settled).anchor

    def _place_of(self, offset: int) -> _Place:
        """The place of the token that begins this character. A prefill's are not the model's."""
        offset = max(offset, len(self.run.prompt.lead.prefill or ""))
        found = (place for place in reversed(self._places) if place.offset <= offset)
        return next(found, self._places[0])

    def _release(self, position: int) -> list[Step]:
        """Let go of the held steps before this position."""
        steps = []
        while self._places and self._places[0].before.position < position:
            step = self._places.popleft().step
            assert step
            steps.append(step)
        return steps

    def _take_back(self, start: int, end: int) -> None:
        """Go back to the token that began the phrase at these offsets, and exclude it there."""
        place = self._place_of(start)
        assert place.step
        if self._has_given_up and place is self._places[-1]:
            raise DialError("the answer can neither go on nor end without a phrase of `ban`.")
        place.excluded.append(place.step.id)
        place.taken_back.append(self.stream.text[place.offset : end])
        while self._places[-1] is not place:
            self._places.pop()
        kept = {
            "run": self.run,  # a server changes these two while it shows a run
            "candidates": self.candidates,
            "_take_backs": self._take_backs + 1,
            "_furthest": max(self._furthest, place.before.position),
        }
        vars(self).update(vars(place.before.fork()), **kept)

    def _is_stuck(self, row: LogitsRow) -> bool:
        """Whether there is no use in sampling again here."""
        if self._take_backs > _TAKE_BACKS + _TAKE_BACKS_A_TOKEN * self._furthest:
            return True
        others = row.logits.copy()
        others[self._places[-1].excluded] = -math.inf
        return bool(others.max() < row.logits.max() - _HOPELESS)

    def _end_token(self) -> int:
        if self._info.vocabulary.eos < 0:
            raise DialError("the model has nothing to say but phrases of `ban`.")
        return self._info.vocabulary.eos


def state_for(info: ModelInfo, run: Run, start: Prefix, number: int) -> RunState:
    """Make the state of a run, of the kind that it needs."""
    kind = BanningState if run.ban else RunState
    return kind(info, run, start, number)
