"""Presets, and their exports."""

import ctypes
import json
import math
import re
import shlex
import tomllib
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from dial import Constraint, Preset, Request, Sampler
from dial.engine.loading import LoadOptions
from dial.llama.native import lib
from dial.request import exports
from harness import ROOT, dial, load, timeless
from test_stages import ENTRY

pytestmark = pytest.mark.usefixtures("own_home")


def test_a_sweeps_best_becomes_a_preset_that_runs_the_same(random_path):
    Path("system.txt").write_text('Line "one".\nLine two.')
    frame = [
        "-m",
        random_path,
        "--system-file",
        "system.txt",
        "--stop",
        r"\n",
        "--regex",
        "[a-z]{9}",
        "--bias",
        "e=-inf",
    ]
    done = dial(
        "sweep",
        "go",
        *frame,
        "--temp",
        "1,2",
        "--seed",
        3,
        "--expect",
        "",
        "--save-preset",
        "mine",
        "--format",
        "json",
    )
    assert "saved the preset" in done.stderr
    assert "Rivals, which may be as good: T 2." in dial("presets", "show", "mine").stdout
    again = dial(
        "generate",
        "go",
        "--preset",
        "mine",
        "--seed",
        3,
        "--format",
        "json",
        env={"DIAL_MODEL": "other"},
    )
    assert timeless(again.json) | {"passed": True} == timeless(done.json["runs"][0])
    assert dial("presets", "list").stdout.startswith("mine  ")
    assert dial("presets", "rm", "mine").code == 0
    dial("generate", "go", "--preset", "mine").fails(2, "no preset mine")


def test_every_command_starts_from_it_and_options_win(endless):
    dial("chat", "-m", endless, "-n", 3, "--save-preset", "p.toml", stdin="/temp 0\n/top-k 7\n")
    for words in (["generate", "go"], ["compare", "go"], ["sweep", "go"], ["odds", "go"], ["chat"]):
        text = dial(
            *words,
            "--preset",
            "p.toml",
            "--top-k",
            9,
            "--format",
            "json",
            stdin="go" * (words == ["chat"]) or None,
        ).stdout
        assert ('" la la la"' in text, '"top_k": 9' in text, '"temp": 0.7' in text) == (
            True,
            True,
            False,
        )
    assert dial("batch", "-", "--preset", "p.toml", "-n", 2, stdin="go").json["text"] == " la la"
    assert "T 0 · top-p 0.9 · top-k 7" in dial("score", "a", "--preset", "p.toml").stdout


def test_it_replaces_only_a_preset_and_says_so(coin):
    words = ["generate", "-m", coin, "go", "--save-preset"]
    assert ["replaced" in dial(*words, "p.toml").stderr for _ in range(2)] == [False, True]
    Path("pyproject.toml").write_text("mine = 1")
    dial(*words, "pyproject.toml").fails(2, "left alone")
    dial("presets", "rm", "pyproject.toml").fails(2, "not a preset")
    assert Path("pyproject.toml").read_text() == "mine = 1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 3", "upgrade dial"),
        ("version = 1\ntemp = ", "line 3"),
        ("version = 1\n[settings]\ntemprature = 1", "Did you mean"),
        ("version = 1\ncolour = 1", "colour"),
        ("version = 1\nseed = 1", "seed"),
        ('version = 1\nmax_tokens = "many"', "max_tokens"),
        ("version = 1\n[settings]\ntop_p = 90", "0.9"),
    ],
)
def test_a_broken_preset_is_refused_before_the_model_loads(text, cause):
    Path("p.toml").write_text(f'format = "dial-preset"\n{text}\n')
    dial("generate", "go", "-m", "never-loaded", "--preset", "p.toml").fails(2, "p.toml", cause)


