"""What a sweep measured is what it reports, and what its preset and its command then run."""

import csv
import io
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

import tiny
from dial import Constraint, InputError, Model, Preset, Sampler
from dial_cli import views
from dial_cli.terminal import screen
from dial_cli.views import sweep_rows
from harness import dial, shell, start

pytestmark = pytest.mark.usefixtures("own_home")


@pytest.fixture
def worker(model_with):
    """It says 4 in three ways, which pool to 60%, and 5 in one."""
    said = {b"So 4": 0.2, b"It is 4": 0.2, b"I get 4": 0.2, b"It is 5": 0.4}
    return model_with({b"\n": said}, template=tiny.CHATML)


def test_a_preset_votes_as_its_sweep_did_on_cases_with_no_gold(worker):
    Path("q.csv").write_text("prompt,answer\n" + "go,4\n" * 40)
    words = ["--prompts", "q.csv", "-m", worker, "--temp", 1, "--top-p", 1, "--seed", 1]
    words += ["--gold", "answer", "--vote", 9, "--samples", 9, "--save-preset", "p"]
    measured = dial("sweep", *words, "--format", "json").json["rows"][0]["vote"]["rate"]
    shipped = dial("batch", "-", "--preset", "p", "--seed", 1, stdin="go\n" * 40).lines
    assert sum("4" in each["text"] for each in shipped) / 40 == measured
    assert {key for each in shipped for key in each["votes"]} == {"4", "5"}
    graded = dial("batch", "q.csv", *words[2:-4]).lines
    assert [each["votes"] for each in graded] == [each["votes"] for each in shipped]


def test_golds_of_both_kinds_do_not_tell_a_vote_what_to_count(worker):
    cases = [{"prompt": "go", "seed": 1, "answer": gold} for gold in (4, "four")]
    with Model.load(worker) as model:
        one, other = model.batch(cases, Sampler(temp=1, top_p=1), gold="answer", vote=9)
    assert (one.votes.keys(), one.votes) == ({"4", "5"}, other.votes)


def test_batch_and_sweep_give_one_verdict_on_an_incomplete_answer(random_path):
    words = ["-m", random_path, "--regex", "yes[ab]{50}", "--extract", "yes", "--gold", "answer"]
    words += ["-n", 6, "--temp", 0]
    case = '{"prompt": "go", "answer": "yes"}'
    swept = dial("sweep", "--prompts", "-", *words, "--format", "json", stdin=case).json
    assert dial("batch", "-", *words, stdin=case).lines[0]["passed"] is False
    assert swept["runs"][0]["passed"] is False


def test_a_batch_takes_the_judges_of_a_sweep(coin):
    words, lines = ["batch", "-", "-m", coin, "--temp", 0], '{"prompt": "a"}\n{"prompt": "b"}'

    def passed(*judges, stdin=lines):
        return [each.get("passed") for each in dial(*words, *judges, stdin=stdin).lines]

    assert passed("--expect", "^h") == [True, True]
    assert passed("--check", "sleep 0.1; test $DIAL_ID = 2") == [False, True]
    assert passed(stdin=lines + '\n{"prompt": "c", "expect": "tails"}') == [None, None, False]
    dial(*words, "--expect", "t", "--fail-under", 0.5, "-q", stdin=lines).fails(3, "0.0%")
    dial(*words, "--fail-under", 0.5, stdin=lines).fails(2, "needs a judge")
    assert dial(*words, "--check", "true", "-o", "r.csv", stdin=lines).code == 0
    assert [row["passed"] for row in csv.DictReader(Path("r.csv").read_text().split())] == [
        "true",
        "true",
    ]


def test_a_slow_producer_gets_each_checked_answer_at_once(coin):
    with start("batch", "-", "-m", coin, "--check", "sleep 0.1", stdin=subprocess.PIPE) as process:
        for number in (1, 2):
            process.stdin.write(b"go\n")
            process.stdin.flush()
            answer = json.loads(process.stdout.readline())
            assert (answer["id"], answer["passed"]) == (number, True)


def test_a_judge_of_two_parameters_gets_the_case(coin):
    cases = [{"prompt": "go", "side": side} for side in ("heads", "tails")]
    with Model.load(coin) as model:
        report = model.sweep(cases, [Sampler(temp=0)], 1, judge=lambda t, case: t == case["side"])
        answers = model.batch(cases, Sampler(temp=0), judge=lambda t, side="tails": t != side)
        assert [each.passed for each in report.samples] == [True, False]
        assert [each.passed for each in answers] == [True, True]


def interrupted(model, after, **options):
    seen = []

    def leave(progress):
        seen.append(progress)
        if progress.done == after:
            raise KeyboardInterrupt

    cases = [{"prompt": f"q{n}", "expect": "heads" if n < 6 else "edge"} for n in range(40)]
    with pytest.raises(KeyboardInterrupt):
        model.sweep(cases, [Sampler(temp=0)], 1, 1, progress=leave, **options)
    return seen[-1].report()


