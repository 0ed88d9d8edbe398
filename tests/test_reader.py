"""The one reader of requests: what a user wrote is used, or refused by name."""

import json

import pytest

from dial import Constraint, InputError, Model, Request, Sampler
from dial.request.reader import Reader
from harness import dial

BASE = Request(seed=1)
SCHEMA = {"type": "array"}
ASKED = [{"role": "system", "content": "s"}, {"role": "user", "content": "a\nb"}]


def read(fields, **options):
    base = BASE.but(**options)
    return Reader([base]).from_fields(1, fields).merged(base)


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [{"role": "developer", "content": "s"}, {"role": "User", "content": "a\nb"}]},
        {"conversations": [{"from": "system", "value": "s"}, {"from": "human", "value": "a\nb"}]},
        {
            "messages": [
                ASKED[0],
                {"role": "user", "content": [{"type": "text", "text": t} for t in "ab"]},
            ]
        },
        {
            "prompt": ASKED,
            "note": "mine",
            "date": "2020-01-01",
            "options": ["A", "B"],
            "choice": "B",
        },
    ],
)
def test_conversations_in_other_forms_are_the_same(fields):
    assert read(fields).prompt == ASKED


@pytest.mark.parametrize(
    ("fields", "own"),
    [
        ({"max_completion_tokens": 5, "system_prompt": "s"}, {"max_tokens": 5, "system": "s"}),
        (
            {"options": {"temperature": 0, "num_predict": 5, "num_ctx": 9}},
            {"max_tokens": 5, "sampler": Sampler(temp=0)},
        ),
        ({"parameters": {"do_sample": False}}, {"sampler": Sampler(temp=0)}),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
            {"constraint": Constraint.schema(SCHEMA)},
        ),
        (
            {"format": "json", "think": True},
            {"constraint": Constraint.schema({"type": "object"}), "think": True},
        ),
        (
            {"extra_body": {"guided_choice": ["a", "b"]}},
            {"constraint": Constraint.choice(["a", "b"])},
        ),
        ({"options": {"num_predict": -1}}, {"max_tokens": 2**31 - 1}),
        ({"regex": "a+", "raw": True}, {"constraint": Constraint.regex("a+"), "raw": True}),
        (
            {
                "n": 1,
                "tools": [],
                "logprobs": False,
                "stream": True,
                "response_format": {"type": "text"},
            },
            {},
        ),
    ],
)
def test_other_tools_fields_are_used(fields, own):
    request = read({"prompt": "a", "seed": 1, **fields})
    assert (request.prompt, request.to_json()) == ("a", BASE.but(**own).to_json())


def test_a_line_of_an_openai_batch_file_runs(endless):
    body = {"model": "gpt-4o-mini", "messages": ASKED, "max_completion_tokens": 3, "temperature": 0}
    line = {"custom_id": "request-1", "method": "POST", "url": "/v1/chat/completions", "body": body}
    done = dial("batch", "-", "-m", endless, stdin=json.dumps(line))
    assert (done.json["id"], done.json["text"]) == ("request-1", " la la la")
    assert '"model"' in done.stderr


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"prompt": "a", "tools": [{"type": "function"}]}, "tools"),
        ({"prompt": "a", "n": 3}, "'n'"),
        ({"prompt": "a", "logit_bias": {"50256": -100}}, "logit_bias"),
        ({"prompt": "a", "options": {"temperature": 1, "mirostat": 2}}, "mirostat"),
        ({"prompt": "a", "options": {"temperature": 1, "novel": 2}}, "novel"),
        ({"prompt": "a", "response_format": {"type": "xml"}}, "response_format"),
        ({"prompt": "a", "regex": "a", "format": "json"}, "disagree"),
        ({"custom_id": "a", "url": "/v1/embeddings", "body": {"prompt": "a"}}, "embeddings"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "tool"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]}, "tool_calls"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(fields, name):
    with pytest.raises(InputError, match=name):
        read(fields)


def test_a_key_with_two_values_is_refused(coin):
    done = dial("batch", "-", "-m", coin, stdin='{"prompt": "a", "prompt": "b"}').fails(1)
    assert "two values for 'prompt'" in done.lines[0]["error"]


def test_messages_that_end_with_the_answer_are_refused_with_both_ways_out(coin):
    messages = [{"role": "user", "content": "Sky?"}, {"role": "assistant", "content": "Blue"}]
    line = json.dumps({"messages": messages})
    dial("sweep", "--prompts", "-", "-m", coin, stdin=line).fails(
        2, "line 1", "prefill", "--gold assistant"
    )
    with Model.load(coin) as model, pytest.raises(InputError, match="prefill"):
        model.generate(messages)


ONLY_TURNS = (
    "{% for m in messages if m.role != 'system' %}[{{ m.role }}: {{ m.content }}]{% endfor %}"
)
REFUSES = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + ONLY_TURNS


@pytest.mark.parametrize("template", [ONLY_TURNS, REFUSES])
def test_a_template_with_no_system_role_loses_no_message(model_saying, template):
    with Model.load(model_saying(template=template)) as model:
        assert bytes(model.prompt("go", system="Be brief.").tokens) == b"[user: Be brief.\n\ngo]"
        with pytest.raises(InputError, match="drop message 2, from the system"):
            model.prompt([ASKED[1], ASKED[0], ASKED[1]])


def test_two_system_messages_are_one_too_many(coin):
    with Model.load(coin) as model:
        with pytest.raises(InputError, match="both"):
            model.generate(ASKED, system="another")
        (answer,) = model.batch([{"messages": ASKED}], system="replaced by the case's own")
        assert answer.result.prompt_tokens == len(model.prompt(ASKED).tokens)


def test_a_template_fills_doubled_braces_and_any_letter_case():
    template = "{{ question }} {{question}} {TITLE} {x} {{y}}"
    assert read({"Question": "q", "title": "t"}, template=template).prompt == "q q t {x} {{y}}"


@pytest.mark.parametrize(
    ("words", "culprit"),
    [
        (["batch", "--template", "{title}: {questoin}"], "{questoin}"),
        (["sweep", "--template", "{title}: {questoin}", "--prompts"], "{questoin}"),
        (["batch", "--template", "{title}", "--keep", "answr"], "answr"),
        (["batch", "--template", "{title}", "--keep", "zebra"], "zebra"),
        (["batch", "--template", "{title}", "--system", "Say {answer}"], "--system"),
        (["sweep", "--template", "{title}", "--expect", "{gold}", "--prompts"], "{gold}"),
        (["sweep", "--template", "{title}", "--check", "grep {answer}", "--prompts"], "--check"),
    ],
)
def test_a_name_that_is_no_field_is_refused_with_those_that_are(coin, tmp_path, words, culprit):
    line = json.dumps({"title": "t", "question": "q", "answer": "a"})
    (tmp_path / "cases").write_text(line)
    dial(*words, tmp_path / "cases", "-m", "never-loaded").fails(
        2, culprit, "title, question, answer"
    )
    dial(*words, "-", "-m", coin, stdin=line).fails(2, culprit, "title, question, answer")
