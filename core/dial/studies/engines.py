"""The models of a comparison or a sweep, loaded one at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from dial import defaults
from dial.engine.loading import LoadOptions
from dial.request import repacking
from dial.request.case import Case
from dial.request.field import DefaultLimit
from dial.request.request import Request
from dial.studies.grid import Variant

if TYPE_CHECKING:
    from dial.engine.engine import Engine


class Engines:
    """Loads each model when it is needed, and closes the one before.

    `locate` finds a request's model, and `load` loads it. A `resident` engine is the caller's own,
    and is never closed. `on_reasoning` is called with each engine that some row asks to reason.
    """

    def __init__(
        self,
        locate: Callable[[Request], LoadOptions],
        load: Callable[[LoadOptions], Engine],
        resident: Engine | None = None,
        on_reasoning: Callable[[Engine], None] = lambda _: None,
    ) -> None:
        self.locate, self._load, self._resident = locate, load, resident
        self._on_reasoning = on_reasoning
        self._reasoning: set[LoadOptions] = set()
        self._loaded: Engine | None = None

    def rows_by_model(
        self, variants: Sequence[Variant], cases: Sequence[Case], samples: int
    ) -> dict[LoadOptions, list[int]]:
        """Find every model now, and group the rows' indices by it.

        Each row will write so many `samples` of each case, which decides how its model is loaded.
        """
        rows = defaultdict(list)
        for index, variant in enumerate(variants):
            loading = self.locate(variant.request)
            rows[loading].append(index)
            if variant.request.think:
                self._reasoning.add(loading)
        characters = sum(len(case.source or str(case.request.prompt)) for case in cases)
        grouped = {}
        for loading, indices in rows.items():
            runs = len(indices) * len(cases) * samples
            repack = repacking.pays_off(variants[indices[0]].request, runs, characters)
            grouped[replace(loading, repack=repack)] = indices
        return grouped

    def open(self, loading: LoadOptions) -> Engine:
        """The engine for this model. It stays open until another is asked for."""
        if self._loaded and self._loaded.loading != loading:
            self.close()
        if self._resident and self._resident.loading == loading:
            return self._resident
        self._loaded = self._loaded or self._load(loading)
        if loading in self._reasoning:
            self._on_reasoning(self._loaded)
        return self._loaded

    def close(self) -> None:
        if self._loaded:
            self._loaded.close()
            self._loaded = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def with_limit(request: Request, engine: Engine) -> Request:
    """Give a request the usual token limit of a study, if it has none. Reasoning needs more."""
    will_reason = not request.raw and engine.prompter.will_reason(request.think)
    limit = defaults.TOKENS if will_reason else defaults.COMPARE_TOKENS
    return request.completed(DefaultLimit(limit))
