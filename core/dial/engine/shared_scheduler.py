"""The scheduler of a server, whose runs belong to clients that must not hold each other up."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from copy import copy
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from dial.cache.prefix import Prefix
from dial.engine.engine import Engine
from dial.engine.labels import LabelSearch
from dial.engine.model_info import ModelInfo
from dial.engine.row import LogitsRow
from dial.engine.run import Failure, Run, Step
from dial.engine.run_state import RunState
from dial.engine.scheduler import Scheduler
from dial.engine.scoring import KnownScores, PromptScoring
from dial.engine.turns import Turns, Work
from dial.llama.context import Logits
from dial.text.prompt import Prompt

_PATIENCE = 0.02  # seconds that one step may spend waiting for grammars


@dataclass(eq=False)
class Client:
    """The scheduler's record of one request."""

    number: int
    thread: Executor
    """A single thread, for the request's work that may be slow."""
    paused: bool = False
    """While it is set, the request's runs write nothing."""
    info: ModelInfo | None = None
    """If it has a grammar: the model's facts, with a guide that only its thread uses."""


class SharedScheduler(Scheduler):
    """A scheduler whose step is one short decode, at which requests take `Turns`.

    A grammar can take seconds over any token, so a run that has one is sampled on its client's
    thread. If that takes more than a moment, the others go on, and `wake` is called when it ends.
    """

    def __init__(self, engine: Engine, wake: Callable[[], object]) -> None:
        super().__init__(engine.tree, engine.info, guess_ahead=engine.guesses_ahead)
        self._wake = wake
        self._turns = Turns(engine.tree)
        self._clients: dict[int, Client] = {}  # by the number of a run or a scoring
        self._scorings: dict[int, PromptScoring] = {}
        self._known_scores: KnownScores = defaultdict(WeakKeyDictionary)
        self._sampling: dict[RunState, Future[Step]] = {}
        self._patience = _PATIENCE  # what is left of it in this step

    def prepare_for(self, client: Client, run: Run) -> RunState:
        """Make the state of a client's run. Call it on the client's thread."""
        if _has_grammar(run) and not client.info:
            from dial.engine.request_guide import RequestGuide  # it loads llguidance

            client.info = copy(self._info)
            client.info.guide = RequestGuide(self._info.guide, _PATIENCE)
        return self.prepare(run, client.info)

    def start_for(self, client: Client, state: RunState) -> None:
        """Let a client's prepared run take part from the next step on."""
        self._clients[state.number] = client
        self.start(state)

    def prepare_scoring(self, prompt: Prompt, top: int) -> PromptScoring:
        """Make the scoring of a prompt, which is numbered as a run is. Any thread may call it."""
        end = self._tree.prefix_for(prompt)
        return PromptScoring(end, top, self._known_scores, next(self._numbers))

    def start_scoring(self, client: Client, scoring: PromptScoring) -> None:
        """Let a client's prepared scoring take part from the next step on."""
        self._clients[scoring.number] = client
        self._scorings[scoring.number] = scoring

    def take_scored(self) -> list[PromptScoring]:
        """Remove the scorings that have finished, and return them."""
        finished = [each for each in self._scorings.values() if not each.unscored]
        for scoring in finished:
            self.cancel(scoring.number)
        return finished

    def cancel(self, number: int) -> None:
        if self._scorings.pop(number, None):
            del self._clients[number]
        if state := self._running.get(number):
            self._sampling.pop(state, None)
            del self._clients[number]
        super().cancel(number)

    def step(self) -> list[Step | Failure]:
        """Report the tokens that clients' threads have sampled meanwhile, and do one decode."""
        self._patience = _PATIENCE
        ready = [state for state, future in self._sampling.items() if future.done()]
        late = [step for state in ready for step in self._collect(state)]
        self._post_process(late)
        return late + super().step()

    def _schedule(self) -> tuple[list[Prefix], list[Prefix]]:
        for scoring in self._scorings.values():
            scoring.skip_known()
        chosen, waiting = self._turns.plan(list(self._works()))
        if chosen and not waiting and not self._choosing and not self._scorings:
            chosen = self._with_speculative(chosen)
        paused = [state.prefix for state in self._running.values() if self._is_paused(state)]
        return chosen, [*waiting, *dict.fromkeys(paused)]

    def _works(self) -> Iterator[Work]:
        """List all that needs the model. Any new kind of work takes turns by being listed here."""
        for prefix, states in self._groups.items():
            for request, state in self._first_of_each_request(states).items():
                yield Work(request, state.number, prefix, [prefix], state.room)
        for search, states in self._choosing.items():
            room = self._tree.cells  # there is no telling how far a search will branch
            for request, state in self._first_of_each_request(states).items():
                yield Work(request, state.number, state.prefix, list(search.wanted), room)
        for state in self._sampling:
            yield Work(
                self._clients[state.number].number, state.number, state.prefix, [], state.room
            )
        for number, scoring in self._scorings.items():
            client = self._clients[number]
            if scoring.unscored and not client.paused:
                text = scoring.end.parent  # the last token's row would score nothing
                wanted = scoring.wanted(self._tree.width)
                yield Work(client.number, number, text, wanted, 1, scoring.unscored)

    def _first_of_each_request(self, states: list[RunState]) -> dict[int, RunState]:
        """Pick one run for each request that has any among these, and is not paused."""
        firsts: dict[int, RunState] = {}
        for state in states:
            if not self._is_paused(state):
                firsts.setdefault(self._clients[state.number].number, state)
        return firsts

    def _is_paused(self, state: RunState) -> bool:
        return self._clients[state.number].paused

    def _guess(self, state: RunState, costs: Mapping[int, float]) -> Sequence[int]:
        if not _has_grammar(state.run):
            return state.guess(costs)
        future = self._clients[state.number].thread.submit(state.guess, costs)
        return future.result() if self._ends_soon(future) else ()

    def _decode(
        self, chosen: list[Prefix], waiting: list[Prefix]
    ) -> Iterator[tuple[Prefix, Logits]]:
        reached = set()
        for prefix, logits in self._tree.logits_of_one_decode(chosen, waiting, self._turns.cells):
            reached.add(prefix)
            yield prefix, logits
        self._turns.record(reached)

    def _sample(
        self, rows: Iterable[tuple[Prefix, LogitsRow]], searches: Mapping[Prefix, list[LabelSearch]]
    ) -> list[Step | Failure]:
        return super()._sample(self._scoring_each(rows), searches)

    def _scoring_each(
        self, rows: Iterable[tuple[Prefix, LogitsRow]]
    ) -> Iterator[tuple[Prefix, LogitsRow]]:
        """Pass on each row, once the scorings have seen it."""
        for prefix, row in rows:
            for scoring in self._scorings.values():
                scoring.visit(prefix, row)
            yield prefix, row

    def _advance(self, state: RunState, row: LogitsRow) -> list[Step | Failure]:
        client = self._clients[state.number]
        if client.paused:  # the row was decoded for another request with the same text
            self._join_group(state)
            return []
        if not _has_grammar(state.run):
            return super()._advance(state, row)
        own_row = row.shared(client, row.copy)  # the next decode overwrites the logits
        future = client.thread.submit(state.step, own_row, state.candidates)
        self._sampling[state] = future
        if self._ends_soon(future):
            return self._collect(state)
        future.add_done_callback(lambda _: self._wake())
        return []

    def _ends_soon(self, future: Future[Any]) -> bool:
        """Wait for a future while this step's patience lasts, and say whether it has ended."""
        started = time.monotonic()
        wait([future], timeout=max(0.0, self._patience))
        self._patience -= time.monotonic() - started
        return future.done()

    def _collect(self, state: RunState) -> list[Step | Failure]:
        """Take back a run that its client's thread has sampled."""
        return self._regrouped(state, self._sampling.pop(state).result)

    def _post_process(self, steps: list[Step | Failure]) -> None:
        super()._post_process(steps)
        for step in steps:
            if step.run not in self._running:
                self._clients.pop(step.run, None)


def _has_grammar(run: Run) -> bool:
    """Whether llguidance masks this run's tokens. A choice has a search for labels instead."""
    return bool(run.prompt.lead.tool_use or (run.constraint and not run.constraint.labels))
