"""A sweep's progress, and its report in each format."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from dial import files
from dial.studies.samples import Sample
from dial.studies.study import Listener, Progress
from dial.studies.sweep_report import SweepReport
from dial_cli import views
from dial_cli.options.output import SweepFormat
from dial_cli.present import reports
from dial_cli.terminal import streams
from dial_cli.views import endings, sweep_rows


@contextmanager
def progress(format: SweepFormat) -> Iterator[Listener[Sample, SweepReport]]:
    streamed = format is SweepFormat.JSONL
    with reports.counting("Sampling", not (streamed and sys.stdout.isatty())) as count:

        def listen(event: Progress[Sample, SweepReport]) -> None:
            if not event.done:
                streams.notice_once(
                    note for case in event.report().design.cases for note in case.notes
                )
            count(event)
            if streamed and event.latest:
                streams.write_json({"event": "run"} | event.latest.to_json())

        yield listen


def show(
    report: SweepReport,
    format: SweepFormat,
    export: Path | None,
    command: str | None,
    systems: Sequence[str],
    title: str,
) -> None:
    """`systems` are what to call the system messages that were compared."""
    view = partial(views.sweep_view, systems=systems)
    if format is SweepFormat.JSON:
        streams.write_json(report.to_json())
    elif format is SweepFormat.JSONL:
        streams.write_json({"event": "end"} | report.summary())
    elif format is not SweepFormat.TEXT:
        table = sweep_rows.as_csv if format is SweepFormat.CSV else sweep_rows.as_markdown
        streams.write(table(report, systems))
    elif report.rows:
        reports.draw(report, view)
        if command:
            streams.write(f"\n{command}\n")  # the terminal wraps it, so it copies whole
    if report.rows and export and export.suffix.lower() == ".html":
        with files.replacing(export) as file:
            file.write(views.sweep_page(report, title, command).encode(errors="replace"))
    elif report.rows:
        reports.export(report, partial(view, command=command), export, "dial sweep", title)
    _remark(report)


def _remark(report: SweepReport) -> None:
    if report.complaint and not report.best:
        streams.complain(f"nothing passed, and the check said: {report.complaint}")
    if not report.finished:
        done, total = len(report.samples), report.design.total
        streams.notice(f"interrupted after {done:,} of {total:,} samples; short ones finish first.")
    elif limits := endings.limits_reached([sample.result for sample in report.samples]):
        streams.notice(limits)
