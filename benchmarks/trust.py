"""What a calibration does on labelled cases that it has not seen, over ten seeded splits."""

import csv
from statistics import fmean

import numpy as np

from bench import header, row
from dial.calibration.assessment import Assessment

SPLITS, LABELLED, EXAMPLES = 10, 200, 12


def table(bench):
    """The model answers each case once. The splits differ in which cases are fitted on."""
    with bench.cases.open(encoding="utf-8") as file:
        text, label = next(csv.reader(file))[-2:]
    with bench.load() as model:
        report = model.calibrate(
            bench.cases,
            template=f"Ticket: {{{text}}}",
            system="Answer with one of: {labels}.",
            gold=label,
            choice_from=label,
            shots=EXAMPLES,
        )
    header("Claimed", "Right", "Right after the fit", "Unflagged", "Wrong among those", "At worst")
    row(*figures(report.assessment.outcomes))


def figures(outcomes):
    splits = [_split(outcomes, seed) for seed in range(SPLITS)]
    *means, errors = zip(*splits, strict=True)
    shares = [*map(fmean, means)]
    if errors := [each for each in errors if each is not None]:
        shares += [fmean(errors), max(errors)]
    return [f"{share:.1%}" for share in shares]


def _split(outcomes, seed):
    shuffled = [outcomes[index] for index in np.random.default_rng(seed).permutation(len(outcomes))]
    calibration = Assessment(shuffled[:LABELLED], 0.1, 0.05).calibration()
    others = shuffled[LABELLED:]
    results = [calibration.applied(each.result) for each in others]
    right = [result.text == each.label for result, each in zip(results, others, strict=True)]
    kept = [is_right for is_right, result in zip(right, results, strict=True) if not result.review]
    claimed = fmean(each.result.likelihood for each in others)
    before = fmean(each.passed for each in others)
    return claimed, before, fmean(right), len(kept) / len(others), 1 - fmean(kept) if kept else None
