"""Shares the KV cache and the decodes among a server's requests."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeVar

from dial.cache.prefix import Prefix
from dial.cache.tree import PrefixTree
from dial.llama.kernels import BLOCK

T = TypeVar("T")
_SMALL = 4 * BLOCK  # tokens
_MAX_STREAK = 4  # decodes in a row for small prompts, or without a token for anyone


class Work(NamedTuple):
    """Something that a request needs logits for, such as a group of runs or a search for labels."""

    request: int
    """The request's number. An earlier request has a lower one."""
    number: int
    """It stays the same from step to step. Within a request, the lowest gets the cache first."""
    text: Prefix
    """What the cache must hold for it."""
    wanted: Sequence[Prefix]
    """The prefixes whose logits it needs next. There are none while it is busy elsewhere."""
    room: int
    """The most cells that it may add to `text`."""
    unscored: int = 0
    """If it scores `text`, how many tokens are left. Until its end, it is treated as a prompt."""


class Turns:
    """Decides, for each decode, which work may be in the cache and which comes first."""

    def __init__(self, tree: PrefixTree) -> None:
        self._tree = tree
        self._clock = 0  # counts decodes
        self._request_turns: dict[int, int] = {}  # when each last had a turn, or else arrived
        self._work_turns: dict[int, int] = {}
        self._started: set[int] = set()  # the requests that have had any logits
        self._small_streak = 0
        self._last_token = 0
        self._running: list[Work] = []
        self.cells = tree.cells
        """How many tokens the cache may hold under the latest plan."""

    def plan(self, works: list[Work]) -> tuple[list[Prefix], list[Prefix]]:
        """Return the prefixes to decode, the most urgent first, and those that wait."""
        self._clock += 1
        self._update_records(works)
        admitted = self._admitted(works)
        self._running = self._in_turn([work for work in admitted if work.wanted])
        width = self._tree.width
        wanted = _interleaved(work.wanted[:width] for work in self._running)
        chosen = dict.fromkeys(wanted)
        needed = (prefix for work in (*admitted, *works) for prefix in work.wanted or [work.text])
        waiting = [prefix for prefix in dict.fromkeys(needed) if prefix not in chosen]
        return list(chosen), waiting

    def record(self, reached: Collection[Prefix]) -> None:
        """Note who had a turn: the work that came first, and all that got logits."""
        for work in self._running:
            has_logits = any(prefix in reached for prefix in work.wanted)
            has_output = work.text in reached if work.unscored else has_logits
            if has_output:
                self._started.add(work.request)
                self._last_token = self._clock
            if has_logits or work is self._running[0]:
                self._request_turns[work.request] = self._clock
                self._work_turns[work.number] = self._clock

    def _update_records(self, works: list[Work]) -> None:
        """Put new requests at the back of the line, and forget those that have gone."""
        self._request_turns = {
            work.request: self._request_turns.get(work.request, self._clock) for work in works
        }
        self._work_turns = {work.number: self._work_turns.get(work.number, 0) for work in works}
        self._started &= self._request_turns.keys()

    def _admitted(self, works: list[Work]) -> list[Work]:
        """Choose the work that may be in the cache: one of each request's, then a second, and on.

        The order does not depend on the turns, so taking turns never evicts anything. Work that
        one decode has no row for is admitted only if the cache can hold all to the end. A reserve
        lets small requests in when the rest is full.
        """
        tree = self._tree
        queues = _by_request(sorted(works, key=lambda work: (work.request, work.number)))
        longest = max((queue[0].text.length for queue in queues.values()), default=0)
        free = max(tree.cells, longest + tree.cells // 4)
        free_at_end = tree.cells
        reserve = tree.cells // 8
        self.cells = free + reserve
        # Finding the cells that texts share is slow, and matters only when the cache is tight.
        is_roomy = len(works) <= tree.width and sum(work.text.length for work in works) <= free
        if is_roomy:
            return _interleaved(queues.values())
        admitted: list[Work] = []
        held: set[Prefix] = set()
        refused: set[int] = set()
        for work in _interleaved(queues.values()):
            if len(admitted) == tree.capacity:
                break
            if work.request in refused:
                continue
            new = work.text.lineage_beyond(held)
            cells = sum(len(prefix.tokens) for prefix in new)
            has_row = len(admitted) < tree.width
            if cells <= free and (has_row or cells + work.room <= free_at_end):
                free -= cells
                free_at_end -= cells + work.room
            elif work is queues[work.request][0] and cells <= min(_SMALL, reserve):
                reserve -= cells
            else:
                refused.add(work.request)
                continue
            held.update(new)
            admitted.append(work)
        return admitted

    def _in_turn(self, works: list[Work]) -> list[Work]:
        """Order work for a decode: one of each request's at a time, the longest waiting first."""
        queues = _by_request(sorted(works, key=lambda work: self._work_turns[work.number]))
        line = sorted(queues, key=lambda request: (self._request_turns[request], request))
        urgent = self._urgent([queues[request][0] for request in line])
        if urgent:
            line.remove(urgent.request)
            line.insert(0, urgent.request)
        return _interleaved(queues[request] for request in line)

    def _urgent(self, line: list[Work]) -> Work | None:
        """Find the work that goes ahead of the line, if any does.

        That is a small prompt, though not for so many decodes in a row that the line stands still.
        Or it is an answer under way, if many prompts have kept every answer waiting.
        """
        new = [work for work in line if work.request not in self._started]
        missing = {work.number: self._count_missing(work) for work in new}
        small = [work for work in new if missing[work.number] <= _SMALL]
        if small and self._small_streak < _MAX_STREAK:
            self._small_streak += 1
            return min(small, key=lambda work: missing[work.number])
        self._small_streak = 0
        if self._clock - self._last_token > _MAX_STREAK:
            self._last_token = self._clock
            return next((work for work in line if work.request in self._started), None)
        return None

    def _count_missing(self, work: Work) -> int:
        """How many tokens must be decoded before this work has anything to show."""
        return max(work.unscored, self._tree.count_missing(work.text))


def _by_request(works: Iterable[Work]) -> dict[int, list[Work]]:
    queues = defaultdict(list)
    for work in works:
        queues[work.request].append(work)
    return queues


def _interleaved(queues: Iterable[Sequence[T]]) -> list[T]:
    """The first item of each queue, then the second of each, and so on."""
    rounds = itertools.zip_longest(*queues)
    return [item for items in rounds for item in items if item is not None]
