import io
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from dial.errors import DialError, InputError
from dial.jobs.batch import check_keep, failed
from dial.jobs.cases import read_cases, survey
from dial.jobs.resumable import ResumableOutput
from dial.request.reader import Reader
from dial.request.request import Request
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
    typer.Argument(metavar="FILE", help="One prompt on each line, or JSON Lines; - is stdin."),
]
Keep = Annotated[
    list[str] | None,
    option("--keep", metavar="FIELD", help="Copy this input field to the output. Repeatable."),
]
SameSettings = Annotated[
    bool,
    option("--same-settings", help="Use the sampler settings given here, whatever a line says."),
]
Output = Annotated[
    Path | None,
    option("--output", "-o", metavar="FILE", help="Write here. Results are never overwritten."),
]
Resume = Annotated[
    bool, option("--resume", help="Go on from where the output stops, or start if there is none.")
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
    output: Output = None,
    resume: Resume = False,
    quiet: Quiet = False,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Answer many prompts with one load of the model, as JSON Lines in input order.

    A JSON line has "prompt" or "messages", and may have "id", "system", "prefill", "seed",
    "max_tokens", "stop", a constraint and any sampler setting. OpenAI's and Ollama's requests work.
    """
    grid, keep = sampling.single(), keep or []
    check_keep(keep)
    with ExitStack() as stack:
        stream, name = open_stream(file)
        stack.enter_context(stream)
        kept = _open_output(output, resume, stack)
        request = Request().but(kept.seed if kept and seed is None else seed, **given)
        lines = survey(stream, name, encoding, Reader(request, template, keep))
        model = stack.enter_context(model_options.load())
        request = grid.applied(model, request)
        reader = Reader(request, template, keep, same_settings)
        cases = read_cases(stream, name, encoding, reader)
        if kept:
            job = {"template": template, "keep": keep, "--same-settings": same_settings or None}
            kept.begin(request, model.identity() | job, cases)
        done, failures, cut_short = (kept.done, kept.failures, 0) if kept else (0, 0, 0)
        count = stack.enter_context(counter("Answering", bool(kept) or not sys.stdout.isatty()))
        count(0, lines or 0)
        stack.enter_context(streams.reserved())
        for answer in model.batch(cases, ray=ray, trickling=lines is None):
            streams.notice_once(answer.case.notes)
            record = answer.to_json(keep)
            if kept:
                kept.write(answer.case, record)
            else:
                streams.write_json(record)
            done += 1
            failures += failed(record)
            cut_short += record.get("finish") in ("length", "context")
            count(answer.case.line, lines or 0)
    if not done:
        raise InputError(f"{name} holds no prompts.")
    reader.check_kept()
    if cut_short:
        streams.notice(f'{amounts.count(cut_short, "answer")} hit a limit; see "finish", and -n.')
    if failures:
        raise DialError(
            f'{failures:,} of {amounts.count(done, "line")} failed; see "error" or "complete".'
        )


def _open_output(output: Path | None, resume: bool, stack: ExitStack) -> ResumableOutput | None:
    device = output and (output.is_char_device() or output.is_fifo())
    if output is None or str(output) == "-" or device:
        if resume:
            raise InputError("--resume needs a regular file to go on with: -o FILE.")
        if output and device:
            unbuffered = output.open("wb", buffering=0)  # so that closing it cannot fail too
            text = io.TextIOWrapper(unbuffered, encoding="utf-8", write_through=True)
            stack.enter_context(redirect_stdout(stack.enter_context(text)))
        return None
    return stack.enter_context(ResumableOutput(output, resume))