@pytest.mark.parametrize("name", ["preset-1.toml", "preset-1-vote.toml"])
def test_a_version_1_preset_opens_whole(name):
    released = ROOT / "tests/formats" / name
    again = Preset.load(released).save("again.toml")
    assert tomllib.loads(again.read_text()) == tomllib.loads(released.read_text()) | {"version": 2}


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint.regex(r"a/b\d"),
        Constraint.schema({"const": None}),
        Constraint.choice(["a", "b"]),
        Constraint.gbnf('root ::= "a"'),
    ],
)
def test_a_saved_chats_request_survives_as_a_preset(constraint):
    request = Request(
        sampler=Sampler(temp=math.inf, bias={3: -math.inf}),
        constraint=constraint,
        system="a\r\nb",
        seed=1,
        max_tokens=9,
    )
    preset = Preset.load(
        Preset.of(Request.from_json(request.to_json()), LoadOptions("m", Path("file"))).save("p")
    )
    assert Request(seed=1, sampler=preset.sampler, **preset.options) == request


def llama_cpp_odds(words, logits, history, vocabulary):
    """Build the chain as llama.cpp does from these arguments, with its own defaults for the
    rest.
    """
    pairs = list(zip(words[::2], words[1::2], strict=True))
    given = dict(pairs)

    def value(name, default):
        return type(default)(given.get(f"--{name}", default))

    penalties = (
        value("repeat-last-n", 64),
        value("repeat-penalty", 1.0),
        value("frequency-penalty", 0.0),
        value("presence-penalty", 0.0),
    )
    dry = (
        value("dry-multiplier", 0.0),
        value("dry-base", 1.75),
        value("dry-allowed-length", 2),
        value("dry-penalty-last-n", 64),
    )
    stages = {
        "penalties": lambda: lib.llama_sampler_init_penalties(len(logits), *penalties),
        "dry": lambda: lib.llama_sampler_init_dry(
            vocabulary.pointer, *dry, (ctypes.c_char_p * 4)(b"\n", b":", b'"', b"*"), 4
        ),
        "top_n_sigma": lambda: lib.llama_sampler_init_top_n_sigma(value("top-nsigma", -1.0)),
        "top_k": lambda: lib.llama_sampler_init_top_k(value("top-k", 40)),
        "typ_p": lambda: lib.llama_sampler_init_typical(value("typical", 1.0), 0),
        "top_p": lambda: lib.llama_sampler_init_top_p(value("top-p", 0.95), 0),
        "min_p": lambda: lib.llama_sampler_init_min_p(value("min-p", 0.05), 0),
        "xtc": lambda: lib.llama_sampler_init_xtc(
            value("xtc-probability", 0.0), value("xtc-threshold", 0.1), 0, 0
        ),
        "temperature": lambda: lib.llama_sampler_init_temp_ext(
            value("temp", 0.8), value("dynatemp-range", 0.0), value("dynatemp-exp", 1.0)
        ),
    }
    chain = lib.llama_sampler_chain_init(lib.llama_sampler_chain_default_params())
    for name in value("samplers", ";".join(stages)).split(";"):
        lib.llama_sampler_chain_add(chain, stages[name]())
    lib.llama_sampler_chain_add(chain, lib.llama_sampler_init_dist(0))
    for token in history:
        lib.llama_sampler_accept(chain, token)
    left = np.zeros(len(logits), ENTRY)
    left["id"], left["logit"] = np.arange(len(logits)), logits
    for flag, bias in pairs:
        if flag == "--logit-bias":
            token = bias.replace("+", "-").partition("-")[0]
            left["logit"][int(token)] += float(bias[len(token) :])
    candidates = lib.llama_token_data_array(
        left.ctypes.data_as(lib.llama_token_data_p), len(left), -1, False
    )
    lib.llama_sampler_apply(chain, ctypes.byref(candidates))
    kept = np.frombuffer(ctypes.string_at(candidates.data, candidates.size * ENTRY.itemsize), ENTRY)
    lib.llama_sampler_free(chain)
    return {int(each["id"]): float(each["p"]) for each in kept if each["p"]}


