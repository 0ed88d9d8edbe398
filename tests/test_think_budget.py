"""`--think-budget`. `survey.py` tries it on each family."""

import csv
import json
from itertools import pairwise

import pytest

import tiny
from dial import Constraint, InputError, Model, Preset, Request, Sampler
from dial.engine.run import Run
from dial.interactive.exploration import Exploration
from harness import dial
from test_serve import serving, sockets  # noqa: F401

SWITCHED = tiny.CHATML + "{% if enable_thinking %}<think>{% else %}<think></think>\n{% endif %}"


@pytest.fixture
def brooder(model_with):
    """With reasoning on, it never stops reasoning."""
    table = {b">": {b"hm": 1}, b"hm": {b"hm": 1}, b"\n": {b"quick": 1}}
    table[b"</think>"] = {b"y": 0.75, b"n": 0.25}
    return model_with(table, template=SWITCHED, context=8192)


def result(*arguments):
    return dial("generate", "go", "--temp", 0, "--format", "json", *arguments).json


@pytest.mark.parametrize("budget", [0, 3, 2100])
def test_reasoning_is_closed_after_its_budget_and_the_default_limit_leaves_room(brooder, budget):
    found = result("-m", brooder, "--think-budget", budget)
    assert (found["reasoning"], found["text"], found["finish"]) == ("hm" * budget, "y", "end")


def test_a_limit_that_was_given_still_counts_the_reasoning(brooder):
    done = dial("generate", "go", "-m", brooder, "--think-budget", 9, "-n", 5)
    assert "limit of 5 tokens while reasoning" in done.stderr


def test_a_budget_that_is_not_reached_changes_nothing(model_saying):
    model = model_saying("<think>", "a", "b", "</think>", "yes")
    for budget in (3, -1):
        found = result("-m", model, "--think-budget", budget, "--think")
        assert (found["reasoning"], found["text"], found["tokens"]) == ("ab", "yes", 6)


@pytest.mark.parametrize("pieces", [[b"a", b"\xe6"], [b"a", b"</th"]])
def test_half_a_character_or_half_the_marker_leaves_nothing_in_the_reasoning(model_with, pieces):
    table = {before: {after: 1} for before, after in pairwise([b">", *pieces, b"x"])}
    table |= {b"</think>": {b"y": 1}, b"ink>": {b"y": 1}}
    found = result("-m", model_with(table, template=SWITCHED), "--think-budget", 2)
    assert (found["reasoning"], found["text"]) == ("a", "y")


def test_a_contradiction_is_refused_but_an_option_wins_over_a_preset(brooder, own_home):
    for other in ("--no-think", "--raw"):
        dial("compare", "go", "-m", brooder, "--think-budget", "1,2", other).fails(2, "-budget")
    dial("generate", "go", "--think-budget", -2).fails(2, "--think-budget", "from 0")
    with pytest.raises(InputError, match="think_budget"):
        Request("go", think=False, think_budget=3)
    result("-m", brooder, "--think-budget", 2, "--save-preset", "p")
    assert result("--preset", "p")["reasoning"] == "hmhm"
    assert result("--preset", "p", "--no-think", "--save-preset", "q")["text"] == "quick"
    assert "think_budget" not in Preset.load("q").options


def test_llama_cpp_gets_the_budget_and_other_exports_name_it(own_home):
    Preset(think_budget=0).save("p")
    words = dial("presets", "export", "p", "--to", "llama.cpp")
    assert "--reasoning on --reasoning-budget 0" in words.stdout
    assert "think-budget" not in words.stderr
    assert "think-budget" in dial("presets", "export", "p", "--to", "ollama").stderr


def test_a_list_is_an_axis_and_a_case_may_have_its_own(brooder):
    words = ["-m", brooder, "--temp", 0, "--format", "json"]
    runs = dial("compare", "go", *words, "--think-budget", "0,2100").json["runs"]
    found = [(run["request"], len(run["reasoning"]), run["text"]) for run in runs]
    assert found == [({"think_budget": 0}, 0, "y"), ({"think_budget": 2100}, 4200, "y")]
    case = json.dumps({"prompt": "go", "thinking_budget": 200})
    (run,) = dial("sweep", "--prompts", "-", *words, "--samples", 1, stdin=case).json["runs"]
    assert (len(run["reasoning"]), run["text"]) == (400, "y")


def test_runs_at_one_prefix_keep_their_own_budgets(brooder):
    with Model.load(brooder) as model:
        prompt = model.prompt("go", think=True)
        runs = [Run(prompt, Sampler(), 1, 20, think_budget=budget) for budget in (1, 2)]
        results = [step.result for step in model.steps(runs, candidates=2) if step.result]
    assert [each.reasoning for each in results] == ["hm", "hmhm"]


