"""How likely each label of a choice is: at temperature 1 and with no cut, so it is the model's."""

from dial.cache.prefix import Prefix
from dial.cache.tree import PrefixTree
from dial.engine.language import Language
from dial.llama.context import Logits
from dial.sampling.sampler import Sampler
from dial.text.constraint import Constraint

_PLAIN = Sampler(temp=1, top_p=1)
_NEGLIGIBLE = 1e-4


class LabelOdds:
    """Follows every spelling of every label, until only one label can come of it.

    Labels that differ from their first token on therefore cost no decode of their own.
    """

    def __init__(
        self, language: Language, constraint: Constraint, start: Prefix, logits: Logits
    ) -> None:
        self._language = language
        self._constraint = constraint
        self._mass = dict.fromkeys(constraint.labels, 0.0)
        self._open: dict[Prefix, tuple[tuple[int, ...], float]] = {start: ((), 1.0)}
        self._visit(start, logits)

    def settle(self, tree: PrefixTree) -> dict[str, float]:
        while self._open:
            for prefix, logits in tree.logits(list(self._open)):
                self._visit(prefix, logits)
        total = sum(self._mass.values())
        return {label: mass / total for label, mass in self._mass.items()}

    def _visit(self, prefix: Prefix, logits: Logits) -> None:
        vocabulary = self._language.vocabulary
        answer, reach = self._open.pop(prefix)
        odds = _PLAIN.distribution(logits, mask=self._language.guide.mask(self._constraint, answer))
        for token, p in zip(odds.ids.tolist(), (reach * odds.probs).tolist(), strict=True):
            said = b"".join(map(vocabulary.text, (*answer, token)))
            fits = bytes.__eq__ if vocabulary.is_end(token) else bytes.startswith
            labels = [label for label in self._mass if fits(label.encode(), said)]
            if len(labels) > 1 and p > _NEGLIGIBLE:
                self._open[prefix.then(token)] = (*answer, token), p
                continue
            for label in labels:
                self._mass[label] += p / len(labels)
