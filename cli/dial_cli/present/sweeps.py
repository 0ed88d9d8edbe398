"""Where a sweep's progress and its report go."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from dial.studies.samples import Sample
from dial.studies.study import Listener, Progress
from dial.studies.sweep_report import SweepReport
from dial_cli import views
from dial_cli.options import presets
from dial_cli.options.judging import FailUnder, Output, Resume, check_pass_rate
from dial_cli.options.output import Export, Quiet, SweepFormat, SweepFormatOption
from dial_cli.options.pasteable import Pasteable
from dial_cli.options.presets import SavePreset
from dial_cli.present import reports, studies
from dial_cli.terminal import streams
from dial_cli.views import preset_notes, sweep_rows
from dial_cli.views.spelling import quoted


@dataclass(frozen=True)
class SweepOutput:
    fail_under: FailUnder = None
    format: SweepFormatOption = SweepFormat.TEXT
    export: Export = None
    output: Output = None
    resume: Resume = False
    save_preset: SavePreset = None
    quiet: Quiet = False

    @contextmanager
    def following(self, pasteable: Pasteable) -> Iterator[Listener[Sample, SweepReport]]:
        """Show the progress. If the sweep is interrupted, show what it has found."""
        show = partial(self._show, pasteable=pasteable)
        with studies.following(self._progress(), show) as listener, streams.reserved():
            yield listener

    def conclude(self, report: SweepReport, pasteable: Pasteable) -> None:
        try:
            self._show(report, pasteable)
        finally:  # even if the reader has left
            if self.save_preset and report.best:
                presets.save(report.preset(), self.save_preset, preset_notes.comments(report))
                template = report.best.request.template
                if template is not None and not report.best.request.keeps_template:
                    streams.notice(
                        f"the preset has no template, so use it with --template {quoted(template)}"
                    )
            elif self.save_preset:
                streams.complain("nothing passed, so no preset is saved.")
        ranked = report.best and report.best.ranked
        check_pass_rate(ranked.rank_score if ranked else 0, self.fail_under)

    @contextmanager
    def _progress(self) -> Iterator[Listener[Sample, SweepReport]]:
        streamed = self.format is SweepFormat.JSONL
        with studies.counting("Sampling", not (streamed and sys.stdout.isatty())) as count:

            def listen(event: Progress[Sample, SweepReport]) -> None:
                count(event)
                if streamed and event.latest:
                    streams.write_json({"event": "run"} | event.latest.to_json())

            yield listen

    def _show(self, report: SweepReport, pasteable: Pasteable) -> None:
        command = pasteable.text(report, report.best) if report.best else None
        shown = report.without_repeats()
        if report.rows:  # the file comes first, since the reader of stdout may have left
            self._export(
                shown, command, str(pasteable.prompts or report.plan.cases[0].request.prompt)
            )
        if self.format is SweepFormat.JSON:
            streams.write_json(report.to_json())
        elif self.format is SweepFormat.JSONL:
            streams.write_json({"event": "end"} | report.summary())
        elif self.format is SweepFormat.CSV:
            streams.write(sweep_rows.as_csv(report))
        elif self.format is SweepFormat.MARKDOWN:
            streams.write(sweep_rows.as_markdown(shown))
        elif report.rows:
            reports.draw(shown, views.sweep_view)
            if command:
                streams.write(f"\n{command}\n")  # the terminal wraps it, so it copies whole
        self._remark(report)

    def _export(self, report: SweepReport, command: str | None, title: str) -> None:
        if reports.is_page(self.export):
            reports.save_page(views.sweep_page(report, title, command), self.export)
        else:
            view = partial(views.sweep_view, command=command)
            reports.export(report, view, self.export, "dial sweep", title)

    def _remark(self, report: SweepReport) -> None:
        studies.remark_on_runs(
            report.without_repeats() if self.format is SweepFormat.TEXT else report
        )
        if not report.finished:
            words = "interrupted, so these results are partial, and lean to short answers."
            words += " No preset is saved." if self.save_preset else ""
            words += " The runs are kept, and --resume goes on from them." if self.output else ""
            streams.notice(words)
