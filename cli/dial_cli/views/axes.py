"""Short names for the rows of a grid, and for the values on its axes."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from dial.files import FileText
from dial.sampling.settings import label
from dial.studies.grid import Grid, Variant
from dial_cli.views.knobs import headings, varying
from dial_cli.views.spelling import one_line


def place(grid: Grid, variant: Variant) -> list[str]:
    """A short name for the row's value on each axis other than the sampler's."""
    return [_value_name(name, grid.axes[name], index) for name, index in variant.places.items()]


def _value_name(axis: str, values: Sequence[Any], index: int) -> str:
    if axis in ("model", "preset"):
        stems = [re.sub(r"\.(gguf|toml)$", "", PurePath(each).name) for each in values]
        name = one_line((stems if len(set(stems)) == len(set(values)) else values)[index])
        return name if axis == "model" else f"preset {name}"
    if isinstance(values[index], float):
        return f"{label(axis)} {values[index]:g}"
    if isinstance(values[index], int):
        return f"{label(axis)} {str(values[index]).lower()}"
    return f"{label(axis)} {index + 1}"


def source_of(value: object) -> str:
    """A value on an axis, or the name of the file that it came from."""
    return str(value.path if isinstance(value, FileText) else value)


def key(grid: Grid, whole: bool = False) -> list[tuple[str, str]]:
    """What each numbered value, such as "system 1", stands for: its file, or its `whole` text."""
    return [
        (_value_name(axis, values, index), str(value) if whole else source_of(value))
        for axis, values in grid.axes.items()
        for index, value in enumerate(values)
        if axis not in ("model", "preset") and not isinstance(value, int | float)
    ]


def row_names(grid: Grid, variants: Sequence[Variant]) -> list[str]:
    """Name each row by what it does not share with the others."""
    samplers = [each.sampler for each in variants]
    names = [place(grid, each) for each in variants]
    if varying(samplers) or not any(names):
        names = [[*name, heading] for name, heading in zip(names, headings(samplers), strict=True)]
    return [" · ".join(name) for name in names]
