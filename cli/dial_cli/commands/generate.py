from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Display,
)
from dial_cli.options.request import Given, Seed
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Source
from dial_cli.present.watch import watch


def generate(
    *,
    sampling: Sampling,
    seed: Seed = None,
    given: Given,
    source: Source,
    display: Display,
    model_options: ModelOptions,
) -> None:
    """Write text, and show the odds of each token as it is rolled."""
    grid, request = sampling.single(), source.request(given, seed)
    with model_options.load() as model:
        request = grid.applied(model, request)
        source.warm(model, request)
        steps = model.generate(request, candidates=display.table_size)
        watch(steps, request.but(raw=request.raw or not model.has_chat_template), display)
