"""The majority answer of some samples."""

from collections import Counter
from collections.abc import Sequence


def majority(answers: Sequence[str | None]) -> tuple[int, dict[str, int]]:
    """The first sample that gave the commonest answer, and the votes. None is no answer."""
    votes = dict(Counter(answer for answer in answers if answer is not None).most_common())
    return answers.index(next(iter(votes))) if votes else 0, votes
