"""`--ban`: phrases are taken back, and nobody but the live view sees them."""

import json
import pickle
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from dial import Constraint, InputError, Model, Preset, Request, Sampler
from dial.studies.run_keys import request_key
from dial.text.phrase_list import phrases_in
from dial.text.phrases import Phrases
from harness import Terminal, dial
from survey import WEATHER
from test_serve import serving, sockets  # noqa: F401

GREEDY = Sampler(temp=0)


def table_of(*paths):
    """A table whose favourite text is the first path. The others branch off, each less likely."""
    table = {}
    for rank, path in enumerate(paths):
        tokens = [each if isinstance(each, bytes) else each.encode() for each in path]
        for before, after in pairwise([b"\n", *tokens, tiny.END]):
            table.setdefault(before, {}).setdefault(after, 0.5**rank)
    return table


@pytest.fixture
def writer(model_with):
    table = table_of(["We", " del", "ve", " into", " it", "."], ["We", " look", " at", " that"])
    return model_with(table, template=tiny.CHATML)


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    pieces = [b" a", b" b", b" ab", b"a", b"b", b" ", b"A", b",", b"\n"]
    row = dict.fromkeys(pieces, 0.1) | {tiny.END: 0.03}
    path = tmp_path_factory.mktemp("ban") / "babbler.gguf"
    with Model.load(tiny.table_model(path, dict.fromkeys(pieces, row), 512, tiny.CHATML)) as model:
        yield model


def written(path, **fields):
    with Model.load(path) as model:
        steps = list(model.generate("go", GREEDY, **fields))
    result = steps[-1].result
    assert "".join(step.text for step in steps) == result.text
    assert [(step.position, step.id) for step in steps] == list(enumerate(result.ids))
    return result


@pytest.mark.parametrize(
    ("phrase", "text", "occurs"),
    [
        ("cat", "A CAT.", True),
        ("cat", "a _cat_", True),
        ("cat", "the cat\u2019s", True),
        ("cat", "catalog bobcat cat5", False),
        (" rich  tapestry", "rich\u00a0\n tapestry", True),
        ("rich tapestry", "richtapestry", False),
        ("it's", "It\u2019s", True),
        ("it\u2019s", "it's", True),
        ("café", "CAFE\u0301!", True),
        ("cafe", "café", False),
        ("straße", "STRASSE", True),
        ("Acme", "Acme™", True),
        ("东京", "我住在东京市", True),
        ("AI", "这是AI模型", True),
        ("か", "が", False),
        ("—", "a—b", True),
        ("a a b", "a a a b", True),
        ("high quality", "High-quality", True),
        ("state-of-the-art", "state of the art", True),
        ("--", "a - b", False),
    ],
)
def test_a_phrase_counts_as_whole_words_however_it_is_written(phrase, text, occurs):
    assert Phrases([phrase]).occur_in(text) == occurs


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"ban": "DELVE into"}, "We look at that"),
        ({"ban": ["del", "delve in", "elve"]}, "We delve into it."),
        ({"ban": "delve", "max_tokens": 3}, "We look at"),
        ({"ban": "del", "max_tokens": 2}, "We look"),
        ({"ban": "del", "stop": "ve"}, "We look at that"),
        ({"ban": "delve", "stop": " delved"}, "We look at that"),
        ({"ban": "delve into it."}, "We look at that"),
    ],
)
def test_it_goes_back_to_where_the_phrase_began(writer, fields, text):
    assert written(writer, **fields).text == text


def test_a_token_that_replaces_a_phrase_cannot_complete_an_earlier_one(model_with):
    table = table_of(["a", " c"], ["a", " b"], ["z"])
    assert written(model_with(table, template=tiny.CHATML), ban=["c", "a b"]).text == "z"


def test_a_character_of_several_tokens_is_taken_back_whole(model_with):
    table = table_of(["在", b"\xe4", b"\xb8", b"\x9c", "京", "市"], ["在", "北"])
    assert written(model_with(table, template=tiny.CHATML), ban="东京").text == "在北"


def test_reasoning_is_free_and_a_prefill_may_begin_a_phrase(model_with):
    start = ["<think>", "we delve", "</think>"]
    table = table_of([*start, "e", " delve"], [*start, "e", " look"])
    model = model_with(table, template=tiny.CHATML)
    result = written(model, ban="we delve", think=True, prefill="We")
    assert (result.reasoning, result.text) == ("we delve", "We look")
    assert written(model, ban="we delve", prefill="We").text == "We look"


