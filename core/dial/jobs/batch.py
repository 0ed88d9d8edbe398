"""Many prompts on one scheduler: new ones join as others finish, and answers come out in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace

from dial.engine.run import Result, Run
from dial.engine.runner import Runner, feed
from dial.errors import DialError, InputError
from dial.jobs.inbox import Inbox
from dial.jsonio import Json
from dial.judges.panel import Panel
from dial.judges.voting import majority
from dial.request.case import Case
from dial.request.prompt_template import folded, value_of
from dial.request.request import Request

_MAX_UNSENT = 8192  # answers that wait behind a slow one
_OWN_FIELDS = """error text finish seed model version settings prompt_tokens tokens seconds raw
    reasoning complete choices choices_mass passed votes"""


@dataclass
class Answer:
    case: Case
    result: Result | DialError | None = None
    """None only until the case is answered."""
    passed: bool | None = None
    votes: dict[str, int] | None = None
    samples: dict[int, Result] = field(default_factory=dict, repr=False)

    def to_json(self, keep: Sequence[str] = ()) -> Json:
        case, result = self.case, self.result
        body = (
            result.to_json()
            if isinstance(result, Result)
            else {"error": f"line {case.line}: {result}"}
        )
        verdict = {
            name: value
            for name, value in (("passed", self.passed), ("votes", self.votes))
            if value is not None
        }
        present = set(map(folded, case.fields))
        kept = {name: value_of(name, case.fields) for name in keep if folded(name) in present}
        if "text" in kept:  # the answer has that name
            kept["input_text"] = kept.pop("text")
        return {"id": case.id, **body, **verdict, **kept}


def check_keep(keep: Sequence[str]) -> None:
    names = ["input_text" if name == "text" else name for name in set(keep)]
    if clash := {name for name in names if name in _OWN_FIELDS.split() or names.count(name) > 1}:
        raise InputError(f"--keep {clash.pop()} would overwrite a field of the result.")


def answers(
    runner: Runner, inbox: Inbox, make_run: Callable[[Request], Run], panel: Panel, vote: int
) -> Generator[Answer, None, None]:
    unsent: deque[Answer] = deque()

    def runs() -> Iterator[tuple[tuple[Answer, int], Run | DialError] | None]:
        while not inbox.ended:
            if len(unsent) >= _MAX_UNSENT or not (case := inbox.take(wait=not unsent)):
                yield None
                continue
            unsent.append(answer := Answer(case))
            try:
                run = replace(make_run(case.checked()), measured=False)
            except InputError as error:
                yield (answer, 0), error
            else:
                yield from (
                    ((answer, n), run.sample(run.sampler, n) if n else run) for n in range(vote)
                )

    for (answer, number), step in feed(runner, runs()):
        if isinstance(step, DialError):
            answer.result = step
        elif step.result and not answer.result:
            answer.samples[number] = step.result
            if len(answer.samples) == vote:
                _decide(answer, panel)
        while unsent and unsent[0].result:
            yield unsent.popleft()


def _decide(answer: Answer, panel: Panel) -> None:
    case, samples, chosen = answer.case, answer.samples, 0
    if len(samples) > 1:
        chosen, answer.votes = majority(
            [panel.answer(case, samples[n]) for n in range(len(samples))]
        )
    answer.result = samples[chosen]
    if case.gold:
        answer.passed = panel.answer(case, answer.result) == case.gold.answer


def failed(record: Json) -> bool:
    return "error" in record or record.get("complete") is False
