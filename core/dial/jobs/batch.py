"""Many prompts on one scheduler: new ones join as others finish, and answers come out in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dial.engine.run import Result, Run
from dial.engine.runner import Runner, feed
from dial.errors import ContextFull, DialError, InputError
from dial.jobs.inbox import Inbox
from dial.jsonio import Json
from dial.judges.attempt import Attempt
from dial.judges.judges import Judges, Verdict, is_ready, wait_for
from dial.judges.voting import elect, vote_by_for
from dial.request import calibrated
from dial.request.case import Case, check_keep, examples_note, unused_note
from dial.request.field import Scope
from dial.request.gold_fields import no_gold_note
from dial.request.prompt_template import normal_name
from dial.request.reader import Reader
from dial.request.request import Request

if TYPE_CHECKING:
    from dial.engine.engine import Engine

_MAX_UNSENT = 8192  # answers that may wait behind a slow one, since they go out in order


@dataclass
class Answer:
    """What came of one case of a batch: its result or its error, and whether it passed."""

    case: Case
    keep: Sequence[str] = ()
    """The case's fields that its JSON copies."""
    result: Result | DialError | None = None
    """None only until the case is answered."""
    passed: bool | None = None
    judged_by: str | None = None
    """The model that gave its verdict, under a rubric."""
    votes: dict[str, int] | None = None
    samples: dict[int, Result] = field(default_factory=dict, repr=False)
    """The finished samples, by number. There is more than one only in a vote."""
    verdict: Verdict = field(default=None, repr=False)

    def to_json(self) -> Json:
        if isinstance(self.result, Result):
            body = self.result.to_json()
        else:
            body = {"error": f"line {self.case.line}: {self.result}"}
        extras = {"passed": self.passed, "judged_by": self.judged_by, "votes": self.votes}
        extras = {name: value for name, value in extras.items() if value is not None}
        return {"id": self.case.id, **body, **extras, **self.case.kept_fields(self.keep)}


class Batch:
    """A job that answers each of many cases once.

    `request` is what the cases have in common, and `given` is the part of it that options set.
    """

    def __init__(
        self,
        request: Request,
        given: Request,
        judges: Judges,
        keep: Sequence[str] = (),
        same_settings: bool = False,
    ) -> None:
        judges.check_request(request, given)
        check_keep(keep, bool(request.calibration))
        self.request = request.completed()
        self.judges, self.keep, self.same_settings = judges, keep, same_settings
        self._vote_by = request.vote_by
        self._unused_options = set(request.stated(Scope.WRITING))
        self._without_gold: list[int] = []
        self._also_examples = 0

    def reader(self) -> Reader:
        return self.judges.reader([self.request], self.keep, self.same_settings)

    def is_judged(self, columns: Iterable[str]) -> bool:
        """Whether cases with these fields will get a verdict."""
        return self.judges.are_given or "expect" in map(normal_name, columns)

    def observe(self, cases: Iterator[Case]) -> Iterator[Case]:
        """Wrap the cases before they go to `answers`, to gather what `notes` says of them.

        If `vote_by` must be inferred from the gold answers, this reads all the cases first.
        """
        if self.request.vote > 1 and not self._vote_by and self.judges.options.gold:
            gathered = list(cases)
            self._vote_by = vote_by_for(gathered)
            cases = iter(gathered)
        for case in cases:
            self._unused_options.intersection_update(case.replaced_fields)
            if case.lacks_gold:
                self._without_gold.append(case.line)
            elif case.is_example and self.judges.are_given:
                self._also_examples += 1
            yield case

    @property
    def notes(self) -> list[str]:
        """The notices to show once every case is read."""
        notes = [unused_note(name) for name in sorted(self._unused_options)]
        if self._without_gold:
            notes.append(no_gold_note(self._without_gold))
        if self._also_examples:
            notes.append(examples_note(self._also_examples))
        return notes

    def answers(
        self, engine: Engine, cases: Iterator[Case], ray: str | None, streaming: bool
    ) -> Generator[Answer, None, None]:
        """Answer each case, in order. `streaming` cases are read on a thread of their own."""
        self.request.check_examples_fit(engine)
        inbox = Inbox(cases, streaming)
        unsent: deque[Answer] = deque()
        with ExitStack() as stack, closing(self.judges):
            self.judges.start(engine)
            runner: Runner = engine.scheduler()
            if ray is not None:
                from dial.jobs.cluster import connect  # Ray is an optional extra

                runner = stack.enter_context(connect(ray, engine))
            while unsent or not inbox.ended:
                for (answer, number), step in feed(runner, self._runs(engine, inbox, unsent)):
                    if isinstance(step, DialError):
                        answer.result = answer.result or step
                    elif step.result and not answer.result:
                        answer.samples[number] = step.result
                        if len(answer.samples) == self.request.vote:
                            self._decide(answer)
                    while unsent and unsent[0].result and is_ready(unsent[0].verdict):
                        yield _with_verdict(unsent.popleft())
                if unsent:  # there is nothing to decode, so wait for a slow judge
                    yield _with_verdict(unsent.popleft())

    def _runs(
        self, engine: Engine, inbox: Inbox, unsent: deque[Answer]
    ) -> Iterator[tuple[tuple[Answer, int], Run | DialError] | None]:
        """Yield each case's runs as it arrives, for `feed`, or None while there is no case to take.

        If there is none and nothing is running either, stop, so that the caller awaits verdicts.
        """
        calibration = self.request.calibration
        measured = bool(calibration and calibration.needs_surprise)
        while not inbox.ended:
            case = inbox.take(wait=not unsent) if len(unsent) < _MAX_UNSENT else None
            if not case:
                if all(answer.result for answer in reversed(unsent)):
                    return
                yield None
                continue
            answer = Answer(case, self.keep)
            unsent.append(answer)
            try:
                run = replace(case.merged(self.request).run(engine), measured=measured)
                calibrated.refuse(calibrated.changes_by(case, self.request))
                self.judges.any_applies(case)  # refuses a bad pattern of the case's own
            except InputError as error:
                yield (answer, 0), error
            else:
                yield (answer, 0), run
                for number in range(1, self.request.vote):
                    yield (answer, number), run.sample(run.sampler, number)

    def _decide(self, answer: Answer) -> None:
        """Pick the sample that answers a case, and have it judged."""
        samples = [answer.samples[number] for number in range(self.request.vote)]
        texts = [self.judges.answer(self.request, sample) for sample in samples]
        winner, result, answer.votes = elect(samples, texts, self._vote_by)
        text = texts[winner]
        if self.request.calibration:
            result = self.request.calibration.applied(result)
            text = self.judges.answer(self.request, result)
        answer.result = result
        attempt = Attempt(answer.case, self.request, result, text)
        try:
            answer.verdict = self.judges.verdict(attempt)
        except ContextFull as error:  # too long for the judge's model; the other cases go on
            answer.result = error
        if answer.verdict is not None:
            answer.judged_by = self.judges.options.judge_model


def _with_verdict(answer: Answer) -> Answer:
    answer.passed = wait_for(answer.verdict)
    return answer
