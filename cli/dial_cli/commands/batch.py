"""`dial batch`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from dial.errors import DialError, InputError
from dial.jobs.batch import Batch
from dial.jobs.cases import CaseFile, Survey
from dial.jobs.tally import Tally
from dial.judges.judges import NEEDS_A_JUDGE
from dial.request import repacking
from dial.request.request import Request, merge
from dial_cli.options.destination import BatchDestination
from dial_cli.options.given import ForBatch
from dial_cli.options.help import Help
from dial_cli.options.judging import FailUnder, GivenJudges, check_pass_rate
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.output import Quiet, option
from dial_cli.options.source import Encoding, Keep, SheetName, open_stream
from dial_cli.present.batches import Results
from dial_cli.terminal import streams
from dial_cli.views import amounts, judging, trust

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="The cases: a .csv, .tsv, .xlsx, .json or .jsonl file, or text with a prompt on each "
        "line. - is stdin.",
    ),
]
SameSettings = Annotated[
    bool,
    option("--same-settings", help="Use the sampler settings given here, whatever a line says."),
]
HELP = Help(
    examples=(
        "dial batch prompts.txt -o answers.jsonl --resume",
        "dial batch tickets.csv --template 'Classify: {body}' -o labelled.xlsx",
    ),
    own="--template --examples --output --resume --format --column --keep --gold --expect "
    "--check --rubric --judge-model --extract --vote --fail-under",
    common="--temp --top-p --max-tokens --system --seed --choice --schema --preset --model",
)


def batch(
    *,
    file: File,
    given: ForBatch,
    encoding: Encoding = "utf-8",
    sheet: SheetName = None,
    keep: Keep = None,
    same_settings: SameSettings = False,
    judges: GivenJudges,
    fail_under: FailUnder = None,
    destination: BatchDestination,
    quiet: Quiet = False,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Answer many prompts with one load of the model, in the order of the input.

    Each row or JSON line needs a "prompt" or "messages", unless --template builds the prompt. It
    may also have its own "id", "system", "max_tokens", "temp" and so on. The results are JSON
    Lines, or a table with -o FILE.csv or FILE.xlsx.
    """
    with ExitStack() as stack:
        stream, name = open_stream(file)
        stack.enter_context(stream)
        results = Results(destination, stack)
        saved = results.saved
        request = given.request(Request(seed=saved.seed if saved else None))
        only_lines = bool(saved and saved.predates_tables)
        source = CaseFile(stream, name, encoding, sheet, only_lines)
        keep = keep or []
        request = merge(request, given.few_shot.fields([request], encoding, judges, source, keep))
        job = Batch(request, given.options, judges, keep, same_settings)
        survey = source.survey(job.reader(), whole=results.is_table or bool(judges.options.gold))
        if fail_under is not None and survey and not job.is_judged(survey.columns):
            raise InputError(f"--fail-under {NEEDS_A_JUDGE}")
        loading = model_options.loading(request)
        given.check_calibration(request, loading)
        engine = stack.enter_context(model_options.load(request, _repacks(job.request, survey)))
        job.request = given.sampling.recommend(job.request, engine)
        engine.check_sampler(job.request.sampler)
        reader = job.reader()
        cases = job.observe(source.cases(reader))
        cases = results.start(job, engine, cases, survey, name)
        answers = stack.enter_context(
            closing(job.answers(engine, cases, ray, streaming=not survey))
        )
        results.write(answers, survey.lines if survey else 0)
    if not results.tally.done:
        raise InputError(f"{name} holds no prompts.")
    reader.check_kept()
    streams.notice_once(job.notes)
    _conclude(job, results.tally, fail_under)


def _repacks(request: Request, survey: Survey | None) -> bool:
    """Whether to repack the weights. A job of unknown size is taken to be a large one."""
    if not survey or not survey.lines:
        return False
    return repacking.pays_off(request, survey.lines * request.vote, survey.size)


def _conclude(job: Batch, tally: Tally, fail_under: float | None) -> None:
    judged = tally.judged + (tally.errors if job.judges.are_given else 0)
    if judged:
        rate = f"{tally.passes:,} of {judged:,} passed ({tally.passes / judged:.0%})"
        streams.notice(f"{rate}{judging.judged_by(job.judges)}.")
    request = job.request
    compares_whole_text = job.judges.options.gold and not (request.extract or request.constraint)
    if compares_whole_text and judged and not tally.passes:
        streams.notice(judging.WHOLE_TEXT)
    if calibration := job.request.calibration:
        streams.notice_once(trust.of_batch(tally, calibration))
    if (complaint := job.judges.complaint) and not tally.passes:
        streams.complain(f"nothing passed, and the check said: {complaint}")
    if timeouts := job.judges.timeouts:
        streams.notice(f"a judge timed out on {amounts.count(timeouts, 'text')}, which failed.")
    if tally.cut_short:
        streams.notice(
            f"{amounts.count(tally.cut_short, 'answer')} hit a limit and may be unfinished; "
            '"finish" marks them. For longer ones, run it afresh with a higher -n, or a '
            'higher "max_tokens" where a case has its own.'
        )
    failures = {
        'could not run (see "error")': tally.errors,
        "stopped before the constraint was complete": tally.incomplete,
        "broke a rule of the schema": tally.invalid,
        "stopped while still reasoning": tally.unanswered,
    }
    if failed := sum(failures.values()):
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in failures.items() if count)
        raise DialError(f"{failed:,} of {amounts.count(tally.done, 'line')} failed: {kinds}.")
    if fail_under is not None and not judged:
        raise InputError(f"--fail-under {NEEDS_A_JUDGE}")
    check_pass_rate(tally.passes / max(judged, 1), fail_under)
