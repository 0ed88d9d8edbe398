"""The majority answer of some samples.

A vote never looks at a case's gold answer, so it goes the same way on cases that have none.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dial.engine.run import Result
from dial.request import answers
from dial.request.case import Case


def vote_by_for(cases: Iterable[Case]) -> str:
    """What a vote should count, going by the kind of gold answers that a job has."""
    kinds = {case.gold.is_number for case in cases if case.gold}
    if len(kinds) > 1:
        return "either"
    return "number" if True in kinds else "text"


def majority(texts: Sequence[str | None], vote_by: str | None) -> tuple[int, dict[str, int]]:
    """Count the answers. Returns the index of the first winning one, and each answer's votes."""
    ballots = [None if text is None else _ballot(text, vote_by) for text in texts]
    votes = Counter(ballot for ballot in ballots if ballot is not None).most_common()
    winner = ballots.index(votes[0][0]) if votes else 0
    return winner, dict(votes)


def elect(
    results: Sequence[Result], texts: Sequence[str | None], vote_by: str | None
) -> tuple[int, Result, dict[str, int] | None]:
    """Pick the sample that answers a case. Returns its index, its result, and any votes.

    In a vote, the result's likelihood is its answer's share of the samples.
    """
    if len(results) == 1:
        return 0, results[0], None
    winner, votes = majority(texts, vote_by)
    share = max(votes.values(), default=0) / len(results)
    return winner, replace(results[winner], likelihood=share), votes


def _ballot(text: str, vote_by: str | None) -> str | None:
    """One spelling for all the texts that give the same answer. None if this gives none."""
    if vote_by != "number" and (value := answers.json_of(text)) is not None:
        return json.dumps(value, ensure_ascii=False, sort_keys=True).casefold()
    number = answers.number_of(text) if vote_by in ("number", "either") else None
    if number is not None:
        return str(number)
    return None if vote_by == "number" else answers.text_of(text)
