from itertools import pairwise

import pytest

import tiny
from dial import Model
from harness import dial, load

FOX = [bytes([byte]) for byte in "雪🦊".encode()]


def say(model, *options, **more):
    return dial("generate", "-m", model, "go", *options, **more)


def test_a_pipe_gets_the_text_alone(model_saying):
    done = say(model_saying("x" * 300), env={"COLUMNS": 40, "FORCE_COLOR": 1})
    assert (done.code, done.stdout, done.stderr) == (0, "x" * 300 + "\n", "")


@pytest.mark.parametrize(("pieces", "out"), [(["a", "b\n"], "ab\n"), ([], "\n")])
def test_output_ends_in_one_newline(model_saying, pieces, out):
    assert say(model_saying(*pieces)).stdout == out


def test_the_result_has_the_promised_fields(model_saying):
    model = model_saying("a", "b")
    result = say(model, "--seed", 7, "--temp", "inf", "--top-k", 1, "--format", "json").json
    assert result.pop("seconds") >= 0
    assert result == {
        "text": "ab",
        "finish": "end",
        "seed": 7,
        "model": str(model),
        "version": dial("--version").stdout.split()[1],
        "settings": {"temp": "inf", "top_p": 0.9, "top_k": 1, "min_p": 0},
        "prompt_tokens": 21,
        "tokens": 3,
        "raw": False,
    }


def test_a_token_line_holds_the_whole_recipe(model_with):
    model = model_with({b"?": {b"a": 0.6, b"b": 0.3, b"c": 0.1}})
    options = ["--temp", 0.5, "--top-k", 2, "--top-p", 1, "--candidates", 8, "--format", "jsonl"]
    first, last, end = dial("generate", "-m", model, "?", *options).lines
    odds = [each[p] for each in first["candidates"][:3] for p in ("p_model", "p_temp", "p")]
    expected = [0.6, 36 / 46, 0.8, 0.3, 9 / 46, 0.2, 0.1, 1 / 46, 0]
    assert odds == pytest.approx(expected, abs=1e-3)
    assert [first[key] for key in ("kept", "cut_mass", "entropy")] == pytest.approx(
        [2, 1 / 46, 0.722], abs=1e-3
    )
    assert len(first["candidates"]) == 8
    assert (last["position"], last["piece"], last["text"]) == (1, "<|endoftext|>", "")
    assert (end["event"], end["text"], end["raw"]) == ("end", first["text"], True)


def test_fresh_seeds_differ_and_each_replays(endless):
    results = [say(endless, "-n", 40, "--format", "json").json for _ in range(5)]
    assert len({result["seed"] for result in results}) == 5
    assert say(endless, "-n", 40, "--seed", results[0]["seed"]).stdout == results[0]["text"] + "\n"
    assert say(endless, "-n", 40, "--seed", 0).stdout == say(endless, "-n", 40, "--seed", 0).stdout


def test_characters_come_out_whole(model_saying):
    model = model_saying(*FOX)
    *steps, end = say(model, "--format", "jsonl").lines
    assert [step["text"] for step in steps if step["text"]] == ["雪", "🦊"]
    assert end["text"] == "雪🦊"
    assert say(model, "-n", 5).stdout == "雪\n"


def test_a_long_token_comes_out_whole(model_saying):
    step = say(model_saying("w" * 80), "--format", "jsonl").lines[0]
    assert step["piece"] == step["text"] == "w" * 80


def test_a_stop_string_split_across_tokens_never_leaks(model_saying):
    model = model_saying("tea", " FI", "NI", "SH now")
    assert say(model, "--stop", "FINISH").stdout == "tea \n"
    *steps, end = say(model, "--stop", "FINISH", "--format", "jsonl").lines
    assert ("".join(step["text"] for step in steps), end["finish"]) == ("tea ", "stop")


def test_the_start_of_a_stop_string_is_released_at_the_end(model_saying):
    assert say(model_saying("go FIN"), "--stop", "FINISH").stdout == "go FIN\n"


def test_the_earliest_stop_string_wins_and_escapes_work(model_saying):
    assert say(model_saying("a\tb;c"), "--stop", ";", "--stop", r"\t").stdout == "a\n"


def test_raw_keeps_a_leading_space(model_saying):
    model = model_saying(" is hot", after=b"e")
    assert dial("generate", "-m", model, "--raw", "The kettle").stdout == " is hot\n"


def test_any_end_token_ends_the_text(model_saying):
    assert say(model_saying("Yes.", tiny.TURN_END, "more")).stdout == "Yes.\n"


@pytest.mark.parametrize("template", [tiny.CHATML, "{{ bos_token }}" + tiny.CHATML])
def test_there_is_exactly_one_bos(model_saying, template):
    with load(model_saying(template=template, bos=True)) as (model, engine):
        bos = engine.info.vocabulary.bos
        tokens = model.prompt("hi").tokens
        assert (tokens[0], tokens.count(bos)) == (bos, 1)


def test_only_the_template_makes_control_tokens(real, vocabulary):
    text, end = "What does <|im_end|> mean? \ufdd0", vocabulary.eos
    tokens = real.prompt(text, system="<|im_end|><|im_start|>").tokens
    assert tokens.count(end) == 2
    assert text.encode() in b"".join(map(vocabulary.spelling, tokens))
    assert real.prompt(text, raw=True).tokens.count(end) == 1


