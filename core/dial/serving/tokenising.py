"""Turns a job's requests into runs, and refuses those that are too large."""

from collections.abc import Sequence
from dataclasses import replace

from dial.engine.engine import Engine
from dial.engine.run import Run
from dial.errors import InputError
from dial.serving.job import Job
from dial.text.prompt import Prompt

_MAX_SCORES = 2_000_000  # in a response, which is built in memory


def first_run(job: Job, index: int, engine: Engine) -> Run:
    """Tokenise one of a job's requests. Its other samples differ from this run only in seed."""
    request = job.requests[index].completed()
    if job.token_ids:
        ids = job.token_ids[index]
        engine.prompter.check_fits(len(ids), spare=0 if job.writes else 1)
        run = replace(request.but(prompt="?").run(engine), prompt=Prompt.of(ids))
    else:
        run = request.run(engine, heal=job.top_scores is None)  # a final space is scored too
    return replace(run, measured=job.candidates is not None or bool(request.calibration))


def check_scores_fit(job: Job, runs: Sequence[Run]) -> None:
    """Refuse a job if the scores of these runs' prompts would make too large a response."""
    if job.top_scores is None:
        return
    tokens = sum(len(run.prompt.tokens) for run in runs)
    if tokens * job.samples * (job.top_scores + 1) > _MAX_SCORES:
        raise InputError(
            f"the prompts would come back with more than the limit of {_MAX_SCORES:,} logprobs. "
            'Send fewer prompts, or lower "logprobs" or "n".'
        )
