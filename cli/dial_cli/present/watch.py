"""Sends steps wherever they should go: a pipe, JSON, the live view."""

import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from dial.engine.run import Result, Step
from dial.errors import DialError
from dial.request.request import Request
from dial_cli import views
from dial_cli.options.output import Display, Format
from dial_cli.present.pace import Pacer
from dial_cli.terminal import streams
from dial_cli.views import endings, knobs

if TYPE_CHECKING:
    from dial_cli.views.run import RunView


def watch(
    steps: Iterable[Step],
    request: Request,
    display: Display,
    view: "RunView | None" = None,
    served: bool = False,
    in_chat: bool = False,
) -> Result:
    """Follow one run to its end. A `view` that is given sees every step, live or not."""
    steps = _paced(steps, Pacer(display.pace))
    written = partial(_written, format=display.format)
    if display.is_live or view:
        view = view or views.RunView(request, display.candidates)
        steps = _added_to_view(steps, view)
    if display.is_live and view:
        from dial_cli.present import live

        steps = live.one_run(steps, view, display, written)
    else:
        steps = written(steps)
    (last,) = deque(steps, maxlen=1)
    result = last.result
    assert result
    if display.format is not Format.TEXT:
        event = {"event": "end"} if display.format is Format.JSONL else {}
        streams.write_json(event | result.to_json() | ({"served": True} if served else {}))
    elif display.on_screen and not display.is_live:
        streams.notice(knobs.with_seed(request))
    if result.violation:
        raise DialError(f"the answer does not fit its schema: {result.violation}.")
    limit = endings.limit_reached(result, in_chat)
    if result.complete is False:
        raise DialError(f"the answer is incomplete: {limit or 'it stopped early.'}")
    if limit:
        streams.notice(limit)
    elif result.reasoning and not result.text:
        streams.notice("the model ended after its reasoning, with no answer.")
    return result


def _paced(steps: Iterable[Step], pacer: Pacer) -> Iterator[Step]:
    for step in steps:
        pacer.wait_for(step.position)
        yield step


def _added_to_view(steps: Iterable[Step], view: "RunView") -> Iterator[Step]:
    for step in steps:
        view.add(step, time.perf_counter())
        yield step


def _written(steps: Iterable[Step], format: Format) -> Iterator[Step]:
    """Pass steps through, writing each to stdout. A text always ends with a newline."""
    owes_newline = False
    try:
        for step in steps:
            if format is Format.JSONL:
                streams.write_json(step.to_json())
            elif format is Format.TEXT and (step.text or step.result):
                whole = step.result.text if step.result else step.text
                owes_newline = not whole.endswith("\n")
                streams.write(step.text)
            yield step
    finally:
        if owes_newline and not isinstance(sys.exception(), OSError | streams.ReaderLeft):
            streams.write("\n")
