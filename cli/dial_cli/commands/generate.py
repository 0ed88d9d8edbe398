from dial_cli import views
from dial_cli.options import presets
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Display,
    Export,
)
from dial_cli.options.presets import SavePreset
from dial_cli.options.request import Given, Seed
from dial_cli.options.sampling import Sampling
from dial_cli.options.source import Source
from dial_cli.present import reports
from dial_cli.present.watch import watch


def generate(
    *,
    sampling: Sampling,
    seed: Seed = None,
    given: Given,
    source: Source,
    display: Display,
    export: Export = None,
    save_preset: SavePreset = None,
    model_options: ModelOptions,
) -> None:
    """Write text, and show the odds of each token as it is rolled."""
    grid, request = sampling.single(), source.request(given, seed)
    with model_options.load() as model:
        request = grid.applied(model, request)
        source.warm(model, request)
        candidates = display.candidates if export else display.table_size
        steps = model.generate(request, candidates=candidates, measured=candidates is not None)
        shown = request.but(raw=request.raw or not model.has_chat_template)
        view = views.RunView(shown, display.candidates) if export or display.is_live else None
        if save_preset:
            presets.save(model.preset(request), save_preset)
        watch(steps, shown, display, view)
    if view and display.is_live and display.on_screen:
        reports.draw(view, lambda run, _: run.afterword())
    if view:
        reports.export(view, type(view).page, export, "dial generate", str(request.prompt))
