import io
import sys
from collections.abc import Iterable
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dial.errors import DialError, InputError
from dial.jobs.batch import Answer, check_keep
from dial.jobs.batch_output import BatchOutput, Tally
from dial.jobs.cases import CaseFile
from dial.judges.panel import Judging, Panel
from dial.request.reader import Reader
from dial.request.request import Request
from dial_cli.options.judging import (
    Extract,
    FailUnder,
    GoldField,
    Output,
    Resume,
    Vote,
    hold_to,
    voting,
)
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.output import (
    Quiet,
    option,
)
from dial_cli.options.request import Given, Seed
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Encoding, Template, open_stream
from dial_cli.terminal import streams
from dial_cli.terminal.progress import counter
from dial_cli.views import amounts

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A .csv, .tsv, .xlsx, .json or .jsonl file, or one prompt on each line; - is stdin.",
    ),
]
Keep = Annotated[
    list[str] | None,
    option("--keep", metavar="FIELD", help="Copy this input field to the output. Repeatable."),
]
SameSettings = Annotated[
    bool,
    option("--same-settings", help="Use the sampler settings given here, whatever a line says."),
]


def batch(
    *,
    file: File,
    sampling: Sampling,
    seed: Seed = None,
    given: Given,
    template: Template = None,
    encoding: Encoding = "utf-8",
    keep: Keep = None,
    same_settings: SameSettings = False,
    gold: GoldField = None,
    extract: Extract = None,
    vote: Vote = None,
    fail_under: FailUnder = None,
    output: Output = None,
    resume: Resume = False,
    quiet: Quiet = False,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Answer many prompts with one load of the model, in input order.

    The results are JSON Lines, or with -o FILE.csv a table.

    A row or JSON line has "prompt" or "messages", and may have "id", "system", "prefill", "seed",
    "max_tokens", "stop", a constraint and any sampler setting. OpenAI's and Ollama's requests work.
    """
    grid, keep = sampling.single(), keep or []
    check_keep(keep)
    vote, extract = voting(vote, extract, model_options.preset)
    Panel(Judging(gold=gold, extract=extract, vote=vote))  # a bad one is refused before the load
    if fail_under is not None and gold is None:
        raise InputError("--fail-under needs right answers: give --gold.")
    with ExitStack() as stack:
        stream, name = open_stream(file)
        stack.enter_context(stream)
        kept = _open_output(output, resume, stack)
        request = Request().but(kept.seed if kept and seed is None else seed, **given)
        source = CaseFile(stream, name, encoding, only_lines=bool(kept and kept.predates_tables))
        reading = partial(
            Reader, template=template, keep=keep, same_settings=same_settings, gold=gold
        )
        survey = source.survey(reading(request), whole=bool(kept and kept.separator))
        model = stack.enter_context(model_options.load(votes=True))
        request = grid.applied(model, request)
        reader, tally = reading(request), Tally()
        cases = source.cases(reader)
        if kept:
            job = model.identity() | request.to_json() | {"template": template, "keep": keep}
            job["sampler setting"] = job.pop("settings")
            extras = {
                "--same-settings": same_settings,
                "--gold": gold,
                "--extract": extract,
                "--vote": vote > 1 and vote,
            }
            labels = request.constraint and request.constraint.labels
            results = {"passed": gold, "votes": vote > 1, "choices": labels}
            columns = ["text", "finish", "seed", "error", *filter(results.get, results)]
            tally = kept.start(job | {k: v for k, v in extras.items() if v}, cases, survey, columns)
        answers = model.batch(
            cases, gold=gold, extract=extract, vote=vote, ray=ray, trickling=not survey
        )
        _write(
            stack.enter_context(closing(answers)), keep, kept, tally, survey.lines if survey else 0
        )
    if not tally.done:
        raise InputError(f"{name} holds no prompts.")
    reader.check_kept()
    _conclude(tally, judged=gold is not None)
    hold_to(fail_under, tally.passes / tally.done)


def _write(
    answers: Iterable[Answer], keep: list[str], kept: BatchOutput | None, tally: Tally, lines: int
) -> None:
    try:
        with (
            counter("Answering", bool(kept) or not sys.stdout.isatty()) as count,
            streams.reserved(),
        ):
            count(0, lines)
            for answer in answers:
                streams.notice_once(answer.case.notes)
                record = answer.to_json(keep)
                if kept:
                    lost = kept.add(answer.case, record)
                    streams.notice_once(f"{name!r} came too late to get a column." for name in lost)
                else:
                    streams.write_json(record)
                tally.add(record)
                count(answer.case.line, lines)
    except (KeyboardInterrupt, SystemExit):
        if kept:
            streams.notice(
                f"interrupted after {amounts.count(tally.done, 'case')}; --resume goes on."
            )
        raise


def _conclude(tally: Tally, judged: bool) -> None:
    if judged:
        streams.notice(
            f"{tally.passes:,} of {tally.done:,} passed ({tally.passes / tally.done:.0%})."
        )
    if tally.cut_short:
        streams.notice(
            f'{amounts.count(tally.cut_short, "answer")} hit a limit; see "finish", and -n.'
        )
    if tally.failures:
        lines = amounts.count(tally.done, "line")
        raise DialError(f'{tally.failures:,} of {lines} failed; see "error" or "complete".')


def _open_output(output: Path | None, resume: bool, stack: ExitStack) -> BatchOutput | None:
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
