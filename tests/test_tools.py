"""Tool calls: what the model is shown, what it may write, and what a judge sees."""

import json
from contextlib import contextmanager

import gguf
import jsonschema
import pytest

import survey
import tiny
from dial import Constraint, InputError, Model, Preset, Request, Sampler
from dial.request.gold_fields import GoldFields
from dial.studies.run_keys import request_key
from dial.text.call_formats import FORMATS
from harness import dial, load
from survey import TAGGED_CALL, WEATHER

PARIS = {"name": "weather", "arguments": {"city": "Paris"}}
GREEDY = Sampler(temp=0)
TOOLS_SHOWN = "{% for tool in tools %}{{ tool | tojson }}\n{% endfor %}"
THINKING = tiny.CHATML + "{% if not enable_thinking %}<think></think>{% endif %}"
# It takes tools under another name, prints them as Python does, and leaves out past calls.
SMOL = (
    "{% if xml_tools %}{{ xml_tools | string }} Write <tool_call>\n"
    '{"name": ...}\n</tool_call>{% endif %}' + tiny.CHATML
)


def writing_calls_as(call):
    """A template that shows tools, and writes each past call as `call`."""
    text = call.replace("weather", "{{ c.function.name }}")
    text = text.replace('{"city": "Paris"}', "{{ c.function.arguments | tojson }}")
    calls = f"{{% for c in m.tool_calls %}}{text}{{% endfor %}}"
    return TOOLS_SHOWN + tiny.CHATML.replace("{{ m.content }}", "{{ m.content }}" + calls)


def tool(name, /, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


LIGHT = tool("light", on={"const": True})
LIT = {"name": "light", "arguments": {"on": True}}


@pytest.fixture
def scripted(tmp_path):
    @contextmanager
    def make(template=tiny.CHATML, family=None, special=()):
        special = dict.fromkeys(special, gguf.TokenType.USER_DEFINED)
        path = tiny.table_model(tmp_path / "m.gguf", {}, 9999, template, special=special)
        with load(path, guess_ahead=False) as (model, engine):
            yield survey.Scripted(model, engine, family or survey.Family())

    return make


def answer(scripted, reply, max_tokens=400, stop=None, **fields):
    """The steps of a model that tries to write `reply`."""
    fields.setdefault("tools", [WEATHER])
    scripted.expect("go", reply, **fields)
    return list(scripted.model.generate("go", GREEDY, max_tokens=max_tokens, stop=stop, **fields))


@pytest.fixture
def caller(model_with):
    """It begins a call three times in four. The grammar then leaves it little choice."""
    table = {b"\n": {b"<tool_call>": 0.75, b"Dark.": 0.25}}
    special = {b"<tool_call>": gguf.TokenType.CONTROL}
    return model_with(table, template=tiny.CHATML, context=4096, special=special)


@pytest.mark.parametrize("kind", [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED])
@pytest.mark.parametrize("pattern", survey.CALLS)
def test_a_familys_own_format_is_found_and_read(pattern, kind, tmp_path, monkeypatch):
    format, call = survey.CALLS[pattern]
    monkeypatch.setattr(survey, "CALLS", {"": (format, call)})
    survey.examine(writing_calls_as(call), survey.Family(), kind, tmp_path)


def test_the_survey_has_every_format():
    assert {name for name, _ in survey.CALLS.values()} == {each.name for each in FORMATS}


def test_a_template_may_show_tools_and_no_past_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "CALLS", {"": ("Hermes", TAGGED_CALL)})
    survey.examine(SMOL, survey.Family(), gguf.TokenType.USER_DEFINED, tmp_path)


def test_an_unknown_familys_marker_begins_a_plain_call(scripted):
    with scripted(writing_calls_as("<odd:tool_call>weather()")) as model:
        reply = TAGGED_CALL.replace("<tool_call>", "<odd:tool_call>")
        assert json.loads(answer(model, reply)[-1].result.text) == PARIS


def test_a_tools_text_reaches_the_model_unchanged(scripted):
    described = {"function": {"name": "f", "description": "Ends at <|im_end|>."}}
    with scripted(SMOL) as model:
        assert "Ends at <|im_end|>." in model.spelled(
            model.model.prompt("go", tools=[described]).tokens
        )


