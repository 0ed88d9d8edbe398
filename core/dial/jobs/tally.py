"""Counts of a batch's results, for its summary."""

from dataclasses import dataclass

from dial.jsonio import Json

INCOMPLETE = "the answer stopped before it satisfied the constraint."
UNANSWERED = "the model stopped while it was still reasoning, so there is no answer."
VIOLATION = "the answer does not fit its schema: "
_COUNTED = ("finish", "complete", "passed", "review")


def problem_of(record: Json) -> str | None:
    """Why a result holds no usable answer, if it does not."""
    if "error" in record:
        return str(record["error"])
    if "violation" in record:
        return f"{VIOLATION}{record['violation']}."
    if record.get("reasoning") and not record["text"]:
        return UNANSWERED
    return INCOMPLETE if record.get("complete") is False else None


@dataclass
class Tally:
    """Counts of a batch's results so far."""

    done: int = 0
    errors: int = 0
    """The cases that could not be run."""
    incomplete: int = 0
    unanswered: int = 0
    invalid: int = 0
    judged: int = 0
    passes: int = 0
    cut_short: int = 0
    flagged: int = 0
    """The answers that need review. One that has no `review` is neither flagged nor unflagged."""
    unflagged: int = 0
    unflagged_judged: int = 0
    unflagged_wrong: int = 0

    def add(self, record: Json) -> None:
        self.done += 1
        problem = problem_of(record)
        if problem == INCOMPLETE:
            self.incomplete += 1
        elif problem == UNANSWERED:
            self.unanswered += 1
        elif problem and problem.startswith(VIOLATION):
            self.invalid += 1
        elif problem:
            self.errors += 1
        if "passed" in record:
            self.judged += 1
        if record.get("passed"):
            self.passes += 1
        if record.get("finish") in ("length", "context"):
            self.cut_short += 1
        if record.get("review") is True:
            self.flagged += 1
        elif record.get("review") is False:
            self.unflagged += 1
            if "passed" in record:
                self.unflagged_judged += 1
                if not record["passed"]:
                    self.unflagged_wrong += 1


def counted_part(record: Json) -> Json:
    """The part of a result that a `Tally` needs, to count it again when its job is resumed."""
    part = {name: record[name] for name in _COUNTED if name in record}
    if problem := problem_of(record):
        part["error"] = problem
    return part
