from dial import defaults, jsonio
from dial.errors import InputError
from dial.studies.conversation import KIND, Conversation
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Display, Open, Save
from dial_cli.options.sampling import Sampling
from dial_cli.options.writing import MaxTokens, Seed, Writing
from dial_cli.repl import Repl


def chat(
    *,
    sampling: Sampling,
    open: Open = None,
    save: Save = None,
    seed: Seed = None,
    max_tokens: MaxTokens = defaults.TOKENS,
    writing: Writing,
    display: Display,
    model_options: ModelOptions,
) -> None:
    """Hold a conversation, with the table and the dial at hand. /help lists its commands."""
    plan, recipe = sampling.single(), writing.recipe(max_tokens, seed)
    if recipe.raw:
        raise InputError("a chat needs a chat template, so it cannot be --raw.")
    if save:
        jsonio.check_unused(save, KIND, ours=[open])
    saved = Conversation.open(open) if open else None
    with model_options.load(saved.model_name if saved else defaults.MODEL) as model:
        if not model.chat_template:
            raise InputError(f"{model.name} has no chat template; --chat-template gives one.")
        (sampler,) = plan.samplers(model, saved.sampler if saved else None)
        if saved:
            recipe = recipe.over(saved.recipe, reseeded=seed is not None)
        conversation = Conversation(
            model.lasting_name, sampler, recipe, saved.messages if saved else []
        )
        Repl(model, conversation, display, open, autosave=save).run()
