import hashlib
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from dial import defaults, files
from dial.errors import DialError, InputError
from dial.studies import batch as study
from dial.studies.cases import read_cases
from dial_cli import streams
from dial_cli.options.model import ModelOptions, Ray
from dial_cli.options.output import Quiet, option
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Encoding, Template, open_stream
from dial_cli.options.writing import MaxTokens, Seed, Writing
from dial_cli.views import words
from dial_cli.views.progress import counter

if TYPE_CHECKING:
    from dial.studies.ledger import Ledger

File = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="One prompt on each line, or JSON Lines; - is stdin."),
]
Keep = Annotated[
    list[str] | None,
    option("--keep", metavar="FIELD", help="Copy this input field to the output. Repeatable."),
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
    max_tokens: MaxTokens = defaults.TOKENS,
    writing: Writing,
    template: Template = None,
    encoding: Encoding = "utf-8",
    keep: Keep = None,
    output: Output = None,
    resume: Resume = False,
    quiet: Quiet = False,
    model_options: ModelOptions,
    ray: Ray = None,
) -> None:
    """Answer many prompts with one load of the model, as JSON Lines in input order.

    A JSON line has "prompt" or "messages", and may have "id", "system", "seed", "max_tokens",
    "stop" and any sampler setting.
    """
    plan, keep = sampling.single(), keep or []
    study.check_keep(keep)
    with ExitStack() as stack:
        stream, name = open_stream(file)
        stack.enter_context(stream)
        ledger = _ledger(output, resume, stack)
        recipe = writing.recipe(max_tokens, ledger.seed if ledger and seed is None else seed)
        digest, lines = _survey(stream)
        cases = read_cases(stream, name, encoding, template, keep)
        model = stack.enter_context(model_options.load())
        (sampler,) = plan.samplers(model)
        if ledger:
            job = study.describe(model, recipe, sampler)
            ledger.begin(job | {"template": template, "keep": keep, "input": digest}, cases)
        done, failures, cut_short = (ledger.done, ledger.failures, 0) if ledger else (0, 0, 0)
        count = stack.enter_context(
            counter("Answering", lines, bool(ledger) or not sys.stdout.isatty())
        )
        runner = stack.enter_context(model_options.runner(model, ray))
        feed = study.Feed(cases, slow=digest is None)
        for case, record in study.batch(model, runner, feed, recipe, sampler, keep):
            if ledger:
                ledger.write(case, record)
            else:
                streams.write_json(record)
            done += 1
            failures += study.failed(record)
            cut_short += record.get("finish") in ("length", "context")
            count(case.line)
    if not done:
        raise InputError(f"{name} holds no prompts.")
    if cut_short:
        streams.notice(f'{words.count(cut_short, "answer")} hit a limit; see "finish", and -n.')
    if failures:
        raise DialError(
            f'{failures:,} of {words.count(done, "line")} failed; see "error" or "complete".'
        )


def _ledger(output: Path | None, resume: bool, stack: ExitStack) -> "Ledger | None":
    device = output and (output.is_char_device() or output.is_fifo())
    if output is None or str(output) == "-" or device:
        if resume:
            raise InputError("--resume needs a regular file to go on with: -o FILE.")
        if output and device:
            stack.enter_context(
                redirect_stdout(stack.enter_context(output.open("w", encoding="utf-8")))
            )
        return None
    from dial.studies.ledger import Ledger

    return stack.enter_context(Ledger(output, resume))


def _survey(stream: BinaryIO) -> tuple[str | None, int]:
    """A file's digest and number of lines. Neither can be known of a pipe."""
    if not files.is_regular(stream):
        return None, 0
    start, digest, lines, chunk = stream.tell(), hashlib.sha256(), 0, b""
    for chunk in files.chunks(stream):
        digest.update(chunk)
        lines += chunk.count(b"\n")
    stream.seek(start)
    return digest.hexdigest(), lines + (not chunk.endswith(b"\n"))
