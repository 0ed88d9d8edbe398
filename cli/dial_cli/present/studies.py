"""Shows the progress of a study, such as `compare` or `sweep`, and what an interruption leaves."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

from dial.engine.run import Step
from dial.studies.compare import Comparison
from dial.studies.study import Listener, Progress
from dial.studies.sweep_report import SweepReport
from dial_cli.options.output import Display, Format
from dial_cli.present.pace import Pacer
from dial_cli.terminal import streams
from dial_cli.terminal.progress import counter
from dial_cli.views import endings

Shown = TypeVar("Shown")


@contextmanager
def counting(what: str, shown: bool = True) -> Iterator[Listener[Any, Any]]:
    with counter(what, shown) as count:
        yield lambda progress: count(progress.done, progress.total)


@contextmanager
def following(
    display: AbstractContextManager[Listener[Any, Shown]], conclude: Callable[[Shown], None]
) -> Iterator[Listener[Any, Shown]]:
    """Yields a study's listener. If the study is interrupted, what it has found is concluded."""
    latest: list[Progress[Any, Shown]] = []
    interrupted = False
    try:
        with display as tell:

            def listen(progress: Progress[Any, Shown]) -> None:
                latest[:] = [progress]
                tell(progress)

            try:
                yield listen
            except (KeyboardInterrupt, SystemExit, streams.ReaderLeft):  # SystemExit is a signal
                interrupted = True
                raise
    finally:  # after a hangup, closing the display can fail too
        if interrupted and latest:
            conclude(latest[0].report())


def remark_on_runs(report: SweepReport) -> None:
    """Say on stderr what a table of results would hide."""
    complaint = report.plan.judges.complaint
    if complaint and not any(sample.passed for sample in report.samples):
        streams.complain(f"nothing passed, and the check said: {complaint}")
    if report.reused:
        streams.notice(f"reused {report.reused:,} of the {report.plan.total:,} runs.")
    results = [sample.result for row in report.rows for sample in row.samples]
    if limits := endings.limits_reached(results):
        streams.notice(limits)


@contextmanager
def watching_columns(display: Display) -> Iterator[Listener[Step, Comparison]]:
    pacer = Pacer(display.pace)
    redraws = []

    def listen(progress: Progress[Step, Comparison]) -> None:
        step = progress.latest
        if step is None:
            if display.is_live:
                from dial_cli.present import live

                redraws.append(stack.enter_context(live.columns(progress.report(), display)))
            return
        if pacer.wait_for(step.position):  # every column has had its turn
            for redraw in redraws:
                redraw()
        if display.format is Format.JSONL:
            streams.write_json(step.to_json() | {"run": step.run})
            if step.result:
                streams.write_json({"event": "end", "run": step.run} | step.result.to_json())

    with ExitStack() as stack:
        yield listen
