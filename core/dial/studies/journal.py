"""`sweep -o`: each finished run in a file, with what a resumed sweep needs of it in the notes."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

from dial import jsonio
from dial.engine.run import Result
from dial.jobs.resumable import ResumableOutput
from dial.jobs.sheets import row
from dial.studies.design import Design
from dial.studies.samples import Place, Sample

_COLUMNS = ("id", "model", "system", "settings", "seed", "text", "finish", "passed")
_KEPT = [each.name for each in fields(Result) if each.name not in ("sampler", "ids")]


class Journal(ResumableOutput):
    def __init__(self, path: Path, resume: bool) -> None:
        super().__init__(path, resume, "dial-sweep-resume", newest=1)
        self._headed = False

    def samples(self, design: Design) -> Iterator[Sample]:
        """Those that were kept. `begin` comes first."""
        for note in self.sealed() if self.earlier else ():
            self._headed = True
            if note:
                place, (loops, passed, answer) = Place(*note["place"]), note["verdict"]
                variant = design.axes.variants[place.setting]
                result = Result(
                    sampler=variant.sampler,
                    **note["result"] | {"surprise": float(note["result"]["surprise"])},
                )
                yield Sample(
                    place,
                    design.cases[place.case],
                    result,
                    loops,
                    passed,
                    answer,
                    design.axes.tag(variant),
                )

    def add(self, sample: Sample) -> None:
        if self.separator and not self._headed:
            self.write_sealed(None, row(_COLUMNS, self.separator))
        self._headed, record = True, sample.to_json()
        result = {name: getattr(sample.result, name) for name in _KEPT} | {
            "ids": list(sample.result.ids)
        }
        note = {
            "place": sample.place,
            "verdict": [sample.loops, sample.passed, sample.answer],
            "result": result,
        }
        text = (
            row(map(record.get, _COLUMNS), self.separator)
            if self.separator
            else f"{jsonio.dumps(record)}\n"
        )
        self.write_sealed(note, text)
