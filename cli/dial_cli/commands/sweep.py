from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from dial import defaults
from dial.errors import InputError
from dial.jobs.cases import CaseFile
from dial.judges.panel import Judging, Panel
from dial.request.case import Case
from dial.request.reader import Reader
from dial.request.request import Request
from dial.studies import design
from dial.studies.journal import Journal
from dial.studies.sweep_report import SweepReport
from dial_cli.options import presets
from dial_cli.options.judging import (
    BestOf,
    Command,
    Expect,
    Extract,
    FailUnder,
    GoldField,
    Output,
    Race,
    Resume,
    Timeout,
    Vote,
    hold_to,
    option,
    voting,
)
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.output import Export, Quiet, SweepFormat, SweepFormatOption
from dial_cli.options.pasteable import Pasteable
from dial_cli.options.presets import SavePreset
from dial_cli.options.request import GivenWithAxes, Seed, Systems
from dial_cli.options.sampling import Samples, Sampling
from dial_cli.options.source import Source, Template, open_stream
from dial_cli.present import reports, sweeps
from dial_cli.terminal import streams
from dial_cli.views import preset_notes

Prompts = Annotated[
    Path | None,
    option("--prompts", metavar="FILE", help="A file of cases, as `dial batch` reads them."),
]


def sweep(
    *,
    sampling: Sampling,
    samples: Samples = defaults.SWEEP_SAMPLES,
    prompts: Prompts = None,
    gold: GoldField = None,
    extract: Extract = None,
    expect: Expect = None,
    check: Command = None,
    check_timeout: Timeout = defaults.CHECK_SECONDS,
    best_of: BestOf = 1,
    vote: Vote = None,
    race: Race = False,
    fail_under: FailUnder = None,
    seed: Seed = None,
    given: GivenWithAxes,
    systems: Systems,
    source: Source,
    template: Template = None,
    format: SweepFormatOption = SweepFormat.TEXT,
    export: Export = None,
    output: Output = None,
    resume: Resume = False,
    save_preset: SavePreset = None,
    quiet: Quiet = False,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Find the setting that suits a task, from many samples of each.

    A sampler option takes a list (0,0.7,1.3) or a range (0:1.5:0.25); several make a grid.
    -m and --system can be repeated too. With nothing else to compare, temperatures from 0 to 1.5
    are swept.
    """
    models, texts = model_options.names(), [each.text for each in systems] if systems[1:] else []
    grid = sampling.grid(None if texts or models[1:] else defaults.SWEEP_TEMPS, len(models))
    runs_each = grid.size * len(models) * max(1, len(texts)) * samples
    vote, extract = voting(vote, extract, model_options.preset)
    design.check_size(runs_each)
    design.check_tries(samples, best_of, vote)
    judging = Judging(expect, None, check, check_timeout, gold, extract, vote)
    panel = Panel(judging)  # it refuses a bad judge before the model loads
    if not prompts and (template is not None or gold is not None):
        raise InputError("--template and --gold name the fields of --prompts; give that too.")
    if resume and not output:
        raise InputError("--resume needs a file to go on with: -o FILE.")

    def conclude(report: SweepReport) -> None:
        command = None
        if best := report.best:
            named = [] if best.model == defaults.MODEL and not model_options.model else [best.model]
            winner = replace(model_options, model=named, ctx=model.preset(report).ctx)
            votes = (
                ["--vote", str(vote), *(["--extract", extract] if extract else [])]
                if vote > 1
                else []
            )
            file = systems[best.variant.system].file if systems else None
            command = pasteable.text(
                report.request_of(best), winner, file, [*votes, *(["--gold", gold] if gold else [])]
            )
        names = [str(each.file or each.text) for each in systems] if texts else []
        sweeps.show(report, format, export, command, names, str(prompts or request.prompt))

    with ExitStack() as stack:
        journal = stack.enter_context(Journal(output, resume)) if output else None
        seed = journal.seed if journal and seed is None else seed
        if prompts:
            request = Request().but(seed, **given)
            cases = _cases(
                prompts, source, design.reader(request, template, judging), runs_each, bool(texts)
            )
            pasteable = Pasteable.for_cases(prompts, cases, source.encoding, template)
        else:
            request, cases = source.request(given, seed), []
            pasteable = Pasteable.for_prompt(source, str(request.prompt))
        if (save_preset or fail_under is not None) and not panel.judges(
            cases[0] if cases else Case(1, None, request)
        ):
            raise InputError(
                "--save-preset and --fail-under need a judge: --gold, --expect or --check."
            )
        others = model_options.others()
        model = stack.enter_context(model_options.load(first=True, votes=True))
        source.warm(model, request)
        with reports.following(sweeps.progress(format), conclude) as progress, streams.reserved():
            report = model.sweep(
                cases or request,
                grid.samplers(model),
                samples,
                request.seed,
                expect,
                check=check,
                check_timeout=check_timeout,
                gold=gold,
                extract=extract,
                vote=vote,
                best_of=best_of,
                race=race,
                systems=texts,
                models=others,
                ray=ray,
                journal=journal,
                progress=progress,
                **given,
            )
    try:
        conclude(report)
    finally:  # even if the reader has left
        if save_preset and report.best:
            presets.save(model.preset(report), save_preset, preset_notes.comments(report))
        elif save_preset:
            streams.complain("nothing passed, so no preset is saved.")
    hold_to(fail_under, report.best.ranked.rate if report.best and report.best.ranked else 0)


def _cases(
    path: Path, source: Source, reader: Reader, runs_each: int, system_axis: bool
) -> list[Case]:
    if source.argument is not None or source.file or source.cache:
        raise InputError("--prompts cannot go with a prompt, --file or --cache.")
    stream, name = open_stream(path)
    with stream:
        return design.gather(
            CaseFile(stream, name, source.encoding).cases(reader), name, runs_each, system_axis
        )