def assert_same_odds(words, sampler, path):
    with load(path) as (_, engine):
        vocabulary, history = engine.info.vocabulary, [97, 98, 99, 97, 98]
        for seed in range(5):
            logits = np.random.default_rng(seed).normal(0, 2, vocabulary.size).astype(np.float32)
            ours = sampler.distribution(logits, history=history, coin=True, lexicon=vocabulary)
            expected = dict(zip(ours.ids.tolist(), ours.probs.tolist(), strict=True))
            assert llama_cpp_odds(words, logits, history, vocabulary) == pytest.approx(
                expected, abs=1e-4
            )


@pytest.mark.parametrize(
    "knobs",
    [
        {},
        {"temp": 1.4, "top_p": 1},
        {"temp": 1.5, "top_k": 60, "min_p": 0.02, "temp_last": True},
        {
            "temp": 0.5,
            "typical": 0.8,
            "repeat_penalty": 1.3,
            "presence_penalty": 0.5,
            "dry": 1,
            "dry_length": 1,
        },
        {
            "temp": 2,
            "top_n_sigma": 2,
            "xtc": 1,
            "xtc_threshold": 0.02,
            "dynatemp": 1,
            "temp_last": True,
            "bias": {"a": 5, "b": -math.inf, 7: -1},
        },
    ],
)
def test_llama_cpp_keeps_the_same_tokens_with_the_same_odds(random_path, knobs):
    sampler = Sampler(**knobs)
    Preset(sampler, model=str(random_path)).save("p")
    done = dial("presets", "export", "p", "--to", "llama.cpp")
    assert "cannot express" not in done.stderr
    assert done.stdout.count("\n") == 1
    assert_same_odds(shlex.split(done.stdout), sampler, random_path)


@pytest.mark.parametrize(
    "knobs",
    [{"temp": 0.4, "top_p": 1, "min_p": 0.1}, {"temp": 1.3, "top_k": 50, "temp_last": True}],
)
def test_a_modelfile_gives_the_same_odds_in_llama_cpps_order(random_path, knobs):
    exported = exports.ollama.export(Preset(Sampler(**knobs)), exports.LocalModel())
    lines = [line.split()[1:] for line in exported.value.splitlines()[1:]]
    words = [
        word
        for name, value in lines
        for word in ("--" + name.replace("_", "-").replace("erature", ""), value)
    ]
    assert exported.lacks == []
    assert_same_odds(words, Sampler(**knobs), random_path)


def test_what_a_tool_cannot_express_is_named():
    Preset(
        Sampler(temp=0.3, top_k=5, dry=1), {"system": 'Say """hi', "prefill": "A", "stop": ("\n",)}
    ).save("p")
    done = {tool: dial("presets", "export", "p", "--to", tool) for tool in exports.TOOLS}
    lacks = {tool: str(re.findall("cannot express.*", each.stderr)) for tool, each in done.items()}
    named = {
        tool: {x for x in ("dry", "top-k", "prefill", "system", "--temp-last") if x in said}
        for tool, said in lacks.items()
    }
    assert named == {
        "llama.cpp": {"prefill"},
        "ollama": {"dry", "prefill", "system", "--temp-last"},
        "openai": {"dry", "top-k", "prefill"},
        "transformers": {"dry", "prefill", "system"},
    }
    assert json.loads(done["transformers"].stdout)["top_k"] == 5
    assert done["openai"].json["stop"] == ["\n"]
    assert "hi" not in done["ollama"].stdout.partition("\n")[2]


def test_llama_cpp_gets_the_system_message_as_it_is():
    """It reads escapes in a stop string, and none in a system message."""
    words = exports.llama.export(
        Preset(options={"system": "a\n\\n", "stop": ["\\n"]}), exports.LocalModel()
    )
    assert words.value[-4:] == ["--system-prompt", "a\n\\n", "--reverse-prompt", "\\\\n"]