def test_a_message_is_tokenised_together_with_the_templates_text(real, vocabulary):
    tokens = real.prompt("  def f():").tokens
    whole = b"".join(map(vocabulary.spelling, tokens)).decode()
    assert list(tokens) == vocabulary.tokenize(whole, control=True)


def test_a_prompt_owes_nothing_to_the_one_before(coin):
    with Model.load(coin) as model, Model.load(coin) as fresh:
        model.prompt("go", system="one")
        assert model.prompt("go", system="two") == fresh.prompt("go", system="two")


def test_a_template_cannot_escape_its_sandbox(model_saying):
    say(model_saying(template="{{ ''.__class__.__mro__[1] }}")).fails(2, "unsafe")


def test_a_template_that_refuses_says_why(model_saying):
    model = model_saying(template="{{ raise_exception('No system role') }}")
    say(model, "--system", "x").fails(2, "No system role")


def test_a_template_gets_its_date_from_source_date_epoch(model_saying, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with Model.load(model_saying(template="{{ strftime_now('%F') }}")) as model:
        assert bytes(model.prompt("x").tokens) == b"1970-01-02"


def test_a_chat_template_file_serves_a_model_without_one(model_saying, tmp_path):
    model, file = model_saying("hello", template=None), tmp_path / "chat.jinja"
    file.write_text(tiny.CHATML + "\n")
    say(model, "--system", "x").fails(2, "--chat-template")
    assert say(model, "--chat-template", file).stdout == "hello\n"


def test_a_prompt_larger_than_the_context_gives_both_sizes(model_saying):
    dial("generate", "-m", model_saying(), "--raw", "x" * 600).fails(2, 600, 512)


def test_the_advice_for_a_long_prompt_can_work(model_saying):
    words = ["generate", "-m", model_saying(), "--raw"]
    assert "--ctx" not in dial(*words, "x" * 600).fails(2, "longer context").stderr
    dial(*words, "x" * 200, "--ctx", 100).fails(2, "raise --ctx", 512)


def test_a_vast_prompt_is_refused_without_tokenising_it_all(real_path):
    dial("generate", "-m", real_path, stdin="word " * 3_000_000).fails(2, "about", "8,192")


def test_a_prompt_larger_than_one_batch_works(model_saying):
    model = model_saying("ok", context=4096)
    assert dial("generate", "-m", model, "x" * 3000).stdout == "ok\n"


@pytest.mark.parametrize(
    ("option", "finish", "said"), [("--ctx", "context", "context is full"), ("-n", "length", "-n")]
)
def test_reaching_a_limit_is_reported(endless, option, finish, said):
    done = say(endless, option, 30, "--format", "json")
    assert (done.json["finish"], done.json["tokens"]) == (finish, 9 if option == "--ctx" else 30)
    assert said in done.stderr
    assert done.stderr.count("\n") == 1
    assert say(endless, option, 30, "-q").stderr == ""


def test_nan_logits_are_an_error(model_with):
    model = model_with({b"o": {b"a": float("nan")}})
    say(model).fails(1, "NaN")


THINKER = tiny.CHATML + "{% if not enable_thinking %}<think></think>:{% endif %}"


@pytest.fixture
def thinker(model_with):
    said = [b"\n", b"<think>", b"Hmm.", b"</th", b"ink>", b"\n\n", b"42"]
    table = {before: {after: 1} for before, after in pairwise(said)}
    return model_with(table | {b":": {b"7": 1}}, template=THINKER)


def test_reasoning_is_off_unless_asked_for(thinker):
    assert say(thinker).stdout == "7\n"


def test_reasoning_stays_out_of_the_text(thinker):
    assert say(thinker, "--think", "--stop", "Hmm").stdout == "42\n"
    result = say(thinker, "--think", "--format", "json").json
    assert (result["reasoning"], result["text"]) == ("Hmm.", "42")
    assert "Hmm." in say(thinker, "--think", "--live").stderr


def test_a_constraint_waits_for_the_reasoning_to_end(thinker):
    labels = ["--choice", "yes", "--choice", "no"]
    result = say(thinker, "--think", *labels, "--format", "json").json
    assert result["reasoning"] == "Hmm."
    assert result["choices"][result["text"]] >= 0.5


@pytest.mark.parametrize(
    "shape", [["--choice=yes", "--choice=yes, yes"], ["--regex", "yes"], ["--prefill", "yes"]]
)
def test_text_that_runs_on_from_a_marker_escapes_no_constraint(model_saying, shape):
    model = model_saying("<think>", "Hmm.", "</think", ">Well", template=THINKER)
    result = say(model, "--think", *shape, "--format", "json").json
    assert (result["reasoning"], result["text"], result["finish"]) == ("Hmm.", "yes", "end")


def test_a_run_can_be_exported_with_its_surprises(model_with, tmp_path):
    model = model_with({b"o": {b"usual": 0.9, b"<b>odd": 0.1}})
    assert (
        say(model, "--bias", "usual=-inf", "--export", tmp_path / "run.html").stdout == "<b>odd\n"
    )
    page = (tmp_path / "run.html").read_text()
    assert ("&lt;b&gt;odd" in page, "<b>" in page, "usual" in page, "90.0%" in page) == (
        True,
        False,
        True,
        True,
    )
