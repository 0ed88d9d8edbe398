"""A batch's table, and resuming a batch after a failed line was corrected."""

import csv
import io
import json
import os
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest

import tiny
from dial.jobs import batch_table
from dial.jobs.batch import Batch
from dial.jobs.batch_output import BatchOutput
from dial.jobs.batch_table import Table
from dial.jobs.cases import CaseFile
from dial.jobs.tally import Tally
from dial.judges.judges import JudgeOptions, Judges
from dial.request.request import Request
from dial.text.constraint import Constraint
from harness import dial, load, timeless

KINDS = ["jsonl", "csv", "xlsx"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def engine(coin):
    with load(coin) as (_, engine):
        yield engine


def rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def contents(name):
    if name.endswith(".xlsx"):
        return list(openpyxl.load_workbook(name).active.values)
    text = Path(name).read_bytes().decode()
    return timeless(list(map(json.loads, text.splitlines()))) if "jsonl" in name else rows(text)


def write_input(*lines):
    Path("in.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def new_job(**fields):
    return Batch(Request(seed=1, **fields), Request(), Judges(JudgeOptions()))


def run(engine, output, answered, extras=lambda case: {}):
    """Resume a batch on in.jsonl, with answers that are made up. `answered` gains their ids."""
    job, tally = new_job(), Tally()
    with BatchOutput(Path(output), resume=True) as saved, Path("in.jsonl").open("rb") as stream:
        cases = CaseFile(stream, "in.jsonl").cases(job.reader())
        table = Table(job, engine, None, "in.jsonl", None)
        for case in saved.start(job, engine, table, cases, tally):
            body = {"error": "wrong"} if case.error else {"text": case.request.prompt.upper()}
            record = {"id": case.id, **body, **extras(case)}
            saved.add(case, record)
            answered.append(case.id)
            tally.add(record)
        saved.finish()
    return tally


def test_format_csv_prints_the_table_that_a_file_gets(model_saying):
    Path("in.csv").write_text('id,text,n\n007,"a\nb",1\nx,,2\n')
    words = ["batch", "in.csv", "-m", model_saying("=1"), "--seed", 1, "--template", "{text}"]
    printed = dial(*words, "--format", "csv").fails(1, "1 of 2").stdout
    dial(*words, "--format", "csv", "-o", "out.csv").fails(1, "1 of 2")
    assert rows(printed) == contents("out.csv")
    assert rows(printed)[1][:4] == ["007", "a\nb", "1", "'=1"]


def test_a_field_that_a_printed_table_has_no_column_for_is_named(coin):
    lines = '{"prompt": "a"}\n{"prompt": "b", "late": 1}\n'
    done = dial("batch", "-", "-m", coin, "--format", "csv", stdin=lines)
    assert (done.code, len(rows(done.stdout))) == (0, 3)
    assert "'late' has no column" in done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--format csv -o out.jsonl", "disagrees"),
        ("--format csv -o out.tsv", "disagrees"),
        ("--format jsonl -o out.xlsx", "disagrees"),
        ("--column intent", '"text"'),
        ("--column intent -o out.jsonl", "--column"),
        ("--column Seed -o out.csv", "--column Seed is the name of another"),
        ("--column= --format csv", "--column is empty"),
        ("-o out.ods", "cannot write"),
    ],
)
def test_an_output_option_that_cannot_be_honoured_is_refused(coin, options, cause):
    dial("batch", "-", "-m", coin, *options.split(), stdin="a").fails(2, cause)
    assert not list(Path().glob("out*"))


def test_column_names_the_answer_and_a_resumed_file_keeps_its_header(model_saying):
    Path("in.csv").write_text("text,Intent\na,b\n")
    words = ["batch", "in.csv", "-m", model_saying("yes"), "--template", "{text}", "-o", "out.csv"]
    assert dial(*words, "--column", "intent").code == 0
    Path("in.csv").write_text("text,Intent\na,b\nc,d\n")
    dial(*words, "--column", "other", "--resume").fails(0, "--column other is not used")
    assert [row[:3] for row in contents("out.csv")] == [
        ["text", "input_Intent", "intent"],
        ["a", "b", "yes"],
        ["c", "d", "yes"],
    ]


def test_a_model_that_reasons_gets_a_column_for_it(model_saying):
    template = tiny.CHATML + "<think>"
    model = model_saying("Hmm", "</think>", "yes", template=template, after=b">")
    header, row = rows(dial("batch", "-", "-m", model, "--format", "csv", stdin="a").stdout)
    assert (header[-1], row[-1], row[1]) == ("reasoning", "Hmm", "yes")


def test_each_property_of_a_schema_gets_a_column(coin):
    values = {"name": "Al", "error": 3, "text": [True]}
    properties = {name: {"const": value} for name, value in values.items()}
    schema = {"properties": properties, "required": list(values), "additionalProperties": False}
    words = ["batch", "in.jsonl", "-m", coin, "--schema", json.dumps(schema | {"type": "object"})]
    write_input({"prompt": "a", "name": "mine", "max_tokens": 2})
    dial(*words, "-o", "out.csv").fails(1, "before the constraint")
    write_input({"prompt": "a", "name": "mine", "max_tokens": 2}, {"prompt": "b"})
    dial(*words, "-o", "out.csv", "--resume").fails(1, "1 of 2")
    header, cut_short, whole = contents("out.csv")
    assert header[1] == "input_name"
    assert header[-4:] == ["error", "name", "answer_error", "answer_text"]
    assert (cut_short[-3:], whole[-4:]) == (["", "", ""], ["", "Al", "3", "[true]"])
    dial(*words, "--format", "csv", "--column", "name").fails(2, "another column")


