"""The one decode loop. It advances a set of runs; `generate` is a set of one."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from dial.cache.prefix import Prefix
from dial.cache.tree import PrefixTree
from dial.engine.banning import state_for
from dial.engine.labels import LabelSearch
from dial.engine.model_info import ModelInfo
from dial.engine.row import LogitsRow
from dial.engine.run import Failure, Run, Step
from dial.engine.run_state import RunState
from dial.errors import DialError, InputError
from dial.llama.context import Logits

Key = TypeVar("Key")
_MAX_RUNNING = 4096
# Prompt processing is chunked, so that other runs keep moving. These limit a step's prompt tokens.
_PROMPT_TOKENS_ALONE = 2048  # when there is one group
_PROMPT_TOKENS_EACH = 8  # otherwise, for each run that the device can decode at once


class Scheduler:
    """Advances many runs together, by continuous batching.

    Runs that have written the same so far form a group, which takes one row of a decode.
    Usually the groups that are furthest on go first, since they free their cells soonest. A `fair`
    scheduler, for runs that someone is watching, lets all that the cache can hold take turns.
    A server's `SharedScheduler` takes the same step, with the turns dealt out by request.
    """

    def __init__(
        self,
        tree: PrefixTree,
        info: ModelInfo,
        *,
        candidates: int | None = None,
        guess_ahead: bool = False,
        fair: bool = False,
    ) -> None:
        if candidates is not None and candidates < 0:
            raise InputError(f"`candidates` must be 0 or more, not {candidates}.")
        self._tree, self._info = tree, info
        self._candidates, self._guess_ahead, self._fair = candidates, guess_ahead, fair
        self._numbers = itertools.count()
        self._running: dict[int, RunState] = {}
        self._groups: dict[Prefix, list[RunState]] = {}  # the longest without a turn come first
        self._choosing: dict[LabelSearch, list[RunState]] = {}
        """The groups that are at a choice, and wait for their labels to be weighed."""

    @property
    def has_room(self) -> bool:
        """Whether to add a run. One extra group may wait, so that runs with its prompt join it."""
        most = self._tree.capacity if self._fair else self._tree.width
        return self._group_count <= most and len(self._running) < _MAX_RUNNING

    @property
    def _group_count(self) -> int:
        return len(self._groups) + len(self._choosing)

    def add(self, run: Run, candidates: int | None = None) -> int:
        """Start a run, and return the number that its steps will carry.

        `candidates` gives its tables a size of their own.
        """
        state = self.prepare(run)
        state.candidates = self._candidates if candidates is None else candidates
        self.start(state)
        return state.number

    def prepare(self, run: Run, info: ModelInfo | None = None) -> RunState:
        """Check a run, and make its state for `start`. Any thread may call it."""
        start = self._tree.prefix_for(run.prompt)
        state = state_for(info or self._info, run, start, next(self._numbers))
        if state.finish or state.room <= 0:
            raise InputError("the run has no room for a token, or what is `written` ends it.")
        return state

    def start(self, state: RunState) -> None:
        """Let a prepared run take part from the next step on."""
        self._running[state.number] = state
        self._join_group(state)

    def cancel(self, number: int) -> None:
        """Forget a run. It costs nothing more, and yields no further step."""
        if state := self._running.pop(number, None):
            _leave(self._groups, state.prefix, state)
            for search in list(self._choosing):
                _leave(self._choosing, search, state)

    def step(self) -> list[Step | Failure]:
        """Write a token for as many groups as fit, and take each search for labels a round on."""
        chosen, waiting = self._schedule()
        searches: defaultdict[Prefix, list[LabelSearch]] = defaultdict(list)
        for search in self._choosing:
            for prefix in search.wanted:
                searches[prefix].append(search)
        decoded = self._decode(chosen, waiting)
        rows = ((prefix, LogitsRow(logits, self._info.vocabulary)) for prefix, logits in decoded)
        steps = self._sample(rows, searches)
        self._post_process(steps)
        return steps

    def _schedule(self) -> tuple[list[Prefix], list[Prefix]]:
        """The prefixes to decode now, and those that wait."""
        groups = self._groups
        searched = [prefix for search in self._choosing for prefix in search.wanted]
        if self._fair:
            queue = sorted(groups, key=lambda prefix: min(state.number for state in groups[prefix]))
        else:
            queue = sorted(groups, key=lambda prefix: -groups[prefix][0].position)
        count = self._fitting_beside_searches(queue[: self._tree.width])
        if count == len(queue):
            return [*searched, *self._with_speculative(queue)], []
        if self._fair:
            # The groups that the cache can hold take turns, the longest without one first.
            cached = max(count, self._fitting_to_the_end(queue[: self._tree.capacity]))
            turn = {prefix: place for place, prefix in enumerate(groups)}
            queue[:cached] = sorted(queue[:cached], key=turn.__getitem__)
        return [*searched, *queue[:count]], queue[count:]

    def _fitting_beside_searches(self, queue: list[Prefix]) -> int:
        """How many of these groups the cache can hold, beside those that are at a choice."""
        choosing = [states[0].prefix for states in self._choosing.values()]
        return max(0, self._tree.count_fitting([*choosing, *queue]) - len(choosing))

    def _fitting_to_the_end(self, queue: list[Prefix]) -> int:
        """How many of these groups the cache can hold even at their full length."""
        prompts = set()
        cells = 0
        for count, prefix in enumerate(queue):
            state = self._groups[prefix][0]
            cells += state.position + state.room
            if id(state.run.prompt) not in prompts:
                prompts.add(id(state.run.prompt))
                cells += len(state.run.prompt.tokens)
            if cells > self._tree.cells:
                return count
        return len(queue)

    def _with_speculative(self, queue: list[Prefix]) -> list[Prefix]:
        """These prefixes, each followed by those that its speculative tokens would make.

        Several runs speculate only while rows are nearly free.
        """
        profile = self._tree.profile
        groups = len(queue)
        max_rows = max(profile.costs) if groups == 1 else profile.free_rows
        if not self._guess_ahead or self._choosing or 2 * groups > max_rows:
            return queue
        # The cost of the decode, by the number of speculative tokens that each group adds.
        counts = (rows // groups - 1 for rows in profile.costs if groups <= rows <= max_rows)
        costs = {count: profile.cost(groups * (count + 1)) for count in counts}
        prefixes: list[Prefix] = []
        for prefix in queue:
            tokens = self._guess(self._groups[prefix][0], costs)
            prefixes += itertools.accumulate(tokens, Prefix.then, initial=prefix)
        return prefixes

    def _guess(self, state: RunState, costs: Mapping[int, float]) -> Sequence[int]:
        """Propose a run's speculative tokens."""
        return state.guess(costs)

    def _decode(
        self, chosen: list[Prefix], waiting: list[Prefix]
    ) -> Iterator[tuple[Prefix, Logits]]:
        """Yield the logits of the chosen prefixes. A long prompt may need several steps first."""
        if self._group_count > 1:
            allowance = _PROMPT_TOKENS_EACH * self._tree.profile.width
        else:
            allowance = _PROMPT_TOKENS_ALONE
        return self._tree.logits(chosen, waiting, allowance)

    def _sample(
        self, rows: Iterable[tuple[Prefix, LogitsRow]], searches: Mapping[Prefix, list[LabelSearch]]
    ) -> list[Step | Failure]:
        """Sample a token for each run that has its logits, or whose labels are now weighed."""
        steps: list[Step | Failure] = []
        for prefix, row in rows:
            for search in searches.get(prefix, ()):
                search.visit(prefix, row)
            for state in self._groups.pop(prefix, ()):  # none, after a rejected speculative token
                if begun := state.label_search(row):
                    self._choosing.setdefault(begun, []).append(state)
                else:
                    steps += self._advance(state, row)
        for search in [each for each in self._choosing if not each.wanted]:
            row = search.row()
            for state in self._choosing.pop(search):
                steps += self._advance(state, row)
        return steps

    def _advance(self, state: RunState, row: LogitsRow) -> list[Step | Failure]:
        """Write one token of a run, and return the steps to report now."""
        return self._regrouped(state, partial(state.step, row, state.candidates))

    def _regrouped(self, state: RunState, take_step: Callable[[], Step]) -> list[Step | Failure]:
        """Get a run's steps to report, and put the run in the group of its new prefix."""
        try:
            steps = state.reportable(take_step())
        except DialError as error:
            return [Failure(state.number, error)]
        if not state.finish:
            self._join_group(state)
        return list(steps)

    def _join_group(self, state: RunState) -> None:
        self._groups.setdefault(state.prefix, []).append(state)

    def _post_process(self, steps: list[Step | Failure]) -> None:
        """Retire the runs that have ended."""
        for step in steps:
            if isinstance(step, Failure) or step.result:
                del self._running[step.run]


def _leave(groups: dict[Key, list[RunState]], key: Key, state: RunState) -> None:
    """Take a run out of this group, if it is there, and drop a group that is then empty."""
    group = groups.get(key, [])
    if state in group:
        group.remove(state)
        if not group:
            del groups[key]
