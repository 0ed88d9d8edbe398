"""LoRA adapters: what they do to the logits, and everything that must tell one from another."""

import json
import shlex
from pathlib import Path

import gguf
import numpy as np
import pytest

import tiny
from dial import Constraint, InputError, Model, Preset, Request
from dial.engine.loading import LoadOptions
from dial.errors import DialError
from dial.interactive.exploration import Exploration
from dial.jobs import cluster
from dial.models import adapter
from dial.serving import remote
from dial.version import __version__
from harness import dial, load
from test_models import ollama

pytestmark = pytest.mark.usefixtures("own_home")
RANK = 32


def random_pairs(seed=1, width=128):
    random = np.random.default_rng(seed)
    outputs = {"blk.0.attn_q": width, "blk.0.attn_v": 64, "blk.1.attn_output": width}
    return {
        name: (random.normal(0, 0.1, (RANK, width)), random.normal(0, 0.1, (size, RANK)))
        for name, size in outputs.items()
    }


def favouring(model, word, path):
    """An adapter that multiplies a table model's odds of one token by 9, at a scale of 1."""
    with load(model) as (_, engine):
        vocabulary = engine.info.vocabulary
        token = next(n for n in range(vocabulary.size) if vocabulary.piece(n) == word)
        boost = np.log(9) * np.eye(vocabulary.size)[:, [token]]
    width = -(-len(boost) // 64) * 64
    after_newline = np.eye(width)[[ord("\n")]]
    return tiny.adapter(Path(path), {"output": (after_newline, boost)})


@pytest.fixture
def tails(coin):
    """With it, the coin's 3 to 1 for heads becomes 3 to 1 for tails."""
    return favouring(coin, "tails", "tails.gguf")


def logits(model, text):
    prefix = model.engine.tree.prefix_for(model.prompt(text, raw=True))
    return next(iter(model.engine.tree.logits([prefix])))[1].copy()


def answer(*words, **options):
    done = dial("generate", "go", "--temp", 0, *words, **options)
    assert done.code == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("scale", [1, 0.5, -1, 0])
def test_it_gives_the_logits_of_a_model_with_the_adapter_merged_in(scale):
    pairs, alpha = random_pairs(), 16
    added = {name: scale * alpha / RANK * b @ a for name, (a, b) in pairs.items()}
    base = tiny.random_model(Path("base.gguf"), quant="F32")
    lora = tiny.adapter(Path("lora.gguf"), pairs, alpha=alpha)
    with (
        Model.load(base, lora=lora, lora_scale=scale) as ours,
        Model.load(tiny.random_model(Path("merged.gguf"), quant="F32", added=added)) as merged,
        Model.load(base) as bare,
    ):
        sizes = set()
        for text in ("short", "long enough for a new context " * 30):
            assert logits(ours, text) == pytest.approx(logits(merged, text), abs=0.02)
            assert (np.abs(logits(ours, text) - logits(bare, text)).max() > 0.2) == bool(scale)
            sizes.add(ours.engine.tree._cache.context.cells)
        assert len(sizes) == 2


@pytest.mark.parametrize(
    ("quant", "scale", "exact"),
    [("Q8_0", 1, True), ("Q4_0", 1, True), ("F16", 1, False), ("F32", 1, False), ("F16", 0, True)],
)
def test_replay_is_called_exact_just_where_it_is(random_path, quant, scale, exact):
    lora = tiny.adapter(Path("lora.gguf"), random_pairs(), quant=quant)
    texts = [f"{n} is a prompt" for n in range(12)]
    with Model.load(random_path, lora=lora, lora_scale=scale) as model:
        tree = model.engine.tree
        prefixes = [tree.prefix_for(model.prompt(text, raw=True)) for text in texts]
        together = {prefix: row.copy() for prefix, row in tree.logits(prefixes)}
        same = []
        for text, prefix in zip(texts, prefixes, strict=True):
            tree.reset()
            for length in range(1, len(text) + 1):  # a token at a time
                alone = logits(model, text[:length])
            same.append(np.array_equal(alone, together[prefix]))
        assert model.engine.facts()["exact_replay"] == exact
    assert all(same) or not exact  # on some CPUs an inexact one may happen to agree


def test_models_info_describes_it(random_path):
    lora = tiny.adapter(Path("lora.gguf"), random_pairs(), quant="F16")
    said = dial("models", "info", random_path, "--lora", lora).stdout
    assert "no, because of the adapter's F16 tensors" in said


def test_a_wrong_file_is_refused_with_the_reason(random_path):
    pairs = random_pairs()
    Path("text").write_text("hello")
    Path("cut").write_bytes(tiny.adapter(Path("whole"), pairs).read_bytes()[:-999])
    Path("stub").write_bytes(b"GGUF")
    wrong = {
        tiny.adapter(Path("family"), pairs, architecture="gemma2"): "another architecture",
        tiny.adapter(Path("size"), random_pairs(width=64)): "another size",
        tiny.adapter(Path("deep"), {"blk.9.attn_q": pairs["blk.0.attn_q"]}): "other layers",
        random_path: "not an adapter",
        "cut": "cut short",
        "stub": "cut short",
        "text": "is not one",
        ".": "a folder",
        "missing": "missing",
    }
    for path, reason in wrong.items():
        with pytest.raises(InputError, match=reason):
            Model.load(random_path, lora=path)
    words = ["generate", "go", "-m", random_path]
    dial(*words, "--lora", "size").fails(2, "--lora", "another model")
    dial(*words, "--lora-scale", 2).fails(2, "--lora-scale", "give --lora")
    dial(*words, "--lora", "whole", "--lora-scale", "nan").fails(2, "--lora-scale", "a number")


def test_an_activated_lora_is_refused(random_path, monkeypatch):
    finish = tiny._finish

    def activated(writer, *rest):
        kinds = gguf.GGUFValueType
        writer.add_key_value("adapter.alora.invocation_tokens", [1], kinds.ARRAY, kinds.UINT32)
        return finish(writer, *rest)

    monkeypatch.setattr(tiny, "_finish", activated)
    with pytest.raises(InputError, match="activated"):
        Model.load(random_path, lora=tiny.adapter(Path("a.gguf"), random_pairs()))


def test_two_presets_compare_it_with_the_bare_model(coin, tails, monkeypatch):
    assert answer("-m", coin, "--save-preset", "bare") == "heads"
    assert answer("-m", coin, "--lora", tails, "--save-preset", "tuned") == "tails"
    model = Model.load(coin, lora=tails)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    words = ["sweep", "go", "--preset", "bare", "--preset", "tuned", "--expect", "tails"]
    runs = dial(*words, "--samples", 1, "--format", "json").json["runs"]
    assert [run["text"] for run in runs] == ["heads", "tails"]
    assert answer("--preset", "tuned", "--lora", "") == "heads"
    with model:
        report = model.sweep("go", samples=1, vary={"preset": ["bare", "tuned"]})
    assert [run["text"] for run in report.to_json()["runs"]] == ["heads", "tails"]


def test_an_adapter_given_as_the_model_is_named(tails):
    dial("generate", "go", "-m", tails).fails(2, "is an adapter", "--lora")
    dial("models", "info", tails).fails(2, "is an adapter", "--lora")


def test_a_preset_loads_its_adapter_in_python(coin, tails):
    assert answer("-m", coin, "--lora", tails, "--save-preset", "tuned") == "tails"
    preset = Preset.load("tuned")
    with Model.load(preset.model, **preset.load_options) as model:
        *_, last = model.generate("go", preset.sampler, **preset.options)
    assert last.result.text == "tails"


def test_scales_are_an_axis_and_a_sweep_reuses_only_the_same_adapters_runs(coin, tails):
    words = ["sweep", "go", "-m", coin, "--temp", 0, "--samples", 1, "--expect", "tails"]
    words += ["-o", "runs.jsonl", "--resume", "--lora", tails, "--lora-scale"]
    first = dial(*words, "0.25,0.75", "--format", "json").json
    assert [run["text"] for run in first["runs"]] == ["heads", "tails"]
    shown = dial(*words, "0.25,0.75").stdout
    assert "lora-scale 0.25" in shown
    assert f"--lora {tails} --lora-scale 0.75" in shown
    assert dial(*words, "0.75,2", "--format", "json").json["reused"] == 1
    favouring(coin, "heads", tails)
    assert dial(*words, "0.75,2", "--format", "json").json["reused"] == 0


def test_a_loaded_model_keeps_its_adapter_when_the_file_is_replaced(coin, tails):
    with Model.load(coin, lora=tails) as model:
        favouring(coin, "heads", tails)
        (run,) = model.sweep("go", temp=0, samples=1).to_json()["runs"]
    assert run["text"] == "tails"


def test_a_batch_resumes_only_with_the_same_adapter(coin, tails):
    words = ["batch", "-", "-m", coin, "-o", "out.jsonl", "--resume"]
    assert dial(*words, "--lora", tails, stdin="a\n").code == 0
    dial(*words, stdin="a\nb\n").fails(2, "different --lora")
    dial(*words, "--lora", tails, "--lora-scale", 2, stdin="a\nb\n").fails(2, "--lora-scale")
    assert dial(*words, "--lora", tails.absolute(), stdin="a\nb\n").code == 0


def test_it_voids_a_calibration(coin, tails):
    cases = [{"prompt": f"{n}", "answer": "tails" if n % 4 else "heads"} for n in range(40)]
    with Model.load(coin, lora=tails) as model:
        choice = Constraint.choice(["heads", "tails"])
        preset = model.preset(model.calibrate(cases, gold="answer", constraint=choice))
        assert list(model.generate("go", preset.sampler, **preset.options))
    for options in ({}, {"lora": tails, "lora_scale": 2}):
        with Model.load(coin, **options) as model, pytest.raises(InputError, match="`lora"):
            model.generate("go", preset.sampler, **preset.options)


def test_a_prompt_cache_serves_only_the_adapter_that_made_it(random_path):
    lora = tiny.adapter(Path("lora.gguf"), random_pairs(), quant="Q8_0")
    decoded = []
    for each in (None, lora, lora):
        with Model.load(random_path, lora=each) as model:
            model.engine.use_prompt_cache(model.prompt("word " * 40), Path("cache"))
            decoded.append(model.engine.tree.decoded)
    assert decoded[0] == decoded[1] > decoded[2] == 0


def test_generate_finds_only_a_server_with_the_same_adapter(coin, tails, monkeypatch):
    Path("sockets").mkdir(mode=0o700)
    monkeypatch.setattr(remote, "folder", lambda: Path("sockets"))

    def address(*arguments):
        return remote.address(LoadOptions("m", coin, adapter=adapter.find("m", *arguments)))

    served = address(str(tails))
    assert address(f"sockets/../{tails}") == served
    others = {address(), address(str(tails), 2.0), address(str(favouring(coin, "heads", tails)))}
    assert len(others - {served}) == 3


def test_a_saved_chat_or_exploration_keeps_it(coin, tails):
    words = ["-m", coin, "--lora", tails, "--lora-scale", 2, "--temp", 0]
    assert dial("chat", *words, "--save", "chat.json", stdin="go\n").code == 0
    assert dial("chat", "--open", "chat.json", stdin="go\n").stdout.split()[-1] == "tails"
    with Model.load(coin, lora=tails, lora_scale=2) as model:
        tree = Exploration(Request("go"))
        tree.attach(model.engine)
        tree.save(Path("tree.json"))
    opened = Exploration.open(Path("tree.json")).request
    assert (opened.lora, opened.lora_scale) == (str(tails.absolute()), 2)


def test_nothing_that_is_stored_mentions_it_while_it_is_unset(coin):
    assert LoadOptions("m", coin).identity().keys() == {"file", "ctx", "template"}
    dial("chat", "-m", coin, "--save", "chat.json", "--save-preset", "p.toml", stdin="go\n")
    assert "lora" not in json.loads(Path("chat.json").read_text())
    assert "lora" not in Preset.load("p.toml").to_fields()


def test_a_worker_uses_the_same_adapter_or_refuses(coin, tails):
    with Model.load(coin, lora=tails) as model:
        spec = cluster._ModelSpec(model.engine.loading, model.engine.fingerprint, __version__)
    with Model(cluster._load.__wrapped__(spec)) as worker:
        assert next(worker.generate("go", temp=0)).text == "tails"
    favouring(coin, "heads", tails)
    with pytest.raises(DialError, match="not the same adapter"):
        cluster._load.__wrapped__(spec)
    tails.unlink()
    with pytest.raises(DialError, match="on each node"):
        cluster._load.__wrapped__(spec)


def test_a_judge_does_not_take_on_the_adapter_under_test(model_with):
    judge = model_with({b"\n": {b"No": 0.75, b"Yes": 0.25}}, template=tiny.CHATML)
    flatterer = favouring(judge, "Yes", "yes.gguf")
    with Model.load(judge, lora=flatterer) as model:
        (judged,) = model.batch(["go"], temp=0, rubric="Good?", judge_model=str(judge))
    assert (judged.result.text, judged.passed) == ("Yes", False)


def test_an_ollama_models_own_adapter_applies(coin, tails, tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / ".ollama/models"))
    name = ollama(tmp_path, coin, adapter="")
    blob = tmp_path / ".ollama/models/blobs/sha256-adapter"
    blob.write_bytes(tails.read_bytes())
    assert answer("-m", name, "--save-preset", "p") == "tails"
    assert answer("-m", name, "--lora-scale", 0) == "heads"
    assert Preset.load("p").lora is None
    assert f"--lora {blob}" in dial("presets", "export", "p", "--to", "llama.cpp").stdout


def test_each_export_carries_it_or_names_it(coin):
    Preset(model=str(coin), lora="a,b.gguf", lora_scale=0.5).save("p")
    path = Path("a,b.gguf").absolute()
    tools = ("llama.cpp", "ollama", "openai")
    llama_cpp, modelfile, openai = (dial("presets", "export", "p", "--to", each) for each in tools)
    assert shlex.split(llama_cpp.stdout)[2:4] == ["--lora-scaled", f'"{path}:0.5"']
    assert f"\nADAPTER {path}\n" in modelfile.stdout
    assert "cannot express lora-scale" in modelfile.stderr
    assert "cannot express lora." in openai.stderr
