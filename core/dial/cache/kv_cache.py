"""Which prefixes llama.cpp's KV cache holds, in which sequences and cells.

Attention sums over a sequence's cells in the order that they lie in the cache, and llama.cpp
fills any hole. So no cell is freed by itself: a keeper sequence holds each one that is let go,
and when the cache is full the live cells are packed together, in order. Where logits vary with
their neighbours anyway, the holes are left for llama.cpp to fill, and nothing is copied.
"""

import itertools
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

from dial.cache.prefix import Prefix
from dial.llama.budget import MAX_SLACK
from dial.llama.context import Context, State
from dial.llama.weights import Weights

RECENT = 2  # the default for `KVCache.recent`
_KEEPER = 0  # the id of the keeper sequence
_FEW_SEQUENCES = 4  # sequences cost memory and start-up time, so a single run gets only these


@dataclass(eq=False)
class CacheSequence:
    """A record of what one of llama.cpp's sequences holds."""

    id: int
    path: list[Prefix] = field(default_factory=list)
    """The prefix that each position belongs to."""
    cells: list[int] = field(default_factory=list)
    """A serial number for each position's cell, so that a shared cell can be counted once."""
    last_used: int = 0
    earliest: int = 0
    """It cannot be wound back to a shorter prefix than this."""


class KVCache:
    """Owns the context, gives out its sequences, and evicts, packs or grows it when it is full.

    A chain is a list of prefixes to decode, each the child of the one before. `branches` is how
    many different continuations are under way, each of which needs a sequence.
    """

    def __init__(self, make_context: Callable[..., Context], weights: Weights) -> None:
        self._make_context, self._weights = make_context, weights
        self.max_sequences = weights.profile.sequences
        self.planned_cells = weights.gpu_plan.most_cells if weights.gpu_plan else sys.maxsize
        """The most cells that the GPUs have room for. Only a longer run than planned takes more."""
        self.recent = RECENT
        """How many of the latest sequences are worth keeping, though nothing needs them yet."""
        self._ends: dict[Prefix, CacheSequence] = {}
        self._clock = itertools.count(1)
        self._context: Context | None = None
        self._sequences: list[CacheSequence] = []
        self._used_cells = 0

    @property
    def context(self) -> Context:
        assert self._context, "make_room comes first"
        return self._context

    def holder(self, prefix: Prefix) -> CacheSequence | None:
        """Find a sequence that can go on from this prefix, preferring one that ends there."""
        if not prefix.decoded:
            return None
        known = self._ends.get(prefix)
        if known and known.path[-1:] == [prefix]:
            return known
        length = prefix.length
        longer = None
        for each in self._sequences:
            if 0 < length <= len(each.path) and each.path[length - 1] is prefix:
                if len(each.path) == length:
                    return each
                if length >= each.earliest:
                    longer = each
        return longer

    def nearest(self, prefixes: Iterable[Prefix]) -> list[CacheSequence]:
        """For each prefix, the sequence that holds its longest cached ancestor, without repeats."""
        found: dict[CacheSequence, None] = {}
        for parent in dict.fromkeys(prefix.parent for prefix in prefixes):
            for ancestor in parent.lineage():
                if holder := self.holder(ancestor):
                    found[holder] = None
                    break
        return list(found)

    def useful_to(self, prefixes: Iterable[Prefix]) -> list[CacheSequence]:
        """The sequences that these prefixes have a use for, the most useful first."""
        return self.nearest(prefixes)

    def pauses_at(self, prefix: Prefix) -> bool:
        """Whether a decode must end at this prefix, so that a checkpoint can be left there."""
        return False

    def claim(self, chains: list[list[Prefix]], goals: Collection[Prefix]) -> list[CacheSequence]:
        """Give each chain its own sequence, which ends where the chain starts. Fork if need be."""
        starts = [chain[0].parent for chain in chains]
        sources = [self.holder(start) for start in starts]
        spare: list[CacheSequence] | None = None
        claimed: dict[CacheSequence, None] = {}
        for start, source in zip(starts, sources, strict=True):
            at_end = source and len(source.path) == start.length and source not in claimed
            if source and at_end and not self._preserves(start, chains, goals):
                claimed[source] = None
                continue
            if spare is None:
                spare = self._evictable(goals, set(sources))
            target = spare.pop()
            self._fork(source, start.length, target)
            claimed[target] = None
        return list(claimed)

    def _preserves(
        self, start: Prefix, chains: list[list[Prefix]], goals: Collection[Prefix]
    ) -> bool:
        """Whether the sequence that ends here must stay as it is."""
        return False

    def _evictable(
        self, goals: Collection[Prefix], sources: Collection[CacheSequence | None]
    ) -> list[CacheSequence]:
        """The sequences that could be taken over, the most expendable last."""
        useful = self.useful_to(goals)
        others = set(self._sequences) - set(useful)
        latest_first = sorted(others, key=lambda each: (-each.last_used, each.id))
        return [each for each in (*useful, *latest_first) if each not in sources]

    def _fork(self, source: CacheSequence | None, length: int, target: CacheSequence) -> None:
        """Replace what `target` holds with the first `length` tokens of `source`."""
        self._share_with_keeper(target)
        self._drop(target)
        if source:
            self.context.share(source.id, target.id, length)
            target.path = source.path[:length]
            target.cells = source.cells[:length]
            target.earliest = source.earliest

    def extend(self, sequence: CacheSequence, prefixes: Iterable[Prefix]) -> None:
        """Record that these prefixes were decoded into this sequence."""
        self._forget_end(sequence)
        for prefix in prefixes:
            prefix.decoded = True
            sequence.path += [prefix] * len(prefix.tokens)
            sequence.cells += itertools.islice(self._clock, len(prefix.tokens))
            self._used_cells += len(prefix.tokens)
        sequence.last_used = next(self._clock)
        self._ends[sequence.path[-1]] = sequence

    def has_room(self, tokens: int, branches: int) -> bool:
        if not self._context:
            return False
        has_cells = self._used_cells + tokens <= self.context.cells
        return has_cells and self._sequences_for(branches) <= self.context.sequences

    def make_room(self, tokens: int, branches: int, keep: Collection[CacheSequence]) -> None:
        """Evict all but `keep`, pack the rest, and grow if `tokens` more would leave it tight."""
        self._evict_all_but(keep)
        needed = self._used_cells + tokens
        extra = slack(needed, branches)
        if needed <= self.planned_cells:
            extra = min(extra, self.planned_cells - needed)
        grows = not self.has_room(tokens + extra // 2, branches)
        packs = grows or self._weights.batch_invariant or self._weights.window
        state = self.context.state() if packs and self._used_cells else None
        if grows:
            old_cells = self._context.cells if self._context else 0
            self._grow(max(old_cells, needed + extra), self._sequences_for(branches))
            long_rope = self._weights.long_rope
            if long_rope and old_cells <= long_rope < self.context.cells:
                state = None  # every position is now encoded differently
        if packs and (state is None or not self.context.restore(state)):
            self._evict_all_but(())
        for each in self._sequences:
            self._share_with_keeper(each)  # else a sliding window would reuse the cells behind it

    def _grow(self, cells: int, sequences: int) -> None:
        """Replace the context with an empty one, which has no fewer sequences."""
        if self._context:
            sequences = max(sequences, self._context.sequences)
        self._free_context()
        self._context = self._make_context(cells, sequences)
        self._sequences += map(CacheSequence, range(len(self._sequences) + 1, sequences))

    def choose_kept(
        self, budget: int, needed: list[CacheSequence], useful: list[CacheSequence]
    ) -> set[CacheSequence]:
        """Choose all `needed`, then the useful and the latest, while they fit `budget` cells."""
        kept = set(needed)
        cells = _cells(kept)
        latest = sorted(self._sequences, key=lambda each: -each.last_used)[: self.recent]
        for each in (*useful, *latest):
            more = set(each.cells) - cells
            if len(cells) + len(more) <= budget:
                kept.add(each)
                cells |= more
        return kept

    def _evict_all_but(self, keep: Collection[CacheSequence]) -> None:
        for each in self._sequences:
            if each not in keep:
                self._drop(each)
        if self._context:
            self.context.remove(_KEEPER)
        self._used_cells = len(_cells(keep))

    def adopt(self, prefix: Prefix, state: State, sequence: int) -> bool:
        """Fill an empty cache with a state that holds `prefix` in that sequence."""
        if not 0 < sequence <= len(self._sequences) or not self.context.restore(state):
            return False
        holder = self._sequences[sequence - 1]  # the keeper, whose id is 0, is not listed
        self.extend(holder, reversed(list(prefix.lineage())))
        self._share_with_keeper(holder)
        return True

    def take_over(self, sequence: CacheSequence, state: State, branches: int) -> None:
        """Fill a new cache from a `WindowCache`, whose only sequence has the keeper's id."""
        self.make_room(len(sequence.path), branches, keep=())
        if self.context.restore(state):
            self._sequences[0] = replace(sequence, id=self._sequences[0].id)
            self._used_cells = len(sequence.path)
            self._clock = itertools.count(sequence.last_used + 1)
            self.context.share(_KEEPER, self._sequences[0].id)

    def _sequences_for(self, branches: int) -> int:
        """How many sequences a context should have for this many branches."""
        if branches <= 1 and self.recent < _FEW_SEQUENCES:
            return _FEW_SEQUENCES
        return min(self.max_sequences, 32) if branches <= 8 else self.max_sequences

    def _share_with_keeper(self, sequence: CacheSequence) -> None:
        if sequence.path:
            self.context.share(sequence.id, _KEEPER)

    def _forget_end(self, sequence: CacheSequence) -> None:
        if sequence.path and self._ends.get(sequence.path[-1]) is sequence:
            del self._ends[sequence.path[-1]]

    def _drop(self, sequence: CacheSequence) -> None:
        self._forget_end(sequence)
        if sequence.path:
            self.context.remove(sequence.id)
        sequence.path, sequence.cells = [], []
        sequence.last_used = sequence.earliest = 0

    def _free_context(self) -> None:
        if self._context:
            self._context.close()
            self._context = None

    def close(self) -> None:
        self._free_context()
        self._sequences = []
        self._ends = {}
        self._used_cells = 0


def slack(needed: int, branches: int) -> int:
    """How many cells to allow for growth."""
    return min(MAX_SLACK, max(needed // 2, 192 + 16 * branches))


def _cells(sequences: Iterable[CacheSequence]) -> set[int]:
    return set(itertools.chain.from_iterable(each.cells for each in sequences))