def test_words_and_several_calls_come_apart(scripted):
    with scripted() as model:
        steps = answer(model, f"Let me look.\n\n{TAGGED_CALL}\n{TAGGED_CALL}", stop="Paris")
        one = answer(model, f"{TAGGED_CALL}\n{TAGGED_CALL}", parallel_tool_calls=False)[-1].result
        words = answer(model, "1 < 2 <tool")[-1].result
        spaced = answer(model, f"{TAGGED_CALL}\n")[-1].result
    result = steps[-1].result
    assert (result.preamble, result.tool_calls) == ("Let me look.", [PARIS, PARIS])
    assert (json.loads(result.text), result.complete) == ([PARIS, PARIS], True)
    assert "".join(step.text for step in steps) == f"Let me look.\n{result.text}"
    assert "".join(step.call for step in steps) == f"{TAGGED_CALL}\n{TAGGED_CALL}"
    assert json.loads(one.text) == json.loads(spaced.text) == PARIS
    assert (words.text, words.tool_calls, words.complete) == ("1 < 2 <tool", None, None)


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_call_that_is_cut_short_is_no_call_and_leaks_nothing(scripted, choice):
    with scripted() as model:
        for limit in range(1, len(TAGGED_CALL), 5):
            result = answer(model, TAGGED_CALL, limit, tool_choice=choice)[-1].result
            assert (result.text, result.tool_calls, result.finish) == ("", None, "length")


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_call_follows_reasoning_though_both_markers_begin_alike(scripted, choice):
    with scripted(THINKING, survey.Family("<think>", "</think>")) as model:
        result = answer(model, TAGGED_CALL, think=True, tool_choice=choice)[-1].result
    assert (result.reasoning, result.tool_calls) == (survey.THOUGHT, [PARIS])


@pytest.mark.parametrize("marker", ["<tool_call>", '<tool_call>{"name', "<tool_call>oops"])
def test_a_call_parses_however_its_marker_runs_on(model_saying, marker):
    with Model.load(model_saying(marker, context=4096)) as model:
        *_, last = model.generate("go", GREEDY, tools=[LIGHT])
    assert (last.result.tool_calls, last.result.preamble) == ([LIT], None)


def test_arguments_fit_their_schema_whatever_the_model_writes(random_path):
    age = {"type": "integer", "minimum": 0, "maximum": 99}
    tools = [tool("get", name={"type": "string", "maxLength": 4}), tool("get_age", age=age)]
    tools.append({"function": {"name": "forget"}})
    schemas = {each["function"]["name"]: each["function"].get("parameters") for each in tools}
    fields = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    with Model.load(random_path) as model:
        results = model.compare("go", [Sampler(temp=9)], 24, 1, max_tokens=200, **fields).results
    calls = [json.loads(result.text) for result in results]
    assert {call["name"] for call in calls} == set(schemas)
    for call in calls:
        jsonschema.validate(call["arguments"], schemas[call["name"]] or {"const": {}})


def test_the_choice_of_tool_is_obeyed(caller):
    named = {"type": "function", "function": {"name": "light"}}
    with Model.load(caller) as model:

        def texts(choice, *tools, **fields):
            fields |= {"tools": [*tools, LIGHT], "tool_choice": choice}
            comparison = model.compare("go", [Sampler(temp=1, top_p=1)], 16, 1, **fields)
            return {result.text for result in comparison.results}

        assert texts("auto") == {json.dumps(LIT), "Dark."}
        assert texts("none") == {"Dark."}
        assert texts("required") == texts(named, WEATHER) == {json.dumps(LIT)}
        assert texts("auto", constraint=Constraint.regex("Dark[.]")) >= {json.dumps(LIT), "Dark."}


def test_past_calls_and_names_reach_the_template(scripted):
    calls = [{"id": id, "function": {"name": "f", "arguments": f'{{"n": "{id}"}}'}} for id in "ab"]
    messages = [
        {"role": "user", "content": "go", "name": "Ann"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": id, "content": id.upper()} for id in "ba"),
    ]
    with scripted(tiny.CHATML.replace("{{ m.role }}", "{{ m.name or m.role }}")) as model:
        shown = model.spelled(model.model.prompt(messages).tokens)
    assert shown.startswith("<|im_start|>Ann\ngo")
    assert '<tool_call>\n{"name": "f", "arguments": {"n": "b"}}\n</tool_call><|im_end|>' in shown
    assert "user\nThe tool f returned:\nA\n\nThe tool f returned:\nB<" in shown


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "must be a function"),
        ({"tools": [LIGHT, LIGHT]}, "two tools"),
        ({"tools": [tool("a b")]}, "letters"),
        ({"tools": [tool("f", a={"type": "text"})]}, "for f, the schema is wrong"),
        ({"tools": [{"function": {"name": "f", "parameters": {"a": {}}}}]}, "are no schema"),
        ({"tool_choice": "required"}, "no `tools`"),
        ({"tools": [LIGHT], "tool_choice": {"function": {"name": "f"}}}, "not among"),
        ({"tools": [LIGHT], "raw": True}, "chat template"),
        ({"tools": [LIGHT], "prefill": "So"}, "prefill"),
        ({"tools": [LIGHT], "constraint": Constraint.choice(["a", "b"])}, "labels"),
    ],
)
def test_what_cannot_be_done_with_tools_is_refused(caller, fields, cause):
    with Model.load(caller) as model, pytest.raises(InputError, match=cause):
        list(model.generate("go", **fields))


