"""A batch's output file: JSON Lines (version 1 of its resume notes), or a table (version 2)."""

from __future__ import annotations

import csv
import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dial import jsonio
from dial.errors import InputError
from dial.jobs.batch import Batch
from dial.jobs.cases import Survey
from dial.jobs.resumable import ResumableOutput
from dial.jobs.sheets import CsvLayout
from dial.jsonio import Json
from dial.request.case import Case
from dial.request.field import Scope

if TYPE_CHECKING:
    from dial.engine.engine import Engine

INCOMPLETE = "the answer stopped before it satisfied the constraint."
UNANSWERED = "the model stopped while it was still reasoning, so there is no answer."


def problem_of(record: Json) -> str | None:
    """Why a result holds no usable answer, if it does not."""
    if "error" in record:
        return str(record["error"])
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
    judged: int = 0
    passes: int = 0
    cut_short: int = 0

    def add(self, record: Json) -> None:
        self.done += 1
        problem = problem_of(record)
        if problem == INCOMPLETE:
            self.incomplete += 1
        elif problem == UNANSWERED:
            self.unanswered += 1
        elif problem:
            self.errors += 1
        if "passed" in record:
            self.judged += 1
        if record.get("passed"):
            self.passes += 1
        if record.get("finish") in ("length", "context"):
            self.cut_short += 1


class BatchOutput(ResumableOutput):
    """Writes a batch's results. Each is noted with a digest of its case, to check on resuming."""

    def __init__(self, path: Path, resume: bool) -> None:
        super().__init__(path, resume, "dial-batch-resume", newest=2)
        if self.earlier and self.earlier["version"] == 1:
            self.separator = None  # whatever its name, it was begun as JSON Lines
        self._layout: CsvLayout | None = None

    @property
    def predates_tables(self) -> bool:
        """Whether this file was begun by a release that could not read tables as input."""
        return bool(self.earlier and "input" in self.earlier["job"])

    def start(
        self, job: Batch, engine: Engine, cases: Iterator[Case], survey: Survey | None
    ) -> Tally:
        """Begin afresh, or check that this is the same job and skip the cases that are done."""
        self._job, self._survey = job, survey
        described = _describe_job(job, engine)
        tally = Tally()
        if not self.earlier:
            self.restart(2 if self.separator else 1, described)
            return tally
        earlier = self.earlier["job"]
        for name in {**described, **earlier}:
            # Ignore the first release's digest of the whole input: each line has its own.
            if name != "input" and described.get(name) != earlier.get(name):
                raise self._mismatch(name, earlier.get(name))
        for digest, record in self._finished_records():
            case = next(cases, None)
            if not case or not isinstance(record, dict) or record.get("id") != case.id:
                raise self.refusal("it was started on a different input, or has been edited.")
            if digest is None:
                self.restore(_digest(case))
            elif digest != _digest(case):
                raise self.refusal(f"it was started on a different input (line {case.line}).")
            tally.add(record)
        return tally

    def _mismatch(self, key: str, earlier: object) -> InputError:
        """The error for a job that had the value `earlier` under this key of its description."""
        name = key.removeprefix("--").replace("-", "_")
        is_option = name not in ("model", "context") and " " not in name
        if is_option:
            name = f"`{name}`"
        if earlier in (None, [], ""):
            how = f"without {name}"
        else:
            how = f"with a different {name}: {jsonio.dumps(earlier)[:120]}"
        return self.refusal(f"it was started {how}. Do the same now, or choose another `output`.")

    def _finished_records(self) -> Iterator[tuple[str | None, Json]]:
        """Yield each result that is already in the file, after its case's digest."""
        if not self.separator:
            yield from self.lines()
            return
        notes = self.checked_notes()
        inputs = next(notes, None)  # the first record is the header, noted with its input columns
        if inputs is not None:
            with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                header = next(csv.reader(file, delimiter=self.separator))
            self._layout = CsvLayout(inputs, header[len(inputs) :], self.separator)
        for note in notes:
            yield note["case"], note

    def add(self, case: Case, record: Json) -> list[str]:
        """Write a result. Returns the case's fields for which a table has no column."""
        if not self.separator:
            self.write(_digest(case), f"{jsonio.dumps(record)}\n".encode())
            return []
        if self._layout is None:
            inputs = self._survey.columns if self._survey else list(case.fields)
            self._layout = CsvLayout(inputs, self._result_columns(inputs), self.separator)
            is_for_excel = self._survey and self._survey.from_excel
            mark = "\ufeff" if is_for_excel else ""  # or Excel would misread accents
            self.write_with_checksum(self._layout.inputs, mark + self._layout.header())
        if problem := problem_of(record):
            record = record | {"error": problem}
        needed_to_resume = ("id", "finish", "error", "complete", "passed")
        note = {name: record[name] for name in needed_to_resume if name in record}
        self.write_with_checksum(
            note | {"case": _digest(case)}, self._layout.row(case.fields, record)
        )
        return [name for name in case.fields if name not in self._layout.inputs]

    def _result_columns(self, inputs: list[str]) -> list[str]:
        request = self._job.request
        columns = ["text", "finish", "seed", "error"]
        if self._job.is_judged(inputs):
            columns.append("passed")
        if self._job.judges.options.judge_model:
            columns.append("judged_by")
        if request.vote > 1:
            columns.append("votes")
        if request.constraint and request.constraint.labels:
            columns.append("choices")
        return columns


def _describe_job(job: Batch, engine: Engine) -> Json:
    """All that decides a batch's results, under the names that released files have."""
    request = job.request
    described = request.to_json() | {
        "model": engine.fingerprint,
        "chat template": engine.chat_template,
        "context": engine.info.context_size,
        "template": request.template,
        "keep": job.keep,
    }
    described["sampler setting"] = described.pop("settings")
    options = request.without("template").stated(Scope.JOB) | asdict(job.judges.options)
    options |= {"same_settings": job.same_settings or None, "check_timeout": None}
    for name, value in options.items():
        if value is not None:
            described[f"--{name.replace('_', '-')}"] = value
    return dict(json.loads(jsonio.dumps(described)))  # as it will be read back, to compare


def _digest(case: Case) -> str:
    text = f"{case.line} {case.source}".encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=8).hexdigest()
