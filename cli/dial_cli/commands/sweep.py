import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dial import defaults
from dial.errors import InputError
from dial.studies import judge
from dial.studies.cases import Case, read_cases
from dial.studies.report import Report
from dial.studies.sweep import Sweep, Task, check_size, gather, task_for
from dial_cli import streams
from dial_cli.options.groups import as_arguments
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.output import Export, Format, FormatOption, Quiet
from dial_cli.options.sampling import Samples, Sampling, sampler_arguments
from dial_cli.options.source import Source, Template, open_stream
from dial_cli.options.writing import MaxTokens, Seed, Writing
from dial_cli.views import words
from dial_cli.views.progress import counter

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
    option("--check-timeout", metavar="SECONDS", help="A slower check fails.", show_default=True),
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
    max_tokens: MaxTokens = defaults.COMPARE_TOKENS,
    writing: Writing,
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
    plan, recipe = sampling.grid(defaults.SWEEP_TEMPS), writing.recipe(max_tokens, seed)
    check_size(plan.size * samples)
    if best_of > samples:
        raise InputError(f"--best-of {best_of} needs at least as many --samples, not {samples}.")
    pattern = None if expect is None else judge.pattern(expect)
    checker = None if check is None else judge.Check(check, check_timeout)
    cases = _cases(prompts, source, template, plan.size * samples)
    text = str(prompts) if cases else source.read(recipe.raw)
    with model_options.load() as model:
        tasks = [task_for(model, case, recipe, pattern) for case in cases] or [
            Task(None, text, source.tokenized(model, recipe, text), recipe, pattern)
        ]
        study = Sweep(model, tasks, plan.samplers(model), samples, checker)
        words_for = [
            *(["batch", str(prompts)] if cases else ["generate"]),
            *(["--template", template] if template else []),
            *as_arguments(model_options),
            *as_arguments(writing),
            *["-n", str(max_tokens)] * (max_tokens != defaults.COMPARE_TOKENS),
            *([] if cases else source.arguments(text)),
        ]
        streamed = format is Format.JSONL
        try:
            with (
                counter("Sampling", study.total, not (streamed and sys.stdout.isatty())) as count,
                model_options.runner(model, ray) as runner,
            ):
                for done, sample in enumerate(study.run(runner), 1):
                    count(done)
                    if streamed:
                        streams.write_json({"event": "run"} | sample.to_json())
        finally:
            if isinstance(sys.exception(), KeyboardInterrupt | None):
                _show(Report(study, best_of), format, recipe.seed, words_for, export, text)


def _cases(path: Path | None, source: Source, template: str | None, runs_each: int) -> list[Case]:
    if path is None:
        if template is not None:
            raise InputError("--template fills in the lines of --prompts; give that too.")
        return []
    if source.prompt is not None or source.file or source.cache:
        raise InputError("--prompts cannot go with a prompt, --file or --cache.")
    stream, name = open_stream(path)
    with stream:
        cases = gather(read_cases(stream, name, source.encoding, template), name, runs_each)
    if any(case.settings for case in cases):
        streams.notice(f"the sweep's settings replace the sampler settings in {name}.")
    return cases


def _show(
    report: Report, format: Format, seed: int, arguments: list[str], path: Path | None, prompt: str
) -> None:
    if format is not Format.TEXT:
        whole = format is Format.JSON
        streams.write_json(report.to_json() if whole else {"event": "end"} | report.summary())
    if report.rows and (path or format is Format.TEXT):
        from rich.console import Group
        from rich.text import Text

        from dial_cli.views import export, screen
        from dial_cli.views.sweep import sweep_view

        command = []
        if best := report.best:
            line = ["dial", arguments[0], *sampler_arguments(best.sampler), *arguments[1:]]
            command = [Text(streams.visible("  " + shlex.join(line)))]
        if format is Format.TEXT:
            screen.show(sweep_view(report, seed, screen.width()))
            for text in command:
                screen.show(text, soft_wrap=True)
        if path:
            view = Group(sweep_view(report, seed, export.WIDTH), *command)
            export.export(view, path, "dial sweep", prompt)
    if len(report.samples) < report.total:
        streams.notice(
            f"interrupted after {len(report.samples):,} of {report.total:,} samples; "
            "short ones finish first."
        )
    elif limits := words.limits_reached([sample.result for sample in report.samples]):
        streams.notice(limits)
