"""Where a row's answers go wrong: in which label, or in which field of a JSON answer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

from dial.request.case import Case
from dial.request.gold import Gold
from dial.studies.samples import Sample

_MAX_LABELS = 12  # without a choice, more gold answers than this are not taken for labels


class LabelScore(NamedTuple):
    precision: float | None
    """Of the answers that gave this label, the share that were right. None if none gave it."""
    recall: float | None
    """Of the answers that should have given it, the share that did. None if none should."""
    cases: int


class Confusion(NamedTuple):
    gold: str
    said: str | None
    """None if the answer was no label."""
    times: int


class Labels:
    """Compares the label of each answer with the right one. It is empty if golds are no labels."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        cases = dict.fromkeys(sample.case for sample in samples)
        chosen = [label for sample in samples for label in sample.result.choices or ()]
        self._labels = {label: Gold.of(label) for label in chosen or _few_golds(list(cases))}
        self._pairs: Counter[tuple[str, str | None]] = Counter()
        self._cases: dict[str, set[Case]] = defaultdict(set)
        label_of = cache(self._label_of)
        for sample in samples if self._labels else ():
            gold = sample.case.gold
            said = label_of(sample.answer) if sample.answer else None
            right = gold and self._right_label(gold, said)
            if right:
                self._pairs[right, said] += 1
                self._cases[right].add(sample.case)

    def _label_of(self, answer: str) -> str | None:
        if answer in self._labels:
            return answer
        matching = (name for name, each in self._labels.items() if each and each.matches(answer))
        return next(matching, None)

    def _right_label(self, gold: Gold, said: str | None) -> str | None:
        """The label that a case should get. If it accepts several, the one that was said is it."""
        candidates = [said, *self._labels] if said else self._labels
        if gold.text in self._labels:
            return gold.text
        return next((label for label in candidates if gold.matches(label)), None)

    @property
    def scores(self) -> dict[str, LabelScore]:
        said: Counter[str | None] = Counter()
        due: Counter[str] = Counter()
        for (right, given), times in self._pairs.items():
            due[right] += times
            said[given] += times
        return {
            label: LabelScore(
                _share(self._pairs[label, label], said[label]),
                _share(self._pairs[label, label], due[label]),
                len(self._cases[label]),
            )
            for label in (self._labels if self._pairs else ())
        }

    @property
    def confusions(self) -> list[Confusion]:
        """The mistakes, the commonest first."""
        pairs = self._pairs.most_common()
        return [Confusion(right, said, times) for (right, said), times in pairs if right != said]


def field_rates(samples: Sequence[Sample]) -> dict[str, float]:
    """Each field's pass rate, over the samples whose gold is an object with that field."""
    verdicts = defaultdict(list)
    for sample in samples:
        gold = sample.case.gold
        for name, passed in gold.fields_matching(sample.answer).items() if gold else ():
            verdicts[name].append(passed)
    return {name: fmean(each) for name, each in verdicts.items()}


def _few_golds(cases: Sequence[Case]) -> list[str]:
    """The distinct gold answers, if they are few enough to be labels and some repeat."""
    golds = [case.gold for case in cases if case.gold]
    if not all(gold.is_plain for gold in golds):
        return []
    labels = {str(gold.accepted[0]): gold.short for gold in reversed(golds)}
    return sorted(labels.values()) if 1 < len(labels) <= min(_MAX_LABELS, len(cases) - 1) else []


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
