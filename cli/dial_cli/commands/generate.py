"""`dial generate`."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Annotated, NamedTuple

import typer

from dial import generation
from dial.engine.loading import LoadOptions
from dial.engine.run import Step
from dial.request import repacking
from dial.request.presets import Preset
from dial.request.request import Request
from dial.serving import remote
from dial_cli import views
from dial_cli.options import presets
from dial_cli.options.given import ForGenerate
from dial_cli.options.help import Help
from dial_cli.options.model import (
    ModelOptions,
    NoServer,
    cannot_reason,
    load,
    warn_unless_it_reasons,
)
from dial_cli.options.output import Display, Export
from dial_cli.options.output import option as output_option
from dial_cli.options.presets import SavePreset
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import PromptSource
from dial_cli.present import prompts, reports
from dial_cli.present.watch import watch
from dial_cli.terminal import streams
from dial_cli.views import trust


class Begun(NamedTuple):
    """A run that has begun, here or on a server."""

    request: Request
    steps: Iterator[Step]
    has_chat_template: bool


ShowPrompt = Annotated[
    bool,
    output_option("--show-prompt", help="Print the text that the model would be given, and stop."),
]
HELP = Help(
    examples=(
        'dial generate "Name a river." --temp 0.7 --top-p 0.9',
        'cat notes.txt | dial generate "Sum this up." --seed 1 | wc -w',
    ),
    own="--file --format --pace --export --save-preset --show-prompt --quiet",
    common="--temp --top-p --top-k --max-tokens --system --seed --stop --raw --think "
    "--think-budget --ban --choice --schema --preset --model",
)


def generate(
    *,
    given: ForGenerate,
    source: PromptSource,
    display: Display,
    export: Export = None,
    save_preset: SavePreset = None,
    show_prompt: ShowPrompt = False,
    model_options: ModelOptions,
    no_server: NoServer = False,
) -> None:
    """Write text for a prompt, and show the odds of each token as it is sampled.

    On a terminal, a table of candidate tokens is shown beside the text. In a pipe, stdout gets
    the text alone. With a calibrated preset, it exits with 3 if the answer needs checking.
    """
    request = given.asked(given.request(), source).completed()
    if show_prompt:
        with model_options.load(request) as engine:
            prompts.show(request, engine, display)
        return
    repack = repacking.pays_off(request, runs=1, prompt_characters=len(request.question))
    loading = model_options.loading(request, repack)
    given.check_calibration(request, loading)
    calibration = request.calibration
    candidates = display.candidates if export else display.table_size
    if calibration and calibration.needs_surprise:
        candidates = candidates or 0
    is_vote = bool(calibration) and request.vote > 1
    with ExitStack() as stack:
        served = None
        if not no_server and not source.cache and not is_vote:
            served = _served(stack, loading, given.sampling, request, candidates)
        if not (begun := served):
            engine = stack.enter_context(load(loading))
            if request.think:
                warn_unless_it_reasons(engine)
            request = given.sampling.recommend(request, engine)
            source.use_cache(engine, request)
            steps = generation.steps(engine, request, candidates, measured=candidates is not None)
            begun = Begun(request, steps, bool(engine.chat_template))
        shown = begun.request.but(raw=request.raw or not begun.has_chat_template)
        view = views.RunView(shown, display.candidates) if export or display.is_live else None
        if save_preset:
            presets.save(Preset.of(begun.request, loading), save_preset)
        try:
            result = watch(begun.steps, shown, display, view, served=bool(served))
        finally:  # even if the reader has left
            if view and view.step:
                reports.export(view, type(view).page, export, "dial generate", request.question)
    if view and display.is_live and display.on_screen:
        reports.draw(view, lambda run, _: run.afterword())
    if calibration and (result.review or display.on_screen):
        streams.notice(trust.of_answer(result))
    if result.review:
        raise typer.Exit(3)


def _served(
    stack: ExitStack,
    loading: LoadOptions,
    sampling: Sampling,
    request: Request,
    candidates: int | None,
) -> Begun | None:
    """Begin the run on a server that has this model loaded, if there is one and it is free."""
    if server := stack.enter_context(remote.connect(loading)):
        request = sampling.recommend(request, server)
        if steps := server.generate(request, candidates):
            streams.notice_once(server.notes)
            if request.think and not server.can_reason:
                streams.notice(cannot_reason(server.name))
            if request.calibration:
                steps = map(request.calibration.applied_to_step, steps)
            return Begun(request, steps, server.has_chat_template)
    return None
