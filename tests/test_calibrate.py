"""`dial calibrate`, and a calibrated preset in each command."""

import csv
import json
import re
import tomllib
from pathlib import Path

import openpyxl
import pytest

from dial import InputError, Model, Preset, Sampler
from harness import Terminal, dial

pytestmark = pytest.mark.usefixtures("own_home")

LAST_MESSAGE = "{{ messages[-1].content }}"
# The last letter of a ticket decides the odds. The model leans to "cards", so it gets "l" wrong.
ODDS = {
    b"c": {b"cards": 0.99, b"loans": 0.01},
    b"l": {b"cards": 0.6, b"loans": 0.4},
    b"x": {b"cards": 0.9, b"loans": 0.1},
    b"?": {b"cards": 0.0099, b"loans": 0.0001, b"pardon": 0.99},
}
TASK = ["--template", "Ticket: {text}", "--gold", "intent", "--choice-from", "intent"]


def ticket(number):
    """Two in five are about cards, two about loans, and one could be either."""
    letter = "clclx"[number % 5]
    is_cards = letter == "c" or (letter == "x" and number % 2)
    return {"text": f"{number} {letter}", "intent": "cards" if is_cards else "loans"}


def write_table(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


@pytest.fixture
def clerk(model_with):
    return model_with(ODDS, template=LAST_MESSAGE)


@pytest.fixture
def labelled(own_home):
    return write_table("labelled.csv", [ticket(number) for number in range(150)])


@pytest.fixture
def desk(clerk, labelled):
    """The report. The preset is in desk.toml."""
    words = [*TASK, "-m", clerk, "--save-preset", "desk.toml", "--format", "json"]
    return dial("calibrate", labelled, *words).json


def generate(text, *options):
    return dial("generate", "--preset", "desk.toml", text, *options)


def test_the_report_shows_what_the_fit_mends(desk):
    assert desk["cases"] == 150
    assert desk["before"]["accuracy"] == pytest.approx(0.5)
    assert desk["before"]["claimed"] == pytest.approx(0.816, abs=0.01)
    assert desk["after"]["accuracy"] > 0.85
    assert desk["after"]["calibration_error"] < desk["before"]["calibration_error"] / 2
    assert desk["auroc"] > 0.9
    assert sum(each["cases"] for each in desk["bins"]) == 150
    assert 0.8 <= desk["coverage"] < 1
    assert desk["unflagged_error"] <= 0.1


def test_the_four_commands_of_the_loop(clerk, labelled):
    system = ["--system", "Answer with one of: {labels}."]
    first = [*TASK, *system, "--shots", "4,12", "--temp", 0, "--save-preset", "desk", "-m", clerk]
    assert len(dial("sweep", "--prompts", labelled, *first, "--format", "json").json["rows"]) == 2
    second = ["--gold", "intent", "--preset", "desk", "--max-error", 0.1, "--save-preset", "desk"]
    report = dial("calibrate", labelled, *second, "--format", "json").json
    assert (report["cases"], report["rows_tried"]) == (146, 2)

    write_table("new.csv", [{"text": text} for text in ("new l", "new x")])
    done = dial("batch", "new.csv", "--preset", "desk", "--column", "intent", "-o", "out.csv")
    assert "1 of 2 answers flagged" in done.stderr
    sure, unsure = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (sure["text"], sure["intent"], sure["runner_up"]) == ("new l", "loans", "cards")
    assert (sure["review"], unsure["review"]) == ("false", "true")
    assert float(unsure["confidence"]) < 0.8 < float(sure["confidence"])

    done = dial("generate", "--preset", "desk", "My loan, l")
    assert (done.code, done.stdout, done.stderr) == (0, "loans\n", "")
    done = dial("generate", "--preset", "desk", "Who knows, x").fails(3, "check this answer")
    assert done.stdout in ("cards\n", "loans\n")


def test_other_cases_do_not_share_the_risk_with_a_sweep(clerk, labelled):
    words = [*TASK, "--temp", "0,1", "--samples", 1, "--shots", 0, "-m", clerk]
    assert dial("sweep", "--prompts", labelled, *words, "--save-preset", "p").code == 0
    others = write_table("others.csv", [ticket(number) for number in range(200, 250)])
    options = ["--gold", "intent", "--preset", "p", "--format", "json"]
    assert dial("calibrate", others, *options).json["rows_tried"] == 1
    assert dial("calibrate", labelled, *options).json["rows_tried"] == 2


def test_a_result_has_both_likelihood_and_confidence(desk):
    result = generate("l", "--format", "json").json
    assert (result["text"], result["runner_up"], result["review"]) == ("loans", "cards", False)
    assert result["likelihood"] == pytest.approx(0.4, abs=0.01)
    assert result["confidence"] >= desk["threshold"]
    *tokens, end = generate("l", "--format", "jsonl").lines
    assert "".join(each["text"] for each in tokens) == end["text"] == "loans"
    plain = generate("l", "--uncalibrated", "--format", "json").json
    assert (plain["text"], "confidence" in plain) == ("cards", False)


def test_a_prompt_that_draws_no_label_is_flagged_however_sure_it_seems(desk):
    done = generate("What?", "--format", "json").fails(3, "unlike the cases")
    assert done.lines[0]["confidence"] >= desk["threshold"]


def test_a_terminal_shows_the_confidence(desk):
    terminal = Terminal("generate", "--preset", "desk.toml", "l").see("loans", "can go unchecked")
    assert terminal.finish() == 0


@pytest.mark.parametrize(
    "change",
    [["--temp", 0.5], ["--system", "Hi"], ["-n", 9], ["--template", "T: {text}"], ["--ctx", 99]],
)
def test_a_change_is_refused_by_name(desk, change):
    generate("c", *change).fails(2, f"change to {change[0]}.", "--uncalibrated")
    dial("batch", "-", "--preset", "desk.toml", *change, stdin="c\n").fails(2, change[0])
    assert generate("c", *change, "--uncalibrated").code == 0


def test_the_seed_and_an_unchanged_value_void_nothing(desk):
    assert generate("c", "--seed", 5, "--temp", 0, "--threads", 1).code == 0


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("Ticket: ", "Note: ", "--template"),
        ("threshold = 0.", "threshold = 0.0", "its own figures"),
        ('"loans",\n', '"loans",\n"other",\n', "--choice"),
        ("digests]", "digest]", "damaged"),
    ],
)
def test_an_edit_by_hand_is_refused_by_name(desk, old, new, named):
    path = Path("desk.toml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    generate("c").fails(2, named)


def test_another_file_under_the_models_name_voids_it(desk, clerk, model_with):
    moved = clerk.rename("moved.gguf")
    assert generate("c", "-m", moved).code == 0
    model_with(ODDS | {b"c": {b"cards": 1}}, template=LAST_MESSAGE).rename(clerk)
    generate("c").fails(2, "the model's file")


def test_a_case_that_changes_the_request_is_refused_alone(desk):
    lines = [
        {"prompt": "c", "temp": 1},
        {"messages": [{"role": "user", "content": "l"}], "temp": 0},
    ]
    stdin = "\n".join(map(json.dumps, lines))
    changed, same = dial("batch", "-", "--preset", "desk.toml", stdin=stdin).lines
    assert "change to --temp" in changed["error"]
    assert (same["text"], same["review"]) == ("loans", False)


def test_other_commands_leave_it_out_and_say_so(desk):
    done = dial("compare", "l", "--preset", "desk.toml", "--format", "json")
    assert "calibration applies only" in done.stderr
    assert done.json["runs"][0]["text"] == "cards"
    assert "calibration" in dial("presets", "export", "desk.toml", "--to", "openai").stderr
    swept = ["--prompts", "labelled.csv", "--gold", "intent", "--samples", 1]
    assert dial("sweep", *swept, "--preset", "desk.toml", "--save-preset", "b.toml").code == 0
    assert "calibration" not in tomllib.loads(Path("b.toml").read_text())


def test_a_batch_sums_up_what_is_flagged(desk):
    done = dial("batch", "labelled.csv", "--preset", "desk.toml", "--gold", "intent")
    assert "30 of 150 answers flagged" in done.stderr
    assert "0 of 120 unflagged answers failed" in done.stderr
    assert "far from" not in done.stderr
    assert "far from" in dial("batch", "-", "--preset", "desk.toml", stdin="x\n" * 30).stderr


def test_a_workbook_tints_the_flagged_rows_and_says_why(desk):
    assert dial("batch", "-", "--preset", "desk.toml", "-o", "o.xlsx", stdin="l\nx\n?\n").code == 0
    sheet = openpyxl.load_workbook("o.xlsx").active
    header, *rows = sheet.iter_rows()
    assert [row[0].fill.fill_type for row in rows] == [None, "solid", "solid"]
    assert [str(row[-1].value)[:6] for row in rows] == ["None", "confid", "unlike"]
    seed = next(cell for cell in header if cell.value == "seed")
    assert any(
        each.hidden and each.min <= seed.column <= each.max
        for each in sheet.column_dimensions.values()
    )


def test_a_resumed_batch_refuses_a_new_calibration(desk, labelled):
    batch = ["batch", labelled, "--preset", "desk.toml", "-o", "out.jsonl", "--resume"]
    assert dial(*batch).code == dial(*batch).code == 0
    again = ["--gold", "intent", "--preset", "desk.toml", "--save-preset", "desk.toml"]
    assert dial("calibrate", labelled, *again, "--max-error", 0.3).code == 0
    dial(*batch).fails(2, "calibration")


def test_it_reuses_a_sweeps_runs(clerk, labelled):
    words = [*TASK, "-m", clerk, "-o", "runs.jsonl", "--resume", "--format", "json"]
    assert dial("sweep", "--prompts", labelled, *words, "--temp", "0,1", "--samples", 1).code == 0
    assert dial("calibrate", labelled, *words).json["reused"] == 150


@pytest.mark.parametrize("width", [50, 100])
def test_the_screen_has_a_verdict_and_two_plots(clerk, labelled, width):
    terminal = Terminal("calibrate", labelled, *TASK, "-m", clerk, size=(width, 70))
    assert terminal.finish() == 0
    text = " ".join(terminal.text.split())
    assert re.match(r"8\d% of answers can go unchecked, and at most 10% of those will be", text)
    assert all(part in text for part in ("what it claimed", "kept unchecked", "◆ the threshold"))


def test_the_page_has_the_plots_and_keeps_text_as_text(clerk, labelled):
    Path(labelled).rename("<b>.csv")
    assert dial("calibrate", "<b>.csv", *TASK, "-m", clerk, "--export", "c.html").code == 0
    page = Path("c.html").read_text()
    assert re.search("<h1>8.% of answers can go unchecked", page)
    assert page.count("<figure>") == 2
    assert "<b>" not in page


def test_too_few_cases_flag_everything_and_say_what_would_help(clerk):
    few = write_table("few.csv", [ticket(number) for number in range(25)])
    done = dial("calibrate", few, *TASK, "-m", clerk, "--save-preset", "desk.toml")
    assert done.stdout.startswith("Every answer needs checking")
    assert re.search(r"about \d+ more cases", " ".join(done.stdout.split()))
    generate("c").fails(3, "flags every answer")


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (range(40), ["--template", "{text}"], "needs a judge"),
        (range(10), TASK, "too few cases"),
        (range(0, 200, 5), TASK, "one label"),
        (range(0, 200, 5), [*TASK[:4], "--choice", "cards", "--choice", "loans"], "one label"),
        (range(40), [*TASK, "--shots", 40], "can be spared"),
        (range(40), [*TASK, "--examples", "cases.csv"], "leaves none to judge"),
        (range(40), [*TASK[:4], "--choice-from", "topic"], "topic"),
        (range(40), [*TASK[:2], "--gold", "topic"], "topic is no field"),
        (range(40), [*TASK, "--temp", "0,1"], "one setting"),
        (range(40), [*TASK, "--vote", 5], "unanimous"),
        (range(40), [*TASK, "--max-error", 10], "Did you mean 0.1?"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_looked_for(rows, options, cause):
    cases = write_table("cases.csv", [ticket(number) for number in rows])
    dial("calibrate", cases, *options, "-m", "missing.gguf").fails(2, cause)


@pytest.fixture
def adder(model_with):
    """It is sure and right after "e", and unsure and wrong after "h". After "t" it never ends."""
    table = {b"e": {b"4": 0.98, b"5": 0.02}, b"h": {b"4": 0.3, b"5": 0.4, b"6": 0.3}}
    return model_with(table | {b"t": {b"t": 1.0}}, template=LAST_MESSAGE)


SUMS = [{"prompt": f"{n} {'eh'[n % 2]}", "answer": 4} for n in range(160)]


def test_free_text_is_calibrated_by_its_whole_probability(adder):
    words = ["--gold", "answer", "-m", adder, "--save-preset", "desk.toml", "--format", "json"]
    report = dial("calibrate", write_table("sums.csv", SUMS), *words).json
    assert (report["coverage"], report["auroc"], report["fitted_temp"]) == (0.5, 1, None)
    done = dial("batch", "-", "--preset", "desk.toml", stdin="e\nh\nt\n")
    assert [each["review"] for each in done.lines] == [False, True, True]
    assert [each["likelihood"] for each in done.lines] == pytest.approx([0.98, 0.4, 1], abs=0.01)
    assert generate("e", "--format", "json").json["confidence"] == done.lines[0]["confidence"]


def test_a_vote_is_calibrated_by_its_majority_and_generate_takes_it_too(adder):
    words = ["--gold", "answer", "--vote", 9, "--temp", 1, "--top-p", 1, "--seed", 1, "-m", adder]
    assert (
        dial("calibrate", write_table("s.csv", SUMS), *words, "--save-preset", "desk.toml").code
        == 0
    )
    (voted,) = dial("batch", "-", "--preset", "desk.toml", "--seed", 1, stdin="h\n").lines
    assert voted["likelihood"] == max(voted["votes"].values()) / 9
    (sure,) = generate("e", "--seed", 1, "--format", "json").lines
    (unsure,) = generate("h", "--seed", 1, "--format", "json").fails(3).lines
    assert (sure["review"], round(unsure["likelihood"] * 9, 6) % 1) == (False, 0)


def test_python_has_the_whole_loop(clerk):
    cases = (ticket(number) for number in range(150))
    task = {"template": "Ticket: {text}", "gold": "intent", "choice_from": "intent", "shots": 2}
    with Model.load(clerk) as model:
        report = model.calibrate(cases, **task)
        assert report.to_json()["cases"] == 148
        model.preset(report).save("desk.toml")
        preset = Preset.load("desk.toml")
        *_, last = model.generate("l", preset.sampler, **preset.options)
        assert (last.text, last.result.review) == ("loans", False)
        answers = model.batch(["c", "x"], preset.sampler, **preset.options)
        assert [each.result.review for each in answers] == [False, True]
        with pytest.raises(InputError, match="change to `temp`"):
            model.generate("l", Sampler(temp=1), **preset.options)
        *_, last = model.generate("l", preset.sampler, uncalibrated=True, **preset.options)
        assert (last.text, last.result.confidence) == ("cards", None)
    assert generate("l").stdout == "loans\n"
