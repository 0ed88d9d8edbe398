"""How decodes are filled. llama.cpp is told of a GPU, and does the work on the CPU."""

import math
import sys

import numpy as np
import pytest

import tiny
from dial import Constraint, Model, Run, Sampler
from dial.engine.row import LogitsRow
from dial.llama import devices, kernels
from dial.llama.context import Context
from dial.llama.native import lib
from harness import load, run
from test_tree import fresh_logits, scramble


@pytest.fixture
def gpu(monkeypatch):
    def plug_in(name="CUDA0"):
        monkeypatch.setattr(devices, "present", lambda: [devices.Device("gpu", 2**40, name)])

    plug_in()
    return plug_in


@pytest.fixture
def decodes(monkeypatch):
    sizes, decode = [], Context.decode
    monkeypatch.setattr(Context, "decode", lambda c, r, i: sizes.append(len(r)) or decode(c, r, i))
    return sizes


def texts(model, runs):
    return {step.run: step.result.text for step in model.steps(runs) if step.result}


@pytest.mark.parametrize(
    ("kind", "name", "layers", "pace", "guesses"),
    [
        ("llama", "CUDA0", None, kernels.GPU, True),
        ("llama", "MTL0", None, kernels.WIDE_CPU, True),
        ("llama", "CUDA0", 1, kernels.WIDE_CPU, False),
        ("mamba", "CUDA0", None, kernels.GPU, False),
    ],
)
def test_each_kind_of_device_has_its_pace(tmp_path, gpu, kind, name, layers, pace, guesses):
    gpu(name)
    with load(tiny.random_model(tmp_path / "m.gguf", kind), gpu_layers=layers) as (_, engine):
        assert (engine.weights.profile, engine.weights.suits_guessing) == (pace, guesses)


@pytest.mark.parametrize("kind", ["llama", "gemma2", "lfm2"])
def test_wide_decodes_give_nearly_the_same_logits(tmp_path, gpu, decodes, kind):
    path = tiny.random_model(tmp_path / "m.gguf", kind, "F16")
    with load(path) as (_, engine):
        seen = scramble(engine, 0)
    assert any(size > kernels.BLOCK and size % kernels.BLOCK for size in decodes)
    for request, logits in seen:
        assert np.abs(logits - fresh_logits(path, *request)).max() < 0.02 * logits.std()


def test_a_card_goes_wide_and_its_cache_is_not_copied_once_grown(
    random_path, gpu, decodes, monkeypatch
):
    copies, state = [], Context.state
    monkeypatch.setattr(Context, "state", lambda c: copies.append(c.cells) or state(c))
    with load(random_path) as (model, engine):
        engine.tree.cells = 2048
        cases = [f"{n}" for n in range(100, 1600)]
        answers = list(
            model.batch(cases, Sampler(temp=2, ignore_eos=True), seed=1, max_tokens=12, raw=True)
        )
        assert engine.tree.decoded > 3 * engine.tree._cache.context.cells
    assert {len(each.result.ids) for each in answers} == {12}
    assert np.median(decodes) > 100
    assert len(copies) == len(set(copies))


def test_several_runs_guess_only_where_rows_are_nearly_free(real_path, request, decodes):
    counts = []
    for _ in range(2):
        with load(real_path) as (model, _):
            prompts = [
                model.prompt(f"{word} one two three four five" * 6, raw=True) for word in "ABC"
            ]
            decodes.clear()
            counts.append(
                (texts(model, [Run(p, Sampler(temp=0), 0, 24) for p in prompts]), len(decodes))
            )
        request.getfixturevalue("gpu")
    (plain, on_cpu), (guessed, on_card) = counts
    assert plain == guessed
    assert on_card < on_cpu / 2 >= 12


