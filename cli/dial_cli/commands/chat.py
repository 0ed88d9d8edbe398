"""`dial chat`."""

from dial.errors import InputError
from dial.interactive.conversation import KIND, Conversation
from dial.interactive.saving import Saver
from dial.request.presets import Preset
from dial.request.request import Request
from dial_cli.options import presets
from dial_cli.options.given import ForChat
from dial_cli.options.help import Help
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Display,
    Open,
    Save,
)
from dial_cli.options.presets import SavePreset
from dial_cli.present.repl import Repl

HELP = Help(
    examples=(
        'dial chat --system "You are a patient tutor." --save chat.json',
        "dial chat --open chat.json --save chat.json",
    ),
    own="--open --save --save-preset --live --format",
    common="--temp --top-p --top-k --max-tokens --system --seed --think --think-budget "
    "--ban --preset --model",
)


def chat(
    *,
    open: Open = None,
    save: Save = None,
    save_preset: SavePreset = None,
    given: ForChat,
    display: Display,
    model_options: ModelOptions,
) -> None:
    """Hold a conversation, and see the odds of each token in every answer.

    Type /temp 1.2 to change a setting, /retry for another answer, and /help for the other
    commands. If stdin is a pipe, each line is a turn.
    """
    with Saver(KIND, open, save) as saver:
        conversation = Conversation.open(open) if open else Conversation(Request())
        request = given.request(conversation.request)
        if request.raw:
            raise InputError("a chat needs a chat template, so it cannot be --raw.")
        with model_options.load(request, repack=True) as engine:
            conversation.request = given.sampling.recommend(request, engine)
            conversation.attach(engine)
            try:
                Repl(engine, conversation, display, saver).run()
            finally:
                if save_preset:
                    presets.save(Preset.of(conversation.request, engine.loading), save_preset)
