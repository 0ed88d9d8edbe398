"""A batch's results as an Excel workbook."""

import signal
import subprocess
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from dial.jobs import workbook
from dial.jobs.workbook import Kind, Row
from harness import dial, start, wait_until

OUTPUT = Path("out.xlsx")
NOTES = Path("out.xlsx.resume")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def values(path=OUTPUT):
    return list(openpyxl.load_workbook(path).active.values)


def write_column(cells, kind=Kind.TYPED):
    return workbook.write(OUTPUT, ["a"], [kind], lambda: (Row([cell]) for cell in cells))


def test_a_workbook_has_typed_cells_a_frozen_header_and_a_filter(model_saying):
    Path("in.csv").write_text(
        "prompt,code,card,amount,paid,seed\n"
        "=1+1,007,4111111111111111,12.5,TRUE,1234567890123456789\n"
        "http://example.com,12,4111111111111112,-3,FALSE,5\n"
    )
    words = ["batch", "in.csv", "-m", model_saying("42"), "--expect", "4", "-o", OUTPUT]
    assert dial(*words, "--column", "answer").code == 0
    sheet = openpyxl.load_workbook(OUTPUT).active
    header, first, second = sheet.values
    assert header[5:] == ("input_seed", "answer", "finish", "seed", "error", "passed")
    assert first[:5] == ("=1+1", "007", "4111111111111111", 12.5, True)
    assert first[6:] == ("42", "end", "1234567890123456789", None, True)
    assert (second[1], second[3], second[8]) == ("12", -3, 5)
    assert (sheet["A2"].data_type, sheet["E2"].data_type, sheet["A3"].hyperlink) == ("s", "b", None)
    assert (sheet.freeze_panes, sheet.auto_filter.ref, sheet["A1"].font.b) == ("A2", "A1:K3", True)
    assert sheet.column_dimensions["C"].width > 16


def test_text_stays_as_it_was_written():
    texts = ["=A1", "{=A1}", "12", "TRUE", " a\r\n", "\0\x1b\uffff", "_x0041_", "<r>&</r>"]
    assert write_column(texts) == []
    cells = list(openpyxl.load_workbook(OUTPUT).active["A"])[1:]
    assert [unescape(cell.value) for cell in cells] == texts
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.parametrize("text", ["007", "1.10", "+1", "-0", "1e3", "1234567890123456", "١"])
def test_a_tables_cell_that_would_look_different_as_a_number_stays_text(text):
    write_column([text], Kind.UNTYPED)
    assert values()[1] == (text,)


def test_text_that_is_too_long_for_a_cell_goes_on_in_the_next():
    text = "😀" * 20_000 + "x" * 30_000
    (notice,) = write_column([text, "short"])
    header, long, short = values()
    assert header == ("a", "a (part 2)", "a (part 3)")
    assert ("".join(long), short) == (text, ("short", None, None))
    assert "32,767" in notice


def test_a_row_is_as_tall_as_its_text_up_to_a_limit():
    write_column(["one\ntwo", "long " * 1000])
    rows = openpyxl.load_workbook(OUTPUT).active.row_dimensions
    assert (rows[2].height, rows[3].height) == (30, 120)


def test_a_lone_surrogate_is_spelled_out():
    (notice,) = write_column(["a\ud800"])
    assert (values()[1], "invalid Unicode" in notice) == (("a\\ud800",), True)


def test_rows_that_are_too_many_for_a_sheet_go_on_in_the_next(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 3)
    (notice,) = write_column([1, 2, 3, 4])
    sheets = [[row[0] for row in sheet.values] for sheet in openpyxl.load_workbook(OUTPUT)]
    assert (sheets, "has 2" in notice) == ([["a", 1, 2], ["a", 3, 4]], True)


def answer_one_line(process):
    process.stdin.write(b'{"prompt": "a"}\n')
    process.stdin.flush()
    wait_until(lambda: NOTES.exists() and b'"row"' in NOTES.read_bytes())


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_workbook_is_resumed_after_a_signal(endless, blow):
    words = ["batch", "-", "-m", endless, "-n", 9, "--seed", 1, "-o"]
    with start(*words, OUTPUT, stdin=subprocess.PIPE) as process:
        answer_one_line(process)
        process.send_signal(blow)
        process.wait()
    if blow == signal.SIGKILL:
        assert not OUTPUT.exists()
    else:
        assert len(values()) == 2
    lines = '{"prompt": "a"}\n{"prompt": "b"}\n'
    dial(*words, OUTPUT, stdin=lines).fails(2, "--resume")
    assert dial(*words, OUTPUT, "--resume", stdin=lines).code == 0
    assert dial(*words, "fresh.xlsx", stdin=lines).code == 0
    assert values() == values("fresh.xlsx")


def test_an_edited_workbook_is_never_replaced(coin):
    words = ["batch", "-", "-m", coin, "-o", OUTPUT]
    assert dial(*words, stdin="a").code == 0
    before = values()
    book = openpyxl.load_workbook(OUTPUT)
    book.active["B2"] = "mine"
    book.save(OUTPUT)
    dial(*words, "--resume", stdin="a\nb").fails(2, "edited", "Move it")
    assert values(OUTPUT.rename("mine.xlsx"))[1][1] == "mine"
    assert dial(*words, "--resume", stdin="a\nb").code == 0
    assert values()[:2] == before
    OUTPUT.unlink()
    assert dial(*words, stdin="new").code == 0
    assert len(values()) == 2


def test_a_workbook_that_is_not_dials_is_never_replaced(coin):
    words = ["batch", "-", "-m", coin, "-o", OUTPUT]
    with start(*words, stdin=subprocess.PIPE) as process:
        answer_one_line(process)
        OUTPUT.write_text("mine")
        assert b"left as it is" in process.communicate()[1]
    NOTES.unlink()
    dial(*words, "--resume", stdin="a").fails(2, "missing")
    assert OUTPUT.read_text() == "mine"


def test_a_sweep_writes_no_workbook(coin):
    dial("sweep", "-m", coin, "a", "-o", OUTPUT).fails(2, "cannot write")
