"""The cache of a recurrent or hybrid model, whose state cannot be wound back.

So a sequence is left standing, as a checkpoint, wherever something may go on from it again.
"""

from collections.abc import Callable, Collection, Iterable

from dial.cache.kv_cache import CacheSequence, KVCache
from dial.cache.prefix import Prefix
from dial.llama import budget
from dial.llama.context import Context
from dial.llama.weights import Weights

_SINGLE_RUN_SEQUENCES = 6
_STRIDE = 64  # tokens between the checkpoints of a single run, for rewinding


class RecurrentCache(KVCache):
    def __init__(
        self, make_context: Callable[..., Context], weights: Weights, state_bytes: int
    ) -> None:
        super().__init__(make_context, weights)
        self.max_sequences = min(self.max_sequences, budget.most_states(state_bytes))

    def useful_to(self, prefixes: Iterable[Prefix]) -> list[CacheSequence]:
        """Every checkpoint on the way to these prefixes, the most useful first.

        A checkpoint is worth the tokens that it saves decoding, and more if it is near the end.
        """
        ancestors: set[Prefix] = set()
        for prefix in prefixes:
            ancestors.update(prefix.parent.lineage_beyond(ancestors))
        in_use = (each for each in self._sequences if each.path)
        found = {each.path[-1]: each for each in in_use if each.path[-1] in ancestors}
        furthest = max((each.length for each in ancestors), default=0)

        def worth(end: Prefix) -> float:
            before = next((each.length for each in end.parent.lineage() if each in found), 0)
            return (end.length - before) / (_STRIDE + furthest - end.length)

        return [found[end] for end in sorted(found, key=worth, reverse=True)]

    def pauses_at(self, prefix: Prefix) -> bool:
        return prefix.landmark

    def extend(self, sequence: CacheSequence, prefixes: Iterable[Prefix]) -> None:
        super().extend(sequence, prefixes)
        sequence.earliest = len(sequence.path)

    def _preserves(
        self, start: Prefix, chains: list[list[Prefix]], goals: Collection[Prefix]
    ) -> bool:
        if start.landmark or (len(goals) == 1 and start.length % _STRIDE == 0):
            return True
        served = {chain[0] for chain in chains}
        return any(goal.parent is start and goal not in served for goal in goals)

    def _sequences_for(self, branches: int) -> int:
        if branches <= 1 and self.recent < _SINGLE_RUN_SEQUENCES:
            return _SINGLE_RUN_SEQUENCES
        return super()._sequences_for(4 * branches)

    def _share_with_keeper(self, sequence: CacheSequence) -> None:
        """Do nothing: logits vary with their neighbours anyway, so cells need not stay in order."""
