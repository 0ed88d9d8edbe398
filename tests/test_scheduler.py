"""Who gets a turn, and when."""

import pytest

from dial import InputError, Model, Run, Sampler
from dial.engine.prompt_lookup import PromptLookup
from dial.engine.runner import feed
from dial.text.prompt import Prompt
from dial_cli import app
from harness import dial, load


def test_every_column_of_a_comparison_starts_within_a_few_steps(endless):
    options = ["--samples", 70, "--temp", 1, "-n", 200, "--candidates", 0, "--format", "jsonl"]
    reached = dict.fromkeys(range(70), 0)
    for line in dial("compare", "-m", endless, "go", *options).lines:
        if line["event"] == "token":
            reached[line["run"]] = line["position"]
            assert line["position"] - min(reached.values()) <= 4
    assert set(reached.values()) == {199}


def test_taking_turns_decodes_nothing_twice_and_changes_no_text(random_path):
    with load(random_path) as (model, engine):
        runs = [Run(model.prompt(f"{n}", raw=True), Sampler(temp=2), n, 40) for n in range(10, 100)]
        results = {step.run: step.result for step in model.steps(runs) if step.result}
        assert engine.tree.decoded <= sum(2 + len(each.ids) for each in results.values())
        for number in (0, 33, 89):
            *_, alone = model.steps([runs[number]])
            assert alone.result.ids == results[number].ids


def test_runs_keep_moving_while_a_long_prompt_is_read(random_path):
    with load(random_path) as (model, engine):
        short = Run(model.prompt("go"), Sampler(), 1, 100)
        long = Run(model.prompt("x" * 3500), Sampler(), 1, 5)
        scheduler, ends = engine.scheduler(), {}
        scheduler.add(short)
        scheduler.step()
        scheduler.add(long)
        while 1 not in ends:
            before, steps = engine.tree.decoded, scheduler.step()
            assert engine.tree.decoded - before < 400
            assert 0 in [step.run for step in steps]
            ends |= {step.run: step.result for step in steps if step.result}
    with Model.load(random_path) as model:
        assert list(model.steps([long]))[-1].result.surprise == ends[1].surprise


def test_a_cancelled_run_costs_nothing_more_and_spares_its_twin(random_path):
    with load(random_path, guess_ahead=False) as (model, engine):
        run, other = (Run(model.prompt(text), Sampler(), 1, 50) for text in "ab")
        scheduler = engine.scheduler()
        first, twin, third = map(scheduler.add, [run, run, other])
        scheduler.step()
        scheduler.cancel(first)
        scheduler.cancel(third)
        before = engine.tree.decoded
        assert [step.run for step in scheduler.step()] == [twin]
        scheduler.cancel(twin)
        assert (scheduler.step(), engine.tree.decoded) == ([], before + 1)


def test_leaving_the_feed_cancels_its_runs(endless):
    with load(endless) as (model, engine):
        scheduler = engine.scheduler()
        steps = feed(scheduler, [("key", Run(model.prompt("go"), Sampler(), 1))])
        assert next(steps)[0] == "key"
        steps.close()
        assert scheduler.step() == []


def test_a_model_can_be_used_in_the_middle_of_a_scoring(random_path):
    with Model.load(random_path) as model:
        texts, others = ["abc" * 50, "xyz" * 40], []
        alone = [model.score(text).to_json() for text in texts]

        def meanwhile(progress):
            if progress.done % 25 == 1:
                others.append(model.score(texts[1]).to_json())

        assert model.score(texts[0], progress=meanwhile).to_json() == alone[0]
        assert others == [alone[1]] * 6


@pytest.mark.parametrize(
    "change", [{"written": (99_999,)}, {"written": (-1,)}, {"prompt": Prompt.of([99_999])}]
)
def test_a_token_of_another_vocabulary_is_an_input_error(coin, change):
    with Model.load(coin) as model, pytest.raises(InputError, match="no such token"):
        list(
            model.steps(
                [Run(**{"prompt": model.prompt("go"), "sampler": Sampler(), "seed": 1} | change)]
            )
        )


def test_one_stop_string_is_not_a_stop_for_each_letter(model_saying):
    with Model.load(model_saying("NED ", "END", "more")) as model:
        *_, last = model.steps([Run(model.prompt("go"), Sampler(), 1, stop="END")])
    assert (last.result.text, last.result.finish) == ("NED ", "stop")


@pytest.mark.parametrize(("options", "guesses"), [([], True), (["--no-guess"], False)])
def test_no_guess_turns_guessing_off(random_path, monkeypatch, options, guesses):
    asked, guess = [], PromptLookup.guess
    monkeypatch.setattr(PromptLookup, "guess", lambda *a: asked.append(a) or guess(*a))
    assert (
        app.run(["generate", "-m", str(random_path), "--no-stdin", "go", "-n", "9", *options]) == 0
    )
    assert bool(asked) == guesses
