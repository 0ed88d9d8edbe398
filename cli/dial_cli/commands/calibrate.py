"""`dial calibrate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from dial import defaults
from dial.jobs.cases import CaseFile
from dial.studies import calibrate as calibration
from dial.studies import study
from dial.studies.sweep import Sweep
from dial_cli.options import grids
from dial_cli.options.given import ForCalibrate
from dial_cli.options.help import SHORT_LIMIT, Help
from dial_cli.options.judging import GivenJudges, option
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.source import Encoding, Keep, SheetName, open_stream
from dial_cli.present.calibrations import CalibrationOutput
from dial_cli.terminal import streams

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="Cases with right answers, as `dial batch` reads them. - is stdin."
    ),
]
MaxError = Annotated[
    float,
    option(
        "--max-error",
        metavar="RATE",
        help="The largest share of the unflagged answers that may be wrong.",
        show_default=True,
        callback=calibration.check_max_error,
    ),
]
HELP = Help(
    examples=(
        "dial calibrate labelled.csv --gold intent --preset desk --save-preset desk",
        "dial calibrate sums.csv --gold answer --vote 5 --temp 0.7 --max-error 0.2",
    ),
    own="--gold --max-error --save-preset --template --shots --examples --choice-from --vote "
    "--output --resume --format --export",
    common="--preset --temp --max-tokens --system --choice --schema --check --rubric --model",
    defaults={"--temp": "0", "--max-tokens": SHORT_LIMIT},
)


def calibrate(
    *,
    file: File,
    judges: GivenJudges,
    max_error: MaxError = defaults.MAX_ERROR,
    given: ForCalibrate,
    encoding: Encoding = "utf-8",
    sheet: SheetName = None,
    keep: Keep = None,
    output: CalibrationOutput,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Learn which answers can be trusted, from cases whose right answers you know.

    It answers each case once, and compares how sure the model was with how often it was right.
    With the preset that it saves, each new answer gets a confidence, and those that a person
    should check are flagged.
    """
    keep = keep or []
    with ExitStack() as stack:
        journal, given = grids.open_journal(stack, output.output, output.resume, given)
        engines = stack.enter_context(grids.engines_for(model_options))
        grid = calibration.one_setting(grids.grid_of(given, None, engines, calibration.DEFAULTS))
        stream, name = open_stream(file)
        cases = CaseFile(stack.enter_context(stream), name, encoding, sheet)
        grid = grid.with_fields(given.few_shot.fields(grid.requests, encoding, judges, cases, keep))
        plan = calibration.plan_for(grid, cases, judges, keep, ray)
        work = Sweep(plan, engines, journal)
        streams.notice_once(plan.notes)
        with output.following() as progress:
            answers = study.run(work, progress)
    output.conclude(calibration.CalibrationReport(answers, max_error), name)