@given(
    st.lists(st.from_regex("[ab]{1,2}( [ab]{1,2}){0,2}", fullmatch=True), min_size=1, max_size=5),
    st.integers(0, 999),
    st.sampled_from([(), ("b,",), ("aa",)]),
)
def test_no_answer_holds_a_phrase_and_one_that_meets_none_is_unchanged(babbler, ban, seed, stop):
    def holds(text):
        return any(re.search(rf"\b{each}\b".replace(" ", r"\s+"), text.lower()) for each in ban)

    def text(**fields):
        steps = list(babbler.generate("go", seed=seed, max_tokens=25, stop=stop, **fields))
        assert "".join(step.text for step in steps) == steps[-1].result.text
        return steps[-1].result.text

    banned = text(ban=ban)
    assert not holds(banned)
    assert banned == text(ban=ban, candidates=3)
    assert holds(text()) or banned == text()


def test_a_model_with_nothing_else_to_say_ends_there(model_saying):
    done = dial("generate", "go", "-m", model_saying("We", " delve"), "--ban", "delve")
    assert (done.code, done.stdout) == (0, "We\n")
    assert "ends early" in done.stderr


def test_the_work_is_bounded_where_every_way_leads_to_a_phrase(model_with):
    words = [b" w%d" % number for number in range(600)]
    with Model.load(model_with({b"o": dict.fromkeys(words, 1 / 600)})) as model:
        *_, last = model.generate("go", ban=[word.decode() for word in words])
        assert (last.result.text, last.result.finish) == ("", "ban")
        assert model.engine.tree.decoded < 600


@pytest.mark.parametrize("kind", ["llama", "gemma2", "mamba"])
def test_the_cache_is_wound_back_with_the_text(kind, tmp_path):
    with Model.load(tiny.random_model(tmp_path / "m.gguf", kind)) as model:
        ban = [chr(code) for code in range(33, 127)]
        steps = list(model.generate("go", Sampler(temp=9), seed=1, max_tokens=150, ban=ban))
        prefix = model.engine.tree.prefix_for(model.prompt("go"))
        model.engine.tree.reset()
        assert any(step.taken_back for step in steps)
        for step in steps:
            surprise = model.engine.row(prefix).surprise(step.id)
            assert step.surprise == pytest.approx(surprise, abs=0.05)
            prefix = prefix.then(step.id)


def test_a_seed_replays_in_every_command_and_through_the_server(endless):
    words = ["-m", endless, "--seed", 5, "-n", 30, "--temp", 1, "--ban", "la la"]
    alone = dial("generate", "go", *words).stdout.removesuffix("\n")
    assert ("la la" in alone, "la di" in alone) == (False, True)
    lines = dial("generate", "go", *words, "--format", "jsonl").lines[:-1]
    assert [line["position"] for line in lines] == list(range(30))
    texts = ["".join(line["text"] for line in lines)]
    for command in ("compare", "sweep"):
        runs = dial(command, "go", *words, "--samples", 4, "--format", "json").json["runs"]
        texts.append(runs[0]["text"])
    case = json.dumps({"prompt": "go", "seed": 5, "ban": ["LA LA"]})
    texts.append(dial("batch", "-", *words[:-2], stdin=case).json["text"])
    with serving(endless) as server:
        body = {"ban": ["la la"]}
        chunks = server.chat(seed=5, max_tokens=30, temperature=1, stream=True, extra_body=body)
        texts.append("".join(chunk.choices[0].delta.content or "" for chunk in chunks))
        served = dial("generate", "go", *words, "--format", "json").json
    assert served["served"]
    assert {*texts, served["text"]} == {alone}


def test_a_run_keeps_its_ban_on_the_way_to_a_ray_worker(writer):
    with Model.load(writer) as model:
        run = Request("go", GREEDY, ban="delve").completed().run(model.engine)
        *_, last = model.steps([pickle.loads(pickle.dumps(run))])
    assert last.result.text == "We look at that"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_phrases_is_read_as_editors_save_it(writer, tmp_path, encoding):
    path = tmp_path / "ban.txt"
    path.write_bytes("delve into \r\n\r\nit\u2019s".encode(encoding))
    words = ["go", "-m", writer, "--temp", 0, "--ban-file", path, "--ban", "cat"]
    assert dial("generate", *words).stdout == "We look at that\n"


@pytest.mark.parametrize(
    "text",
    [
        "- sleek\n\u2022 C#\n12. well, well\n",
        '# Overused\nsleek  # too common\n"C#"\n\u201cwell, well\u201d',
        'sleek,\nC#,\n"well, well",\n',
        "'sleek',\n'C#',\n'well, well'",
    ],
)
def test_a_pasted_list_gives_its_phrases(text):
    assert phrases_in(text, "it") == ["sleek", "C#", "well, well"]


