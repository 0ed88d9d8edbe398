"""A batch's results in a file: JSON Lines (version 1 of its notes), or a table (version 2)."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dial import jsonio
from dial.jobs.batch import failed
from dial.jobs.cases import Survey
from dial.jobs.resumable import ResumableOutput
from dial.jobs.sheets import Columns
from dial.jsonio import Json
from dial.request.case import Case


@dataclass
class Tally:
    done: int = 0
    failures: int = 0
    passes: int = 0
    cut_short: int = 0

    def add(self, record: Json) -> None:
        self.done += 1
        self.failures += failed(record)
        self.passes += bool(record.get("passed"))
        self.cut_short += record.get("finish") in ("length", "context")


class BatchOutput(ResumableOutput):
    def __init__(self, path: Path, resume: bool) -> None:
        super().__init__(path, resume, "dial-batch-resume", newest=2)
        if self.earlier and self.earlier["version"] == 1:
            self.separator = None  # whatever its name, it was begun as JSON Lines
        self._columns: Columns | None = None

    @property
    def predates_tables(self) -> bool:
        return bool(self.earlier and "input" in self.earlier["job"])

    def start(
        self, job: Json, cases: Iterator[Case], survey: Survey | None, results: Sequence[str]
    ) -> Tally:
        """Begin, and take from `cases` those that are done.

        `results` are a table's last columns.
        """
        self.begin(2 if self.separator else 1, job)
        self._survey, self._results, tally = survey, results, Tally()
        for digest, record in self._kept() if self.earlier else ():
            case = next(cases, None)
            if not case or not isinstance(record, dict) or record.get("id") != case.id:
                raise self.refusal("a different input, or has been edited")
            if digest is None:
                self.restore(_digest(case))
            elif digest != _digest(case):
                raise self.refusal(f"a different input (line {case.line})")
            tally.add(record)
        return tally

    def _kept(self) -> Iterator[tuple[str | None, Json]]:
        if not self.separator:
            yield from self.lines()
            return
        for note in self.sealed():
            if self._columns is None:
                self._columns = Columns(note, self._results, self.separator)
            else:
                yield note["case"], note

    def add(self, case: Case, record: Json) -> list[str]:
        """Write a result. Returns the case's fields for which a table has no column."""
        if not self.separator:
            self.write(_digest(case), f"{jsonio.dumps(record)}\n".encode())
            return []
        if self._columns is None:
            survey = self._survey
            self._columns = Columns(
                survey.columns if survey else list(case.fields), self._results, self.separator
            )
            mark = (
                "\ufeff" if survey and survey.from_excel else ""
            )  # or Excel would misread accents
            self.write_sealed(self._columns.inputs, mark + self._columns.header())
        note = {
            name: record[name]
            for name in ("id", "finish", "error", "complete", "passed")
            if name in record
        }
        self.write_sealed(note | {"case": _digest(case)}, self._columns.row(case.fields, record))
        return [name for name in case.fields if name not in self._columns.inputs]


def _digest(case: Case) -> str:
    text = f"{case.line} {case.source}".encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=8).hexdigest()
