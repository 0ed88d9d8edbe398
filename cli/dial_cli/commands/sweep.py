import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dial import defaults
from dial.errors import InputError
from dial.jobs.cases import read_cases
from dial.judges.panel import Panel
from dial.request.case import Case
from dial.request.reader import Reader
from dial.request.request import Request
from dial.studies.samples import Sample
from dial.studies.study import Listener, Progress
from dial.studies.sweep import check_best_of, check_size, gather, reader
from dial.studies.sweep_report import SweepReport
from dial_cli import views
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.output import (
    Export,
    Format,
    FormatOption,
    Quiet,
)
from dial_cli.options.pasteable import Pasteable
from dial_cli.options.request import Given, Seed
from dial_cli.options.sampling import Samples, Sampling
from dial_cli.options.source import Source, Template, open_stream
from dial_cli.present import reports
from dial_cli.terminal import streams
from dial_cli.views import endings

option = partial(typer.Option, rich_help_panel="Judging", show_default=False)
Expect = Annotated[
    str | None, option("--expect", metavar="REGEX", help="A sample passes if this is found in it.")
]
Command = Annotated[
    str | None,
    option("--check", metavar="COMMAND", help="A sample passes if this exits 0 with it on stdin."),
]
Timeout = Annotated[
    float,
    option(
        "--check-timeout",
        metavar="SECONDS",
        help="A sample fails if a judge takes longer.",
        show_default=True,
    ),
]
BestOf = Annotated[
    int, option("--best-of", min=1, metavar="K", help="Choose by pass@K.", show_default=True)
]
Prompts = Annotated[
    Path | None,
    option("--prompts", metavar="FILE", help="A set of prompts, as `dial batch` reads them."),
]


def sweep(
    *,
    sampling: Sampling,
    samples: Samples = defaults.SWEEP_SAMPLES,
    expect: Expect = None,
    check: Command = None,
    check_timeout: Timeout = defaults.CHECK_SECONDS,
    best_of: BestOf = 1,
    prompts: Prompts = None,
    seed: Seed = None,
    given: Given,
    source: Source,
    template: Template = None,
    format: FormatOption = Format.TEXT,
    export: Export = None,
    quiet: Quiet = False,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Find the setting that suits a task, from many samples of each.

    A sampler option takes a list (0,0.7,1.3) or a range (0:1.5:0.25); several make a grid.
    With no list, temperatures from 0 to 1.5 are swept.
    """
    grid = sampling.grid(defaults.SWEEP_TEMPS)
    check_size(grid.size * samples)
    check_best_of(best_of, samples)
    Panel(expect, None, check, check_timeout)  # refuses a bad one before the model loads
    if not prompts and template is not None:
        raise InputError("--template fills in the lines of --prompts; give that too.")
    request = Request(str(prompts)).but(seed, **given) if prompts else source.request(given, seed)
    if prompts:
        cases = _cases(
            prompts,
            source,
            reader(request, template, expect, check),
            grid.size * samples,
        )
        pasteable = Pasteable.for_cases(prompts, cases, source.encoding, template)
    else:
        cases, pasteable = [], Pasteable.for_prompt(source, str(request.prompt))

    def conclude(report: SweepReport) -> None:
        command = (
            pasteable.text(request.but(sampler=report.best.sampler), model_options)
            if report.best
            else None
        )
        _show(report, request, command, format, export)

    with (
        model_options.load() as model,
        reports.following(_progress(format), conclude) as progress,
        streams.reserved(),
    ):
        request = request.but(max_tokens=model.usual_limit(given))
        source.warm(model, request)
        report = model.sweep(
            cases or request,
            grid.samplers(model),
            samples,
            expect=expect,
            check=check,
            check_timeout=check_timeout,
            best_of=best_of,
            ray=ray,
            progress=progress,
            max_tokens=request.max_tokens,
        )
    conclude(report)


def _cases(path: Path, source: Source, cases_reader: Reader, runs_each: int) -> list[Case]:
    if source.argument is not None or source.file or source.cache:
        raise InputError("--prompts cannot go with a prompt, --file or --cache.")
    stream, name = open_stream(path)
    with stream:
        return gather(read_cases(stream, name, source.encoding, cases_reader), name, runs_each)


@contextmanager
def _progress(format: Format) -> Iterator[Listener[Sample, SweepReport]]:
    streamed = format is Format.JSONL
    with reports.counting("Sampling", not (streamed and sys.stdout.isatty())) as count:

        def listen(progress: Progress[Sample, SweepReport]) -> None:
            if not progress.done:
                cases = progress.report().design.cases
                streams.notice_once(note for case in cases for note in case.notes)
            count(progress)
            if streamed and progress.latest:
                streams.write_json({"event": "run"} | progress.latest.to_json())

        yield listen


def _show(
    report: SweepReport, request: Request, command: str | None, format: Format, export: Path | None
) -> None:
    view = partial(views.sweep_view, seed=request.seed)
    if format is Format.JSONL:
        streams.write_json({"event": "end"} | report.summary())
    elif report.rows or format is Format.JSON:
        reports.show(report, view, format)
    if command and format is Format.TEXT:
        streams.write(f"\n{command}\n")  # the terminal wraps it, so it copies whole
    if report.rows:
        reports.export(
            report, partial(view, command=command), export, "dial sweep", str(request.prompt)
        )
    if report.complaint and not report.best:
        streams.complain(f"nothing passed, and the check said: {report.complaint}")
    if len(report.samples) < report.design.total:
        streams.notice(
            f"interrupted after {len(report.samples):,} of {report.design.total:,} samples; "
            "short ones finish first."
        )
    elif limits := endings.limits_reached([sample.result for sample in report.samples]):
        streams.notice(limits)