def test_odds_and_a_choice_are_of_the_answer_after_the_budget(brooder):
    with Model.load(brooder) as model:
        odds = model.odds("go", [Sampler(temp=1, top_p=1)], think_budget=2)
        *_, last = model.generate("go", think_budget=2, constraint=Constraint.choice(["y", "n"]))
    assert (odds.reasoning, odds.answers[0]) == ("hmhm", ("y", [pytest.approx(0.75, abs=1e-3)]))
    assert last.result.choices["y"] == pytest.approx(0.75, abs=1e-3)


def test_score_weighs_the_answer_after_the_budget(brooder):
    found = dial("score", "y", "-m", brooder, "-p", "go", "--think-budget", 2, "--format", "json")
    with Model.load(brooder) as model:
        assert model.score("y", "go", think_budget=2).to_json() == found.json
    assert found.json["reasoning"] == "hmhm"
    assert found.json["texts"][0]["tokens"][0]["p_model"] == pytest.approx(0.75, abs=1e-3)
    dial("score", "y", "-m", brooder, "--think").fails(2, "--think needs a --prompt")


def test_the_closing_marker_is_not_the_models_surprise(brooder):
    with Model.load(brooder) as model:
        steps = list(model.generate("go", Sampler(temp=0), think_budget=2))
    assert [step.piece for step in steps if step.closes_reasoning] == ["\n", "</think>"]
    assert steps[-1].result.tail == 0
    assert steps[-1].result.surprise < 0.5


def test_a_table_keeps_the_reasoning_that_a_case_asks_for(brooder):
    words = ["batch", "-", "-m", brooder, "--temp", 0, "--format", "csv"]
    table = dial(*words, stdin='{"prompt": "go", "think_budget": 2}').stdout
    assert [row["reasoning"] for row in csv.DictReader(table.splitlines())] == ["hmhm"]


def test_explore_closes_the_reasoning_again_after_a_rewind(brooder):
    with Model.load(brooder) as model:
        tree = Exploration(Request("go", Sampler(temp=0), think_budget=2))
        tree.attach(model.engine)
        for back in (0, 3):
            tree.move(-back)
            for step in tree.write(None):
                tree.follow(step)
            assert [node.piece for node in tree.path][:5] == ["hm", "hm", "\n", "</think>", "y"]


def test_the_server_takes_a_budget_under_llama_cpps_names(brooder):
    with serving(brooder, "--temp", 0) as server:
        for name, budget in (("think_budget", 1), ("reasoning_budget_tokens", 2100)):
            message = server.chat(extra_body={name: budget}).choices[0].message
            assert (message.reasoning_content, message.content) == ("hm" * budget, "y")
        unlimited = server.chat(extra_body={"thinking_budget_tokens": -1})
        assert unlimited.choices[0].message.content == "quick"
        found = result("-m", brooder, "--reasoning-budget", 2)
        assert (found["reasoning"], found["served"]) == ("hmhm", True)


@pytest.mark.parametrize("command", ["generate", "compare", "odds", "batch"])
def test_a_model_that_cannot_reason_is_named_once(coin, brooder, command):
    def notices(model):
        done = dial(command, "-", "-m", model, "--think-budget", 1, stdin="go")
        assert done.code == 0
        return done.stderr.count("does not seem to be a reasoning model")

    assert (notices(coin), notices(brooder)) == (1, 0)


def test_a_chat_keeps_no_turn_that_ended_in_mid_reasoning_and_can_be_told_how_to_go_on(
    brooder, tmp_path
):
    saved = tmp_path / "chat.json"

    def chat(lines):
        saved.unlink(missing_ok=True)
        words = ["-m", brooder, "--think", "-n", 4, "--temp", 0, "--save", saved]
        done = dial("chat", *words, stdin=lines)
        assert done.code == 0, done.stderr
        return [each["content"] for each in json.loads(saved.read_text())["messages"]], done.stderr

    messages, notice = chat("a")
    assert messages == []
    assert all(each in notice for each in ("/max-tokens", "/think-budget", "/think off"))
    assert chat("a\n/think-budget 6\n/max-tokens 20\n/retry")[0] == ["a", "y"]
    assert chat("/think off\na\n/think on\nb\n/undo")[0] == ["a", "quick"]
    assert chat("/think off\na\n/think\n/retry\n/think-budget 1")[0] == ["a", "quick"]
    reopened = dial("chat", "--open", saved, "--format", "json", stdin="b").json
    assert (reopened["reasoning"], reopened["text"]) == ("hm", "y")
