"""Hybrid, recurrent, sliding-window and mixture-of-experts models, and the devices that hold
them.
"""

import sys

import numpy as np
import pytest

import tiny
from dial import Constraint, Model, Request, Run, Sampler
from dial.interactive.conversation import Conversation
from dial.interactive.exploration import Exploration
from dial.llama import devices
from dial.llama.context import Context
from dial.text.prompt import Prompt
from harness import dial, load, run

LONG = "".join(f"fact {n}. " for n in range(150))
HOT = [Sampler(temp=temp, top_k=6, ignore_eos=True) for temp in (0.7, 1.5)]


@pytest.fixture(scope="module", params=["lfm2", "mamba", "gemma2", "moe"])
def path(request, tmp_path_factory):
    return tiny.random_model(tmp_path_factory.mktemp("model") / "m.gguf", request.param)


@pytest.fixture
def loaded(path):
    with load(path, guess_ahead=False) as (model, engine):
        yield model, engine.tree


def test_every_command_runs(path, tmp_path):
    for words in (
        ["generate", "go", "--cache", tmp_path / "c"],
        ["compare", "go"],
        ["sweep", "go"],
        ["odds", "go"],
    ):
        assert dial(*words, "-m", path, "-n", 4, "--format", "json").json
    assert dial("score", "ab", "-m", path, "--format", "json").json
    assert dial("models", "info", path, "--format", "json").json["memory"] >= path.stat().st_size
    for words in (["batch", "-"], ["chat", "--format", "json"]):
        assert len(dial(*words, "-m", path, "-n", 4, stdin="a\nb\n").lines) == 2


def test_a_sweep_decodes_each_prefix_about_once(loaded):
    model, tree = loaded
    report = model.sweep(LONG, HOT, 100, 1, max_tokens=8)
    prefixes = {tuple(s.result.ids[:end]) for s in report.samples for end in range(1, 8)}
    assert tree.decoded <= len(model.prompt(LONG).tokens) + 1.2 * len(prefixes)


def test_a_batch_reads_its_shared_opening_once(loaded):
    model, tree = loaded
    questions = [{"question": f"{n} why?"} for n in range(200)]
    assert all(
        each.result.ids
        for each in model.batch(questions, template=LONG + "{question}", max_tokens=3)
    )
    assert tree.decoded < len(LONG) + 200 * 90


def test_odds_a_choice_and_scores_read_the_prompt_once(loaded):
    model, tree = loaded
    model.odds(LONG, HOT, max_tokens=3, budget=100)
    list(model.generate(LONG, constraint=Constraint.choice(["yes", "no"])))
    model.score(["one", "two", "three"], LONG)
    assert tree.decoded < len(LONG) + 500


def test_a_chat_reads_each_turn_once_and_retries_cheaply(loaded):
    model, tree = loaded
    chat = Conversation(Request(seed=1, max_tokens=10))
    chat.attach(model.engine)
    for question in (LONG, *"abcdefgh"):
        list(chat.ask(question))
        list(chat.retry())
    assert tree.decoded < len(LONG) + 9 * 130


def test_a_rewind_rereads_little_and_gives_the_same_token(loaded):
    model, tree = loaded
    work = Exploration(Request(LONG, HOT[0], 1, 300))
    work.attach(model.engine)
    steps = list(work.write(None))
    for step in steps[:-1]:
        work.follow(step)
    before = tree.decoded
    work.move(-20)
    assert work.preview(work.look()(), None, steps[-21].id).surprise == pytest.approx(
        steps[-21].surprise, abs=0.2
    )
    assert tree.decoded - before < 130


def test_runs_among_many_see_their_own_state(path, loaded):
    model, _ = loaded
    runs = [Run(model.prompt(f"{LONG[:100]} {n % 3}"), HOT[1], n, 6) for n in range(150)]
    seen = [step for step in model.steps(runs) if step.run % 29 == 0]
    with load(path) as (_, engine):
        for number in range(0, 150, 29):
            state = engine.state(runs[number])
            for step in (each for each in seen if each.run == number):
                alone = state.step(engine.row(state.prefix), token=step.id)
                assert alone.surprise == pytest.approx(step.surprise, abs=0.2)


