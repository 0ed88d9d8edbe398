"""Many prompts on one loop: new ones join as others finish, and answers come out in order."""

from __future__ import annotations

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dial.engine.run import Result
from dial.errors import DialError, InputError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler
from dial.studies.cases import Case
from dial.studies.recipe import Recipe, Runner

if TYPE_CHECKING:
    from dial.engine.model import Model

_MAX_UNSENT = 8192  # answers that wait behind a slow one
_OWN_FIELDS = (
    "error text finish seed model version settings prompt_tokens tokens seconds raw "
    "reasoning complete choices"
)


class Feed:
    """Cases from a producer that may be slow, read on a thread so that answers need not wait."""

    def __init__(self, cases: Iterator[Case], slow: bool) -> None:
        self._cases = cases
        self._queue: queue.Queue[Case | Exception | None] | None = None
        self._flowing = True
        self.ended = False
        if slow:
            self._queue = queue.Queue(maxsize=64)
            threading.Thread(target=self._read, args=[self._queue.put], daemon=True).start()

    def _read(self, put: Callable[[Case | Exception | None], None]) -> None:
        try:
            for case in self._cases:
                put(case)
            put(None)
        except Exception as error:
            put(error)

    def take(self, wait: bool) -> Case | None:
        """The next case, or None if there is none yet, or none left."""
        item: Case | Exception | None
        if self.ended:
            return None
        try:
            # While lines flow, allow for the thread's lag, so that timing does not shape batches.
            patience = None if wait else 0.05 * self._flowing
            item = self._queue.get(timeout=patience) if self._queue else next(self._cases, None)
        except queue.Empty:
            self._flowing = False
            return None
        if isinstance(item, Exception):
            raise item
        self._flowing, self.ended = True, item is None
        return item


@dataclass
class _Slot:
    case: Case
    record: Json | None = None


def check_keep(keep: Sequence[str]) -> None:
    names = ["input_text" if name == "text" else name for name in set(keep)]
    if clash := {name for name in names if name in _OWN_FIELDS.split() or names.count(name) > 1}:
        raise InputError(f"--keep {clash.pop()} would overwrite a field of the result.")


def describe(model: Model, recipe: Recipe, sampler: Sampler) -> Json:
    """Everything apart from the input that decides a batch's results."""
    return {
        "model": model.fingerprint,
        "chat template": model.chat_template,
        "context": model.context,
        "sampler setting": sampler.to_json(),
        **recipe.to_json(),
    }


def batch(
    model: Model,
    runner: Runner,
    feed: Feed,
    recipe: Recipe,
    sampler: Sampler,
    keep: Sequence[str] = (),
) -> Iterator[tuple[Case, Json]]:
    """Yield each case with its record: a result, or an error."""
    unsent: deque[_Slot] = deque()
    running: dict[int, _Slot] = {}

    def record(case: Case, end: Result | DialError) -> Json:
        body = end.to_json() if isinstance(end, Result) else {"error": f"line {case.line}: {end}"}
        kept = {name: case.fields[name] for name in keep if name in case.fields}
        if "text" in kept:  # the answer has that name
            kept["input_text"] = kept.pop("text")
        return {"id": case.id, **body, **kept}

    def start(slot: _Slot) -> None:
        case = slot.case
        try:
            if case.error:
                raise InputError(case.error)
            own, settings = case.recipe(recipe), sampler.but(**case.settings)
            model.check(settings)
            running[runner.add(own.run(own.prompt(model, case.content), settings))] = slot
        except InputError as error:
            slot.record = record(case, error)

    while unsent or not feed.ended:
        while runner.hungry and len(unsent) < _MAX_UNSENT and (case := feed.take(not unsent)):
            unsent.append(_Slot(case))
            start(unsent[-1])
        for number, result in runner.results() if running else ():
            slot = running.pop(number)
            slot.record = record(slot.case, result)
        while unsent and (ready := unsent[0].record):
            yield unsent.popleft().case, ready


def failed(record: Json) -> bool:
    return "error" in record or record.get("complete") is False
