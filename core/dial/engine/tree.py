"""The prefix tree answers one question: what are the logits after these prefixes?

Each distinct prefix is decoded once, beside the others, and its logits are the same whatever
those are: a block goes through the fast attention kernel alone, and single tokens through the
other, in decodes too small to trigger the fast one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from dial.engine.context import Context, Logits, State
from dial.engine.native import guarded
from dial.engine.prefix import Prefix
from dial.engine.prompt import BLOCK
from dial.engine.sequences import Sequences
from dial.engine.vocabulary import Vocabulary
from dial.engine.weights import Weights
from dial.errors import DialError

_BRANCHES = 32  # more rows than this in a decode gain almost nothing
_CELLS = 8192  # the tokens that several runs may hold between them; one run may hold more

Chain = list[Prefix]


class PrefixTree:
    def __init__(self, weights: Weights, vocabulary: Vocabulary, threads: int) -> None:
        self._sequences = Sequences(weights, partial(Context, weights, vocabulary, threads))
        self._closed = False
        self.root = Prefix()
        self.width = min(_BRANCHES, (self._sequences.most - 1) // 2)
        """How many prefixes are worth asking for at once."""
        self.decoded = 0
        """How many tokens have been decoded in all."""

    def fitting(self, prefixes: list[Prefix]) -> int:
        """How many of these, from the first on, can be worked on together. At least one."""
        prefixes = prefixes[: self.width]
        if len(prefixes) == 1 or sum(prefix.length for prefix in prefixes) <= _CELLS:
            return len(prefixes)
        seen: set[Prefix] = set()
        cells = 0
        for count, prefix in enumerate(prefixes):
            for each in prefix.lineage():
                if each in seen:
                    break
                seen.add(each)
                cells += len(each.tokens)
            if count and cells > max(_CELLS, prefixes[0].length + _CELLS // 4):
                return count
        return len(prefixes)

    def logits(
        self, prefixes: Iterable[Prefix], later: Collection[Prefix] = ()
    ) -> Iterator[tuple[Prefix, Logits]]:
        """Yield each prefix with its logits, a parent before its child; a block, once per token.

        The logits are valid only until the next are taken. `later` names prefixes that will be
        asked for soon, so that what they need is the last to be forgotten.
        """
        wanted = dict.fromkeys(prefixes)
        while wanted:
            with self._working() as interrupts:
                rows = self._decode_some(wanted, later, interrupts)
            for index, prefix in enumerate(rows):
                if prefix in wanted:
                    yield prefix, self._sequences.context.logits(index)
            for prefix in rows:
                wanted.pop(prefix, None)

    def _decode_some(
        self, wanted: Collection[Prefix], later: Collection[Prefix], interrupts: list[int]
    ) -> list[Prefix]:
        """Do one decode towards `wanted`, and return the prefix of each row."""
        sequences = self._sequences
        while True:
            chains, tokens, branches = self._plan(wanted)
            if sequences.has_room(tokens, branches + len(later)):
                break
            keep = sequences.within(_CELLS, sequences.nearest(wanted), sequences.nearest(later))
            sequences.make_room(tokens, branches + len(later), keep)
        batch = self._batch(chains, wanted)
        claimed = sequences.claim(
            [chain[0].parent for chain in batch], lambda: sequences.nearest([*wanted, *later])
        )
        rows = [
            (sequence.id, position, token, prefix in wanted)
            for sequence, chain in zip(claimed, batch, strict=True)
            for prefix in chain
            for position, token in enumerate(prefix.tokens, prefix.parent.length)
        ]
        sequences.context.decode(rows, interrupts)
        for sequence, chain in zip(claimed, batch, strict=True):
            sequences.extend(sequence, chain)
        self.decoded += len(rows)
        return [prefix for chain in batch for prefix in chain for _ in prefix.tokens]

    def _plan(self, wanted: Collection[Prefix]) -> tuple[list[Chain], int, int]:
        """The chains that can be decoded now, and the tokens and branches of all that is to do.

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
                if not parent.length or (parent not in wanted and self._sequences.holder(parent)):
                    chains.append([prefix])
                    break
                children[parent].append(prefix)
        branches = len(missing) - len(children)
        for chain in chains:
            while len(after := children[chain[-1]]) == 1 and after[0].is_block == chain[0].is_block:
                chain.append(after[0])
        return chains, sum(len(prefix.tokens) for prefix in missing), branches

    def _batch(self, chains: list[Chain], wanted: Collection[Prefix]) -> list[Chain]:
        for chain in chains:
            if chain[0].is_block:
                context = self._sequences.context
                blocks = chain[: context.rows // BLOCK]
                scored = any(block in wanted for block in blocks)
                return [blocks[: context.outputs // BLOCK] if scored else blocks]
        batch, room = [], BLOCK - 1
        for chain in chains[: self.width]:
            if room:
                batch.append(chain[:room])
                room -= len(batch[-1])
        return batch

    def export(self, prefix: Prefix) -> tuple[State, int]:
        """The cache's state for this prefix alone, and the sequence that it is in."""
        sequences = self._sequences
        held = sequences.holder(prefix)
        if not held or len(held.path) > prefix.length:
            for _ in self.logits([prefix]):
                held = sequences.holder(prefix)
        with self._working():
            assert held
            sequences.make_room(0, 1, {held})
            return sequences.context.state(), held.id

    def adopt(self, prefix: Prefix, state: State, sequence: int) -> bool:
        """Replace the cache with what `export` gave. False if llama.cpp will not have it."""
        with self._working():
            self._sequences.make_room(prefix.length, sequence // 2, keep=())
            return self._sequences.adopt(prefix, state, sequence)

    @contextmanager
    def _working(self) -> Iterator[list[int]]:
        if self._closed:
            raise DialError("the model is closed.")
        with guarded() as interrupts:
            try:
                yield interrupts
            except BaseException:
                self._sequences.close()  # the records may no longer match the cache
                raise

    def close(self) -> None:
        with guarded():
            self._closed = True
            self._sequences.close()