def test_the_properties_of_a_schema_are_found_through_a_reference(engine):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    job = new_job(constraint=Constraint.schema({"$ref": "#/$defs/Node", "$defs": {"Node": node}}))
    table = Table(job, engine, None, "stdin", None)
    table.choose_columns(job.reader().from_item(1, "a"))
    assert table.header[-1] == "next"


def test_a_table_begun_without_todays_columns_gains_none(coin):
    schema = {"type": "object", "properties": {"n": {"const": 1}}, "required": ["n"]}
    schema["additionalProperties"] = False
    words = ["batch", "in.jsonl", "-m", coin, "--schema", json.dumps(schema), "-o", "out.csv"]
    write_input({"prompt": "a"})
    assert dial(*words).code == 0
    header = b"prompt,text,finish,seed,error\r\n"
    job = Path("out.csv.resume").read_text().splitlines()[0]
    Path("out.csv.resume").write_text(f'{job}\n[{len(header)}, {zlib.crc32(header)}, ["prompt"]]\n')
    Path("out.csv").write_bytes(header)
    assert dial(*words, "--resume").code == 0
    assert list(map(len, contents("out.csv"))) == [5, 5]


@pytest.mark.parametrize("kind", KINDS)
def test_a_corrected_line_is_run_as_if_it_had_been_right(endless, kind):
    words = ["batch", "in.csv", "-m", endless, "-n", 5, "--seed", 1, "--resume", "-o"]
    Path("in.csv").write_text("id,prompt\na,one\nb,\nc,three\nd,\n")
    dial(*words, f"out.{kind}").fails(1, "2 of 4")
    corrected = 'id,prompt\na,one\nB,"two\nlines"\nc,three\nd,\ne,five\n'
    Path("in.csv").write_text(corrected.replace("three", "changed"))
    dial(*words, f"out.{kind}").fails(2, "different input")
    Path("in.csv").write_text(corrected)
    for name in ("out", "out", "fresh"):
        dial(*words, f"{name}.{kind}").fails(1, "1 of 5")
    assert contents(f"out.{kind}") == contents(f"fresh.{kind}")
    assert sorted(map(str, Path().glob("*out*"))) == [f"out.{kind}", f"out.{kind}.resume"]
    header = json.loads(Path(f"out.{kind}.resume").read_text().splitlines()[0])
    assert header["version"] == KINDS.index(kind) + 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_crash_at_any_step_of_a_correction_loses_no_result(engine, kind, tmp_path, monkeypatch):
    output = f"out.{kind}"
    (folder := tmp_path / "job").mkdir()
    monkeypatch.chdir(folder)
    write_input(*({"prompt": each} for each in ["a", "", "c", ""]))
    run(engine, output, [])
    Path(output).chmod(0o640)
    write_input(*({"prompt": each} for each in "abcde"))
    answered, crashes = [], []

    def leaving_a_copy(step):
        """Before each step, copy the folder as a kill would leave it."""

        def copy_and_step(*arguments, **options):
            copy = shutil.copytree(folder, tmp_path / f"crash-{len(crashes)}")
            crashes.append((copy, list(answered)))
            return step(*arguments, **options)

        return copy_and_step

    with monkeypatch.context() as patch:
        for owner, name in [(os, "replace"), (os, "fsync"), (Path, "unlink"), (BatchOutput, "add")]:
            patch.setattr(owner, name, leaving_a_copy(getattr(owner, name)))
        tally = run(engine, output, answered)
    wanted = contents(output)
    assert (answered, tally.done, tally.errors) == ([2, 4, 5], 5, 0)
    assert Path(output).stat().st_mode & 0o777 == 0o640
    assert len(crashes) > 8
    for copy, before in crashes:
        monkeypatch.chdir(copy)
        after = []
        assert run(engine, output, after) == tally
        assert contents(output) == wanted
        assert not set(before) & set(after)


def calibrated(case):
    return case.fields.get("result", {})


@pytest.mark.parametrize("kind", KINDS)
def test_flagged_answers_are_counted_the_same_after_a_resume(engine, kind):
    results = [{"review": True, "passed": False}, {"review": False}, {"passed": False}]
    results += [{"review": False, "passed": passed} for passed in (True, True, False)]
    write_input(*({"prompt": "a", "result": each} for each in results))
    wanted = Tally(done=6, judged=5, passes=2, flagged=1, unflagged=4)
    wanted = replace(wanted, unflagged_judged=3, unflagged_wrong=1)
    assert run(engine, f"out.{kind}", [], calibrated) == wanted
    assert run(engine, f"out.{kind}", []) == wanted


def test_a_workbook_shows_confidence_as_a_percentage_and_tints_flagged_rows(engine, monkeypatch):
    monkeypatch.setattr(batch_table, "_result_keys", lambda *_: ["confidence", "review"])
    results = [{"confidence": 1 / 3, "review": True}, {"confidence": 0.99, "review": False}]
    write_input(*({"prompt": "a", "result": each} for each in results))
    run(engine, "out.xlsx", [], calibrated)
    _, flagged, trusted = openpyxl.load_workbook("out.xlsx").active.rows
    assert [cell.value for cell in flagged[-2:]] == [pytest.approx(1 / 3), True]
    assert flagged[-2].number_format == "0.0%"
    assert {cell.fill.fill_type for cell in flagged} == {"solid"}
    assert {cell.fill.fill_type for cell in trusted} == {None}
