from dial import defaults
from dial.errors import DialError
from dial.studies.compare import Comparison, check_size
from dial_cli import views
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import (
    Display,
    Export,
    Format,
)
from dial_cli.options.request import GivenWithAxes, Seed, Systems
from dial_cli.options.sampling import Samples, Sampling
from dial_cli.options.source import Source
from dial_cli.present import reports
from dial_cli.present.watch import watching_columns
from dial_cli.terminal import streams
from dial_cli.views import amounts, endings, headings


def compare(
    *,
    sampling: Sampling,
    samples: Samples = 1,
    seed: Seed = None,
    given: GivenWithAxes,
    systems: Systems,
    source: Source,
    display: Display,
    export: Export = None,
    model_options: ModelOptions,
) -> None:
    """Show what each setting does to the same dice, side by side.

    A sampler option takes a list (0,0.7,1.3) or a range (0:1.5:0.25); several make a grid.
    -m and --system can be repeated too. Left alone, it compares a spread of temperatures.
    """
    models = model_options.names()
    alone = samples == 1 and not systems[1:] and not models[1:]
    grid = sampling.grid(defaults.COMPARE_TEMPS if alone else None, len(models))
    check_size(grid.size * samples * len(models) * max(1, len(systems)))
    request, others = source.request(given, seed), model_options.others()

    def conclude(comparison: Comparison) -> None:
        if display.on_screen or display.format is Format.JSON:
            reports.show(comparison, views.comparison_view, display.format)
        elif display.format is Format.TEXT:
            streams.write("".join(headings.blocks(comparison)))
        reports.export(
            comparison, views.comparison_view, export, "dial compare", str(request.prompt)
        )

    with (
        model_options.load(first=True) as model,
        reports.following(watching_columns(display), conclude) as progress,
    ):
        source.warm(model, request)
        comparison = model.compare(
            request,
            grid.samplers(model),
            samples,
            systems=[each.text for each in systems] if systems[1:] else [],
            models=others,
            candidates=display.table_size,
            progress=progress,
            **given,
        )
    conclude(comparison)
    if limits := endings.limits_reached(comparison.results):
        streams.notice(limits)
    if unfinished := sum(result.complete is False for result in comparison.results):
        raise DialError(f"{amounts.count(unfinished, 'answer')} did not complete the constraint.")
