"""Grades as the commands give them: cases with no gold, labels, fields, and failed lines."""

import csv
import json
import re

import pytest

import tiny
from dial import Constraint, InputError, Model, Preset, Sampler
from harness import Terminal, dial

LAST_LETTER = "{{ messages[-1].content }}"
"""A chat template under which a table model answers by the prompt's last letter."""
NOT_A_MODEL = ["-m", "missing.gguf"]


@pytest.fixture
def answering(model_with):
    def write(**answers):
        table = {key.encode(): {text.encode(): 1.0} for key, text in answers.items()}
        return model_with(table, template=LAST_LETTER)

    return write


@pytest.fixture
def sheet(tmp_path):
    def write(text, name="cases.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def sweep(path, *options):
    return ["sweep", "--prompts", path, "--temp", 0, "--samples", 1, *options]


def test_a_worked_solution_stands_for_its_answer(answering):
    cases = [
        {"prompt": "a", "answer": "9 * 2 = 18\n#### 18"},
        {"prompt": "a", "answer": "9 * 2, so\nTotal 18 in 2 steps"},
        {"prompt": "a", "answer": "Total 18 in 2 steps"},
    ]
    with Model.load(answering(a="Total 18")) as model:
        answers = model.batch(cases, gold="answer", extract=r"Total (\d+)")
        assert [each.passed for each in answers] == [True, True, False]


def test_a_case_with_no_gold_is_named_and_in_no_pass_rate(coin, sheet):
    path = sheet("prompt,answer\na,heads\nb,\nc,NaN\nd,#DIV/0!\ne,tails\n")
    options = ["-m", coin, "--gold", "answer"]
    done = dial("batch", path, "--temp", 0, *options, "--fail-under", 0.5)
    assert done.code == 0
    assert [(line["text"], line.get("passed")) for line in done.lines] == [
        ("heads", passed) for passed in (True, None, None, None, False)
    ]
    assert "1 of 2 passed" in done.stderr
    swept = dial(*sweep(path, *options, "--format", "json"))
    assert swept.json["rows"][0]["pass_at"]["1"] == 0.5
    for stderr in (done.stderr, swept.stderr):
        assert "3 cases have no right answer" in stderr
        assert "lines 3, 4, 5" in stderr


def test_a_gold_column_that_is_all_blank_is_refused(sheet):
    path = sheet("prompt,answer\na,\nb,\n")
    for command in (["batch", path], sweep(path)):
        dial(*command, "--gold", "answer", *NOT_A_MODEL).fails(2, "no case has a right answer")


def test_a_gold_that_is_no_label_is_refused_before_the_model_loads(sheet):
    path = sheet("prompt,answer\n" + "a,Heads\n" * 50 + "b,edge\n")
    options = ["--gold", "answer", "--choice", "heads", "--choice", "tails", *NOT_A_MODEL]
    for command in (["batch", path], sweep(path)):
        dial(*command, *options).fails(2, "line 52", "'edge'", "heads, tails")


def test_labels_that_end_in_one_number_are_told_apart(answering):
    ages = Constraint.choice(["20", "10-20"])
    with Model.load(answering(a="10-20")) as model:
        cases = [{"prompt": "a", "age": age} for age in ages.labels]
        assert [each.passed for each in model.batch(cases, gold="age", constraint=ages)] == [
            False,
            True,
        ]


def test_a_lone_label_is_refused_but_a_released_preset_with_one_opens(sheet):
    dial("generate", "go", "--choice", "@labels.txt").fails(2, "'@labels.txt'", "--choice A")
    with pytest.raises(InputError, match="two or more"):
        Constraint.choice(["a", "a"])
    saved = sheet('format = "dial-preset"\nversion = 1\nchoice = ["a"]\n', "old.toml")
    assert Preset.load(saved).options["constraint"].labels == ("a",)


PEOPLE = {"a": '{"n": 2, "name": "Ann"}', "b": '{"n": 3, "name": "Bo"}'}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}, "name": {"type": "string"}}}


