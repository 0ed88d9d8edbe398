"""The prefix tree answers one question: what are the logits after these prefixes?

Each distinct prefix is decoded once, beside the others, and its logits are the same whatever
those are: a block goes through the fast attention kernel alone, and single tokens through the
other, in decodes too small to trigger the fast one.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from dial.cache.kv_cache import RECENT, KVCache
from dial.cache.prefix import Prefix
from dial.cache.recurrent import RecurrentCache
from dial.cache.window import WindowCache
from dial.llama.context import Context, Logits, State
from dial.llama.kernels import BLOCK
from dial.llama.native import guarded
from dial.llama.vocabulary import Vocabulary
from dial.llama.weights import Weights
from dial.text.prompt import Prompt

Chain = list[Prefix]
"""Prefixes to decode in one sequence, each the child of the one before."""
Chooser = Callable[[list[Chain]], list[Chain]]
"""Picks the rows of one decode from the chains that could be decoded now."""


class PrefixTree:
    def __init__(self, weights: Weights, vocabulary: Vocabulary, threads: int) -> None:
        self._fresh_cache = partial(_cache_for, weights, vocabulary, threads)
        self._cache = self._fresh_cache()
        self._weights, self.profile = weights, weights.profile
        self.cells = weights.shared_cells
        """How many tokens several runs may hold between them."""
        self._unread: deque[tuple[Prefix, Logits]] = deque()
        """The logits of the last decode that `logits` has yet to yield."""
        self.root = Prefix()
        self._last_prompt = Prompt((), ()), self.root
        self.capacity = self._cache.max_sequences - 2
        """How many prefixes can be held at once."""
        self.width = min(self.profile.width, (self._cache.max_sequences - 1) // 2)
        """How many prefixes are worth asking for at once."""
        self.decoded = 0
        """How many tokens have been decoded in all."""

    def prefix_for(self, prompt: Prompt) -> Prefix:
        """The prefix that is this prompt. One that goes on from the last is found quickly.

        Any thread may call it. At worst, a race makes two equal prefixes, and both are decoded.
        """
        self._weights.check_open()
        earlier, earlier_end = self._last_prompt
        start = earlier_end if prompt.extends(earlier) else self.root
        end = start.prefix_for(prompt, start.length)
        self._last_prompt = prompt, end
        if self._weights.recurrent:
            _mark_landmarks(end, {*prompt.landmarks, end.length - 1})
        return end

    def count_fitting(self, prefixes: list[Prefix]) -> int:
        """How many of these, from the first on, the cache has cells for. At least one."""
        if len(prefixes) == 1 or sum(prefix.length for prefix in prefixes) <= self.cells:
            return len(prefixes)
        seen: set[Prefix] = set()
        cells = 0
        for count, prefix in enumerate(prefixes):
            new = prefix.lineage_beyond(seen)
            seen.update(new)
            cells += sum(len(each.tokens) for each in new)
            if count and cells > max(self.cells, prefixes[0].length + self.cells // 4):
                return count
        return len(prefixes)

    def logits(
        self,
        prefixes: Iterable[Prefix],
        later: Collection[Prefix] = (),
        allowance: float = math.inf,
    ) -> Iterator[tuple[Prefix, Logits]]:
        """Yield each prefix with its logits, parents first. A block is yielded once per token.

        The logits are valid only until the next are taken. `later` names prefixes that will be
        asked for soon, so that what they need is the last to be evicted. Once `allowance` tokens
        are decoded, one more decode serves the nearest prefixes, and the rest are left out.
        """
        wanted = dict.fromkeys(prefixes)
        while wanted:
            choose = partial(self._batch, wanted=wanted, allowance=allowance)
            rows = yield from self._decode_and_yield(wanted, later, self.cells, choose)
            if allowance <= 0:
                return
            allowance -= len(rows)
            for prefix in rows:
                wanted.pop(prefix, None)

    def logits_of_one_decode(
        self, prefixes: Iterable[Prefix], later: Collection[Prefix], cells: int
    ) -> Iterator[tuple[Prefix, Logits]]:
        """Do one short decode, and yield those of the prefixes that it reaches, as `logits` does.

        It always gets nearer to the first prefix, and the others share the rows that are left.
        What `later` needs is kept while the cache holds no more than `cells` tokens.
        """
        wanted = dict.fromkeys(prefixes)
        if wanted:
            choose = partial(self._short_batch, wanted=wanted)
            yield from self._decode_and_yield(wanted, later, cells, choose)

    def count_missing(self, prefix: Prefix) -> int:
        """How many tokens must be decoded to get this prefix's logits."""
        for ancestor in prefix.parent.lineage():
            if self._cache.holder(ancestor):
                return prefix.length - ancestor.length
        return prefix.length

    def _decode_and_yield(
        self, wanted: Collection[Prefix], later: Collection[Prefix], cells: int, choose: Chooser
    ) -> Generator[tuple[Prefix, Logits], None, list[Prefix]]:
        """Do one decode, yield the wanted logits in it, and return the prefix of each row."""
        with self._working() as interrupts:
            rows = self._decode_some(wanted, later, cells, choose, interrupts)
            logits = self._cache.context.logits
            unread = self._unread = deque(
                (prefix, logits(index)) for index, prefix in enumerate(rows) if prefix in wanted
            )
        while unread:
            yield unread.popleft()
        return rows

    def _decode_some(
        self,
        wanted: Collection[Prefix],
        later: Collection[Prefix],
        cells: int,
        choose: Chooser,
        interrupts: list[int],
    ) -> list[Prefix]:
        """Do one decode towards `wanted`, and return the prefix of each row."""
        while True:
            chains, tokens, branches = self._plan(wanted)
            branches += len(later)
            cache = self._cache
            if isinstance(cache, WindowCache) and not cache.suits(chains, branches):
                self._cache = cache.widened(branches)
            elif cache.has_room(tokens, branches):
                break
            else:
                needed = cache.nearest(wanted)
                useful = cache.useful_to([*wanted, *later])
                keep = cache.choose_kept(min(cells, cache.planned_cells - tokens), needed, useful)
                cache.make_room(tokens, branches, keep)
        batch = choose(chains)
        if not batch:
            return []
        claimed = cache.claim(batch, [*wanted, *later])
        rows = [
            (sequence.id, position, token, prefix in wanted)
            for sequence, chain in zip(claimed, batch, strict=True)
            for prefix in chain
            for position, token in enumerate(prefix.tokens, prefix.parent.length)
        ]
        cache.context.decode(rows, interrupts)
        for sequence, chain in zip(claimed, batch, strict=True):
            cache.extend(sequence, chain)
        self.decoded += len(rows)
        return [prefix for chain in batch for prefix in chain for _ in prefix.tokens]

    def _plan(self, wanted: Collection[Prefix]) -> tuple[list[Chain], int, int]:
        """Find the chains that can be decoded now, and count all the tokens and branches to come.

        A chain starts from something in the cache, and ends at a fork or a change of kernel.
        """
        children: defaultdict[Prefix, list[Prefix]] = defaultdict(list)
        chains: list[Chain] = []
        missing: set[Prefix] = set()
        for goal in wanted:
            for prefix in goal.lineage():
                if prefix in missing:
                    break
                missing.add(prefix)
                parent = prefix.parent
                if not parent.length or (parent not in wanted and self._cache.holder(parent)):
                    chains.append([prefix])
                    break
                children[parent].append(prefix)
        branches = len(missing) - len(children)  # the leaves
        for chain in chains:
            after = children[chain[-1]]
            while len(after) == 1 and after[0].is_block == chain[0].is_block:
                if self._cache.pauses_at(chain[-1]):
                    break
                chain.append(after[0])
                after = children[chain[-1]]
            if len(after) > 1 and chain[-1] not in wanted:
                chain[-1].landmark = True
        return chains, sum(len(prefix.tokens) for prefix in missing), branches

    def _batch(
        self, chains: list[Chain], wanted: Collection[Prefix], allowance: float
    ) -> list[Chain]:
        """Choose one decode: the blocks of one chain, or as much of many as the device takes."""
        context = self._cache.context
        # On a graphics card, blocks share a decode with other chains.
        mixed = self.profile.rows >= BLOCK and len(chains) > 1
        for chain in chains:
            if chain[0].is_block and allowance > 0 and not mixed:
                blocks = chain[: math.ceil(min(context.rows, allowance) / BLOCK)]
                if any(block in wanted for block in blocks):
                    blocks = blocks[: context.outputs // BLOCK]
                return [blocks]
        ready = [chain for chain in chains if not chain[0].is_block or (mixed and allowance > 0)]
        ready.sort(key=lambda chain: chain[0] not in wanted)
        return self._filled(ready, wanted, self.profile.rows)

    def _short_batch(self, chains: list[Chain], wanted: Collection[Prefix]) -> list[Chain]:
        """Choose a decode of at most `turn_rows` rows, which begins with the first chain."""
        profile = self.profile
        first, *others = chains
        if profile.rows < BLOCK:  # a block must be decoded alone, to meet the right kernel
            if first[0].is_block:
                return [first[:1]]
            others = [chain for chain in others if not chain[0].is_block]
        others.sort(key=lambda chain: chain[0] not in wanted)
        return self._filled([first, *others], wanted, min(profile.rows, profile.turn_rows))

    def _filled(self, chains: list[Chain], wanted: Collection[Prefix], most: int) -> list[Chain]:
        """Take as much of each chain, in order, as fits in a decode of `most` rows."""
        context = self._cache.context
        rows_left = min(most, context.rows)
        outputs_left = context.outputs
        batch = []
        for chain in chains[: self.width]:
            taken = []
            for prefix in chain:
                rows = len(prefix.tokens)
                outputs = rows if prefix in wanted else 0
                if rows > rows_left or outputs > outputs_left:
                    break
                taken.append(prefix)
                rows_left -= rows
                outputs_left -= outputs
            if taken:
                batch.append(taken)
        return batch

    def export(self, prefix: Prefix) -> tuple[State, int]:
        """The cache's state for this prefix alone, and the sequence that it is in."""
        cache = self._forkable()
        holder = cache.holder(prefix)
        if not holder or len(holder.path) > prefix.length:
            for _ in self.logits([prefix]):
                holder = cache.holder(prefix)
        with self._working():
            assert holder
            cache.make_room(0, 1, {holder})
            return cache.context.state(), holder.id

    def adopt(self, prefix: Prefix, state: State, sequence: int) -> bool:
        """Replace the cache with what `export` gave. False if llama.cpp refuses it."""
        cache = self._forkable()
        with self._working():
            cache.make_room(prefix.length, sequence // 2, keep=())
            return cache.adopt(prefix, state, sequence)

    def _forkable(self) -> KVCache:
        """Switch to a cache that can fork, and return it.

        A saved prompt must serve other endings too, so it needs the cells behind a window.
        """
        if isinstance(self._cache, WindowCache):
            self._cache.close()
            self._cache = self._cache.widened(1)
        return self._cache

    @contextmanager
    def _working(self) -> Iterator[list[int]]:
        """Guard a change to the cache: defer signals, and empty the cache if the change fails."""
        self._weights.check_open()
        self._rescue_unread()
        with guarded() as interrupts:
            try:
                yield interrupts
            except BaseException:
                self._cache.close()  # the records may no longer match the cache
                raise

    def _rescue_unread(self) -> None:
        """Copy out the logits that another caller has yet to take, before they are overwritten."""
        for _ in range(len(self._unread)):
            prefix, logits = self._unread.popleft()
            self._unread.append((prefix, logits.copy()))
        self._unread = deque()

    def reset(self, recent: int = RECENT) -> None:
        """Empty the cache. From now on, keep the `recent` latest texts in case they go on."""
        self.close()
        self._cache = self._fresh_cache()
        self._cache.recent = recent

    def close(self) -> None:
        self._rescue_unread()
        with guarded():
            self._cache.close()


def _cache_for(weights: Weights, vocabulary: Vocabulary, threads: int) -> KVCache:
    make_context = partial(Context, weights, vocabulary, threads)
    if weights.recurrent:
        return RecurrentCache(make_context, weights, weights.footprint.state)
    if weights.window and not weights.long_rope:
        return WindowCache(make_context, weights)
    return KVCache(make_context, weights)


def _mark_landmarks(end: Prefix, lengths: set[int]) -> None:
    """Mark the longest prefix within each of these lengths."""
    for prefix in end.lineage():
        if not lengths:
            return
        reached = {length for length in lengths if length >= prefix.length}
        if reached:
            prefix.landmark = True
        lengths -= reached
