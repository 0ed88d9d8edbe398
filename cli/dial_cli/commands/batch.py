"""`dial batch`."""

import io
import sys
from collections.abc import Iterable
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from dial.errors import DialError, InputError
from dial.jobs.batch import Answer, Batch
from dial.jobs.batch_output import BatchOutput, Tally
from dial.jobs.cases import CaseFile
from dial.judges.judges import NEEDS_A_JUDGE
from dial.request.request import Request
from dial_cli.options.given import ForCases
from dial_cli.options.help import Help
from dial_cli.options.judging import FailUnder, GivenJudges, Output, Resume, check_pass_rate
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.output import Quiet, option
from dial_cli.options.source import Encoding, Keep, SheetName, open_stream
from dial_cli.terminal import streams
from dial_cli.terminal.progress import counter
from dial_cli.views import amounts, judging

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
        "dial batch tickets.csv --template 'Classify: {body}' -o labelled.csv",
    ),
    own="--template --output --resume --keep --gold --expect --check --rubric --judge-model "
    "--extract --vote --fail-under",
    common="--temp --top-p --max-tokens --system --seed --choice --schema --preset --model",
)


def batch(
    *,
    file: File,
    given: ForCases,
    encoding: Encoding = "utf-8",
    sheet: SheetName = None,
    keep: Keep = None,
    same_settings: SameSettings = False,
    judges: GivenJudges,
    fail_under: FailUnder = None,
    output: Output = None,
    resume: Resume = False,
    quiet: Quiet = False,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Answer many prompts with one load of the model, in the order of the input.

    Each row or JSON line needs a "prompt" or "messages", unless --template builds the prompt. It
    may also have its own "id", "system", "max_tokens", "temp" and so on. The results are JSON
    Lines, or a table with -o FILE.csv.
    """
    with ExitStack() as stack:
        stream, name = open_stream(file)
        stack.enter_context(stream)
        saved = _open_output(output, resume, stack)
        request = given.request(Request(seed=saved.seed if saved else None))
        job = Batch(request, given.options, judges, keep or [], same_settings)
        only_lines = bool(saved and saved.predates_tables)
        source = CaseFile(stream, name, encoding, sheet, only_lines)
        is_table = bool(saved and saved.separator)
        survey = source.survey(job.reader(), whole=is_table or bool(judges.options.gold))
        if fail_under is not None and survey and not job.is_judged(survey.columns):
            raise InputError(f"--fail-under {NEEDS_A_JUDGE}")
        engine = stack.enter_context(model_options.load(request))
        job.request = given.sampling.recommend(job.request, engine)
        engine.check_sampler(job.request.sampler)
        reader = job.reader()
        cases = job.observe(source.cases(reader))
        tally = saved.start(job, engine, cases, survey) if saved else Tally()
        answers = stack.enter_context(
            closing(job.answers(engine, cases, ray, streaming=not survey))
        )
        _write(answers, saved, tally, survey.lines if survey else 0)
    if not tally.done:
        raise InputError(f"{name} holds no prompts.")
    reader.check_kept()
    streams.notice_once(job.notes)
    _conclude(job, tally, fail_under)


def _write(answers: Iterable[Answer], saved: BatchOutput | None, tally: Tally, lines: int) -> None:
    try:
        with (
            counter("Answering", bool(saved) or not sys.stdout.isatty()) as count,
            streams.reserved(),
        ):
            count(0, lines)
            for answer in answers:
                streams.notice_once(answer.case.notes)
                record = answer.to_json()
                if isinstance(answer.result, DialError):
                    record["error"] = streams.spelled(record["error"])
                if saved:
                    lost = saved.add(answer.case, record)
                    streams.notice_once(
                        f"{name!r} has no column: the first case lacked it." for name in lost
                    )
                else:
                    streams.write_json(record)
                tally.add(record)
                count(answer.case.line, lines)
    except (KeyboardInterrupt, SystemExit):
        if saved:
            streams.notice(
                f"interrupted after {amounts.count(tally.done, 'case')}; --resume continues it."
            )
        raise


def _conclude(job: Batch, tally: Tally, fail_under: float | None) -> None:
    judged = tally.judged + (tally.errors if job.judges.are_given else 0)
    if judged:
        rate = f"{tally.passes:,} of {judged:,} passed ({tally.passes / judged:.0%})"
        streams.notice(f"{rate}{judging.judged_by(job.judges)}.")
    if (complaint := job.judges.complaint) and not tally.passes:
        streams.complain(f"nothing passed, and the check said: {complaint}")
    if timeouts := job.judges.timeouts:
        streams.notice(f"a judge timed out on {amounts.count(timeouts, 'text')}, which failed.")
    if tally.cut_short:
        streams.notice(
            f"{amounts.count(tally.cut_short, 'answer')} hit a limit and may be unfinished; "
            '"finish" marks them. -n raises the token limit.'
        )
    failures = {
        'could not run (see "error")': tally.errors,
        "stopped before the constraint was complete": tally.incomplete,
        "stopped while still reasoning": tally.unanswered,
    }
    if failed := sum(failures.values()):
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in failures.items() if count)
        raise DialError(f"{failed:,} of {amounts.count(tally.done, 'line')} failed: {kinds}.")
    if fail_under is not None and not judged:
        raise InputError(f"--fail-under {NEEDS_A_JUDGE}")
    check_pass_rate(tally.passes / max(judged, 1), fail_under)


def _open_output(output: Path | None, resume: bool, stack: ExitStack) -> BatchOutput | None:
    """Open a file that can be resumed. For stdout or a device, return None and print there."""
    device = output and (output.is_char_device() or output.is_fifo())
    if output is None or str(output) == "-" or device:
        if resume:
            raise InputError("--resume needs a regular file to go on with: -o FILE.")
        if output and device:
            unbuffered = output.open("wb", buffering=0)  # so that closing it cannot fail too
            text = io.TextIOWrapper(unbuffered, encoding="utf-8", write_through=True)
            stack.enter_context(redirect_stdout(stack.enter_context(text)))
        return None
    return stack.enter_context(BatchOutput(output, resume))
