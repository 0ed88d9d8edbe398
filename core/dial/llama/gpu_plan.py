"""Decides which layers go to which GPU, leaving room for all that the scheduler may use."""

import os
from collections.abc import Sequence
from ctypes import c_void_p, cast
from dataclasses import dataclass
from pathlib import Path

from dial.llama import budget, footprint, kernels
from dial.llama.devices import Device
from dial.llama.footprint import Footprint
from dial.llama.native import guarded, lib
from dial.llama.tensors import Tensor

MARGIN = 2**30
"""Bytes left free on each GPU, for its driver and other programs. llama.cpp leaves the same."""
_PLANNED_TOKENS = 8192  # if `ctx` is not given, a GPU keeps room for a run of this many
_FEWEST_SHARED = 2048
_SHARES = [step / 20 for step in range(1, 21)]


@dataclass(frozen=True)
class GpuPlan:
    counts: tuple[int, ...]
    """How many layers each GPU gets, in order. The layers before those stay on the CPU."""
    layers: int
    """How many layers there are. The output is one, and comes last."""
    shared_cells: int
    """How many tokens several runs may hold between them."""
    most_cells: int
    """The largest context that there is room for."""


def plan(
    path: Path, tensors: Sequence[Tensor], gpus: Sequence[Device], ctx: int | None
) -> GpuPlan | None:
    """Plan for this model, whose `tensors` include any adapter's. None if it cannot be loaded.

    If not every layer fits, several runs together get only as many cells as one run may need.
    """
    longest = ctx or _PLANNED_TOKENS
    memory = dry_run(path, longest)
    if not memory:
        return None
    rooms = [gpu.free - MARGIN - memory.graph for gpu in gpus]

    def plan_with(shared: int) -> GpuPlan:
        cells = budget.most_cells(shared, longest)
        sizes = layer_sizes(tensors, memory, cells)
        return GpuPlan(spread(sizes, rooms), len(sizes), shared, cells)

    roomy = plan_with(budget.shared_cells(memory.cell))
    if sum(roomy.counts) == roomy.layers:
        return roomy
    return plan_with(min(roomy.shared_cells, max(longest, _FEWEST_SHARED)))


def dry_run(path: Path, cells: int) -> Footprint | None:
    """Measure a model without reading its weights or allocating its cache."""
    params = lib.llama_model_default_params()
    params.no_alloc = True
    params.load_mode = lib.LLAMA_LOAD_MODE_NONE
    params.use_extra_bufts = False
    params.n_gpu_layers = 0
    no_devices = (c_void_p * 1)()
    params.devices = cast(no_devices, c_void_p)
    with guarded():
        model = lib.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        return None
    try:
        return footprint.measure(model, cells)
    finally:
        with guarded():
            lib.llama_model_free(model)


def layer_sizes(tensors: Sequence[Tensor], memory: Footprint, cells: int) -> list[float]:
    """The bytes that each layer takes on a GPU, with its part of a cache of so many cells."""
    blocks = max((each.layer + 1 for each in tensors if each.layer is not None), default=0)
    sizes = [0.0] * (blocks + 1)
    for tensor in tensors:
        if tensor.layer is not None:
            sizes[tensor.layer] += tensor.size
        elif tensor.is_multiplied or not tensor.is_table:  # a mere table stays on the CPU
            sizes[-1] += tensor.size
    states = min(kernels.GPU.sequences, budget.most_states(memory.state))
    for cache in memory.caches:
        whole = cache.size * (states if cache.is_recurrent else cells)
        for layer in cache.layers:
            sizes[min(layer, blocks)] += whole / len(cache.layers)
    return sizes


def spread(sizes: Sequence[float], rooms: Sequence[float]) -> tuple[int, ...]:
    """Count the layers for each GPU: as many as fit in all, and no GPU fuller than it must be."""
    fillings = (_filled(sizes, [share * room for room in rooms]) for share in _SHARES)
    return max(fillings, key=sum)  # the first of the best


def _filled(sizes: Sequence[float], rooms: Sequence[float]) -> tuple[int, ...]:
    """Count the layers that fill each room. llama.cpp gives the last layers to the last GPU."""
    waiting = list(sizes)
    counts = []
    for room in reversed(rooms):
        count = 0
        while waiting and waiting[-1] <= room:
            room -= waiting.pop()
            count += 1
        counts.append(count)
    return tuple(reversed(counts))
