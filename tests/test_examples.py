"""`--examples`, `--shots`, `--choice-from` and `{labels}`."""

import json
import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import tiny
from dial import Constraint, InputError, Model, Preset, Sampler
from harness import dial, shell

pytestmark = pytest.mark.usefixtures("own_home")

ROWS = [{"text": f"case {n}", "team": "abc"[n % 3]} for n in range(30)]
TASK = {"template": "Q: {text}", "gold": "team", "choice_from": "team"}
WORDS = ["--template", "Q: {text}", "--gold", "team", "--choice-from", "team"]


@pytest.fixture
def path(model_with):
    return model_with({b"\n": {b"a": 0.6, b"b": 0.3, b"c": 0.1}}, template=tiny.CHATML)


@pytest.fixture
def model(path):
    with Model.load(path) as loaded:
        yield loaded


@pytest.fixture
def table(own_home):
    Path("cases.csv").write_text(
        "text,team\n" + "".join(f"{r['text']},{r['team']}\n" for r in ROWS)
    )
    return "cases.csv"


def shown(model, prompt, **fields):
    """The text that the model is given, with its turns' markers made short."""
    vocabulary = model.engine.info.vocabulary
    text = b"".join(map(vocabulary.spelling, model.prompt(prompt, **fields).tokens)).decode()
    return text.replace("<|im_start|>", "[").replace("<|im_end|>\n", "]")


def drawn(model, rows, shots):
    report = model.sweep(rows, [Sampler(temp=0)], 1, shots=shots, **TASK)
    return list(report.preset().examples), report


def test_examples_are_earlier_turns_through_the_same_template(model):
    fields = {"template": "Q: {body} ({labels})", "system": "Say {labels}.", "choice_from": "team"}
    examples = [{"body": "one {labels}", "team": "b"}, {"body": "two", "team": "a"}]
    assert shown(model, "three", examples=examples, **fields) == (
        "[system\nSay a, b.][user\nQ: one {labels} (a, b)][assistant\nb]"
        "[user\nQ: two (a, b)][assistant\na][user\nQ: three (a, b)][assistant\n"
    )


@pytest.mark.parametrize(
    ("template", "expected"), [("{text} A:", "1 A: x\n\n2 A:"), (None, "1\nx\n\n2\n")]
)
def test_raw_examples_are_paragraphs(model, template, expected):
    examples = [{"prompt": "1", "answer": "x"}]
    assert shown(model, "2", examples=examples, template=template, raw=True) == expected


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "p", "note": "n", "Answer": "x"},
        {"id": 7, "prompt": "p", "reply": "x"},
        {"prompt": "p", "answer": ["x", "y"]},
        {"messages": [{"role": "user", "content": "p"}, {"role": "assistant", "content": "x"}]},
    ],
)
def test_an_examples_answer_is_found(model, row):
    assert shown(model, "q", examples=[row]).startswith("[user\np][assistant\nx]")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"examples": [{"prompt": "p", "a": "1", "b": "2"}]}, "which column"),
        ({"examples": [{"prompt": "p", "answer": ""}]}, "line 1: it has no answer"),
        ({"examples": [{"prompt": "p", "answer": "x", "system": "s"}]}, "has no 'system'"),
        ({"examples": [{"prompt": "p", "answer": "x"}], "shots": 2}, "there are 1"),
        ({"examples": [{"a": "1", "b": "2", "c": "3"}], "template": "{a}{b}"}, "needs a table"),
        ({"shots": 2}, "Give `examples`"),
        ({"choice_from": "team"}, "give those"),
        (
            {
                "examples": [{"prompt": "p", "answer": "x"}],
                "constraint": Constraint.choice(["a", "b"]),
            },
            "none of the labels",
        ),
    ],
)
def test_examples_that_cannot_be_used_are_refused(model, fields, cause):
    with pytest.raises(InputError, match=cause):
        model.prompt("q", **fields)


def test_an_example_of_json_fits_the_schema(model):
    kinds = {"name": {"type": "string"}, "total": {"type": "integer"}}
    shape = Constraint.schema({"type": "object", "properties": kinds})
    cases = [{"prompt": text, "Total": "12", "name": "7"} for text in "ab"]
    gold = ["Total", "name"]
    report = model.sweep(cases, samples=1, gold=gold, constraint=shape, shots=1, max_tokens=1)
    (example,) = report.rows[0].request.examples
    assert example.answer == '{"name": "7", "total": 12}'


def test_examples_are_shown_beside_a_preset_that_had_none(path, table):
    Preset(model=str(path), template="Q: {text}", shots=0).save("p.toml")
    generate = ["generate", "hi", "--preset", "p.toml", "--ctx", 4000, "--format", "json"]
    assert dial(*generate, "--examples", table).json["prompt_tokens"] > 30 * len("Q: case 0")


def test_shots_are_spread_nested_and_steady(model):
    twelve, _ = drawn(model, ROWS, 12)
    assert Counter(each.answer for each in twelve) == {"a": 4, "b": 4, "c": 4}
    assert drawn(model, ROWS, 4)[0] == twelve[:4]
    assert drawn(model, ROWS[::-1], 12)[0] == twelve
    more = [drawn(model, [*ROWS, {"text": f"new {n}", "team": "a"}], 3)[0] for n in range(10)]
    assert more.count(twelve[:3]) >= 7


def test_a_labels_last_case_is_never_set_aside(model):
    examples, _ = drawn(model, [*ROWS, {"text": "rare", "team": "d"}], 12)
    assert "d" not in {each.answer for each in examples}


