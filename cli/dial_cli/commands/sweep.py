"""`dial sweep`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from dial import defaults
from dial.errors import InputError
from dial.jobs.cases import CaseFile
from dial.judges.judges import NEEDS_A_JUDGE
from dial.request.case import Case
from dial.request.reader import Reader
from dial.studies import study
from dial.studies.plan import Plan
from dial.studies.sweep import Sweep
from dial_cli.options import grids
from dial_cli.options.given import ForSweep
from dial_cli.options.help import SHORT_LIMIT, Help, grid_defaults
from dial_cli.options.judging import BestOf, GivenJudges, Race, option
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.pasteable import Pasteable
from dial_cli.options.sampling import Samples
from dial_cli.options.source import Keep, PromptSource, SheetName, open_stream
from dial_cli.present.sweeps import SweepOutput
from dial_cli.terminal import streams

Prompts = Annotated[
    Path | None,
    option(
        "--prompts", metavar="FILE", help="A table or file of cases, as `dial batch` reads them."
    ),
]
HELP = Help(
    examples=(
        'dial sweep "What is the capital of Australia?" --expect Canberra',
        "dial sweep --prompts quiz.csv --gold answer --temp 0,0.7 --save-preset quiz",
    ),
    own="--prompts --gold --expect --check --rubric --judge-model --template --shots --choice-from "
    "--samples --vote --race --save-preset --output --resume --format --export",
    common="--temp --top-p --max-tokens --system --seed --choice --preset --model",
    defaults=grid_defaults(defaults.SWEEP_TEMPS, SHORT_LIMIT),
)


def sweep(
    *,
    samples: Samples = defaults.SWEEP_SAMPLES,
    prompts: Prompts = None,
    sheet: SheetName = None,
    judges: GivenJudges,
    best_of: BestOf = 1,
    race: Race = False,
    given: ForSweep,
    source: PromptSource,
    keep: Keep = None,
    output: SweepOutput,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Try each setting many times, judge the answers, and name the best setting.

    Give a sampler option a list (0,0.7,1.3) or a range (0:1.5:0.25), or repeat -m, --preset,
    --system, --prefill or --template. With nothing to compare, it tries temperatures from 0 to 1.5.
    """
    keep = keep or []
    with ExitStack() as stack:
        journal, given = grids.open_journal(stack, output.output, output.resume, given)
        engines = stack.enter_context(grids.engines_for(model_options))
        grid = grids.grid_of(given, defaults.SWEEP_TEMPS, engines)
        file = _case_file(stack, prompts, sheet, source)
        found = given.few_shot.fields(grid.requests, source.encoding, judges, file, keep)
        grid = grid.with_fields(found)
        reader = judges.reader(grid.requests, keep, same_settings=True)
        plan = Plan(
            grid,
            _cases(file, source, reader, raw=grid.requests[0].raw),
            judges,
            source=file.name if file else "the prompt",
            samples=samples,
            best_of=best_of,
            race=race,
            keep=keep,
            ray=ray,
        )
        if not plan.judged and (output.save_preset or output.fail_under is not None):
            raise InputError(
                f"`{'save_preset' if output.save_preset else 'fail_under'}` {NEEDS_A_JUDGE}"
            )
        work = Sweep(plan, engines, journal)
        grids.use_cache(source, engines, grid, plan.cases[0])
        streams.notice_once(plan.notes)
        pasteable = Pasteable(given, source, prompts, sheet, model_options)
        with output.following(pasteable) as progress:
            report = study.run(work, progress)
    output.conclude(report, pasteable)


def _case_file(
    stack: ExitStack, path: Path | None, sheet: str | None, source: PromptSource
) -> CaseFile | None:
    if not path:
        if sheet is not None:
            raise InputError("--sheet names a sheet of the workbook that --prompts gives.")
        return None
    if source.argument is not None or source.file or source.cache:
        raise InputError("--prompts cannot go with a prompt, --file or --cache.")
    stream, name = open_stream(path)
    return CaseFile(stack.enter_context(stream), name, source.encoding, sheet)


def _cases(
    file: CaseFile | None, source: PromptSource, reader: Reader, raw: bool
) -> Iterator[Case]:
    if file:
        yield from file.cases(reader)
        reader.check_kept()
    else:
        reader.check_one_prompt()
        yield reader.from_prompt(source.read(raw))
