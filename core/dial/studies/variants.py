"""The grid of a comparison or a sweep: models, then system messages, then samplers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from dial.engine.run import Run
from dial.engine.runner import Runner
from dial.jsonio import Json
from dial.request.request import Request
from dial.sampling.sampler import Sampler


@dataclass(frozen=True)
class Variant:
    model: int
    system: int
    sampler: Sampler


@dataclass(frozen=True)
class Axes:
    models: Sequence[str]
    systems: Sequence[str]
    """Empty, unless several are compared."""
    samplers: Sequence[Sampler]

    @cached_property
    def variants(self) -> list[Variant]:
        sizes = range(len(self.models)), range(len(self.systems) or 1)
        return [Variant(*each) for each in product(*sizes, self.samplers)]

    def framed(self, request: Request, system: int) -> Request:
        return request.but(system=self.systems[system]) if self.systems else request

    def tag(self, variant: Variant) -> Json:
        """What a run's JSON needs to say which variant it is. It names its model anyway."""
        return {"system": variant.system} if self.systems or self.models[1:] else {}


@dataclass(frozen=True)
class Bench:
    """What a study needs of the model that is loaded."""

    runner: Runner
    make_run: Callable[[Request], Run]
    is_end: Callable[[int], bool]
    max_tokens: int
    """For a request that has no limit of its own."""


Loader = Callable[[int], Bench]
"""Loads the model with this index, in place of the last."""
