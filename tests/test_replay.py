"""The replay promise, on the real model: a run among many is the run alone."""

import json

import pytest

from dial import Model, Run, Sampler
from harness import ROOT, dial

LONG = "".join(f"Crate {n} holds {n * 7 % 11} apples. " for n in range(30)) + "Pick a crate."
COPY = "Repeat this: " + "The tide comes in, the tide goes out, and the gulls do not mind. " * 3


def results(model, runs):
    return {step.run: step.result for step in model.steps(runs) if step.result}


def assert_replayed(path, runs, together, numbers):
    with Model.load(path, threads=2, guess_ahead=False) as model:
        for number in numbers:
            (alone,) = results(model, [runs[number]]).values()
            assert (alone.ids, alone.surprise) == (together[number].ids, together[number].surprise)


def test_more_runs_than_sequences_with_long_prompts_and_early_endings(real, real_path):
    prompts = [real.prompt(LONG), real.prompt("Say yes or no.")]
    assert len(prompts[0].tokens) > 256
    runs = [Run(prompts[n % 2], Sampler(temp=1.2), n, 3 + n % 9) for n in range(300)]
    together = results(real, runs)
    assert {result.finish for result in together.values()} == {"end", "length"}
    assert_replayed(real_path, runs, together, range(0, 300, 11))


def test_every_stage_keeps_the_promise(real, real_path):
    stages = {"dry": 0.8, "xtc": 0.5, "repeat_penalty": 1.2, "typical": 0.9, "top_n_sigma": 3}
    sampler = Sampler(temp=1, bias={" the": -2}, **stages)
    runs = [Run(real.prompt("Describe a cat."), sampler, seed, 20) for seed in range(8)]
    assert_replayed(real_path, runs, results(real, runs), range(8))


@pytest.mark.parametrize("temp", [0, 0.8])
def test_guessing_ahead_saves_decodes_and_changes_nothing(
    real, real_engine, real_path, temp, monkeypatch
):
    asked, logits = [], real_engine.tree.logits
    monkeypatch.setattr(
        real_engine.tree, "logits", lambda *a, **k: asked.append(a) or logits(*a, **k)
    )
    runs = [Run(real.prompt(COPY * 2, raw=True), Sampler(temp=temp), 1, 60)]
    guessed = results(real, runs)
    assert len(asked) < len(guessed[0].ids) * 0.75
    assert_replayed(real_path, runs, guessed, [0])


def test_compare_sweep_and_batch_say_what_generate_says(real_path):
    common = ["-m", real_path, "-n", 12, "--format", "json"]
    grid = [*common, "--temp", "0.5,1.3", "--samples", 2, "--seed", 40, "Name a colour."]
    compared = dial("compare", *grid).json["runs"]
    assert [run["text"] for run in dial("sweep", *grid).json["runs"]] == [
        r["text"] for r in compared
    ]
    line = json.dumps({"prompt": "Name a colour.", "seed": 41, "temp": 1.3})
    batched = dial("batch", "-", *common[:4], stdin=f'{{"prompt": "Hi"}}\n{line}').lines[1]
    alone = dial("generate", *common, "--temp", 1.3, "--seed", 41, "Name a colour.").json
    assert alone["text"] == compared[3]["text"] == batched["text"]


def test_the_converted_model_agrees_with_transformers(real):
    cases = json.loads((ROOT / "tests/transformers-top5.json").read_text())
    for case in cases["smollm2-135m"]:
        (step,) = real.generate(case["prompt"], raw=True, max_tokens=1, candidates=50)
        ours = {str(each.id): each.p_model for each in step.table.candidates}
        assert step.result.prompt_tokens == case["prompt_tokens"]
        assert {token: ours[token] for token in case["top"]} == pytest.approx(case["top"], abs=0.09)
