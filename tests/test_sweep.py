"""`compare` and `sweep`."""

import json
import signal
import xml.dom.minidom

import psutil
import pytest

import tiny
from dial import Model, Sampler
from dial.studies import measures
from harness import dial, shell, start, wait_until

PLAIN = ["--top-p", 1, "--seed", 1]


def sweep(model, *options, **more):
    return dial("sweep", "-m", model, *PLAIN, *options, **more)


def test_compare_runs_come_in_order_with_samples_innermost(coin):
    options = ["--temp", "0,1", "--top-k", 1, "--top-k", 2, "--samples", 2, "--seed", 5]
    runs = dial("compare", "-m", coin, "go", *options, "--format", "json").json["runs"]
    order = [(run["settings"]["temp"], run["settings"]["top_k"], run["seed"]) for run in runs]
    assert order == [(t, k, seed) for t in (0, 1) for k in (1, 2) for seed in (5, 6)]


def test_compare_with_no_options_pipes_labelled_blocks(coin):
    done = dial("compare", "-m", coin, "go")
    assert done.stdout.startswith("== T 0 · top-p 0.9 · seed ")
    assert (done.stdout.count("==\n"), done.stderr) == (5, "")


def test_ten_thousand_samples_follow_the_odds(coin):
    report = sweep(
        coin, "go", "--temp", 1, "--samples", 10_000, "--expect", "^h", "--format", "json"
    )
    (row,) = report.json["rows"]
    assert (row["samples"], row["distinct"], len(report.json["runs"])) == (10_000, 2, 10_000)
    assert row["passed"] == pytest.approx(7500, abs=150)
    assert row["surprise"] == pytest.approx(0.811 / 2, abs=0.02)  # the end token is no surprise


def test_the_best_setting_depends_on_how_many_tries_count(coin):
    options = ["go", "--temp", "0,0.5,3", "--samples", 64, "--format", "json"]
    heads = sweep(coin, *options, "--expect", "heads").json
    assert (heads["best"]["temp"], heads["rows"][0]["interval"]) == (0, None)
    assert sweep(coin, *options, "--expect", "tails").json["best"]["temp"] == 3
    assert sweep(coin, *options, "--expect", "tails", "--best-of", 64).json["best"]["temp"] == 0.5


def test_the_command_to_paste_works(coin):
    text = sweep(coin, "it's $(go)", "--temp", "1,0", "--expect", "s", "--stop", "ds\\n").stdout
    assert "Best: T 0," in text
    assert "cannot tell it apart" in text
    assert shell(text.splitlines()[-1]).stdout == "heads\n"


def test_no_winner_is_named_without_a_judge_or_a_pass(coin):
    assert "Nothing passed" in sweep(coin, "go", "--expect", "edge").stdout
    report = sweep(coin, "go", "--format", "json").json
    assert (report["best"], report["rows"][0]["passed"]) == (None, None)


def test_loops_and_the_tail_are_found(model_with):
    rare = {b"w%d" % n: 0.0005 for n in range(100)}
    model = model_with({b"o": {b"a": 0.95, **rare}, b"a": {b"o": 0.95, **rare}})
    done = sweep(model, "go", "--temp", "0,3.0", "-n", 12)
    assert "Loops last appear at T 0." in done.stdout
    assert "The tail begins at T 3," in done.stdout
    assert "cut short" in done.stderr


def test_a_check_gets_each_distinct_text_once_on_stdin(model_with, tmp_path):
    model = model_with({b"o": {b"$(touch pwned)": 0.5, b"fine": 0.5}})
    check = "tee -a seen | grep -q fine"
    report = sweep(model, "go", "--check", check, "--format", "json", cwd=tmp_path).json
    assert all(run["passed"] == (run["text"] == "fine") for run in report["runs"])
    assert len((tmp_path / "seen").read_text()) == len("$(touch pwned)fine")
    assert not (tmp_path / "pwned").exists()


def test_a_slow_check_fails_and_one_that_cannot_run_is_an_error(coin):
    slow = sweep(coin, "go", "--check", "sleep 600; true", "--check-timeout", 0.1)
    assert "timed out on 2 texts" in slow.stdout
    sweep(coin, "go", "--check", "no-such-judge").fails(2, "no-such-judge", "not found")
    sweep(coin, "go", "--check", "if then").fails(2, "cannot run")
    assert "Nothing passed" in sweep(coin, "go", "--check", "sh").stdout


