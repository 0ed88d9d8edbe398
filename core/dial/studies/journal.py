"""A sweep's output file, and the runs that it keeps for reuse.

FILE holds the latest sweep's runs and verdicts. `FILE.resume` holds every run that was ever
written for it, under its key and with no verdict.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path

from dial import jsonio
from dial.engine.loading import LoadOptions
from dial.engine.run import CALIBRATED_FIELDS, Result, Run
from dial.jobs import sheets
from dial.jobs.resumable import ResumableOutput, seal
from dial.jsonio import Json
from dial.studies import journal_v1
from dial.studies.plan import Plan
from dial.studies.samples import Place, Sample

_VERSION = 2
_COLUMNS = ("id", "model", "system", "settings", "seed", "text", "finish", "passed")
_NOT_STORED = ("sampler", "model", "seed", "likelihood", *CALIBRATED_FIELDS)
_STORED = [each.name for each in fields(Result) if each.name not in _NOT_STORED]


class Journal(ResumableOutput):
    """Writes a sweep's samples to its output, and keeps their runs for later sweeps."""

    def __init__(self, path: Path, resume: bool) -> None:
        super().__init__(path, resume, "dial-sweep-resume", _VERSION, notes_suffice=True)
        self._runs: dict[str, Json] = {}
        self._earlier_order: dict[str, int] = {}
        """The key of each run that an earlier sweep kept, with its index among those."""
        self._unwritten: list[Sample] | None = []
        """Samples that wait while the output is still the last sweep's. None once it is not."""

    def start(self, plan: Plan, models: Sequence[LoadOptions]) -> None:
        """Read the runs that were kept. The output stays as it is for now."""
        seals = self.all_seals() if self.earlier else []
        notes = [note for _, _, note in seals if note]
        if self.earlier and self.earlier["version"] == 1:
            notes = journal_v1.migrated(self.earlier["job"], notes, plan, models)
        self._runs = {note["key"]: note["result"] for note in notes}
        self._earlier_order = {key: index for index, key in enumerate(self._runs)}
        self._job = {"seed": plan.grid.seed}
        run_seals = [seal(note, b"") for note in self._run_notes]
        output_seals = [(size, checksum, None) for size, checksum, _ in seals if size]
        self.replace_notes(_VERSION, self._job, run_seals + output_seals)

        self._columns = list(_COLUMNS)
        if plan.judges.options.judge_model:
            self._columns.append("judged_by")
        if "preset" in plan.grid.axes:
            self._columns.append("preset")
        if plan.grid.axes.keys() - {"model", "system"}:
            self._columns.append("request")
        self._columns += ["input_text" if name == "text" else name for name in plan.keep]

    @property
    def _run_notes(self) -> Iterator[Json]:
        return ({"key": key, "result": result} for key, result in self._runs.items())

    def kept_among(self, keys: Mapping[Place, str]) -> list[Place]:
        """The places whose runs an earlier sweep kept, in the order in which it kept them."""
        kept = [place for place, key in keys.items() if key in self._earlier_order]
        return sorted(kept, key=lambda place: self._earlier_order[keys[place]])

    def result(self, key: str, run: Run, model: str) -> Result:
        """Rebuild a kept run's result, with the sampler, seed and model's name of this sweep."""
        stored = {name: value for name, value in self._runs[key].items() if name in _STORED}
        stored["surprise"] = float(stored["surprise"])  # it may be "inf"
        return Result(**stored, sampler=run.sampler, seed=run.seed, model=model)

    def keep(self, key: str, result: Result) -> None:
        """Keep a new run at once, before it is judged."""
        if key not in self._runs:
            stored = {name: getattr(result, name) for name in _STORED} | {"ids": list(result.ids)}
            self._runs[key] = stored
            self.write_with_checksum({"key": key, "result": stored}, "")

    def add(self, sample: Sample, reused: bool) -> None:
        """Write a run with its verdict to the output.

        The last sweep's output is replaced only once there is a new run to put there, or at the
        end, so a judge that turns out not to work costs nothing.
        """
        if self._unwritten is None:
            self._write(sample)
            return
        self._unwritten.append(sample)
        if not reused:
            self.replace_output()

    def replace_output(self) -> None:
        """Replace the last sweep's output with this one's so far, unless that is already done."""
        if self._unwritten is None:
            return
        self.restart(_VERSION, self._job, self._run_notes)
        if self.separator:
            self.write_with_checksum(None, sheets.row(self._columns, self.separator))
        for sample in self._unwritten:
            self._write(sample)
        self._unwritten = None

    def _write(self, sample: Sample) -> None:
        record = sample.to_json()
        if self.separator:
            self.write_with_checksum(
                None, sheets.row(map(record.get, self._columns), self.separator)
            )
        else:
            self.write_with_checksum(None, f"{jsonio.dumps(record)}\n")
