"""Right answers, votes, further axes, races and a sweep's own file."""

import csv
import io
import json
import re
import signal

import pytest

import tiny
from dial import Model, Sampler
from dial.engine.engine import Engine
from dial.judges.voting import majority
from dial_cli import app
from harness import Terminal, dial, start, timeless, wait_until

PLAIN = ["--top-p", 1, "--seed", 1]


def passed(model, gold, *options):
    line = json.dumps({"prompt": "go", "answer": gold})
    return dial("batch", "-", "-m", model, "--gold", "answer", *options, stdin=line).lines[0][
        "passed"
    ]


def test_a_truncated_answer_fails_unless_it_is_extracted(model_saying):
    model = model_saying("A: 1, A: 7", " or 8")
    assert not passed(model, 7, "-n", 1)
    assert passed(model, 7, "-n", 1, "--extract", r"A: (\d)")
    assert (passed(model, 7), passed(model, 7, "--extract", r"A: (\d)")) == (False, True)


def test_the_assistants_last_message_can_be_the_gold_and_never_reaches_the_prompt(coin):
    asked = [{"role": "user", "content": "go"}]
    with Model.load(coin) as model:
        (answer,) = model.batch(
            [{"messages": [*asked, {"role": "assistant", "content": "Heads."}]}],
            Sampler(temp=0),
            gold="assistant",
        )
        assert (answer.passed, answer.result.prompt_tokens) == (
            True,
            len(model.prompt(asked).tokens),
        )


def test_a_number_can_be_expected(model_saying):
    done = dial(
        "sweep",
        "--prompts",
        "-",
        "-m",
        model_saying("It is 4"),
        stdin='{"prompt": "go", "expect": 4}',
    )
    assert "passed 100%" in done.stdout


def test_a_check_gets_the_id_and_the_gold(coin):
    cases = [
        {"id": "a", "prompt": "go", "answer": "hea"},
        {"id": "b", "prompt": "go", "answer": "hea"},
    ]
    with Model.load(coin) as model:
        report = model.sweep(
            cases,
            [Sampler(temp=0)],
            1,
            gold="answer",
            check='grep -q "$DIAL_GOLD" && test $DIAL_ID = a',
        )
        assert [each.passed for each in report.samples] == [True, False]
        assert not model.sweep(cases, [Sampler(temp=0)], 1, gold="answer", check="true").best


def test_a_tie_goes_to_the_earliest_and_no_answer_has_no_vote():
    assert majority([None, None, None, "b", "a", "a", "b"], "text") == (3, {"b": 2, "a": 2})
    assert majority([None], "text") == (0, {})


def test_a_batch_returns_the_first_sample_of_the_majority(coin):
    sampler = Sampler(temp=1, top_p=1)
    with Model.load(coin) as model:
        for answer in model.batch(
            [{"prompt": "go", "seed": 10 * n} for n in range(12)], sampler, vote=5
        ):
            samples = model.compare("go", [sampler], 5, answer.case.request.seed).results
            texts = [each.text for each in samples]
            assert answer.votes == {text: texts.count(text) for text in texts}
            assert answer.result.seed == samples[texts.index(max(texts, key=texts.count))].seed


def test_a_sweep_ranks_by_the_vote(coin):
    words = ["sweep", "-m", coin, "go", *PLAIN, "--temp", 1, "--expect", "heads", "--samples", 3000]
    (row,) = dial(*words, "--vote", 3, "--format", "json").json["rows"]
    assert (row["pass_at"]["1"], row["vote"]["rate"]) == pytest.approx((0.75, 27 / 32), abs=0.03)
    dial(*words, "--vote", 3, "--best-of", 2).fails(2, "--vote", "--best-of")
    dial(*words, "--vote", 3001).fails(2, "--samples")


def test_exit_code_3_is_a_pass_rate_that_is_too_low(coin):
    words = ["-m", coin, "--temp", 0, "--gold", "answer", "-q", "--fail-under"]
    table = "prompt,answer\na,heads\nb,tails\n"
    for command in (["batch", "-"], ["sweep", "--prompts", "-"]):
        assert dial(*command, *words, 0.5, stdin=table).code == 0
        dial(*command, *words, 0.6, stdin=table).fails(3, "50.0%")
    dial("batch", "-", *words, 0.9, stdin=table + ",heads\n").fails(1)


ECHO = "{{ messages[-1].content }}{{ messages[0].content }}"


@pytest.fixture
def obedient(model_with):
    """Its answer depends on the last letter of the system message."""
    return model_with(
        {b"a": {b"cat": 0.1, b"dog": 0.9}, b"b": {b"cat": 0.95, b"dog": 0.05}}, template=ECHO
    )


def test_the_command_has_one_model_in_memory_at_a_time(obedient, model_with, monkeypatch):
    alive, load = [], Engine.__init__

    def watched(self, *arguments):
        assert not any(each.weights.pointer for each in alive), "two models are in memory"
        load(self, *arguments)
        alive.append(self)

    monkeypatch.setattr(Engine, "__init__", watched)
    words = ["go", "--no-stdin", "-m", str(obedient), "-m", str(model_with({}, template=ECHO))]
    assert (app.run(["sweep", *words]), app.run(["compare", *words]), len(alive)) == (0, 0, 4)