@pytest.mark.parametrize("window", [16, 300])
def test_one_run_on_a_window_is_small_and_still_replays(tmp_path, monkeypatch, window):
    path, made, make = (
        tiny.random_model(tmp_path / "m.gguf", "gemma2", window=window),
        [],
        Context.__init__,
    )
    monkeypatch.setattr(
        Context, "__init__", lambda self, *a, **k: make(self, *a, **k) or made.append(k)
    )
    with Model.load(path) as model:
        first, second = (Run(model.prompt(LONG * 2), HOT[0], seed, 700) for seed in (1, 2))
        alone = [(step.id, step.surprise) for step in model.steps([first])]
    assert made == [{"windowed": True}]
    with Model.load(path) as model:
        model.engine.use_prompt_cache(
            model.prompt(LONG * 2), tmp_path / "cache"
        )  # which keeps every cell
        assert [
            (step.id, step.surprise) for step in model.steps([first, second]) if not step.run
        ] == alone
    with Model.load(path) as model:
        assert [
            (step.id, step.surprise) for step in model.steps([first, second]) if not step.run
        ] == alone


def test_a_prefix_behind_the_window_is_read_again(tmp_path):
    path, tokens = tiny.random_model(tmp_path / "m.gguf", "gemma2"), [n % 11 for n in range(2000)]
    with load(path) as (_, used), load(path) as (_, fresh):
        used.row(used.tree.prefix_for(Prompt.of(tokens)))
        rows = (
            each.row(each.tree.prefix_for(Prompt.of(tokens[:700]))).logits for each in (used, fresh)
        )
        assert np.array_equal(*rows)


def test_the_promise_of_replay_follows_the_tensors(tmp_path, random_path):
    mixed = tiny.random_model(tmp_path / "mixed.gguf", odd_one="blk.1.ffn_up")
    untied = tiny.random_model(
        tmp_path / "untied.gguf", odd_one="token_embd"
    )  # a table, never multiplied
    facts = [
        dial("models", "info", each, "--format", "json").json
        for each in (random_path, mixed, untied)
    ]
    assert [each["inexact_because"] for each in facts] == [None, "F32 tensors", None]
    assert [each["exact_replay"] for each in facts] == [True, False, True]


def test_asking_for_a_gpu_that_is_not_there_is_mentioned(coin):
    assert [each.kind for each in devices.present()] == ["cpu"]
    assert "no GPU" in dial("generate", "-m", coin, "go", "--gpu-layers", 9).stderr


def test_a_cache_too_large_for_memory_gives_its_size(real_path):
    script = (
        "import resource; from dial_cli.main import main; from dial.cache import kv_cache;"
        "kv_cache.slack = lambda *_: 10**6; resource.setrlimit(resource.RLIMIT_AS, (2**33, "
        "2**33)); main()"
    )
    run([sys.executable, "-c", script, "generate", "-m", real_path, "go"]).fails(
        1, "memory", "23.0 GB"
    )


def test_the_memory_for_a_token_is_the_caches_own(real):
    assert real.engine.facts()["memory_per_token"] == pytest.approx(30 * 2 * 3 * 64 * 2, rel=0.01)


def test_generate_needs_nothing_that_windows_lacks(coin):
    script = (
        "import os, select, signal, sys;"
        "sys.modules |= dict.fromkeys('fcntl termios resource pwd grp pty tty'.split());"
        "del signal.SIGHUP, signal.SIGKILL, os.killpg, os.getuid, os.sched_getaffinity;"
        "select.select = lambda *_: os.close(-1);"  # there it takes only sockets
        "from dial_cli.main import main; main()"
    )
    done = run([sys.executable, "-c", script, "generate", "-m", coin, "--temp", "0"], stdin="go")
    assert (done.stdout, done.stderr) == ("heads\n", "")
