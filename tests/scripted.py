"""Scripted models whose truth is known, for simulating a calibration."""

from dataclasses import dataclass, replace

import numpy as np

from dial import Result, Sampler
from dial.calibration.assessment import Assessment, Outcome

KINDS_OF_CASE = 300
BLANK = Result("text", "end", 0, "scripted", Sampler(), 1, [0], 0, 0, 0, False)


def softmax(logits):
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


@dataclass
class Labeller:
    """For each kind of case: the model's result, and each label's true chance of being right."""

    results: list
    truth: np.ndarray

    @staticmethod
    def of(
        random,
        labels=5,
        signal=5.0,
        sureness=1.0,
        lean=0.0,
        skew=0.0,
        unseen=False,
        noise=0.0,
        easy=None,
    ):
        """`noise` makes the odds stray from the truth. `easy` is the share that is certain."""
        logits = random.normal(0, signal, (KINDS_OF_CASE, labels)) - skew * np.arange(labels)
        if easy is not None:
            logits = random.normal(0, 0.7, logits.shape)
            count = round(easy * KINDS_OF_CASE)
            logits[np.arange(count), random.integers(labels, size=count)] += 7
        truth = softmax(logits)
        if unseen:
            truth[:, -1] = 0
            truth /= truth.sum(axis=1, keepdims=True)
        claimed = logits * sureness + random.normal(0, noise, logits.shape)
        claimed[:, 0] += lean
        return Labeller([_labelled(row) for row in softmax(claimed)], truth)

    def with_idle_odds(self, random):
        """The same answers, each as likely to be right as the others, whatever its odds."""
        truth = np.full_like(self.truth, 0.13 / (self.truth.shape[1] - 1))
        truth[np.arange(len(truth)), [int(each.text) for each in self.results]] = 0.87
        return Labeller(self.results, truth)

    def outcomes(self, random, count):
        kinds = random.integers(KINDS_OF_CASE, size=count)
        golds = (self.truth[kinds].cumsum(axis=1) < random.random((count, 1))).sum(axis=1)
        results = [self.results[kind] for kind in kinds]
        return [Outcome(r, r.text == str(g), str(g)) for r, g in zip(results, golds, strict=True)]

    def chance(self, kind, result):
        return self.truth[kind, int(result.text)]


@dataclass
class Writer:
    """For each kind of case: a free text's result, and its true chance of being right."""

    results: list
    truth: np.ndarray

    @staticmethod
    def of(random, slope=1.0, accuracy=None, votes=None):
        bits = random.gamma(2, 4, KINDS_OF_CASE)
        truth = 1 / (1 + np.exp(slope * (bits - 9) / 2))
        results = [replace(BLANK, surprise=each) for each in bits]
        if votes:
            shares = np.maximum(1, random.binomial(votes, truth)) / votes
            results = [replace(BLANK, likelihood=each) for each in shares]
        return Writer(results, truth if accuracy is None else np.full(KINDS_OF_CASE, accuracy))

    def outcomes(self, random, count):
        kinds = random.integers(KINDS_OF_CASE, size=count)
        passed = random.random(count) < self.truth[kinds]
        return [Outcome(self.results[k], bool(p)) for k, p in zip(kinds, passed, strict=True)]

    def chance(self, kind, result):
        return self.truth[kind]


def _labelled(shares):
    choices = {str(label): float(share) for label, share in enumerate(shares)}
    return replace(BLANK, text=str(shares.argmax()), choices=choices, choices_mass=1.0)


@dataclass
class Trial:
    """What a calibration truly does, on the model's whole population of cases."""

    assessment: Assessment
    accuracy_before: float
    accuracy: float
    kept: float
    error: float

    @staticmethod
    def of(model, outcomes, risk=0.05):
        assessment = Assessment(outcomes, 0.1, risk)
        calibration = assessment.calibration()
        results = [calibration.applied(each) for each in model.results]
        before = np.array([model.chance(*pair) for pair in enumerate(model.results)])
        right = np.array([model.chance(*pair) for pair in enumerate(results)])
        kept = np.array([not each.review for each in results])
        error = 1 - right[kept].mean() if kept.any() else 0.0
        return Trial(assessment, before.mean(), right.mean(), kept.mean(), error)


MODELS = {
    "too sure": lambda random: Labeller.of(random, signal=3, sureness=3, noise=2),
    "too shy": lambda random: Labeller.of(random, signal=3, sureness=0.3, noise=0.2),
    "leaning to one label": lambda random: Labeller.of(random, signal=3, lean=4),
    "skewed golds": lambda random: Labeller.of(random, signal=2.5, skew=1.5, noise=1),
    "a label that no case shows": lambda random: Labeller.of(random, signal=3, unseen=True),
    "idle odds": lambda random: Labeller.of(random).with_idle_odds(random),
    "free text": Writer.of,
    "idle free text": lambda random: Writer.of(random, accuracy=0.885),
    "votes": lambda random: Writer.of(random, votes=5),
}
