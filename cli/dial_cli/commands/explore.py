import os
import sys

from dial import defaults, jsonio
from dial.errors import InputError
from dial.studies.exploration import KIND, Exploration
from dial_cli import streams
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Candidates, Open, Pace, Save
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Source
from dial_cli.options.writing import MaxTokens, Seed, Writing


def explore(
    *,
    sampling: Sampling,
    open: Open = None,
    save: Save = None,
    seed: Seed = None,
    max_tokens: MaxTokens = defaults.TOKENS,
    writing: Writing,
    source: Source,
    candidates: Candidates = defaults.CANDIDATES,
    pace: Pace = None,
    model_options: ModelOptions,
) -> None:
    """Pause, turn the dial, rewind, and pick another token. Leaving prints the text."""
    plan, recipe = sampling.single(), writing.recipe(max_tokens, seed)
    if save:
        jsonio.check_unused(save, KIND, ours=[open])
    if open and (source.prompt is not None or source.file or writing != Writing()):
        raise InputError("a saved tree has its own prompt and frame; --open cannot change them.")
    saved = Exploration.open(open) if open else None
    text = saved.content if saved else source.read(recipe.raw)
    _take_the_keyboard()
    with model_options.load(saved.model_name if saved else defaults.MODEL) as model:
        from dial_cli.explorer import Explorer

        (sampler,) = plan.samplers(model, saved.sampler if saved else None)
        tree = saved or Exploration(model.name, text, sampler, recipe)
        tree.sampler, tree.recipe = sampler, recipe.over(tree.recipe, reseeded=seed is not None)
        source.cached(model, tree.attach(model))
        model.row(tree.run())  # read the prompt here, where Ctrl-C can stop it
        try:
            Explorer(tree, candidates, pace, save or open).explore()
        finally:
            chosen = tree.text
            try:
                if save:
                    tree.save(save)
            finally:
                streams.write(chosen + streams.final_newline(chosen))


def _take_the_keyboard() -> None:
    """The screen is drawn on stderr and keys come from the terminal, so both pipes stay free."""
    try:
        if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            raise OSError
        if not sys.stdin.isatty():
            os.dup2(os.open("/dev/tty", os.O_RDWR), 0)
    except OSError as error:
        raise InputError("explore needs a full terminal; `dial generate` does not.") from error
