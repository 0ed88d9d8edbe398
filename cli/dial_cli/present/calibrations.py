"""Where a calibration's progress and its report go."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dial.studies.calibrate import CalibrationReport
from dial.studies.samples import Sample
from dial.studies.study import Listener
from dial.studies.sweep_report import SweepReport
from dial_cli import views
from dial_cli.options import presets
from dial_cli.options.judging import Output, Resume
from dial_cli.options.output import Export, Format, FormatOption, Quiet
from dial_cli.options.presets import SavePreset
from dial_cli.present import reports, studies
from dial_cli.terminal import streams
from dial_cli.views import trust


@dataclass(frozen=True)
class CalibrationOutput:
    format: FormatOption = Format.TEXT
    export: Export = None
    output: Output = None
    resume: Resume = False
    save_preset: SavePreset = None
    quiet: Quiet = False

    @contextmanager
    def following(self) -> Iterator[Listener[Sample, SweepReport]]:
        progress = studies.counting("Answering")
        with studies.following(progress, self._interrupted) as listener, streams.reserved():
            yield listener

    def conclude(self, report: CalibrationReport, title: str) -> None:
        if reports.is_page(self.export):
            reports.save_page(views.calibration_page(report, title), self.export)
        else:
            reports.export(report, views.calibration_view, self.export, "dial calibrate", title)
        try:
            reports.show(report, views.calibration_view, self.format)
        finally:  # even if the reader has left
            studies.remark_on_runs(report.sweep)
            if self.save_preset:
                presets.save(report.preset(), self.save_preset, trust.verdict(report)[:1])
        if not self.save_preset and self.format is Format.TEXT:
            streams.notice("no preset is saved. To use this on new cases, add --save-preset NAME.")

    def _interrupted(self, answers: SweepReport) -> None:
        done = f"{len(answers.samples):,} of {answers.plan.total:,} runs"
        cure = "--resume goes on from them" if self.output else "-o FILE would have kept them"
        streams.notice(f"interrupted after {done}, so nothing is calibrated; {cure}.")
