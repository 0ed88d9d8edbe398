import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dial import defaults
from dial.engine.run import Step
from dial.errors import DialError, InputError
from dial.studies.compare import Comparison
from dial_cli import streams
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Display, Export, Format
from dial_cli.options.sampling import Samples, Sampling
from dial_cli.options.source import Source
from dial_cli.options.writing import MaxTokens, Seed, Writing
from dial_cli.views import headings, words
from dial_cli.watch import paced


def compare(
    *,
    sampling: Sampling,
    samples: Samples = 1,
    seed: Seed = None,
    max_tokens: MaxTokens = defaults.COMPARE_TOKENS,
    writing: Writing,
    source: Source,
    display: Display,
    export: Export = None,
    model_options: ModelOptions,
) -> None:
    """Show what each setting does to the same dice, side by side.

    A sampler option takes a list (0,0.7,1.3) or a range (0:1.5:0.25); several make a grid.
    With no list and no --samples, a spread of temperatures is compared.
    """
    plan = sampling.grid(defaults.COMPARE_TEMPS if samples == 1 else None)
    if plan.size * samples > defaults.MAX_COLUMNS:
        raise InputError(
            f"that is {plan.size * samples:,} columns; the limit is {defaults.MAX_COLUMNS:,}. "
            "`dial sweep` takes more."
        )
    recipe = writing.recipe(max_tokens, seed)
    text = source.read(recipe.raw)
    with model_options.load() as model:
        samplers, prompt = plan.samplers(model), source.tokenized(model, recipe, text)
        runs = [recipe.run(prompt, each, sample) for each in samplers for sample in range(samples)]
        comparison = Comparison(runs)
        try:
            _follow(comparison, paced(model.steps(runs, display.table_size), display.pace), display)
        finally:
            if isinstance(sys.exception(), KeyboardInterrupt | None):
                _show(comparison, display)
    if export:
        _export(comparison, text, export)
    if limits := words.limits_reached(comparison.results):
        streams.notice(limits)
    if unfinished := sum(result.complete is False for result in comparison.results):
        raise DialError(f"{words.count(unfinished, 'answer')} did not complete the constraint.")


def _follow(comparison: Comparison, steps: Iterable[Step], display: Display) -> None:
    with ExitStack() as stack:
        redraw = stack.enter_context(_live(comparison, display)) if display.is_live else None
        position = 0
        for step in steps:
            if redraw and step.position != position:  # every column has had its turn
                position = step.position
                redraw()
            comparison.add(step)
            if display.format is Format.JSONL:
                streams.write_json(step.to_json() | {"run": step.run})
                if step.result:
                    streams.write_json({"event": "end", "run": step.run} | step.result.to_json())


@contextmanager
def _live(comparison: Comparison, display: Display) -> Iterator[Callable[[], None]]:
    from dial_cli.views.columns import Columns
    from dial_cli.views.screen import Stage, as_block

    view, stage = Columns(comparison), Stage(display.on_screen)
    with stage.lit():
        stage.draw(view)
        yield lambda: stage.draw(view, now=bool(display.pace))
    if not display.on_screen:
        stage.console.print(as_block(view.frame(stage.console.width - 1)))


def _show(comparison: Comparison, display: Display) -> None:
    if display.format is Format.JSON:
        streams.write_json({"runs": [result.to_json() for result in comparison.results]})
    elif display.on_screen:
        from dial_cli.views import screen
        from dial_cli.views.columns import Columns

        screen.show(screen.as_block(Columns(comparison).frame(screen.width() - 1)))
    elif display.format is Format.TEXT:
        streams.write("".join(headings.blocks(comparison)))


def _export(comparison: Comparison, prompt: str, path: Path) -> None:
    from dial_cli.views.columns import Columns
    from dial_cli.views.export import WIDTH, export
    from dial_cli.views.screen import as_block

    export(as_block(Columns(comparison).frame(WIDTH)), path, "dial compare", prompt)
