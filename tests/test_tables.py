"""Spreadsheets in, and CSV out."""

import csv
import io
import json
import tracemalloc
from dataclasses import replace

import openpyxl
import pytest

from dial import InputError, Request
from dial.jobs import sheets
from dial.jobs.cases import CaseFile
from dial.request.gold_fields import GoldFields
from dial.request.reader import Reader
from harness import dial

CLEAN = 'id,prompt,answer\n007,"Two\nlines, ""quoted""",4\nb,café,0.5\n'
ROWS = [["id", "prompt", "answer"], ["007", 'Two\nlines, "quoted"', 4], ["b", "café", 0.5]]
OBJECTS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def workbook(*tables):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for rows in tables:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def cases(name, data, template=None, gold=None):
    """Each case with the whole of its request, unless it is wrong."""
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    base = Request(seed=1, template=template)
    found = CaseFile(stream, name).cases(Reader([base], gold=gold and GoldFields([gold])))
    return [case if case.error else replace(case, request=case.merged(base)) for case in found]


def meaning(found):
    for case in found:
        if case.error:
            raise case.error
    return [(case.id, case.request, case.gold and case.gold.accepted) for case in found]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        (
            "a.csv",
            "sep=;\nQuiz, 2020;;\n;;\nID;Prompt ;Answer\n"
            '007;"Two\nlines, ""quoted""";4\n;;\nb;café;0,5\n\n',
        ),
        ("a.CSV", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", 'id, prompt, answer,\n007, "Two\nlines, ""quoted""", 4 ,\nb, café, 0.50'),
        (
            "a.txt",
            'id\tprompt\tanswer\n007\t"Two\nlines, ""quoted"""\t4\nb\tcafé\t.5\n'.encode("utf-16"),
        ),
        ("stdin", CLEAN),
        ("a.xlsx", workbook([["notes"]], [["Quiz"], [], *([None, *row] for row in ROWS)])),
        ("a.json", json.dumps(OBJECTS)),
        ("stdin", json.dumps(OBJECTS, indent=2)),
        ("a.json", "\n".join(map(json.dumps, OBJECTS))),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_a_file_as_people_save_it_gives_the_clean_ones_cases(name, data):
    clean = meaning(cases("a.csv", CLEAN, gold="answer"))
    assert [(id, request.prompt, gold.value) for id, request, (gold,) in clean] == [
        ("007", ROWS[1][1], 4),
        ("b", "café", 0.5),
    ]
    assert meaning(cases(name, data, gold="answer")) == clean


def test_a_title_above_the_header_rerolls_nothing_and_one_column_keeps_its_commas():
    plain, titled = (
        cases("a.csv", f"{title}prompt\nOne, two\nThree\n") for title in ("", "My quiz\n\n")
    )
    assert meaning(plain) == meaning(titled)
    assert plain[0].request.prompt == "One, two"


def test_columns_are_settings_only_without_a_template():
    table = "prompt;Temp;System;N\ngo;0,2;Be brief.;1\nmore;;;2\n"
    first, second = cases("a.csv", table)
    assert (first.request.sampler.temp, first.request.system, second.request.system) == (
        0.2,
        "Be brief.",
        None,
    )
    assert "Temp, System" in first.notes[0]
    (data, _) = cases("a.csv", table, template="{prompt}!")
    assert (data.request.sampler.temp, data.request.system, data.notes) == (0.7, None, ())