def test_decoding_goes_on_while_a_check_runs(endless, tmp_path):
    """The check cannot end until the last sample has been written."""
    gate, judged = tmp_path / "gate", []

    def count(text):
        judged.append(text)
        if len(judged) == 200:
            gate.touch()
        return True

    with Model.load(endless) as model:
        check = f"until [ -e {gate} ]; do sleep 0.01; done"
        report = model.sweep("go", [Sampler()], 200, 1, judge=count, check=check, max_tokens=6)
    assert (report.timeouts, report.rows[0].passes.count) == (0, 200)


def test_ctrl_c_kills_a_slow_check_and_fails_no_sample_for_it(coin, tmp_path):
    check = f"echo $$ > {tmp_path}/pid; exec sleep 600"
    with start(
        "sweep", "-m", coin, "go", "--check", check, "--check-timeout", 600, "--format", "json"
    ) as process:
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        process.send_signal(signal.SIGINT)
        assert json.loads(process.stdout.read())["runs"] == []
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_rivals_are_the_settings_that_may_be_as_good(coin):
    options = ["go", "--temp", "0.9,1,9", "--samples", 400, "--expect", "heads", "--format", "json"]
    report = sweep(coin, *options).json
    assert report["best"]["temp"] == 0.9
    assert [each["temp"] for each in report["rivals"]] == [1]


def test_a_set_of_prompts_is_pooled_and_the_hardest_are_listed(coin):
    cases = [{"id": "easy", "prompt": "a", "expect": "s"}, {"prompt": "b", "expect": "tails"}]
    options = ["--prompts", "-", "--temp", "0,1", "--format", "json"]
    report = sweep(coin, *options, stdin="\n".join(map(json.dumps, cases))).json
    assert (report["rows"][0]["samples"], report["rows"][0]["passed"]) == (32, 16)
    assert [each["id"] for each in report["hardest"]] == [2]
    assert len({run["seed"] for run in report["runs"]}) == 32
    sweep(coin, *options, stdin='{"prompt": "a"}\n{"prompt": 3}').fails(2, "line 2")
    sweep(coin, *options, stdin=f'{json.dumps(cases[0])}\n{{"prompt": "b"}}').fails(2, "expect")


def test_the_hardest_prompt_comes_first(coin):
    cases = [
        {"id": each, "prompt": "go", "expect": each} for each in ("heads", "edge", "s", "tails")
    ]
    with Model.load(coin) as model:
        report = model.sweep(cases, [Sampler(temp=1, top_p=1)], 64, 1).to_json()
    assert [each["id"] for each in report["hardest"]] == ["edge", "tails", "heads"]


def test_ctrl_c_prints_what_was_finished(endless):
    options = ["-m", endless, "go", "--samples", 50_000, "-n", 30, "--format", "jsonl"]
    with start("sweep", *options) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        summary = json.loads(process.stdout.read().splitlines()[-1])
    assert process.returncode == 130
    assert 0 < sum(row["samples"] for row in summary["rows"]) < 350_000


@pytest.mark.parametrize("command", ["compare", "sweep"])
@pytest.mark.parametrize("kind", ["html", "svg"])
def test_an_export_stands_alone_and_keeps_text_as_text(model_with, tmp_path, command, kind):
    model = model_with({b"\n": {b"<script>\x01": 1}}, template=tiny.CHATML)
    path = tmp_path / f"view.{kind}"
    assert dial(command, "-m", model, "<b>go", "--export", path).code == 0
    page = path.read_text()
    assert "&lt;script&gt;" in page
    assert not any(part in page for part in ("<script", "<b>", "https:", "@font-face"))
    assert kind == "html" or xml.dom.minidom.parseString(page).documentElement.tagName == "svg"


def test_the_measures():
    assert measures.loops([9, 1, 2, 1, 2, 1, 2])
    assert not measures.loops([1, 2, 1, 2, 1, 2, 9])
    assert not measures.loops([7, 7, 7, 7, 7])
    assert measures.pass_at(2, passes=1, samples=4) == 0.5
    assert measures.interval(8, 10) == pytest.approx((0.490, 0.943), abs=1e-3)