def test_system_messages_and_models_are_axes(obedient, model_with):
    other = model_with({}, template=ECHO)
    axes = {"systems": ["a", "b"], "models": [str(obedient)]}
    with Model.load(other) as model:
        report = model.sweep("go", [Sampler(temp=0)], 2, 1, "cat", **axes).to_json()
        runs = model.compare("go", [Sampler(temp=0)], **axes).to_json()["runs"]
        assert list(model.generate("go"))[-1].result.model == str(other)
    grid = [(str(each), system) for each in (other, obedient) for system in (0, 1)]
    assert (
        [(row["model"], row["system"]) for row in report["rows"]]
        == [(r["model"], r["system"]) for r in runs]
        == grid
    )
    assert (report["best_row"], report["rival_rows"], [run["text"] for run in runs]) == (
        3,
        [],
        ["", "", "dog", "cat"],
    )
    words = ["-m", other, "-m", obedient, "--system", "a", "--system", "b", "--temp", 0]
    assert timeless(
        dial(
            "sweep",
            "go",
            *words,
            "--samples",
            2,
            "--seed",
            1,
            "--expect",
            "cat",
            "--format",
            "json",
        ).json
    ) == timeless(report)
    assert "model-0 · system 2 · T 0" in dial("compare", "go", *words).stdout


@pytest.fixture
def quiz(obedient, tmp_path):
    (tmp_path / "quiz.csv").write_text(
        "prompt,answer\n" + "".join(f"<q{n}>,{'cat' if n % 20 else 'dog'}\n" for n in range(60))
    )
    axes = ["--system", "a", "--system", "b", "--temp", "0,2,9"]
    return [
        "sweep",
        "--prompts",
        tmp_path / "quiz.csv",
        "--gold",
        "answer",
        "-m",
        obedient,
        *axes,
        *PLAIN,
    ]


def test_a_race_gives_the_same_verdict_for_less(quiz):
    full, raced = (dial(*quiz, *extra, "--format", "json").json for extra in ([], ["--race"]))
    assert (
        (raced["best_row"], raced["rival_rows"])
        == (full["best_row"], full["rival_rows"])
        == (3, [])
    )
    assert len(raced["runs"]) < 0.65 * len(full["runs"])
    assert [row["dropped"] for row in raced["rows"]][:4] == [True, True, True, False]
    assert min(row["samples"] for row in raced["rows"]) <= 16 * 16


def test_the_report_has_a_heat_map_failures_and_confusions(quiz):
    screen = Terminal(*quiz, size=(80, 70))
    assert screen.finish() == 0
    assert re.search(r"passed +T 0 +T 2 +T 9\nsystem 1 .*\nsystem 2 +██ +95%", screen.text)
    assert re.search(r"1: <q0> +0/1 +dog +cat", screen.text)
    assert re.search(r"mistaken for +times\ndog +cat +3\n", screen.text)


def test_rows_as_csv_and_markdown_and_every_sample_as_a_page(quiz, tmp_path):
    done = dial(*quiz, "--samples", 2, "--format", "csv", "--export", tmp_path / "page.html")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [
        (row["system"], row["temp"], row["rate"]) for row in rows if row["verdict"] == "best"
    ] == [("b", "0.0", "0.95")]
    page = (tmp_path / "page.html").read_text()
    assert (
        page.count(">cat</td>") + page.count(">dog</td>") >= 720,
        "<svg" in page,
        "<q0>" in page,
    ) == (True, True, False)
    lines = dial(*quiz, "--samples", 2, "--format", "markdown").stdout.splitlines()
    assert (len(lines), len({line.count("|") for line in lines})) == (8, 1)


@pytest.mark.parametrize(("name", "extra"), [("runs.jsonl", []), ("runs.csv", ["--race"])])
def test_a_killed_sweep_goes_on(model_with, tmp_path, name, extra):
    either = {b" la": 0.6, b" di": 0.4}
    model = model_with(dict.fromkeys([b"\n", b" la", b" di"], either), template=tiny.CHATML)
    words = [
        "sweep",
        "-m",
        model,
        "go",
        "--temp",
        "0.5,0.6,5",
        "--expect",
        "^ la la",
        "--samples",
        300,
        "-n",
        12,
        "--format",
        "json",
        *extra,
    ]
    output = tmp_path / name
    with start(*words, "--seed", 4, "-o", output) as process:
        wait_until(lambda: output.exists() and output.stat().st_size > 2000)
        process.send_signal(signal.SIGKILL)
    kept = output.read_bytes().rpartition(b"\n")[0]
    resumed = dial(*words, "-o", output, "--resume").json
    assert resumed["reused"] >= len(kept.splitlines()) - 1
    assert timeless(resumed) | {"reused": 0} == timeless(dial(*words, "--seed", 4).json)
    assert output.read_bytes().startswith(kept)
    assert (
        len(kept.splitlines())
        < len(resumed["runs"])
        == len(output.read_text().splitlines()) - len(extra)
    )
