"""Tools, penalties, logprobs, errors and loose schemas, as a client of `dial serve` meets them."""

import json
import re

import openai
import pytest

import tiny
from dial import Constraint, Model, Preset, Sampler
from dial.request import exports
from dial.text.validation import violation
from harness import Terminal, dial, load
from test_constraints import accepts
from test_serve import HI, Server, serving, sockets  # noqa: F401
from test_tools import LIGHT, LIT, caller, tool  # noqa: F401

TWINS = {"type": "array", "items": {"const": 1}, "minItems": 2, "maxItems": 2, "uniqueItems": True}


def streamed(server, **options):
    """The choice that the official client puts together from a stream."""
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in server.chat(stream=True, **options):
        type(chunk).model_validate(chunk.to_dict())
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0]


def test_a_call_goes_out_and_its_result_comes_back(caller, tmp_path):  # noqa: F811
    log = tmp_path / "log.jsonl"
    options = {"tools": [LIGHT], "temperature": 0, "verbosity": "low", "store": True}
    with serving(caller, "--log", log) as server:
        whole = server.chat(**options)
        type(whole).model_validate(whole.to_dict())
        for choice in (whole.choices[0], streamed(server, **options)):
            (call,) = choice.message.tool_calls
            assert (choice.finish_reason, call.function.name) == ("tool_calls", "light")
            assert (call.function.arguments, choice.message.content or "") == ('{"on": true}', "")
        assert whole.choices[0].message.content is None
        assert whole.choices[0].message.tool_calls[0].id != call.id
        result = {"role": "tool", "tool_call_id": call.id, "content": "done"}
        turns = [*HI, choice.message.to_dict(), result]
        (last,) = server.chat(turns, tool_choice="none", **options).choices
        assert (last.message.content, last.finish_reason) == ("Dark.", "stop")
        options["max_tokens"] = 9
        for cut in (server.chat(**options).choices[0], streamed(server, **options)):
            assert cut.finish_reason == "length"
            assert (cut.message.tool_calls, cut.message.content) == (None, "")
    texts = [line["text"] for line in dial("batch", log, "-m", caller).lines]
    assert texts == [json.dumps(LIT), json.dumps(LIT), "Dark.", "", ""]


def test_words_before_a_call_are_its_content(model_saying):
    with serving(model_saying("Wait.", " \n ", "<tool", "_call>", context=4096)) as server:
        options = {"tools": [LIGHT], "logprobs": True, "temperature": 0}
        for choice in (server.chat(**options).choices[0], streamed(server, **options)):
            assert (choice.message.content, len(choice.message.tool_calls)) == ("Wait.", 1)
            assert [each.token for each in choice.logprobs.content] == ["Wait."]


def test_the_servers_screen_shows_a_call(caller):  # noqa: F811
    terminal = Terminal("serve", "-m", caller, "--port", 0).see("/v1")
    server = Server(int(re.search(r":(\d+)/v1", terminal.text.replace("\n", ""))[1]))
    server.chat(tools=[LIGHT], temperature=0)
    terminal.see("<tool_call>", '"light"', "ended").press("\x03")
    assert terminal.finish() == 130


def test_a_clients_penalty_counts_the_whole_answer_and_no_prompt(model_with, tmp_path):
    chain = [b"w%d " % n for n in range(70)]
    table = {before: {after: 1} for before, after in zip(chain, chain[1:], strict=False)}  # noqa: RUF007
    table[b"\n"] = {b"h": 0.6, b"x": 0.4}  # the prompt has an h
    table[b"h"] = table[b"x"] = {chain[0]: 0.6, b".": 0.4}
    table[chain[-1]] = {chain[0]: 0.6, b"!": 0.4}
    model, log = model_with(table, template=tiny.CHATML), tmp_path / "log.jsonl"
    expected = "h" + b"".join(chain).decode() + "!"
    with serving(model, "--log", log, "--temp", 0) as server:
        assert server.chat(presence_penalty=1).choices[0].message.content == expected
        windowed = server.chat(presence_penalty=1, extra_body={"penalty_window": 64}, max_tokens=1)
        assert windowed.choices[0].message.content == "x"
    assert [line["text"] for line in dial("batch", log, "-m", model, "--temp", 0).lines] == [
        expected,
        "x",
    ]
    words = ["generate", "-m", model, "hi", "--temp", 0, "--presence-penalty", 1, "-n", 99]
    assert dial(*words, "--penalty-scope", "answer").stdout == f"{expected}\n"
    assert dial(*words).stdout.startswith("x")
    dial(*words, "--penalty-scope", "all").fails(2, "window or answer")


def test_the_exports_name_the_penalties_scope_where_it_differs():
    def lacks(tool_name, **settings):
        preset = Preset(Sampler(presence_penalty=1, **settings))
        return " ".join(exports.TOOLS[tool_name](preset, exports.LocalModel()).lacks)

    assert "window" in lacks("openai")
    assert lacks("openai", penalty_scope="answer") == ""
    assert "penalty-scope" in lacks("llama.cpp", penalty_scope="answer")
    assert "penalty_scope" not in Sampler(presence_penalty=1).to_json()


