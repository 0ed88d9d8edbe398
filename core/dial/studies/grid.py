"""The rows of a comparison or a sweep: every combination of the values on its axes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from dial import defaults
from dial.errors import InputError
from dial.jsonio import Json
from dial.request.field import Kind, Scope
from dial.request.request import FIELDS, Request, as_plain_fields, merge, names_in
from dial.sampling.grid import check_size
from dial.sampling.sampler import Sampler
from dial.sampling.seeds import fresh_seed
from dial.sampling.settings import NAMES as SETTING_NAMES

_AXIS_SCOPES = (Scope.MODEL, Scope.WRITING, Scope.JOB)


@dataclass(frozen=True, eq=False)
class Variant:
    """One row of a grid, as two partial requests. A case goes between them."""

    under: Request
    """The defaults, the preset and the options."""
    over: Request
    """This row's value on each axis, and its sampler."""
    places: Mapping[str, int]
    """Its index on each axis. Rows that differ only in their samplers share this very object."""

    @cached_property
    def request(self) -> Request:
        return merge(self.under, self.over)

    @property
    def sampler(self) -> Sampler:
        return self.over.sampler


class Grid:
    """A row for each combination of values. The model changes slowest, and the sampler fastest.

    - `base`, a preset and `options` are merged in that order, to go under each case.
    - `presets` maps names to requests. Several make an axis, but each still goes under `options`.
    - `axes` maps a field to the values to compare.
    - `samplers` takes the sampler that a row would have, and returns those to try in its place.
    """

    def __init__(
        self,
        base: Request,
        presets: Mapping[str, Request],
        options: Request,
        axes: Mapping[str, Sequence[Any]],
        samplers: Callable[[Sampler], Sequence[Sampler]],
    ) -> None:
        if unknown := axes.keys() - set(names_in(*_AXIS_SCOPES)):
            known = ", ".join(["preset", *names_in(*_AXIS_SCOPES)])
            advice = " Give those in `samplers`." if min(unknown) in SETTING_NAMES else ""
            raise InputError(f"{min(unknown)!r} cannot be an axis; these can: {known}.{advice}")
        base = merge(Request(seed=fresh_seed()), base)
        self.options = options
        self.presets = list(presets)
        given = dict(axes)
        if len(presets) > 1:
            given["preset"] = self.presets
        order = ["model", "preset", *names_in(*_AXIS_SCOPES)]
        self.axes = {name: given[name] for name in order if given.get(name)}
        check_size(prod(map(len, self.axes.values())))
        self.variants: list[Variant] = []
        only_preset = self.presets[0] if presets else ""
        for indices in product(*(range(len(values)) for values in self.axes.values())):
            places = dict(zip(self.axes, indices, strict=True))
            values: Json = {name: self.axes[name][place] for name, place in places.items()}
            preset = values.pop("preset", only_preset)
            under = merge(base, presets.get(preset, Request()), options).without("calibration")
            under = under.without(*(name for name in values if values[name] is None))
            for sampler in samplers(under.sampler):
                self.variants.append(Variant(under, Request(sampler=sampler, **values), places))
            check_size(len(self.variants))

    def with_fields(self, fields: Request) -> "Grid":
        """A copy in which every row has these fields too, as if they had been options."""
        grid = copy(self)
        vars(grid).pop("varying", None)
        grid.variants = [replace(each, under=merge(each.under, fields)) for each in self.variants]
        return grid

    @property
    def seed(self) -> int:
        return self.variants[0].under.seed

    @property
    def requests(self) -> list[Request]:
        return [variant.request for variant in self.variants]

    def preset_of(self, variant: Variant) -> str | None:
        return self.presets[variant.places.get("preset", 0)] if self.presets else None

    @cached_property
    def varying(self) -> list[str]:
        """The fields, other than the sampler's, in which the rows differ."""
        first, *others = self.requests
        return [
            name
            for name in names_in(*_AXIS_SCOPES)
            if any(getattr(other, name) != getattr(first, name) for other in others)
        ]

    def describe(self, variant: Variant) -> Json:
        """What tells this row from the others in JSON, apart from its model and its sampler."""
        values = {name: variant.request.given.get(name) for name in self.varying}
        values |= {name: bool(values[name]) for name in values if FIELDS[name].kind is Kind.SWITCH}
        described = {"system": variant.places.get("system", 0), "request": as_plain_fields(values)}
        if "preset" in self.axes:
            described["preset"] = self.preset_of(variant)
        return described

    def tag(self, variant: Variant) -> Json:
        """What a run's JSON adds to say which row it is from."""
        return self.describe(variant) if self.axes else {}


def checked_samplers(samplers: Iterable[Sampler]) -> list[Sampler]:
    listed = list(samplers) if isinstance(samplers, Iterable) else []
    if not listed or not all(isinstance(each, Sampler) for each in listed):
        raise InputError("`samplers` must be a list of Sampler that is not empty.")
    check_size(len(listed))
    return listed


def check_samples(samples: int) -> None:
    if not isinstance(samples, int) or not 1 <= samples <= defaults.MAX_SAMPLES:
        raise InputError(f"`samples` must be from 1 to {defaults.MAX_SAMPLES:,}, not {samples!r}.")
