import json
import shutil
import signal
import subprocess

import pytest

from harness import ROOT, dial, shell, start, timeless, wait_until


def batch(model, lines, *options, **more):
    text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    return dial("batch", "-", "-m", model, "--seed", 1, "-n", 8, *options, stdin=text, **more)


def test_answers_come_in_input_order_whenever_they_finish(endless):
    lines = [{"prompt": "x" * n, "max_tokens": 100 - n} for n in range(1, 90)]
    records = batch(endless, lines).lines
    assert [(each["id"], each["tokens"]) for each in records] == [
        (n, 100 - n) for n in range(1, 90)
    ]


def test_blank_lines_are_skipped_and_ids_are_line_numbers(coin):
    assert [each["id"] for each in batch(coin, ["", "a", "  ", "{b}"]).lines] == [2, 4]


def test_adding_a_line_rerolls_no_named_one(random_path):
    named = [{"id": name, "prompt": "go"} for name in "ab"]
    before = timeless(batch(random_path, named).lines)
    assert timeless(batch(random_path, [{"prompt": "new"}, *named]).lines)[1:] == before
    assert before[0]["seed"] != before[1]["seed"]


def test_a_line_has_its_own_settings(model_saying):
    line = {"prompt": "a", "system": "sys", "seed": 9, "stop": "two", "temperature": 0, "top-k": 3}
    (record,) = batch(model_saying("one ", "two"), [line]).lines
    assert (record["text"], record["seed"], record["prompt_tokens"]) == ("one ", 9, 33)
    assert record["settings"] == {"temp": 0, "top_p": 0.9, "top_k": 3, "min_p": 0}


def test_templates_and_messages_make_the_same_prompt(random_path):
    def text(line, *options):
        return batch(random_path, [line], *options).lines[0]["text"]

    wanted = 'Say {text} 2 as {"a": {b}}'
    assert (
        text({"messages": [{"role": "user", "content": wanted}]})
        == text("{text} 2", "--template", 'Say {text} as {"a": {b}}')
        == text({"word": "{text}", "n": 2}, "--template", 'Say {word} {n} as {"a": {b}}')
        != text("something else")
    )


def test_keep_copies_a_field(coin):
    (record,) = batch(coin, [{"prompt": "a", "label": [1]}], "--keep", "label").lines
    assert record["label"] == [1]
    batch(coin, ["a"], "--keep", "finish").fails(2, "overwrite")


BAD_LINES = {
    '{"prompt": ': "not valid JSON",
    "[1]": "not a JSON object",
    "[" * 100_000: "too deep",
    '{"promt": "a"}': "prompt",
    '{"prompt": "a", "temp": -1}': "temp",
    '{"prompt": "a", "temprature": 1}': "Did you mean",
    '{"prompt": "a", "seed": "x"}': "seed",
    '{"prompt": "a", "max_tokens": 0}': "max_tokens",
    '{"prompt": "a", "stop": [3]}': "stop",
    '{"prompt": "a", "bias": {"two words": 1}}': "one token",
    '{"prompt": "a", "bias": [[99999, 1]]}': "bias",
    '{"prompt": "a", "n_predict": 3, "max_tokens": 4}': "disagree",
    '{"prompt": "a", "schema": "CREATE TABLE"}': "--keep schema",
    '{"prompt": "\\ud800"}': "UTF-8",
    '{"messages": [{"role": "<|im_end|>", "content": "a"}]}': "role",
    json.dumps({"prompt": "x" * 600}): "512",
    "x" * (2**24 + 9): "16 MiB",
}


def test_a_bad_line_is_named_and_the_rest_still_run(coin):
    done = batch(coin, [*BAD_LINES, {"prompt": "a"}]).fails(1, f"{len(BAD_LINES)} of")
    *bad, good = done.lines
    for number, (record, cause) in enumerate(zip(bad, BAD_LINES.values(), strict=True), 1):
        assert record.keys() == {"id", "error"}
        assert record["error"].startswith(f"line {number}: ")
        assert cause in record["error"]
    assert good["finish"] == "end"


def test_a_line_that_fails_while_it_runs_spoils_only_itself(coin):
    lines = [{"prompt": "a"}, {"prompt": "b", "bias": {"x": "-inf"}}, {"prompt": "c"}]
    done = batch(coin, lines, "--regex", "x").fails(1)
    assert [each.get("text") for each in done.lines] == ["x", None, "x"]
    assert done.lines[1]["error"].startswith("line 2: no token is left")


def test_a_templates_fields_are_data_and_must_be_there(coin):
    lines = [{"city": "a", "temp": 21}, {"city": "b"}, {"city": "c", "temp": None}]
    good, *bad = batch(coin, lines, "--template", "{city} is at {temp}").lines
    assert good["settings"]["temp"] == 0.7
    assert ["'temp'" in each["error"] for each in bad] == [True, True]


def test_numbers_and_keys_as_spreadsheets_write_them(endless):
    (record,) = batch(endless, [{"ID": 3.0, "Prompt": "a", "max_tokens": 4.0, "seed": "7"}]).lines
    assert (record["id"], record["tokens"], record["seed"]) == (3, 4, 7)


def test_json_under_a_comment_is_not_taken_for_a_prompt(coin):
    assert "first line" in batch(coin, ["// exported", {"prompt": "a"}]).lines[1]["error"]


