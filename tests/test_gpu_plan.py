"""Filling GPUs. The cards are made up, the sizes are llama.cpp's, and the CPU does the work."""

import re
from dataclasses import replace

import numpy as np
import pytest

import tiny
from dial import Model, Sampler
from dial.llama import budget, devices, gpu_plan, native, tensors
from dial.llama.context import Context
from dial.llama.devices import Device
from dial.llama.native import lib
from harness import load

MIB = 2**20


@pytest.fixture
def loads(monkeypatch):
    """The layers, and each card's share of them, that llama.cpp is asked for in each real load."""
    asked, real = [], lib.llama_model_load_from_file

    def watched(path, params):
        if not params.no_alloc:
            split = (
                [each for each in params.tensor_split[:4] if each] if params.tensor_split else []
            )
            asked.append((params.n_gpu_layers, split))
        return real(path, params)

    monkeypatch.setattr(lib, "llama_model_load_from_file", watched)
    return asked


@pytest.fixture
def cards(monkeypatch, random_path):
    """Plug in cards that have room for so many of the random model's two blocks, and its output."""

    def plug_in(*blocks, ctx=8192):
        memory = gpu_plan.dry_run(random_path, ctx)
        cells = budget.most_cells(ctx, ctx)
        block, _, output = gpu_plan.layer_sizes(tensors.read(random_path), memory, cells)
        overhead = gpu_plan.MARGIN + memory.graph + output + 1
        made = [
            Device("gpu", 0 if each is None else int(overhead + each * block), f"CUDA{number}")
            for number, each in enumerate(blocks)
        ]
        monkeypatch.setattr(devices, "present", lambda: made)

    return plug_in


def allocated(log, kinds):
    """The bytes of the buffers that llama.cpp says it allocated."""
    sizes = re.findall(rb" (?:%s) buffer size = +([\d.]+) MiB" % kinds, b"".join(log))
    return sum(map(float, sizes)) * MIB


@pytest.mark.parametrize("kind", ["llama", "gemma2", "lfm2", "mamba", "moe"])
def test_the_planned_sizes_are_those_that_llama_cpp_allocates(tmp_path, kind):
    path = tiny.random_model(tmp_path / "m.gguf", kind, width=1024 if kind == "lfm2" else 128)
    memory = gpu_plan.dry_run(path, 8192)
    with load(path) as (_, engine), native.recorded() as log:
        Context(engine.weights, engine.info.vocabulary, 1, 16384, 256).close()
    planned = sum(gpu_plan.layer_sizes(tensors.read(path), memory, 16384))
    planned -= sum(gpu_plan.layer_sizes(tensors.read(path), replace(memory, caches=()), 0))
    rounding = 256 * 0.005 * MIB if memory.state else 0.02 * MIB  # the log has two decimals
    assert planned == pytest.approx(allocated(log, b"KV|RS"), abs=rounding)
    assert memory.graph > 0


def test_only_layers_that_attend_are_charged_for_tokens(tmp_path):
    path = tiny.random_model(tmp_path / "m.gguf", "lfm2")
    memory = gpu_plan.dry_run(path, 8192)
    few, many = (gpu_plan.layer_sizes(tensors.read(path), memory, cells) for cells in (0, 1000))
    assert list(np.subtract(many, few)) == pytest.approx([0, 1000 * 2 * 64 * 2, 0])


def test_a_table_of_embeddings_is_not_charged_to_a_gpu(random_path, tmp_path):
    writer = tiny._writer(tmp_path / "m.gguf", "gemma3n", 512, 64, 1)
    table = np.zeros((256, 64))
    tiny._finish(writer, {"token_embd": table, "per_layer_token_embd": table}, None)
    no_cache = replace(gpu_plan.dry_run(random_path, 256), caches=())
    sizes = gpu_plan.layer_sizes(tensors.read(tmp_path / "m.gguf"), no_cache, 0)
    assert sizes == [256 * 64 * 4]  # the first table alone, which doubles as the output


@pytest.mark.parametrize(
    ("blocks", "asked", "said"),
    [
        ([9], (-1, [3]), None),
        ([2], (-1, [3]), None),
        ([1.9], (2, [2]), "2 of 3"),
        ([0.9, 0.9, 0.9], (1, [1]), "1 of 3"),  # together they would hold it all
        ([2, 0.5], (-1, [2, 1]), None),
        ([None], (0, []), "No memory is reported free on CUDA0"),
        ([2, None], (-1, [3]), None),
    ],
)
def test_each_card_gets_the_layers_that_fit_on_it(random_path, cards, loads, blocks, asked, said):
    cards(*blocks)
    with Model.load(random_path) as model:
        assert loads == [asked]
        assert [said in note for note in model.engine.notes] == ([True] if said else [])
        assert model.engine.facts()["exact_replay"] == (not asked[0])
        assert next(model.generate("go")).piece


def test_cards_with_room_to_spare_share_the_layers():
    assert gpu_plan.spread([1] * 12, [100, 200]) == (2, 10)
    assert gpu_plan.spread([1] * 12, [8, 16]) == (4, 8)


def test_a_card_that_two_backends_list_counts_once():
    listed = [Device("gpu", 1, name, b"0000:01:00.0") for name in ("CUDA0", "Vulkan0")]
    assert devices.gpus(listed) == listed[:1]


def test_a_batch_stays_within_the_context_that_was_planned(random_path, cards):
    cards(2, ctx=2048)
    with load(random_path, ctx=2048) as (model, engine):
        plan = engine.weights.gpu_plan
        assert plan.counts == (3,)
        cases = [f"{number} " * (20 + number % 7 * 40) for number in range(100, 140)]
        answers = model.batch(cases, Sampler(ignore_eos=True), seed=1, max_tokens=20, raw=True)
        assert len(list(answers)) == 40
        assert engine.tree.decoded > 3 * plan.most_cells
        assert engine.tree._cache.context.cells <= plan.most_cells
