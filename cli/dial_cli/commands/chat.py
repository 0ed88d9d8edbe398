from dial import defaults
from dial.errors import InputError
from dial.interactive.conversation import KIND, Conversation
from dial.interactive.saving import Saver
from dial.request.request import Request
from dial_cli.options import presets
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Display,
    Open,
    Save,
)
from dial_cli.options.presets import SavePreset
from dial_cli.options.request import Given, Seed
from dial_cli.options.sampling import Sampling
from dial_cli.present.repl import Repl


def chat(
    *,
    sampling: Sampling,
    open: Open = None,
    save: Save = None,
    save_preset: SavePreset = None,
    seed: Seed = None,
    given: Given,
    display: Display,
    model_options: ModelOptions,
) -> None:
    """Hold a conversation, with the table and the dial at hand. /help lists its commands."""
    grid = sampling.single()
    if given.get("raw"):
        raise InputError("a chat needs a chat template, so it cannot be --raw.")
    with Saver(KIND, open, save) as saver:
        conversation = Conversation.open(open) if open else Conversation(defaults.MODEL, Request())
        with model_options.load(conversation.model_name) as model:
            conversation.request = grid.applied(model, conversation.request.but(seed, **given))
            model.attach(conversation)
            try:
                Repl(model, conversation, display, saver).run()
            finally:
                if save_preset:
                    presets.save(model.preset(conversation.request), save_preset)