@pytest.mark.parametrize("temp_last", [False, True])
@pytest.mark.parametrize("dynatemp", [0, 1])
@pytest.mark.parametrize("cut", [{}, {"top_p": 0.9}, {"min_p": 0.01}, {"typical": 0.9}])
@pytest.mark.parametrize("top_n_sigma", [0, 2])
def test_a_mismatch_is_named_just_where_llama_cpp_differs(
    random_path, temp_last, dynatemp, cut, top_n_sigma
):
    sampler = Sampler(temp=2, top_p=1, dynatemp=dynatemp, top_n_sigma=top_n_sigma)
    sampler = sampler.but(temp_last=temp_last, **cut)
    exported = exports.llama.export(Preset(sampler), exports.LocalModel())
    with pytest.raises(AssertionError) if exported.lacks else nullcontext():
        assert_same_odds(exported.value, sampler, random_path)


@pytest.mark.parametrize(("ctx", "window"), [(None, "131072"), (4096, "4096")])
def test_an_endless_window_is_exported_at_a_size_that_can_be_allocated(ctx, window):
    sampler = Sampler(repeat_penalty=1.1, penalty_window=-1, dry=1, dry_window=-1)
    preset = Preset(sampler, ctx=ctx)
    words = exports.llama.export(preset, exports.LocalModel()).value
    for flag in ("--repeat-last-n", "--dry-penalty-last-n"):
        assert words[words.index(flag) + 1] == window
    assert f"repeat_last_n {window}\n" in exports.ollama.export(preset, exports.LocalModel()).value


def test_an_export_says_what_its_tool_needs_besides():
    Preset(Sampler(temp=0.3, top_p=0.8), system="Be brief.").save("p")
    said = dial("presets", "export", "p", "--to", "ollama").stderr
    assert '"temperature": 0.3 and "top_p": 0.8' in said
    assert '"think": false' in said
    said = dial("presets", "export", "p", "--to", "llama.cpp").stderr
    assert "for llama-completion" in said
    assert "llama-server refuses --system-prompt" in said


def test_what_openai_refuses_is_named():
    preset = Preset(Sampler(presence_penalty=3, penalty_scope="answer"), stop=list("abcde"))
    penalty, stops = exports.openai.export(preset, exports.LocalModel()).lacks
    assert "presence-penalty outside -2 to 2" in penalty
    assert "more than 4 stop" in stops


def holding(value, required=("a",)):
    return {"type": "object", "properties": {"a": value}, "required": list(required)}


@pytest.mark.parametrize(
    ("schema", "obstacle"),
    [
        (holding({"type": "array", "items": holding({"type": ["string", "null"]})}), None),
        (holding({"type": "string"}, required=()), 'optional property "a"'),
        (holding({"type": "object"}), "any keys"),
        (holding({}), "no type"),
        (holding({"type": "string", "format": "uri"}), '"uri"'),
        (holding({"allOf": [{"type": "string"}]}), '"allOf"'),
        ({"type": "string"}, "not one object"),
    ],
)
def test_openai_gets_a_strict_schema_where_it_takes_one(schema, obstacle):
    exported = exports.openai.export(
        Preset(constraint=Constraint.schema(schema)), exports.LocalModel()
    )
    assert exported.value["response_format"]["json_schema"].get("strict", False) == (not obstacle)
    assert [obstacle in each for each in exported.lacks] == ([True] if obstacle else [])


def test_a_vote_that_was_measured_is_kept_and_used_or_named(real_path):
    case = '{"prompt": "What is 1 + 1?", "answer": 2}'
    judged = ["--gold", "answer", "--seed", 1]
    voted = [
        "--vote",
        3,
        "--extract",
        r"\d",
        "--samples",
        3,
        "--temp",
        0,
        "-m",
        real_path,
        "--regex",
        "It is 2",
    ]
    dial("sweep", "--prompts", "-", *judged, *voted, "--save-preset", "p", stdin=case)
    assert (Preset.load("p").vote, Preset.load("p").extract) == (3, r"\d")
    assert dial("batch", "-", "--preset", "p", *judged, stdin=case).json["votes"] == {"2": 3}
    assert "votes" not in dial("batch", "-", "--preset", "p", "--vote", 1, stdin=case).json
    assert "vote of 3" in dial("generate", "hi", "--preset", "p").stderr
    assert "vote" in dial("presets", "export", "p", "--to", "ollama").stderr
