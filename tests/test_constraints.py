import json
import re

import jsonschema
import pytest

import tiny
from harness import dial

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 8},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "pets": {"type": "array", "items": {"enum": ["cat", "dog"]}, "maxItems": 2},
    },
    "required": ["name", "age", "pets"],
    "additionalProperties": False,
}


def test_every_finished_hot_sample_is_valid(real_path, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    options = ["--schema", tmp_path / "schema.json", "--temp", 1.5, "--top-p", 1, "--seed", 1]
    common = ["-m", real_path, "Invent a person.", "-n", 48, "--format", "json"]
    runs = dial("sweep", *common, *options, "--samples", 40).json["runs"]
    finished = [run["text"] for run in runs if run["finish"] == "end"]
    assert len(set(finished)) > 30
    for text in finished:
        jsonschema.validate(json.loads(text), SCHEMA)
    assert dial("generate", *common, *options).json["text"] == runs[0]["text"]


def test_a_regex_matches_from_end_to_end(random_path):
    done = dial("generate", "-m", random_path, "go", "--regex", r"[0-9]{3}/[a-c]é")
    assert re.fullmatch(r"[0-9]{3}/[a-c]é\n", done.stdout)


def test_half_a_document_is_exit_1(random_path):
    options = ["-m", random_path, "--regex", "[0-9]{6}"]
    dial("generate", "go", *options, "-n", 5).fails(1, "incomplete")
    dial("compare", "go", *options, "-n", 5).fails(1, "constraint")
    assert dial("batch", "-", *options, "-n", 5, stdin="go").fails(1).lines[0]["complete"] is False
    assert "Nothing passed" in dial("sweep", "go", *options, "-n", 5, "--expect", ".").stdout
    assert dial("generate", "go", *options, "-n", 6).code == 0


def test_choices_are_probabilities_of_whole_labels(model_with):
    table = {
        b"\n": {b"c": 0.4, b"cat": 0.2, b"dog": 0.2, b"other": 0.2},
        b"c": {b"a": 1},
        b"a": {b"t": 1},
        b"t": {tiny.TURN_END: 0.25, b"s": 0.75},
        b"cat": {tiny.TURN_END: 0.5, b"s": 0.5},
    }
    labels = ["--choice", "cat", "--choice", "cats", "--choice", "dog"]
    model = model_with(table, template=tiny.CHATML)
    for record in dial("batch", "-", "-m", model, *labels, "--temp", 0, stdin="a\nb").lines:
        assert record["text"] == "cats"
        assert record["choices"] == pytest.approx({"cat": 0.25, "cats": 0.5, "dog": 0.25}, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "place"),
    [
        (["--schema", '{"properties": {"a": {"type": "text"}}}'], "$.properties.a.type"),
        (["--schema", '{"items": {"type": "array", "uniqueItems": true}}'], "$.items.uniqueItems"),
        (["--schema", '{"type": }'], "column 10"),
        (["--schema", '{"items": {"type": "string", "format": "foo"}}'], "$.items.format"),
        (["--schema", '{"items": {"$ref": "#/gone"}}'], "$.items.$ref"),
        (["--schema", '{"const": 9007199254740993}'], "$.const"),
        (["--schema", '{"$schema": 5}'], "$.$schema"),
        (["--schema", "absent.json"], "absent.json"),
        (["--regex", "a(b"], "unclosed group"),
        (["--regex", "a", "--choice", "a"], "only one"),
    ],
)
def test_a_bad_constraint_is_a_usage_error_that_names_the_place(options, place):
    dial("generate", "-m", "never-loaded", "go", *options).fails(2, place)
