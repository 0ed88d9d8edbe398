"""A prefill, and a space that ends a prompt or a prefill."""

import json
import math

import pytest

import tiny
from dial import Constraint, InputError, Model, Request, Sampler
from dial.interactive.exploration import Exploration
from harness import dial

TABLE = {
    b"e": {b"x": 0.6, b" door": 0.3, b" gate": 0.1},
    b" ": {b"19": 1},
    b"\n": {b"unasked": 1},
    b"{": {b"}": 0.9, b'"a"': 0.1},
}


@pytest.fixture
def path(model_with):
    return model_with(TABLE, template=tiny.CHATML)


def result(path, *words):
    return dial("generate", "-m", path, "--temp", 0, "--format", "json", *words).json


def test_a_final_space_belongs_to_the_next_token(path):
    assert result(path, "--raw", "the ")["text"] == "door"
    assert result(path, "--raw", "the ", "--stop", " ")["text"] == "door"
    assert result(path, "--raw", "the ", "--regex", "gate|x")["text"] == "gate"
    choice = result(path, "--raw", "the ", "--choice", "gate", "--choice", "x")
    assert (choice["text"], choice["choices_mass"]) == ("gate", pytest.approx(0.1, abs=1e-3))


def test_odds_holds_the_space_back_too(path):
    with Model.load(path) as model:
        odds = model.odds("the ", [Sampler(temp=1, top_p=1)], raw=True)
    assert dict(odds.answers) == {
        "door": [pytest.approx(0.75, abs=1e-3)],
        "gate": [pytest.approx(0.25, abs=1e-3)],
    }


def test_the_real_model_goes_on_with_a_word(real):
    *_, last = real.generate("She opened the ", Sampler(temp=0), raw=True, max_tokens=1)
    assert last.result.text.isalpha()
    (healed,), (plain,) = (
        real.score(text, prompt, raw=True).texts
        for prompt, text in [("She opened the ", "door"), ("She opened the", " door")]
    )
    assert healed.logprob == plain.logprob > math.log(0.01)
    assert [token.text for token in healed.tokens] == ["door"]


def test_prompts_that_differ_by_the_space_alone_share_no_mask(path):
    lines = "\n".join(json.dumps({"prompt": text}) for text in ("the", "the "))
    records = dial("batch", "-", "-m", path, "--raw", "--temp", 0, stdin=lines).lines
    assert [each["text"] for each in records] == ["x", "door"]


def test_the_answer_begins_with_the_prefill_and_goes_on_from_it(path):
    assert dial("generate", "-m", path, "go", "--temp", 0, "--prefill", "The").stdout == "Thex\n"
    assert result(path, "go", "--prefill", "The ")["text"] == "The door"
    assert result(path, "--raw", "T", "--prefill", "he ")["text"] == "he door"


def test_stops_constraints_and_judges_see_the_whole_answer(path):
    assert result(path, "go", "--prefill", "The", "--stop", "ex")["text"] == "Th"
    assert result(path, "go", "--prefill", "The", "--regex", "The gate")["text"] == "The gate"
    labels = ["--choice", "The gate", "--choice", "A door"]
    assert result(path, "go", "--prefill", "The ", *labels)["choices"] == {
        "The gate": 1,
        "A door": 0,
    }
    with Model.load(path) as model:
        report = model.sweep(
            [{"prompt": "go", "prefill": "The "}], [Sampler(temp=0)], 1, expect="^The door$"
        )
        assert report.samples[0].passed
        for constraint in (Constraint.regex("[0-9]+"), Constraint.choice(["yes", "no"])):
            with pytest.raises(InputError, match="prefill 'The'"):
                list(model.generate("go", prefill="The", constraint=constraint))


def test_a_prefill_makes_no_control_token(path):
    with Model.load(path) as model:
        plain, spelled = (model.prompt("go", prefill=text).tokens for text in ("a", "<|im_end|>"))
    assert len(spelled) - len(plain) == len("<|im_end|>") - 1


def test_a_new_tree_holds_the_space_back_and_keeps_doing_so(path, tmp_path):
    with Model.load(path) as model:
        tree = Exploration(Request("the ", Sampler(temp=0), raw=True))
        tree.attach(model.engine)
        tree.save(tmp_path / "tree.json")
        tree = Exploration.open(tmp_path / "tree.json")
        tree.attach(model.engine)
        assert tree.preview(tree.look()(), None).text == "door"
        tree.type("gate")
        assert ("".join(node.piece for node in tree.path), tree.text) == (" gate", "gate")
