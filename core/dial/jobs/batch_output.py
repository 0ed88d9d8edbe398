"""A batch's output file: begins it, or checks that it is this job's and goes on with it."""

from __future__ import annotations

import hashlib
import json
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from dial import jsonio
from dial.errors import InputError
from dial.jobs.batch import Batch
from dial.jobs.batch_formats import CsvFormat, Format, JsonLinesFormat, WorkbookFormat
from dial.jobs.batch_table import Table
from dial.jobs.corrections import Corrections
from dial.jobs.resumable import Entry, ResumableOutput
from dial.jobs.tally import Tally, problem_of
from dial.jsonio import Json
from dial.request.case import Case
from dial.request.field import Scope

if TYPE_CHECKING:
    from dial.engine.engine import Engine

_MAX_SHIFT = 1000  # how many lines a correction may add to the input, or take from it


class BatchOutput(ResumableOutput):
    """Writes a batch's results. Each is noted with a digest of its case, to check on resuming."""

    def __init__(self, path: Path, resume: bool) -> None:
        is_workbook = path.suffix.lower() == ".xlsx"
        super().__init__(path, resume, "dial-batch-resume", newest=3, notes_only=is_workbook)
        self._corrections = Corrections(Path(f"{self.notes_path}.corrections"))
        self._awaited: deque[int] = deque()
        """The positions of the failed results whose corrected cases are still to be answered."""
        self._replacements: dict[int, Entry] = {}
        """The entries that will take the place of failed results, by position."""
        self._shift = 0
        """How many lines the latest case had moved down the input since it was answered."""
        self.format_type: type[Format] = JsonLinesFormat
        version = self.earlier["version"] if self.earlier else None
        if is_workbook:
            self.format_type = WorkbookFormat
        elif self.separator and version != 1:  # whatever its name, version 1 is JSON Lines
            self.format_type = CsvFormat
        with self._stack:
            if version not in (None, self.format_type.version):
                raise self.refusal("it was started as another kind of file. Restore its name.")
            if is_workbook and not resume:
                WorkbookFormat.check_nothing_is_lost(self)
            self._stack = self._stack.pop_all()  # nothing was refused, so keep the lock

    @property
    def predates_tables(self) -> bool:
        """Whether this file was begun by a release that could not read tables as input."""
        return bool(self.earlier and "input" in self.earlier["job"])

    def start(
        self, job: Batch, engine: Engine, table: Table, cases: Iterator[Case], tally: Tally
    ) -> Iterator[Case]:
        """Begin afresh, or check that this is the same job and add its results to the tally.

        Returns the cases to answer: those that failed and have been corrected, then the new ones.
        """
        self._format = self.format_type(self, table)
        described = _describe_job(job, engine)
        if not self.earlier:
            self._corrections.remove()
            self.restart(self._format.version, described)
            return cases
        earlier = self.earlier["job"]
        for name in {**described, **earlier}:
            # Ignore the first release's digest of the whole input: each line has its own.
            if name != "input" and described.get(name) != earlier.get(name):
                raise self._mismatch(name, earlier.get(name))
        corrected = self._skip_finished(cases, tally)
        answered = self._corrections.read()
        unanswered = []
        for position, case in corrected.items():
            digest = _digest(case)
            if record := answered.get(digest):
                self._replacements[position] = self._format.entry(case, digest, record)
                tally.add(record)
            else:
                self._awaited.append(position)
                unanswered.append(case)
        if not self._awaited:
            self._replace_failed()
        return chain(unanswered, cases)

    def _mismatch(self, key: str, earlier: object) -> InputError:
        """The error for a job that had the value `earlier` under this key of its description."""
        name = key.removeprefix("--").replace("-", "_")
        is_option = name not in ("model", "context", "calibration") and " " not in name
        if is_option:
            name = f"`{name}`"
        if earlier in (None, [], ""):
            how = f"without {name}"
        elif key == "calibration":  # its value is only a digest
            how = "with a different calibration"
        elif key == "lora":  # and so is this one's
            how = f"with a different {name}"
        else:
            how = f"with a different {name}: {jsonio.dumps(earlier)[:120]}"
        return self.refusal(f"it was started {how}. Do the same now, or choose another `output`.")

    def _skip_finished(self, cases: Iterator[Case], tally: Tally) -> dict[int, Case]:
        """Take a case for each result in the file, and count the results that stand.

        Returns the cases that failed and have changed since, by the position of their result.
        """
        corrected = {}
        for position, digest, record in self._format.finished():
            case = next(cases, None)
            if not case or not isinstance(record, dict):
                raise self.refusal("it was started on a different input, or has been edited.")
            if problem_of(record) and digest not in (None, _digest(case)):
                corrected[position] = case
                continue
            if record.get("id") != case.id:
                raise self.refusal("it was started on a different input, or has been edited.")
            if digest is None:
                self.restore(_digest(case))
            elif not self._is_unchanged(case, digest):
                raise self.refusal(f"it was started on a different input (line {case.line}).")
            tally.add(record)
        return corrected

    def _is_unchanged(self, case: Case, digest: str) -> bool:
        """Whether this is the case that had that digest, though it may be on another line now.

        A cell that is corrected can gain or lose line breaks, which moves every later row.
        """
        for shift in chain([self._shift], range(-_MAX_SHIFT, _MAX_SHIFT + 1)):
            if _digest(case, shift) == digest:
                self._shift = shift
                return True
        return False

    def add(self, case: Case, record: Json) -> None:
        """Write the result of the next of the cases that `start` returned."""
        digest = _digest(case)
        entry = self._format.entry(case, digest, record)
        if not self._awaited:
            self.write(*entry)
            return
        self._corrections.add(digest, record)
        self._replacements[self._awaited[0]] = entry
        self._awaited.popleft()
        if not self._awaited:
            self._replace_failed()

    def _replace_failed(self) -> None:
        """Put the results of corrected cases in the place of the failed ones."""
        if self._replacements:
            self.replace_entries(self._replacements, self._format.has_checksums)
            self._replacements = {}
        self._corrections.remove()

    def finish(self) -> None:
        """Bring the file up to date with the results so far, whether or not the batch is done."""
        self._replace_failed()
        self._format.finish()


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
    described |= engine.loading.adapter_identity()
    described["sampler setting"] = described.pop("settings")
    options = request.without("template").stated(Scope.JOB) | asdict(job.judges.options)
    if request.calibration:
        described["calibration"] = request.calibration.digests["calibration"]
    options |= {"same_settings": job.same_settings or None, "check_timeout": None}
    for name, value in options.items():
        if value is not None:
            described[f"--{name.replace('_', '-')}"] = value
    return dict(json.loads(jsonio.dumps(described)))  # as it will be read back, to compare


def _digest(case: Case, shift: int = 0) -> str:
    """A digest of a case's text and line number, as it would be `shift` lines further up."""
    text = f"{case.line - shift} {case.source}".encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=8).hexdigest()
