"""`dial compare`."""

from dial import defaults
from dial.errors import DialError
from dial.studies import study
from dial.studies.compare import Compare, Comparison
from dial_cli import views
from dial_cli.options import grids
from dial_cli.options.given import ForPrompt
from dial_cli.options.help import SHORT_LIMIT, Help, grid_defaults
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Display, Export, Format
from dial_cli.options.sampling import Samples
from dial_cli.options.source import PromptSource
from dial_cli.present import reports, studies
from dial_cli.terminal import streams
from dial_cli.views import amounts, endings, headings

HELP = Help(
    examples=(
        'dial compare "Tell me a story." --temp 0,0.7,1.3',
        'dial compare "Name a fruit." --system "Be brief." --system "Be funny."',
    ),
    own="--samples --file --format --export",
    common="--temp --top-p --top-k --max-tokens --system --prefill --template --seed --preset "
    "--think-budget --model",
    defaults=grid_defaults(defaults.COMPARE_TEMPS, SHORT_LIMIT),
)


def compare(
    *,
    samples: Samples = 1,
    given: ForPrompt,
    source: PromptSource,
    display: Display,
    export: Export = None,
    model_options: ModelOptions,
) -> None:
    """Run one prompt at several settings, side by side, with the same random numbers.

    The texts stay identical until a setting changes a token. Give a sampler option a list
    (0,0.7,1.3) or a range (0:1.5:0.25), or repeat -m, --preset, --system, --prefill or
    --template. With nothing to compare, it tries five temperatures.
    """

    def conclude(comparison: Comparison) -> None:
        reports.export(comparison, views.comparison_view, export, "dial compare", prompt)
        if display.on_screen or display.format is Format.JSON:
            reports.show(comparison, views.comparison_view, display.format)
        elif display.format is Format.TEXT:
            streams.write("".join(headings.blocks(comparison)))

    with grids.engines_for(model_options) as engines:
        grid = grids.grid_of(given, defaults.COMPARE_TEMPS if samples == 1 else None, engines)
        grid = grid.with_fields(given.few_shot.fields(grid.requests, source.encoding))
        prompt = source.read(grid.requests[0].raw)
        work = Compare(grid, prompt, samples, engines, display.table_size)
        grids.use_cache(source, engines, grid, work.case)
        streams.notice_once(work.case.notes)
        with studies.following(studies.watching_columns(display), conclude) as progress:
            comparison = study.run(work, progress)
    conclude(comparison)
    if limits := endings.limits_reached(comparison.results):
        streams.notice(limits)
    if unfinished := sum(result.complete is False for result in comparison.results):
        raise DialError(f"{amounts.count(unfinished, 'answer')} did not complete the constraint.")
