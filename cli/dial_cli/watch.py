"""Sends one run's steps wherever they should go: a pipe, JSON, the live view."""

import sys
import time
from collections.abc import Iterable, Iterator

from dial.engine.run import Result, Step
from dial.errors import DialError
from dial.sampling.sampler import Sampler
from dial_cli import streams
from dial_cli.options.output import Display, Format
from dial_cli.views import words


def paced(steps: Iterable[Step], pace: float | None) -> Iterator[Step]:
    """Let no run go faster than `pace` tokens a second."""
    due, position = 0.0, None
    for step in steps:
        if pace and step.position != position:
            time.sleep(max(0, due - time.monotonic()))
            due, position = time.monotonic() + 1 / pace, step.position
        yield step


def watch(
    steps: Iterable[Step], display: Display, sampler: Sampler, seed: int, raw: bool
) -> Result:
    steps = paced(steps, display.pace)
    if display.is_live:
        *_, last = _live(steps, display, sampler, seed, raw)
    else:
        *_, last = (step for step in _written(steps, display.format) if step.result)
    result = last.result
    assert result
    if display.format is not Format.TEXT:
        event = {"event": "end"} if display.format is Format.JSONL else {}
        streams.write_json(event | result.to_json())
    elif display.on_screen and not display.is_live:
        streams.notice(f"{words.settings(sampler)}{' · raw' * raw} · seed {seed}")
    if result.complete is False:
        raise DialError(
            f"the answer is incomplete: {words.limit_reached(result) or 'it stopped early.'}"
        )
    if limit := words.limit_reached(result):
        streams.notice(limit)
    return result


def _written(steps: Iterable[Step], format: Format) -> Iterator[Step]:
    last = "\n"
    try:
        for step in steps:
            if format is Format.JSONL:
                streams.write_json(step.to_json())
            elif format is Format.TEXT and (step.text or step.result):
                last = step.text or (last if step.result and step.result.text else "")
                streams.write(step.text)
            yield step
    finally:
        if last[-1:] != "\n" and not isinstance(sys.exception(), OSError | streams.ReaderLeft):
            streams.write("\n")


def _live(
    steps: Iterable[Step], display: Display, sampler: Sampler, seed: int, raw: bool
) -> Iterator[Step]:
    """Yields the last step. The view is on stdout if a person is reading that, else on stderr."""
    from dial_cli.views.lines import phrases
    from dial_cli.views.screen import Stage, as_block, show
    from dial_cli.views.story import Story

    story = Story(sampler, seed, raw, display.candidates)
    stage = Stage(display.on_screen)
    replaces_text = display.on_screen and stage.animated
    try:
        with stage.lit():
            stage.draw(story)
            for step in steps if replaces_text else _written(steps, display.format):
                story.add(step)
                stage.draw(story, now=bool(display.pace) or not step.position)
                if step.result:
                    yield step
    finally:
        if replaces_text and story.step:
            show(story.text())
        elif story.step and not display.on_screen:
            stage.console.print(as_block(story.frame(stage.console.width - 1, 1000)))
        if display.on_screen and (story.step or not isinstance(sys.exception(), DialError)):
            show(as_block(phrases(story.summary(), stage.console.width)))