@pytest.mark.parametrize(
    ("pieces", "stop", "spelled"),
    [
        (["<think>", "hm", "</", "think>", "\n\n", "t", "ea"], None, ["t", "ea"]),
        (["<think>", "hm", "</think>\nt", "ea"], None, ["t", "ea"]),
        (["one", " E", "N", "D", "!"], "END", ["one", " "]),
        (["aa", "x", " a", "b"], "ab", ["aa", "x", " "]),
        (["one E", "ND"], "ENOUGH", ["one E", "ND"]),
    ],
)
def test_logprobs_spell_the_content(model_saying, pieces, stop, spelled):
    options = {"logprobs": True, "stop": stop, "reasoning_effort": "high"}
    with serving(model_saying(*pieces)) as server:
        for choice in (server.chat(**options).choices[0], streamed(server, **options)):
            assert choice.message.content == "".join(spelled)
            assert [bytes(each.bytes).decode() for each in choice.logprobs.content] == spelled
            assert [each.token for each in choice.logprobs.content] == spelled


def test_an_error_speaks_of_the_clients_own_field(coin):
    def user(text):
        return {"messages": [{"role": "user", "content": text}]}

    wrong = [
        ({"temperature": "hot"}, "temperature", "temperature must be a number"),
        ({"top_p": "0.1,0.9", "temperature": 1}, "top_p", "top_p must be a number"),
        ({"max_completion_tokens": 0}, "max_completion_tokens", "max_completion_tokens must"),
        ({"logit_bias": {"5": "x"}}, "logit_bias", "logit_bias must"),
        ({"n": 0}, "n", "n must"),
        ({"schema": 5}, "schema", "not a schema"),
        ({"tools": [5]}, "tools", '"tools" must be a function'),
        ({"tool_choice": "required"}, "tool_choice", 'no "tools"'),
        ({"messages": None}, "messages", "needs"),
        (user("\ud83d"), "messages", "emoji"),
        (user("a\0"), "messages", "NUL"),
        ({"messages": [*HI, {"role": "assistant", "content": "So"}]}, "messages", '"prefill"'),
    ]
    with serving(coin) as server:
        for body, param, phrase in wrong:
            status, text, _ = server.call(body)
            error = json.loads(text)["error"]
            assert (status, error["param"], phrase in error["message"]) == (400, param, True), text
            assert not re.search("`|--|encoding|gold|keep|sweep", error["message"])


def test_no_value_in_a_field_of_tools_is_the_servers_fault(caller):  # noqa: F811
    values = [True, -5, "", "x", "[", [], [[]], [None], {}, {"type": []}, {"name": []}, [{}]]
    values.append('{"a": ' * 600 + "1" + "}" * 600)
    with serving(caller, "-n", 2) as server:
        for value in values:
            function = [{"name": "f", key: value} for key in ("name", "parameters", "arguments")]
            calls = [value, [value], *([{"id": value, "function": each}] for each in function)]
            result = {"role": "tool", "tool_call_id": value, "content": "", "name": value}
            bodies = [{name: value} for name in ("tools", "tool_choice", "parallel_tool_calls")]
            bodies += [{"tools": [{"function": each}]} for each in (value, *function)]
            bodies += [
                {"messages": [*HI, {"role": "assistant", "tool_calls": each}, result]}
                for each in calls
            ]
            for body in bodies:
                assert server.call(body)[0] in (200, 400), body


@pytest.mark.parametrize(
    ("schema", "good", "bad", "caught_later"),
    [
        ({"type": "array", "items": {"type": "integer"}, "uniqueItems": True}, [1], ["a"], [1, 1]),
        ({"type": "string", "pattern": r"^(?!0(\)|[(])?)[0-9]+$"}, "10", "a", "01"),
        ({"type": "object", "propertyNames": {"maxLength": 1}}, {"a": 1}, [], {"ab": 1}),
        ({"type": "object", "propertyNames": {"pattern": "^a"}}, {"ab": 1}, {"b": 1}, None),
        (
            {"propertyNames": {"$ref": "#/$defs/K"}, "$defs": {"K": {"enum": ["a", "b"]}}},
            {"b": 1},
            {"c": 1},
            None,
        ),
    ],
)
def test_a_schema_is_followed_as_far_as_can_be(coin, schema, good, bad, caught_later):
    with load(coin) as (_, engine):
        assert (accepts(engine, schema, good), accepts(engine, schema, bad)) == (True, False)
    constraint = Constraint.schema(schema)
    assert constraint.violation(json.dumps(good)) is None
    assert caught_later is None or constraint.violation(json.dumps(caught_later))


def test_validation_neither_hangs_nor_reads_a_file(tmp_path):
    slow = {"type": "string", "pattern": "^(?=(a|aa)+$)"}
    assert violation(json.dumps(slow), json.dumps("a" * 99 + "b"))
    (path := tmp_path / "any.json").write_text("{}")
    refers = {"type": "object", "propertyNames": {"$ref": path.as_uri()}}
    assert "could not be validated" in violation(json.dumps(refers), '{"a": 1}')


def test_an_answer_that_breaks_its_schema_is_never_passed_off_as_valid(caller):  # noqa: F811
    done = dial("generate", "-m", caller, "go", "--schema", json.dumps(TWINS), "--format", "json")
    assert done.fails(1, "non-unique").lines[0]["complete"] is False
    forced = {"tools": [tool("f", twins=TWINS)], "tool_choice": "required"}
    with Model.load(caller) as model:
        *_, last = model.generate("go", **forced)
    assert (last.result.complete, last.result.tool_calls) == (False, None)
    shape = {"type": "json_schema", "json_schema": {"name": "a", "schema": TWINS}}
    with serving(caller) as server:
        for options in ({"response_format": shape}, forced):
            with pytest.raises(openai.InternalServerError, match="non-unique"):
                server.chat(**options)
            with pytest.raises(openai.APIError, match="non-unique"):
                streamed(server, **options)


def test_the_responses_api_says_how_to_switch(coin):
    with serving(coin) as server:
        status, body, _ = server.call({}, path="/v1/responses")
    assert (status, "use_responses_api=False" in body) == (404, True)
