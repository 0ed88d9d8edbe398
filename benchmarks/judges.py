"""How often a model, as the judge of a rubric, agrees with 40 model-labelled verdicts."""

import csv
from collections import Counter
from pathlib import Path

from bench import header, row
from dial import Model, Request, Result, Sampler
from dial.judges.attempt import Attempt
from dial.judges.rubric import Rubric
from dial.models import names
from dial.request.case import Case

JUDGES = ("smollm2-360m", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM3-3B")


def agreement(bench):
    with Path(__file__).with_name("verdicts.csv").open(encoding="utf-8") as file:
        verdicts = list(csv.DictReader(file))
    header("Judge", "Agrees", "Bad answers passed", "Good answers failed")
    for name in JUDGES:
        with Model.load(name) as model:
            pairs = Counter((each["verdict"], _passes(model, each)) for each in verdicts)
        agreed = pairs["Yes", True] + pairs["No", False]
        row(name, f"{agreed} of {len(verdicts)}", pairs["No", True], pairs["Yes", False])


def _passes(model, verdict):
    rubric = Rubric(verdict["question"], model.name, names.resolve)
    rubric.start(model.engine)
    result = Result(verdict["response"], "end", 0, "", Sampler(), 0, [], 0, 0, 0, False)
    return rubric.verdict(
        Attempt(Case(1, None, Request(verdict["request"])), Request(), result, None)
    )
