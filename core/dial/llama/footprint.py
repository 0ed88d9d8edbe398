"""What a model takes in memory beyond its weights, as llama.cpp reports it.

llama.cpp's C interface gives these sizes only in the log that it writes as it makes a context.
"""

import re
from dataclasses import dataclass

from dial.errors import DialError
from dial.llama import native
from dial.llama.context_params import context_params
from dial.llama.kernels import MAX_ROWS
from dial.llama.native import lib

_MEBIBYTE = 2**20
_LAYER = re.compile(rb"llama_(?:kv_cache|memory_recurrent)[:,] layer +(\d+): dev = ")
_CACHE = re.compile(rb"(\w+): size = +([\d.]+) MiB \( *\d+ cells")
_GRAPH = re.compile(rb"\w+: +\S+ compute buffer size = +([\d.]+) MiB")


@dataclass(frozen=True)
class Cache:
    """One of a context's caches. A hybrid or sliding-window model has two."""

    layers: tuple[int, ...]
    """The layers that keep something in it."""
    size: float
    """Its bytes for each sequence if it is recurrent, and otherwise for each token."""
    is_recurrent: bool


@dataclass(frozen=True)
class Footprint:
    caches: tuple[Cache, ...]
    graph: int
    """Bytes for the intermediate results of a decode."""
    window: int
    """How far back the model's sliding-window layers see, or 0."""

    @property
    def state(self) -> int:
        """Bytes for the recurrent state of one sequence."""
        return round(sum(each.size for each in self.caches if each.is_recurrent))

    @property
    def cell(self) -> int:
        """Bytes for each token when there are several runs, so that every layer keeps it."""
        return round(sum(each.size for each in self.caches if not each.is_recurrent))

    @property
    def token(self) -> int:
        """Bytes for each token of a single run."""
        return round(self.cell - self._window_cell)

    @property
    def fixed(self) -> int:
        """Bytes for a single run's recurrent state and sliding window, however long the run is."""
        return round(self.state + self._window_cell * (self.window + MAX_ROWS))

    @property
    def _window_cell(self) -> float:
        """Bytes for each token in the sliding window's cache, which llama.cpp makes last."""
        sizes = [each.size for each in self.caches if not each.is_recurrent]
        return sizes[-1] if self.window and len(sizes) > 1 else 0


def measure(model: int, cells: int = 256) -> Footprint:
    """Make a context of this size for a `llama_model`, and read what llama.cpp says of it."""
    with native.guarded(), native.recorded() as log:
        context = lib.llama_init_from_model(model, context_params(model, cells, 1, threads=1))
        if not context:
            raise DialError(f"llama.cpp cannot make a context: {native.logged_error()}")
        cells = lib.llama_n_ctx(context)
        lib.llama_free(context)
    caches = []
    layers: list[int] = []
    graph = 0
    for line in log:
        if found := _LAYER.match(line):
            layers.append(int(found[1]))
        elif found := _CACHE.match(line):
            size = float(found[2]) * _MEBIBYTE
            is_recurrent = b"recurrent" in found[1]
            caches.append(
                Cache(tuple(layers), size if is_recurrent else size / cells, is_recurrent)
            )
            layers = []
        elif found := _GRAPH.match(line):
            graph = max(graph, round(float(found[1]) * _MEBIBYTE))
    return Footprint(tuple(caches), graph, lib.llama_model_n_swa(model))
