"""`dial explore`."""

import os
import sys
from contextlib import ExitStack

from dial import defaults
from dial.errors import InputError
from dial.interactive.exploration import KIND, Exploration
from dial.interactive.saving import Saver
from dial.request.field import Scope
from dial.request.presets import Preset
from dial.request.request import names_in
from dial_cli.options import presets
from dial_cli.options.few_shot import FewShotOptions
from dial_cli.options.given import ForPrompt
from dial_cli.options.help import Help
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Candidates,
    Open,
    Pace,
    Save,
)
from dial_cli.options.presets import SavePreset
from dial_cli.options.source import PromptSource
from dial_cli.terminal import streams
from dial_cli.views import spelling

HELP = Help(
    examples=(
        'dial explore "Tell me a story." --save story.json',
        "dial explore --open story.json --save story.json",
    ),
    own="--open --save --save-preset --candidates --pace --file",
    common="--temp --top-p --top-k --max-tokens --system --seed --raw --preset --model",
)


def explore(
    *,
    open: Open = None,
    save: Save = None,
    save_preset: SavePreset = None,
    given: ForPrompt,
    source: PromptSource,
    candidates: Candidates = defaults.CANDIDATES,
    pace: Pace = None,
    model_options: ModelOptions,
) -> None:
    """Step through a text on a full screen: pause, rewind, pick tokens, change settings.

    It starts paused, and lists its keys at the bottom. When you quit, it prints the text.
    """
    fixed = given.request().given.keys() & {*names_in(Scope.WRITING), "template", "examples"} - {
        "max_tokens"
    }
    if open and (
        source.argument is not None or source.file or fixed or given.few_shot != FewShotOptions()
    ):
        raise InputError(
            "a saved exploration keeps its prompt, system message and constraint, so with "
            "--open only the sampler, the seed and -n can change."
        )
    with ExitStack() as stack:
        saver = stack.enter_context(Saver(KIND, open, save))
        tree = Exploration.open(open) if open else Exploration(given.asked(given.request(), source))
        request = given.request(tree.request)
        _take_the_keyboard()
        engine = stack.enter_context(model_options.load(request))
        from dial_cli.present.explorer import Explorer  # Textual

        tree.request = given.sampling.recommend(request, engine)
        tree.attach(engine)
        source.use_cache(engine, tree.request)
        tree.look()()  # read the prompt here, where Ctrl-C can stop it
        try:
            Explorer(tree, candidates, pace, saver).explore()
        finally:
            chosen = tree.text
            try:
                if save:
                    saver.save(tree, save)
                if save_preset:
                    presets.save(Preset.of(tree.request, engine.loading), save_preset)
            finally:
                streams.write(chosen + spelling.final_newline(chosen))


def _take_the_keyboard() -> None:
    """Read keys from the terminal even if stdin is a pipe. The screen is drawn on stderr."""
    try:
        if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            raise OSError
        if not sys.stdin.isatty():
            os.dup2(os.open("/dev/tty", os.O_RDWR), 0)
    except OSError as error:
        raise InputError("explore needs a full terminal; `dial generate` does not.") from error