def test_json_is_graded_by_field_from_an_object_or_from_columns(answering, sheet):
    model = answering(**PEOPLE)
    golds = [{"name": "Ann", "n": 2}, {"name": "Bo", "n": 4}]
    lines = (json.dumps({"prompt": p, "answer": g}) for p, g in zip("ab", golds, strict=True))
    objects = sheet("\n".join(lines), "cases.jsonl")
    columns = sheet("prompt,Name,n\na,Ann,2\nb,Bo,4\nb,Bo,\n")
    report = dial(*sweep(objects, "-m", model, "--gold", "answer", "--format", "json")).json
    assert ([run["passed"] for run in report["runs"]], report["fields"]) == (
        [True, False],
        {"name": 1, "n": 0.5},
    )
    words = sweep(columns, "-m", model, "--gold", "Name", "--gold", "n")
    report = dial(*words, "--format", "json").json
    assert [run["passed"] for run in report["runs"]] == [True, False, True]
    screen = dial(*words).stdout
    assert re.search(r"field +passed\nn +50%\nName +100%", screen)
    assert "--gold Name --gold n" in screen


def test_a_gold_that_names_a_property_of_the_schema_is_that_field(answering):
    cases = [{"prompt": "a", "name": "Ann"}, {"prompt": "b", "name": "Ann"}]
    with Model.load(answering(**PEOPLE)) as model:
        answers = model.batch(cases, gold="name", constraint=Constraint.schema(SCHEMA))
        assert [each.passed for each in answers] == [True, False]


def test_the_failing_field_is_named_even_if_nothing_passes(answering):
    cases = [{"prompt": "a", "answer": {"name": "Ann", "n": 7}}]
    with Model.load(answering(**PEOPLE)) as model:
        report = model.sweep(cases, [Sampler(temp=0)], 1, gold="answer").to_json()
    assert (report["best"], report["fields"]) == (None, {"name": 1, "n": 0})


@pytest.mark.parametrize("choice", [[], ["--choice", "cat", "--choice", "dog", "--choice", "eel"]])
def test_each_label_has_its_precision_and_recall(answering, sheet, tmp_path, choice):
    path = sheet("prompt,answer\n" + "x,cat\n" * 3 + "x,dog\ny,dog\ny,eel\n")
    words = sweep(path, "-m", answering(x="cat", y="dog"), "--gold", "answer", *choice)
    assert dial(*words, "--format", "json").json["labels"] == {
        "cat": {"precision": 0.75, "recall": 1, "count": 3},
        "dog": {"precision": 0.5, "recall": 0.5, "count": 2},
        "eel": {"precision": None, "recall": 0, "count": 1},
    }
    screen = Terminal(*words, "--export", tmp_path / "page.html", size=(60, 60))
    assert screen.finish() == 0
    assert re.search(r"recall\neel +1 +– +0%\ndog +2 +50% +50%\ncat +3 +75% +100%", screen.text)
    assert "<td>cat<td>3<td>75%<td>100%" in (tmp_path / "page.html").read_text()


def test_a_failure_shows_the_number_that_was_read(answering, sheet):
    path = sheet("prompt,answer\na,2\nb,3\n")
    model = answering(a="After much thought I find that it must be 1/2", b="3")
    assert re.search(r"0/1 +2 +0\.5\s", dial(*sweep(path, "-m", model, "--gold", "answer")).stdout)


def test_a_table_says_why_a_line_has_no_answer(model_with, sheet, tmp_path):
    table = {b"\n": {b"<think>": 1.0}, b"<think>": {b"hm": 1.0}, b"hm": {b"hm": 1.0}}
    thinker = model_with(table, template=tiny.CHATML + "{# <think></think> #}")
    output = tmp_path / "out.csv"
    words = ["batch", sheet("prompt\na\n"), "-m", thinker, "--think", "-n", 5, "-o", output]
    for again in ([], ["--resume"]):
        dial(*words, *again).fails(1, "1 of 1 line failed: 1 stopped while still reasoning")
    (row,) = csv.DictReader(output.read_text().splitlines())
    assert "still reasoning" in row["error"]


def test_a_table_says_that_a_constraint_is_incomplete(coin, sheet, tmp_path):
    output = tmp_path / "out.csv"
    words = ["batch", sheet("prompt\na\n"), "-m", coin, "--regex", "heads!+", "-n", 1, "-o", output]
    dial(*words).fails(1, "1 stopped before the constraint was complete")
    (row,) = csv.DictReader(output.read_text().splitlines())
    assert (row["text"], "constraint" in row["error"]) == ("h", True)