def test_text_that_a_constraint_forces_is_decoded_at_once(real_path, decodes):
    shape, found = Constraint.regex("The answer to your question is [0-9] and no more"), []
    for guess in (False, True):
        with load(real_path, guess_ahead=guess) as (model, _):
            decodes.clear()
            *_, last = model.generate("2 + 2?", seed=1, constraint=shape)
            found.append((list(last.result.ids), len(decodes)))
    assert found[0][0] == found[1][0]
    assert found[1][1] < found[0][1] / 2


def test_a_batch_works_out_no_surprise_and_hardly_any_distribution(real, monkeypatch):
    made, distribution = [], LogitsRow.distribution
    monkeypatch.setattr(LogitsRow, "distribution", lambda *a: made.append(1) or distribution(*a))
    (answer,) = real.batch([{"prompt": "Tell me a story.", "seed": 1}], max_tokens=40)
    assert math.isnan(answer.result.surprise)
    assert len(made) < 5
    *_, last = real.generate("Tell me a story.", seed=1, max_tokens=40, candidates=1)
    assert (last.result.text, len(made) >= 40) == (answer.result.text, True)


@pytest.mark.parametrize(
    ("features", "maps"),
    [(b"AVX2 = 1 |", True), (b"AVX2 = 1 | AMX_INT8 = 1", False), (b"NEON = 1", False)],
)
def test_k_quants_are_mapped_on_x86_unless_the_job_asks_to_repack(
    tmp_path, monkeypatch, features, maps
):
    asked, real = [], lib.llama_model_load_from_file
    monkeypatch.setattr(lib, "llama_print_system_info", lambda: features)
    monkeypatch.setattr(
        lib,
        "llama_model_load_from_file",
        lambda path, p: asked.append(p.use_extra_bufts) or real(path, p),
    )
    k_quant = tiny.k_quant_model(tmp_path / "k.gguf")
    exact = tiny.random_model(tmp_path / "exact.gguf", quant="Q4_0")
    for path, repack in ((k_quant, False), (k_quant, True), (exact, False)):
        Model.load(path, repack=repack).close()
    assert asked == [not maps, True, True]


@pytest.mark.parametrize(
    ("command", "repacks"),
    [
        ("generate go", False),
        ("generate go -n 600", True),
        ("generate -f long.txt -n 600", False),
        ("compare go", True),
        ("compare go -n 16", False),
        ("compare go --choice a --choice b", False),
        ("sweep go --temp 0.5,1 --samples 4 -n 64", True),
        ("sweep go --temp 0.5,1 --samples 16 -n 64", False),
        ("sweep --prompts few.txt --temp 1 --samples 1 -n 64", True),
        ("sweep --prompts long.txt --temp 1 --samples 1 -n 64", False),
        ("batch few.txt -n 64", True),
        ("batch few.txt -n 64 --vote 9", False),
        ("batch long.txt -n 64", False),
    ],
)
def test_weights_are_repacked_only_for_a_few_long_texts_from_short_prompts(
    tmp_path, command, repacks
):
    script = (
        "from dial.llama.native import lib; from dial_cli.main import main;"
        "lib.llama_print_system_info = lambda: b'AVX2 = 1 |';"
        "lib.llama_model_load_from_file = lambda _, params: exit(10 + params.use_extra_bufts);"
        "main()"
    )
    (tmp_path / "few.txt").write_text("go\n" * 4)
    (tmp_path / "long.txt").write_text(f"{'go ' * 400}\n" * 4)
    model = tiny.k_quant_model(tmp_path / "k.gguf")
    done = run([sys.executable, "-c", script, *command.split(), "-m", model], cwd=tmp_path)
    assert done.code == (11 if repacks else 10), done.stderr


@pytest.mark.parametrize(("quant", "wide"), [("Q8_0", False), ("F16", True)])
def test_decodes_are_wide_only_where_replay_is_not_exact(tmp_path, decodes, quant, wide):
    with Model.load(tiny.random_model(tmp_path / "m.gguf", quant=quant)) as model:
        assert len(list(model.batch([f"{n} is a prompt" for n in range(30)], max_tokens=2))) == 30
    assert (max(decodes) > 200) if wide else (max(decodes) < kernels.BLOCK)