@pytest.mark.parametrize(
    ("name", "data", "options", "cause"),
    [
        ("a.csv", "question,answer\nq,a\n", {}, "question, answer"),
        (
            "a.xlsx",
            workbook([["title", "body"], ["a", "b"]]),
            {"template": "{title} {bdy}"},
            "Did you mean {body}",
        ),
        ("a.csv", CLEAN, {"gold": "answr"}, "id, prompt, answer"),
        (
            "a.csv",
            CLEAN,
            {"gold": "answer", "template": "{prompt} {answer}"},
            "give the answer away",
        ),
        ("a.csv", "prompt,Prompt\na,b\n", {}, "two columns"),
        ("a.csv", "prompt,answer\nOne, two,3\n", {}, "3 cells"),
        ("a.csv", 'prompt,answer\n"open,1\nnext,2\n', {}, "quote"),
        ("a.csv", "prompt;answer\nq;1,234\n", {"gold": "answer"}, "ambiguous"),
        ("a.xlsx", CLEAN, {}, "not a workbook"),
        ("a.json", '[{"prompt": "a"}, {"prompt": ', {}, "item 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_what_is_wrong_or_ambiguous_is_named(name, data, options, cause):
    with pytest.raises(InputError) as error:
        meaning(cases(name, data, **options))
    assert cause in str(error.value)


def test_a_blank_or_an_error_is_no_right_answer():
    rows = [["prompt", "answer"], ["q", "#N/A"], ["q", None]]
    found = cases("a.xlsx", workbook(rows), gold="answer")
    found += cases("a.csv", "prompt,answer\nq,\n", gold="answer")
    assert [case.lacks_gold for case in found] == [True] * 3


def prompts(name, data, **options):
    return [request.prompt for _, request, _ in meaning(cases(name, data, **options))]


def test_stray_quotes_that_join_rows_are_named():
    with pytest.raises(InputError, match="lines 2 to 4"):
        cases("a.tsv", 'prompt\tanswer\n"Open quote\t1\nb\t2\nd 5"\t3\n')
    for name, table in [
        ("a.tsv", 'prompt\n"Open quote\nb\nd 5"\n'),
        ("a.tsv", 'prompt\tanswer\n"Open quote\t1\nb\nd 5"\t3\n'),
        ("a.csv", 'prompt,answer\n"Open quote,1\nb,2\nd 5",3\n'),
    ]:
        (joined,) = cases(name, table)
        assert "lines 2 to 4" in joined.notes[0]


@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ",")])
def test_cells_quoted_as_excel_writes_them_draw_no_notice(name, separator):
    texts = ["Hello\nworld, again", '"Open', 'd 5"', "one\n\ntwo\nthree", 'say\n"a"\tb']
    rows = [["id", "prompt"], *enumerate(texts)]
    table = "".join(sheets.row(row, separator) for row in rows)
    assert prompts(name, table) == texts
    assert not any(case.notes for case in cases(name, table))
    code = "def f():\n\treturn 1"
    assert prompts(name, table + sheets.row([9, code], separator))[-1] == code


@pytest.mark.parametrize("later", ["plain,2\n", '"quoted, well",2\n'])
def test_an_unclosed_quote_is_refused_before_any_work(tmp_path, later):
    path = tmp_path / "a.csv"
    path.write_text('prompt,answer\ngood,1\n"open,1\n' + later * 1000)
    dial("batch", path, "-m", "never-loaded").fails(2, "line 3", "quote")


def test_a_bad_quote_within_one_line_spoils_only_that_line():
    bad, good = cases("a.csv", 'prompt,answer\n"Hi" she said,1\nnext,2\n')
    assert ("quote" in str(bad.error), good.request.prompt) == (True, "next")


@pytest.mark.parametrize("template", [None, "{question}"])
def test_a_table_with_no_header_is_told_to_add_one(template):
    for name, data in [("a.csv", "Why?,4\n"), ("a.xlsx", workbook([["Why?", 4]]))]:
        with pytest.raises(InputError, match="add a header"):
            cases(name, data, template)


