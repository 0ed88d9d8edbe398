from dial import defaults
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Display
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Source
from dial_cli.options.writing import MaxTokens, Seed, Writing
from dial_cli.watch import watch


def generate(
    *,
    sampling: Sampling,
    seed: Seed = None,
    max_tokens: MaxTokens = defaults.TOKENS,
    writing: Writing,
    source: Source,
    display: Display,
    model_options: ModelOptions,
) -> None:
    """Write text, and show the odds of each token as it is rolled."""
    plan, recipe = sampling.single(), writing.recipe(max_tokens, seed)
    text = source.read(recipe.raw)
    with model_options.load() as model:
        (sampler,) = plan.samplers(model)
        run = recipe.run(source.tokenized(model, recipe, text), sampler)
        watch(model.steps([run], display.table_size), display, sampler, run.seed, run.prompt.raw)
