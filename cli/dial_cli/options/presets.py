"""`--preset` and `--save-preset`."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from dial.request import presets
from dial.request.presets import Preset
from dial_cli.terminal import streams
from dial_cli.views import amounts

option = partial(typer.Option, metavar="NAME", rich_help_panel="Presets", show_default=False)


def _check(name: str | None) -> str | None:
    if name is not None:
        presets.check_replaceable(name)
    return name


PresetNames = Annotated[
    list[str] | None,
    option(
        "--preset",
        help="Start from saved settings: a name, or FILE.toml. Other options override them.",
    ),
]
SavePreset = Annotated[
    str | None,
    option(
        "--save-preset",
        help="Save the settings (in a sweep, the best) for --preset.",
        callback=_check,
    ),
]


def save(preset: Preset, name: str, comments: Sequence[str] = ()) -> None:
    verb = "replaced" if presets.path_of(name).exists() else "saved"
    streams.notice(f"{verb} the preset {preset.save(name, comments)}.")
    if preset.examples:
        examples = amounts.count(len(preset.examples), "example")
        streams.notice(f"it holds the text of {examples}, so share it only as you would those.")
