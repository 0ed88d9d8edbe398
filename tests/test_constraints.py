import json
import re

import jsonschema
import pytest

from dial import Constraint, Model, Sampler
from harness import dial, load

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


def accepts(engine, schema, value):
    tokens = engine.info.vocabulary.tokenize(json.dumps(value))
    return engine.info.guide.allows((Constraint.schema(schema).grammar, False), tokens)


A, B = ({"properties": {name: {"type": "integer"}}} for name in "ab")


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (A, {"a": 1}, {"a": 1, "z": 2}),
        (A | {"required": ["a", "r"]}, {"a": 1, "r": "x"}, {"a": 1, "r": 1, "z": 2}),
        (
            {"$defs": {"A": A}, "properties": {"in": {"$ref": "#/$defs/A"}}},
            {"in": {"a": 1}},
            {"in": {"z": 1}},
        ),
        ({"items": {"anyOf": [A, {"type": "null"}]}}, [{"a": 1}, None], [{"z": 1}]),
        (A | {"additionalProperties": True}, {"a": 1, "z": 2}, {"a": "x"}),
        ({"$defs": {"B": B}, "allOf": [A, {"$ref": "#/$defs/B"}]}, {"a": 1, "b": 2}, {"a": "x"}),
        (A | {"anyOf": [B]}, {"a": 1, "b": 2}, {"a": "x"}),
        ({"type": "object"}, {"any": 1}, [1]),
        ({"const": A}, A, B),
    ],
)
def test_an_object_that_lists_its_properties_has_no_others(coin, schema, good, bad):
    with load(coin) as (_, engine):
        assert (accepts(engine, schema, good), accepts(engine, schema, bad)) == (True, False)


def tagged(kind):
    return {"type": "object", "properties": {"kind": {"const": kind, "default": kind}}}


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [tagged("cat"), tagged("dog")], "discriminator": {"propertyName": "kind"}},
        {
            "anyOf": [
                {"type": "integer", "maximum": 9, "minimum": 0},
                {"type": "string", "pattern": r"^(?!^[-+.]*$)\d*$"},
            ]
        },
        {"type": "string", "format": "uuid4"},
        {"type": "string", "format": "password", "maxLength": 4, "writeOnly": True},
        {"type": "integer", "minimum": 0, "maximum": 2**63 - 1},
    ],
)
def test_pydantics_field_types_are_followed(random_path, schema):
    with Model.load(random_path) as model:
        for result in model.compare(
            "go", [Sampler(temp=2)], 8, 1, constraint=Constraint.schema(schema)
        ).results:
            jsonschema.validate(json.loads(result.text), schema)


@pytest.mark.parametrize(
    ("grammar", "pattern"),
    [
        ('root ::= word "s" # a plural\nword ::= [p-s]{1,3}', "[p-s]{1,3}s"),
        ('root ::= "(" root ")" | "x"', r"\(*x\)*"),
        (
            'root ::= item ("," item){1,2}\nitem ::= "[" item "]" | [0-9]',
            r"[][0-9]+(,[][0-9]+){1,2}",
        ),
    ],
)
def test_a_gbnf_grammar_is_followed(random_path, tmp_path, grammar, pattern):
    (tmp_path / "g.gbnf").write_text(grammar)
    words = [
        "-m",
        random_path,
        "go",
        "--grammar",
        tmp_path / "g.gbnf",
        "--temp",
        "inf",
        "--top-p",
        1,
        "--seed",
        1,
    ]
    texts = {
        run["text"]
        for run in dial("compare", *words, "--samples", 40, "--format", "json").json["runs"]
    }
    assert len(texts) > 3
    assert all(re.fullmatch(pattern, text) and text.count("(") == text.count(")") for text in texts)
    assert min(map(len, texts)) <= 3


def test_a_digit_is_not_that_of_another_script(model_with):
    model = model_with({b"o": {"٣".encode(): 0.9, b"3": 0.1}})
    assert dial("generate", "-m", model, "go", "--regex", r"[\d]", "--temp", 0).stdout == "3\n"


@pytest.mark.parametrize("required", [True, False])
def test_a_schema_of_520_properties_works(random_path, required):
    properties = {f"p{n}": {"enum": [n]} for n in range(520)}
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties) if required else [],
    }
    with Model.load(random_path, ctx=9000) as model:
        *_, last = model.generate(
            "go", seed=1, max_tokens=8000, constraint=Constraint.schema(schema)
        )
    jsonschema.validate(json.loads(last.result.text), schema)


@pytest.mark.parametrize("depth", [101, 300, 900])
def test_a_schema_that_is_too_deep_names_the_limit(depth):
    schema = '{"items": ' * depth + "{}" + "}" * depth
    dial("generate", "-m", "never-loaded", "go", "--schema", schema).fails(2, "limit of 100")


def test_a_schema_at_the_depth_limit_works(coin):
    schema = (
        '{"type": "array", "minItems": 1, "maxItems": 1, "items": ' * 99 + '{"const": 1}' + "}" * 99
    )
    assert (
        dial("generate", "-m", coin, "go", "--schema", schema).stdout
        == "[" * 99 + "1" + "]" * 99 + "\n"
    )


@pytest.mark.parametrize(
    ("options", "place"),
    [
        (["--schema", '{"properties": {"a": {"type": "text"}}}'], "$.properties.a.type"),
        (["--schema", '{"items": {"type": "array", "contains": {}}}'], "$.items.contains"),
        (["--schema", '{"type": }'], "column 10"),
        (["--schema", '{"items": {"type": "string", "format": "foo"}}'], "$.items.format"),
        (["--schema", '{"items": {"$ref": "#/gone"}}'], "$.items.$ref"),
        (["--schema", '{"const": 9007199254740993}'], "$.const"),
        (["--schema", '{"$schema": 5}'], "$.$schema"),
        (["--schema", "absent.json"], "absent.json"),
        (["--schema", '{"name": "string"}'], "allows any JSON"),
        (["--grammar", "root ::= missing"], "missing"),
        (["--regex", "a(b"], "unclosed group"),
        (["--regex", "a", "--choice", "a"], "only one"),
    ],
)
def test_a_bad_constraint_is_a_usage_error_that_names_the_place(options, place):
    dial("generate", "-m", "never-loaded", "go", *options).fails(2, place)
