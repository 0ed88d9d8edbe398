"""Writes one text, with its confidence if its request is calibrated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from dial.engine import runner
from dial.engine.run import Run, Step
from dial.request.request import Request

if TYPE_CHECKING:
    from dial.engine.engine import Engine


def steps(
    engine: Engine, request: Request, candidates: int | None, measured: bool
) -> Iterator[Step]:
    """The steps of one text. If a calibration was measured with a vote, it is the winner."""
    calibration = request.calibration
    if calibration and calibration.needs_surprise:
        measured = True
    run = replace(request.run(engine), measured=measured)
    if calibration and request.vote > 1:
        written = _winning_steps(engine, request, run, candidates)
    else:
        written = runner.steps(engine.scheduler(candidates), [run])
    return map(calibration.applied_to_step, written) if calibration else written


def _winning_steps(
    engine: Engine, request: Request, run: Run, candidates: int | None
) -> Iterator[Step]:
    """Write all the samples of a vote, and then yield the steps of the one that won."""
    from dial.judges.judges import JudgeOptions, Judges  # not at the top: few calls need them
    from dial.judges.voting import elect

    runs = [run.sample(run.sampler, number) for number in range(request.vote)]
    samples: list[list[Step]] = [[] for _ in runs]
    for step in runner.steps(engine.scheduler(candidates), runs):
        samples[step.run].append(replace(step, run=0))
    results = [result for each in samples if (result := each[-1].result)]
    judges = Judges(JudgeOptions())
    answers = [judges.answer(request, result) for result in results]
    index, result, _ = elect(results, answers, request.vote_by)
    *earlier, last = samples[index]
    yield from earlier
    yield replace(last, result=result)