@pytest.mark.parametrize("text", ["Phrase,Why\nsleek,overused", "a\tb\nc\td", "sleek, premium"])
def test_a_list_of_several_columns_is_refused(text):
    with pytest.raises(InputError, match="line 1 of it seems to hold several"):
        phrases_in(text, "it")


@pytest.mark.parametrize(("ban", "cause"), [("a\nb\n", "several lines"), ("prem*", "wildcards")])
def test_a_phrase_that_would_ban_nothing_is_refused(ban, cause):
    with pytest.raises(InputError, match=cause):
        Request(ban=ban)


def test_the_lists_of_a_preset_an_option_and_a_case_add_up(model_with, own_home):
    model = model_with(table_of(["a"], ["b"], ["c"], ["d"]), template=tiny.CHATML)
    Preset(GREEDY, ban="a").save("p")
    cases = "\n".join(json.dumps({"prompt": "go", "ban": ban}) for ban in (None, "c", []))
    done = dial("batch", "-", "-m", model, "--preset", "p", "--ban", "b", stdin=cases)
    assert [line["text"] for line in done.lines] == ["c", "d", "a"]
    words = ["--prompts", "-", "-m", model, "--preset", "p", "--samples", 1, "--temp", 0]
    done = dial("sweep", *words, "--format", "json", stdin='{"prompt": "go", "ban": "b"}')
    assert (done.json["runs"][0]["text"], "never used" in done.stderr) == ("c", False)


def test_a_file_of_phrases_in_an_unknown_encoding_is_refused(writer, tmp_path):
    (path := tmp_path / "ban.txt").write_text("it\u2019s", "cp1252")
    dial("generate", "go", "-m", writer, "--ban-file", path).fails(2, "Save it as UTF-8")


def test_a_sweep_names_the_file_in_its_command(writer, tmp_path):
    (path := tmp_path / "ban.txt").write_text("delve\n")
    words = ["go", "-m", writer, "--temp", 0, "--expect", "look", "--ban-file", path]
    assert f"--ban-file {path}" in dial("sweep", *words).stdout


def test_it_is_refused_by_name_where_it_cannot_be_honoured(writer, tmp_path):
    words = ["go", "-m", writer, "--ban", "delve"]
    dial("odds", *words).fails(2, "--ban", "odds")
    dial("explore", *words).fails(2, "--ban", "explore")
    dial("generate", *words, "--regex", "a+").fails(2, "--ban", "--regex")
    dial("generate", *words, "--prefill", "Delve in").fails(2, "--ban", "--prefill")
    dial("generate", *words, "--ban", " ").fails(2, "--ban", "blank")
    (empty := tmp_path / "empty.txt").write_text("\n")
    dial("generate", *words, "--ban-file", empty).fails(2, "empty")
    with Model.load(writer) as model:
        for other in ({"tools": [WEATHER]}, {"constraint": Constraint.choice(["a", "b"])}):
            with pytest.raises(InputError, match="`ban`"):
                model.generate("go", ban="delve", **other)


def test_presets_chats_and_run_keys_hold_it_and_exports_name_it(writer, own_home):
    words = ["-m", writer, "--temp", 0, "--ban", "delve", "--save-preset", "p"]
    dial("chat", *words, "--save", "chat.json", stdin="a")
    assert Preset.load("p").options["ban"] == ("delve",)
    assert dial("chat", "--open", "chat.json", stdin="b").stdout == "We look at that\n"
    assert dial("generate", "go", "--preset", "p").stdout == "We look at that\n"
    for tool in ("llama.cpp", "ollama", "openai", "transformers"):
        assert re.search(r"\bban\b", dial("presets", "export", "p", "--to", tool).stderr)
    keys = [request_key({}, Request("go", ban=ban)) for ban in (None, [], ["delve"])]
    assert keys[0] == keys[1] != keys[2]


def test_a_flag_called_ban_is_still_data(coin):
    assert dial("batch", "-", "-m", coin, stdin='{"prompt": "go", "ban": true}').json["text"]


def test_the_live_view_shows_what_was_taken_back_and_the_final_text_does_not(writer):
    screen = Terminal("generate", "go", "-m", writer, "--temp", 0, "--ban", "delve", "--pace", 5)
    screen.see("We delve↩ look")
    assert screen.finish() == 0
    assert screen.text.startswith("We look at that\n")
    assert ("1 taken back" in screen.text, "Taken back: delve" in screen.text) == (True, True)
