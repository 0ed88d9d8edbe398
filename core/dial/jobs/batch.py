"""Many prompts on one scheduler: new ones join as others finish, and answers come out in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

from dial.engine.run import Result, Run
from dial.engine.runner import Runner, feed
from dial.errors import DialError, InputError
from dial.jobs.inbox import Inbox
from dial.jsonio import Json
from dial.request.case import Case
from dial.request.prompt_template import folded, value_of
from dial.request.request import Request

_MAX_UNSENT = 8192  # answers that wait behind a slow one
_OWN_FIELDS = (
    "error text finish seed model version settings prompt_tokens tokens seconds raw "
    "reasoning complete choices choices_mass"
)


@dataclass
class Answer:
    case: Case
    result: Result | DialError | None = None
    """None only until the case is answered."""

    def to_json(self, keep: Sequence[str] = ()) -> Json:
        case, result = self.case, self.result
        body = (
            result.to_json()
            if isinstance(result, Result)
            else {"error": f"line {case.line}: {result}"}
        )
        present = set(map(folded, case.fields))
        kept = {name: value_of(name, case.fields) for name in keep if folded(name) in present}
        if "text" in kept:  # the answer has that name
            kept["input_text"] = kept.pop("text")
        return {"id": case.id, **body, **kept}


def check_keep(keep: Sequence[str]) -> None:
    names = ["input_text" if name == "text" else name for name in set(keep)]
    if clash := {name for name in names if name in _OWN_FIELDS.split() or names.count(name) > 1}:
        raise InputError(f"--keep {clash.pop()} would overwrite a field of the result.")


def answers(
    runner: Runner, inbox: Inbox, make_run: Callable[[Request], Run]
) -> Generator[Answer, None, None]:
    unsent: deque[Answer] = deque()

    def runs() -> Iterator[tuple[Answer, Run | DialError] | None]:
        while not inbox.ended:
            if len(unsent) < _MAX_UNSENT and (case := inbox.take(wait=not unsent)):
                unsent.append(Answer(case))
                yield unsent[-1], _run_or_error(case, make_run)
            else:
                yield None

    for answer, step in feed(runner, runs()):
        answer.result = step if isinstance(step, DialError) else step.result
        while unsent and unsent[0].result:
            yield unsent.popleft()


def _run_or_error(case: Case, make_run: Callable[[Request], Run]) -> Run | DialError:
    try:
        return make_run(case.checked())
    except InputError as error:
        return error


def failed(record: Json) -> bool:
    return "error" in record or record.get("complete") is False