def test_one_undecodable_line_spoils_only_itself(coin):
    records = dial("batch", "-", "-m", coin, stdin=b"a\ncaf\xe9\nb").lines
    assert ["error" in record for record in records] == [False, True, False]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_file_saved_on_windows_reads_the_same(random_path, encoding):
    lines = ['{"prompt": "café"}', '{"prompt": "a\u2028b"}']
    saved = ("\r\n".join(lines) + "\r\n").encode(encoding)
    done = dial("batch", "-", "-m", random_path, "--seed", 1, "-n", 8, stdin=saved)
    assert timeless(done.lines) == timeless(batch(random_path, lines).lines)


def test_a_slow_producer_gets_each_answer_at_once(coin):
    with start("batch", "-", "-m", coin, stdin=subprocess.PIPE) as process:
        for number, line in enumerate([b'{"prompt": "a"}\n', b"{oops\n", b'{"prompt": "b"}\n'], 1):
            process.stdin.write(line)
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["id"] == number


class Job:
    def __init__(self, folder, model):
        self.input, self.output = folder / "in.txt", folder / "out.jsonl"
        self.input.write_text("".join(f"prompt {n}\n" for n in range(400)))
        self.words = ["batch", self.input, "-m", model, "-n", 30, "-o", self.output, "-q"]

    def records(self):
        return timeless([json.loads(line) for line in self.output.read_text().splitlines()])

    def assert_resumes(self):
        assert 0 < self.output.read_text().count("\n") < 400
        assert dial(*self.words, "--resume").code == 0
        notes = self.output.with_suffix(".jsonl.resume").read_text()
        first_seed = json.loads(notes.splitlines()[0])["job"]["seed"]
        assert self.records() == timeless(dial(*self.words[:6], "--seed", first_seed).lines)


@pytest.fixture
def job(tmp_path, endless):
    return Job(tmp_path, endless)


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_resume_after_a_signal(job, blow):
    with start(*job.words, "--resume") as process:
        wait_until(lambda: job.output.exists() and job.output.stat().st_size)
        process.send_signal(signal.SIGSTOP)
        dial(*job.words, "--resume").fails(2, "another dial")
        process.send_signal(blow)
        process.send_signal(signal.SIGCONT)
    job.assert_resumes()


def test_resume_after_a_full_disk_mends_the_torn_line(job):
    shell(f"ulimit -f 20; dial {' '.join(map(str, job.words))}").fails(1, "too large", job.output)
    assert not job.output.read_text().endswith("\n")
    job.assert_resumes()


def test_a_resumed_batch_remembers_its_failures_and_notices_an_edit(job):
    job.input.write_text('{"prompt": "a"}\n{"prompt": 3}\n{"prompt": "c"}\n')
    dial(*job.words).fails(1, "1 of 3")
    first, second, third = job.output.read_text().splitlines(keepends=True)
    job.output.write_text(first + second)
    dial(*job.words, "--resume").fails(1, "1 of 3")
    job.output.write_text(first + third)
    dial(*job.words, "--resume").fails(2, "edited")


def test_lines_that_were_appended_run_on_resuming(job):
    job.input.write_text("a\nb\n")
    dial(*job.words, "--seed", 3)
    job.input.write_text("a\nb\nc\n")
    assert dial(*job.words, "--resume").code == 0
    assert job.records() == timeless(dial(*job.words[:6], "--seed", 3).lines)


def test_only_its_owner_can_read_the_notes(job):
    job.input.write_text("a\n")
    dial(*job.words, "--system", "secret")
    notes = job.output.with_suffix(".jsonl.resume")
    assert ("secret" in notes.read_text(), notes.stat().st_mode & 0o077) == (True, 0)


def test_a_device_is_written_with_no_notes(coin):
    batch(coin, ["a"], "-o", "/dev/full").fails(1, "No space left", "/dev/full")


def test_someone_elses_resume_file_is_left_alone(job):
    (notes := job.output.with_suffix(".jsonl.resume")).write_text("mine")
    dial(*job.words).fails(2, "not dial's")
    assert notes.read_text() == "mine"


def test_results_are_never_overwritten_or_mixed(job, coin):
    job.input.write_text("a\nb\n")
    assert dial(*job.words, "--seed", 3).code == 0
    finished = job.output.read_bytes()
    dial(*job.words).fails(2, "--resume")
    for change, what in [
        ("--temp=1", "setting"),
        ("--seed=4", "seed"),
        (f"--model={coin}", "model"),
    ]:
        dial(*job.words, "--resume", change).fails(2, "different", what)
    dial("batch", "-", *job.words[2:], "--resume", stdin="a\nc\n").fails(2, "different input")
    assert dial(*job.words, "--resume").code == 0
    job.input.write_text("a\nc\nb\n")
    dial(*job.words, "--resume").fails(2, "different input")
    assert job.output.read_bytes() == finished


def test_a_version_1_batch_goes_on(tmp_path, real_path):
    for released in (ROOT / "tests/formats").glob("batch-1*"):
        shutil.copy(released, tmp_path)
    output = tmp_path / "batch-1.jsonl"
    finished = output.read_text().splitlines()[:-1]  # the last is torn
    schema = {
        "type": "object",
        "properties": {"name": {"type": "string", "maxLength": 9}},
        "required": ["name"],
    }
    words = ["batch", tmp_path / "batch-1-input.jsonl", "-m", real_path, "-n", 24, "--min-p", 0.05]
    words += ["--bias", " the=-inf", "--system", "Be brief.", "--stop", r"\n", "--keep", "note"]
    dial(*words, "--schema", json.dumps(schema), "-o", output, "--resume").fails(1, "of 6 lines")
    lines = output.read_text().splitlines()
    assert lines[:4] == finished
    rest = [(each["id"], each["seed"], each.get("note")) for each in map(json.loads, lines[4:])]
    assert rest == [(6, 589246274, "late"), ("z", 5, None)]