def test_an_unknown_encoding_is_a_usage_error_for_a_workbook_too(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(workbook(ROWS))
    dial("batch", tmp_path / "a.xlsx", "--encoding", "nope").fails(2, "not an encoding")


def test_dials_own_csv_gives_back_the_text_that_was_written():
    texts = ["=1+1", "- item", "@me", " +x", "\tx", "-4", "'tis", "'-4", "'"]
    table = "".join(sheets.row([text, 1]) for text in ["@user", *texts])
    assert prompts("a.csv", table, template="{@user}") == texts
    assert cases("a.csv", table, "{@user}")[0].source == """{"'@user": "'=1+1", "1": "1"}"""


@pytest.mark.parametrize("name", ["a.json", "stdin"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_that_wraps_its_cases_gives_them(name, indent):
    examples = [{"input": f"Question {n} " * 50, "target": "(A)"} for n in range(250)]
    data = json.dumps({"canary": "x", "examples": examples}, indent=indent) + "\n"
    found = meaning(cases(name, data, "{input}", "target"))
    assert [(id, request.prompt) for id, request, _ in found] == [
        (number, each["input"]) for number, each in enumerate(examples, 1)
    ]
    one_case = json.dumps({"input": "mine", "examples": examples}, indent=indent)
    assert prompts(name, one_case, template="{input}") == ["mine"]


def test_a_json_file_may_break_its_lines_anywhere():
    data = '{"canary": "x", "examples": [\n{"input": "a"},\n{"input": "b"}]}'
    assert prompts("a.json", data, template="{input}") == ["a", "b"]


def test_a_workbook_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("dial.defaults.MAX_WORKBOOK_BYTES", 10_000)
    with pytest.raises(InputError, match="limit"):
        cases("a.xlsx", workbook([["prompt"], *[["again"]] * 500]))


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_rows_stream(name):
    def peak(count):
        texts = [f"{n} {'x' * 400}" for n in range(count)]
        stream = io.BytesIO(
            (json.dumps(texts) if "json" in name else "\n".join(["prompt", *texts])).encode()
        )
        tracemalloc.start()
        assert sum(1 for _ in CaseFile(stream, name).cases(Reader([Request()]))) == count
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(5000)[0] < 1.5 * peak(500)[0]


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_csv_holds_the_input_and_the_results_and_no_formula(model_saying, tmp_path):
    (tmp_path / "in.xlsx").write_bytes(
        workbook([["id", "Text", "score"], ["007", "@me", -4], ["b", None, 1]])
    )
    words = [
        "batch",
        tmp_path / "in.xlsx",
        "-m",
        model_saying("=1+1"),
        "--template",
        "{text}",
        "--gold",
        "score",
    ]
    dial(*words, "-o", tmp_path / "out.csv", "-q").fails(1, "1 of 2")
    good, bad = table(tmp_path / "out.csv")
    assert good.pop("seed").isdigit()
    assert good == {
        "id": "007",
        "input_Text": "'@me",
        "score": "-4",
        "text": "'=1+1",
        "finish": "end",
        "error": "",
        "passed": "false",
    }
    assert "empty" in bad["error"]


def test_a_csv_resumes_after_a_torn_record_and_refuses_an_edit(model_saying, tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("prompt\na\nb\nc\n")
    words = [
        "batch",
        source,
        "-m",
        model_saying("one\n", "two"),
        "--seed",
        1,
        "-o",
        output,
        "--resume",
    ]
    assert dial(*words).code == 0
    whole = output.read_bytes()
    for size in (whole.rindex(b"two"), 5, len(whole)):
        output.write_bytes(whole[:size])
        assert (dial(*words).code, output.read_bytes()) == (0, whole)
    for edited in (whole.replace(b"two", b"TWO", 1), whole + b"my,row\r\n"):
        output.write_bytes(edited)
        dial(*words).fails(2, "edited")
        assert output.read_bytes() == edited


def test_a_batch_that_an_earlier_dial_began_on_a_csv_goes_on_as_it_was(coin, tmp_path):
    source, output = tmp_path / "in.txt", tmp_path / "out.jsonl"
    source.write_text("first\n")
    dial("batch", source, "-m", coin, "-o", output)
    notes = (
        output.with_suffix(".jsonl.resume")
        .read_text()
        .replace('"job": {', '"job": {"input": null, ')
    )
    (tmp_path / "out.csv.resume").write_text(notes)
    (source := tmp_path / "in.csv").write_text("first\nsecond\n")
    output = output.rename(tmp_path / "out.csv")
    assert dial("batch", source, "-m", coin, "-o", output, "--resume").code == 0
    assert [json.loads(line)["id"] for line in output.read_text().splitlines()] == [1, 2]