def test_an_example_is_judged_in_no_row_nor_is_a_copy_of_it(model):
    copies = [row | {"text": f" {row['text'].upper()}"} for row in ROWS]
    report = model.sweep(ROWS + copies, [Sampler(temp=0)], 1, vary={"shots": [0, 6]}, **TASK)
    assert [len(row.samples) for row in report.rows] == [48, 48]
    assert [row["request"] for row in report.to_json()["rows"]] == [{"shots": 0}, {"shots": 6}]
    none, six = (row.samples[0].result.prompt_tokens for row in report.rows)
    assert six > none + 6 * len("Q: case 0")


def test_a_presets_examples_are_not_judged_in_a_batch(path, table):
    options = ["-m", path, "--temp", 0, "--shots", 3, "--save-preset", "p.toml"]
    assert "text of 3 examples" in dial("sweep", "--prompts", table, *WORDS, *options).stderr
    done = dial("batch", table, "--preset", "p.toml", "--gold", "team")
    assert (len(done.lines), sum("passed" in line for line in done.lines)) == (30, 27)
    assert "3 cases are also examples" in done.stderr


@pytest.mark.parametrize(
    ("shots", "kept"), [([], False), (["--shots", 0], True), (["--shots", 3], True)]
)
def test_a_preset_keeps_its_template_only_where_examples_were_tried(path, table, shots, kept):
    options = ["-m", path, "--temp", 0, *shots, "--save-preset", "p.toml"]
    assert dial("sweep", "--prompts", table, *WORDS, *options).code == 0
    assert ("template" in tomllib.loads(Path("p.toml").read_text())) == kept


def test_a_kept_template_of_one_field_takes_any_prompt(path):
    examples = [{"prompt": "p", "answer": "a"}]
    Preset(Sampler(temp=0), model=str(path), template="Q: {body}", examples=examples).save("p.toml")
    chat = json.dumps({"messages": [{"role": "user", "content": "hi"}]})
    inputs = ["hi\n", "id,prompt\n1,hi\n", "id,body\n1,hi\n", chat]
    results = [dial("batch", "-", "--preset", "p.toml", stdin=each).json for each in inputs]
    results.append(dial("generate", "hi", "--preset", "p.toml", "--format", "json").json)
    with Model.load(path) as model:
        expected = len(model.prompt("hi", template="Q: {text}", examples=examples).tokens)
    assert {each["prompt_tokens"] for each in results} == {expected}


def test_labels_come_from_a_pipe_in_one_spelling(path):
    stdin = "text,team\n1,b\n2,a\n3,A \n4,a\n5,\n"
    done = dial("batch", "-", "-m", path, *WORDS[:2], "--choice-from", "team", stdin=stdin)
    assert [list(line["choices"]) for line in done.lines] == [["a", "b"]] * 5


def test_a_column_called_labels_wins(model):
    constraint = Constraint.choice(["a", "b"])
    cases = [{"text": "x", "labels": "z" * 50}, {"text": "x"}]
    own, listed = model.batch(cases, template="{text}{labels}", constraint=constraint)
    assert own.result.prompt_tokens - listed.result.prompt_tokens == 50 - len("a, b")


def test_too_many_examples_are_refused_with_the_number_that_fits(path, table):
    sweep = ["sweep", "--prompts", table, *WORDS, "-m", path, "--temp", 0, "--ctx", 200]
    done = dial(*sweep, "--shots", 20).fails(2, "20 examples do not fit")
    fitting = int(re.search(r"give --shots (\d+)", done.stderr)[1])
    assert dial(*sweep, "--shots", fitting).code == 0
    dial(*sweep, "--shots", fitting + 2).fails(2, f"--shots {fitting}")
    dial("batch", "-", "--examples", table, *WORDS[:2], *sweep[9:], stdin="x\n").fails(2, "not fit")


def test_a_resumed_sweep_tells_examples_apart(path, table):
    sweep = ["sweep", "--prompts", table, *WORDS, "-m", path, "--temp", 0, "--samples", 1]
    sweep += ["-o", "r.jsonl", "--resume", "--format", "json"]
    assert dial(*sweep, "--shots", "0,3").json["reused"] == 0
    assert dial(*sweep, "--shots", "2,3").json["reused"] == 27


def test_the_command_that_a_sweep_prints_has_the_same_examples(path, table):
    sweep = ["sweep", "--prompts", table, *WORDS, "-m", path, "--temp", 0, "--shots", 3]
    run = dial(*sweep, "--format", "json").json["runs"][0]
    again = shell(dial(*sweep).stdout.splitlines()[-1]).lines
    assert again[run["id"] - 1]["prompt_tokens"] == run["prompt_tokens"]


def test_exports_have_the_examples_and_the_labels():
    fields = {"system": "Say {labels}.", "constraint": Constraint.choice(["a", "b"])}
    examples = [{"prompt": "p", "answer": "a"}]
    Preset(template="Q: {text}", examples=examples, **fields).save("p.toml")
    done = dial("presets", "export", "p.toml", "--to", "openai")
    assert [each["content"] for each in done.json["messages"]] == ["Say a, b.", "Q: p", "a"]
    assert "template" in done.stderr
    assert 'MESSAGE user """Q: p"""' in dial("presets", "export", "p.toml", "--to", "ollama").stdout
    assert "examples" in dial("presets", "export", "p.toml", "--to", "llama.cpp").stderr
