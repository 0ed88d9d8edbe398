import os
import sys
from contextlib import ExitStack

from dial import defaults
from dial.errors import InputError
from dial.interactive.exploration import KIND, Exploration
from dial.interactive.saving import Saver
from dial_cli.options import presets
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Candidates,
    Open,
    Pace,
    Save,
)
from dial_cli.options.presets import SavePreset
from dial_cli.options.request import Given, Seed
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Source
from dial_cli.terminal import streams
from dial_cli.views import spelling


def explore(
    *,
    sampling: Sampling,
    open: Open = None,
    save: Save = None,
    save_preset: SavePreset = None,
    seed: Seed = None,
    given: Given,
    source: Source,
    candidates: Candidates = defaults.CANDIDATES,
    pace: Pace = None,
    model_options: ModelOptions,
) -> None:
    """Pause, turn the dial, rewind, and pick another token. Leaving prints the text."""
    grid = sampling.single()
    if open and (source.argument is not None or source.file or given.keys() - {"max_tokens"}):
        raise InputError("a saved tree has its own prompt and frame; --open cannot change them.")
    with ExitStack() as stack:
        saver = stack.enter_context(Saver(KIND, open, save))
        tree = (
            Exploration.open(open)
            if open
            else Exploration(defaults.MODEL, source.request(given, seed))
        )
        _take_the_keyboard()
        model = stack.enter_context(model_options.load(tree.model_name))
        from dial_cli.present.explorer import Explorer  # Textual

        tree.request = grid.applied(model, tree.request.but(seed, **given))
        model.attach(tree)
        source.warm(model, tree.request)
        tree.look()()  # read the prompt here, where Ctrl-C can stop it
        try:
            Explorer(tree, candidates, pace, saver).explore()
        finally:
            chosen = tree.text
            try:
                if save:
                    saver.save(tree, save)
                if save_preset:
                    presets.save(model.preset(tree.request), save_preset)
            finally:
                streams.write(chosen + spelling.final_newline(chosen))


def _take_the_keyboard() -> None:
    """The screen is drawn on stderr and keys come from the terminal, so both pipes stay free."""
    try:
        if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            raise OSError
        if not sys.stdin.isatty():
            os.dup2(os.open("/dev/tty", os.O_RDWR), 0)
    except OSError as error:
        raise InputError("explore needs a full terminal; `dial generate` does not.") from error