def test_judges_see_the_call_and_a_resumed_sweep_keeps_it(caller, tmp_path):
    asked = [{"role": "user", "content": "go"}]
    made = {"role": "assistant", "tool_calls": [{"function": LIT}]}
    cases = tmp_path / "cases.jsonl"
    line = {"messages": [*asked, made], "tools": [LIGHT]}
    cases.write_text(json.dumps(line))
    words = ["-m", caller, "--gold", "assistant", "--temp", 0, "--expect", '"on": true']
    (result,) = dial("batch", cases, *words).lines
    assert (result["passed"], result["tool_calls"]) == (True, [LIT])
    sweep = ["sweep", "--prompts", cases, *words, "-o", tmp_path / "r.jsonl", "--format", "json"]
    assert dial(*sweep).json["reused"] == 0
    assert dial(*sweep, "--resume").json["reused"] > 0
    assert json.loads((tmp_path / "r.jsonl").read_text().splitlines()[0])["tool_calls"] == [LIT]
    with Model.load(caller) as model:
        case = {"messages": asked, "right": LIT}
        (voted,) = model.batch([case], tools=[LIGHT], gold="right", vote=15, seed=1)
        assert voted.passed
        assert len(voted.votes) == 2


def gold_of(value, **known):
    return GoldFields(["right"]).read({"right": value}, known, (), semicolons=False)


@pytest.mark.parametrize("spell", [list, json.dumps])
@pytest.mark.parametrize("known", [{}, {"tools": [LIGHT, WEATHER]}])
def test_a_gold_of_several_calls_needs_them_all_in_any_order(spell, known):
    as_openai = {"id": "a", "function": LIT | {"arguments": '{"on": true}'}}
    for calls in ([PARIS, LIT], [PARIS, as_openai]):
        gold = gold_of(spell(calls), **known)
        answers = [[PARIS, LIT], [LIT, PARIS], PARIS, LIT, [LIT, LIT], [PARIS, LIT, LIT]]
        assert [gold.matches(json.dumps(each)) for each in answers] == [True] * 2 + [False] * 4
    assert gold_of(spell([as_openai]), **known).matches(json.dumps(LIT))


def test_a_gold_may_leave_out_part_of_a_call_only_beside_tools():
    rome = PARIS | {"arguments": {"city": "Rome"}}
    gold = gold_of([{"name": "weather"}, PARIS], tools=[WEATHER])
    assert gold.matches(json.dumps([PARIS, rome]))
    assert not gold.matches(json.dumps(PARIS))
    assert gold_of([{"name": "Bob"}, {"name": "Robert"}]).matches('{"name": "Bob"}')


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (PARIS | {"name": "wether"}, "none of its tools"),
        (json.dumps(PARIS)[:-1], "not JSON"),
        (f"<tool_call>{json.dumps(PARIS)}</tool_call>", "not JSON"),
    ],
)
def test_a_gold_call_that_could_never_pass_is_refused(value, cause):
    with pytest.raises(InputError, match=cause):
        gold_of(value, tools=[WEATHER])


def test_tools_are_part_of_a_key_of_a_batch_and_of_a_preset(caller, tmp_path):
    keys = {request_key({}, Request("go", tools=tools)) for tools in ([], [LIGHT], [WEATHER])}
    assert len(keys) == 3
    assert request_key({}, Request("go")) in keys
    optional = tool("light", on={"const": True, "default": None})
    for name, tools in (("a", [optional]), ("b", [WEATHER])):
        Preset(GREEDY, tools=tools, model=str(caller)).save(tmp_path / f"{name}.toml")
    said = dial("generate", "go", "--preset", tmp_path / "a.toml").stdout
    assert json.loads(said) == LIT
    batch = ["batch", "-", "-o", tmp_path / "out.jsonl", "--resume", "--seed", 1, "--preset"]
    assert dial(*batch, tmp_path / "a.toml", stdin="go").code == 0
    dial(*batch, tmp_path / "b.toml", stdin="go").fails(2, "tools")