def test_an_interrupted_sweep_compares_rows_on_shared_cases_and_names_no_best(coin, model_saying):
    with Model.load(coin) as model:
        report = interrupted(model, after=40 + 6, models=[model_saying("heads")])
        with pytest.raises(InputError, match="not finished"):
            model.preset(report)
    found = report.to_json()
    assert (found["finished"], found["best"], found["best_row"]) == (False, None, None)
    first, second = found["rows"]
    assert (len(found["runs"]), first["samples"], second["samples"]) == (46, 6, 6)
    assert first["passed"] == second["passed"]
    console = screen.recorder(100)
    console.print(views.sweep_view(report, 100))
    for shown in (console.export_text(), views.sweep_page(report, "", None)):
        assert ("Partial results" in shown, "6 of 40 prompts" in shown) == (True, True)
        assert "Best:" not in shown
    for table in (sweep_rows.as_csv(report), sweep_rows.as_markdown(report)):
        assert table.count("partial") == 2


def test_ctrl_c_saves_no_preset_and_its_page_says_partial(endless):
    words = ["-m", endless, "go", "--samples", 50_000, "-n", 30, "--expect", "la"]
    words += ["--format", "jsonl", "--export", "r.html", "--save-preset", "p.toml"]
    with start("sweep", *words) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        summary = json.loads(process.stdout.read().splitlines()[-1])
    assert (summary["finished"], summary["best"], Path("p.toml").exists()) == (False, None, False)
    assert "Partial results" in Path("r.html").read_text()


def test_the_gate_tests_the_figure_that_is_printed(coin):
    words = ["-m", coin, "go", "--temp", 1, "--top-p", 1, "--seed", 1, "--expect", "heads"]
    done = dial("sweep", *words, "--best-of", 8, "--fail-under", 0.9)
    assert ("passed 100% within 8 tries" in done.stdout, done.code) == (True, 0)
    assert dial("sweep", *words, "--fail-under", 0.9).code == 3


def test_the_command_keeps_what_only_a_preset_can_say(model_with):
    model = model_with({b"!": {b"a": 0.9, b"b": 0.1}})
    sampler = Sampler(temp=0, top_k=5, bias=[[ord("a"), -5.0]])
    Preset(sampler, model=str(model), chat_template="{{ messages[0].content }}!", think=True).save(
        "p"
    )
    done = dial("sweep", "go", "--preset", "p", "--top-k", 0, "--no-think", "--check", "grep b")
    *_, note, command = done.stdout.splitlines()
    result = shell(f"{command} --format json").json
    assert (result["text"], result["settings"]["top_k"]) == ("b", 0)
    assert ("--no-think" in command, note) == (
        True,
        "To use it: (it leaves out the sweep's --check)",
    )


def test_the_command_for_cases_keeps_their_judges(coin):
    Path("q.txt").write_text("a\nb\n")
    words = ["--prompts", "q.txt", "-m", coin, "--temp", 0, "--check", "test $DIAL_ID = 1"]
    command = dial("sweep", *words).stdout.splitlines()[-1]
    assert [each["passed"] for each in shell(command).lines] == [True, False]


def test_an_empty_schema_and_a_context_are_kept_or_named(model_saying):
    words = ["-m", model_saying("12"), "--schema", "{}", "--ctx", 99, "--save-preset", "p"]
    assert dial("generate", "go", *words).code == 0
    assert Preset.load("p").options["constraint"] == Constraint.schema({})
    exported = dial("presets", "export", "p", "--to", "llama.cpp").stdout
    assert ("--ctx-size 99" in exported, "--json-schema '{}'" in exported) == (True, True)
    done = dial("presets", "export", "p", "--to", "openai")
    assert ("response_format" in done.json, "ctx" in done.stderr) == (True, True)


@pytest.mark.parametrize("command", ["sweep", "sweep --format jsonl", "compare", "generate"])
def test_an_export_is_written_although_the_reader_has_left(coin, command):
    shell(f"dial {command} go -m {coin} --export r.html | true")
    assert "<html" in Path("r.html").read_text()


def test_two_options_cannot_write_one_file():
    dial("sweep", "go", "-o", "x.html", "--export", "./x.html").fails(2, "-o", "--export")
    dial("chat", "--save", "x.toml", "--save-preset", "x.toml").fails(2, "--save-preset")


def test_the_advice_for_a_field_that_is_data_can_be_followed(coin):
    words, case = ["sweep", "--prompts", "-", "-m", coin], '{"prompt": "a", "prediction": "x"}'
    dial(*words, stdin=case).fails(2, "--keep prediction")
    report = dial(*words, "--keep", "prediction", "--format", "json", stdin=case).json
    assert report["runs"][0]["prediction"] == "x"


def test_tables_for_people_count_a_greedy_mistake_once(coin):
    words = ["sweep", "--prompts", "-", "-m", coin, "--temp", 0, "--gold", "answer"]
    table = "prompt,answer\na,heads\nb,heads\nc,tails\n"
    shown = dial(*words, stdin=table).stdout
    assert re.search(r"3 samples.*3: c +0/1 .*tails +heads +1\n", shown, re.DOTALL)
    (row,) = csv.DictReader(io.StringIO(dial(*words, "--format", "csv", stdin=table).stdout))
    assert (row["samples"], row["passed"]) == ("48", "32")


def test_a_check_that_compares_with_no_gold_is_refused():
    dial("batch", "-", "--check", 'grep "$DIAL_GOLD"', stdin="go").fails(2, "DIAL_GOLD", "--gold")


def test_a_preset_names_the_template_that_it_does_not_hold(coin):
    words = [
        "go",
        "-m",
        coin,
        "--template",
        "Say  {text}",
        "--expect",
        "s",
        "--save-preset",
        "p.toml",
    ]
    assert "--template 'Say  {text}'" in dial("sweep", *words).stderr
    assert "--template 'Say  {text}'" in Path("p.toml").read_text()
