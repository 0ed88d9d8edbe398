"""What a person sees in a sheet is what dial reads, or it says why not."""

import io
import json
import pickle
import zipfile
from datetime import date, timedelta

import openpyxl
import pytest
import xlwt

from dial import InputError, Request
from dial.jobs.cases import CaseFile
from dial.request.gold_fields import GoldFields
from dial.request.reader import Reader
from harness import dial

QUIZ = [["prompt", "answer"], ["q", "a"]]
ODF = "urn:oasis:names:tc:opendocument:xmlns"


def book_of(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def edited(book, old, new):
    """A workbook with a change to its XML that openpyxl cannot make."""
    archive = zipfile.ZipFile(io.BytesIO(saved(book)))
    members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    return zipped({name: content.replace(old, new) for name, content in members.items()})


def ods_cell(text, attributes='office:value-type="string"'):
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def ods_row(*cells, attributes=""):
    return f"<table:table-row {attributes}>{''.join(cells)}</table:table-row>"


def ods(*rows):
    """A workbook with a hidden sheet, and then one with these rows under a header."""
    spaces = (f'xmlns:{name}="{ODF}:{name}:1.0"' for name in ("office", "style", "table", "text"))
    header = ods_row(ods_cell("prompt"), ods_cell("answer"))
    content = f"""<office:document-content {" ".join(spaces)}><office:automatic-styles>
        <style:style style:name="off"><style:table-properties table:display="false"/></style:style>
        </office:automatic-styles><office:body><office:spreadsheet>
        <table:table table:name="Old" table:style-name="off">{header * 2}</table:table>
        <table:table table:name="Cases">{header}{"".join(rows)}</table:table>
        </office:spreadsheet></office:body></office:document-content>"""
    return zipped({"content.xml": content})


def read(book, name="a.xlsx", sheet=None, gold=None):
    data = book if isinstance(book, bytes) else saved(book)
    reader = Reader([Request()], gold=gold and GoldFields([gold]))
    return list(CaseFile(io.BytesIO(data), name, sheet=sheet).cases(reader))


def values(cases):
    assert [case.error for case in cases if case.error] == []
    return [list(case.fields.values()) for case in cases]


def formatted(value, code, column="answer"):
    book = book_of(Cases=[["prompt", column], ["q", value]])
    book.active["B2"].number_format = code
    return book


@pytest.mark.parametrize(
    ("value", "code", "shown", "source"),
    [
        (4111111111111111, "General", "4111111111111111", "4111111111111110"),
        (2134, "00000", "02134", "2134"),
        (0.5, "0%", "50%", "0.5"),
        (3.14159, "0.00", "3.14", "3.14159"),
        (-1234.5, "#,##0.00_);(#,##0.00)", "(1,234.50)", "-1234.5"),
        (1e40, "0.00", f"1{'0' * 40}", f"1{'0' * 40}"),
        (True, "General", "TRUE", "TRUE"),
        (date(2024, 1, 2), "d mmm yyyy", "2 Jan 2024", "2024-01-02"),
        (date(2024, 1, 2), "mm-dd-yy", "2024-01-02", "2024-01-02"),  # Excel's default date
        (timedelta(hours=30), "[h]:mm", "30:00", "1 day, 6:00:00"),
    ],
)
def test_a_cell_is_read_as_shown_and_its_source_still_resumes(value, code, shown, source):
    (case,) = read(formatted(value, code))
    assert case.fields["answer"] == shown
    assert case.source == json.dumps({"prompt": "q", "answer": source})


@pytest.mark.parametrize(
    ("value", "code", "right"),
    [(0.5, "0%", ["50%", "0.5"]), (3.14159, "0.00", ["3.14", "3.14159"])],
)
def test_a_gold_passes_as_shown_and_as_stored(value, code, right):
    (case,) = read(formatted(value, code), gold="answer")
    assert [text for text in [*right, "3"] if case.gold.matches(text)] == right
    assert pickle.loads(pickle.dumps(case.fields))["answer"].exact == right[1]


def test_a_setting_takes_the_stored_value_and_a_prompt_the_shown_one():
    book = book_of(Cases=[["prompt", "temp", "id", "max_tokens", "seed"], [0.5, 0.25, *[1234] * 3]])
    for cell, code in zip(book.active[2], ["0%", "0.0", *["#,##0"] * 3], strict=True):
        cell.number_format = code
    (case,) = read(book)
    request = case.merged(Request())
    assert (request.prompt, request.sampler.temp, case.id) == ("50%", 0.25, "1234")
    assert (request.max_tokens, request.seed) == (1234, 1234)


def test_merged_cells_give_each_row_the_value():
    rows = [["Quiz"], ["prompt", "group", "note"], ["a", "g"], ["b"], ["c"], ["d", "both"]]
    book = book_of(Cases=[*rows, ["tall"], [], ["Footnote"]])
    for block in ("A1:C1", "C2:D2", "B3:B5", "B6:D6", "A7:A8", "A9:C9"):
        book.active.merge_cells(block)
    assert values(read(book)) == [
        *([prompt, "g", ""] for prompt in "abc"),
        ["d", "both", "both"],
        ["tall", "", ""],
        ["Footnote", "", ""],
    ]


def test_a_header_merged_over_two_rows_is_no_case():
    book = book_of(Cases=[QUIZ[0], [], QUIZ[1]])
    book.active.merge_cells("A1:A2")
    assert values(read(book)) == [["q", "a"]]


def test_a_formula_needs_a_stored_value_which_may_be_empty():
    book = book_of(Cases=[["=TODAY()"], QUIZ[0], ["q", '=""']], Other=[["=1+1"]])
    with pytest.raises(InputError, match=r"no stored value, in B3\."):
        read(book)
    assert values(read(edited(book, b'<c r="B3">', b'<c r="B3" t="str">'))) == [["q", ""]]


def test_hidden_rows_are_named_on_stderr(coin, tmp_path):
    book = book_of(Cases=[["prompt"], ["a"], ["b"], ["c"]])
    for row in (3, 9):
        book.active.row_dimensions[row].hidden = True
    book.save(tmp_path / "a.xlsx")
    done = dial("batch", tmp_path / "a.xlsx", "-m", coin)
    assert (done.code, len(done.lines)) == (0, 3)
    assert "hidden or filtered out, and they are read too: 3." in done.stderr


@pytest.mark.parametrize(
    ("first", "gold"),
    [
        ({"About": [["prompt", "what to ask"], ["answer", "what is right"]]}, "answer"),
        ({"About": [["The column to fill in:"], ["prompt"]]}, None),
        ({"README": [["prompt"], ["is what to ask"]]}, None),
    ],
)
def test_a_sheet_that_only_mentions_a_column_loses(first, gold):
    assert values(read(book_of(**first, Cases=QUIZ), gold=gold)) == [["q", "a"]]


def test_of_sheets_that_fit_the_first_is_read_unless_one_is_named():
    book = book_of(Old=QUIZ, One=[["prompt"], ["1"]], Two=[["prompt"], ["2"]])
    book["Old"].sheet_state = "hidden"
    (case,) = read(book)
    assert (case.request.prompt, "only 'One' is read" in case.notes[0]) == ("1", True)
    (case,) = read(book, sheet="two")
    assert (case.request.prompt, case.notes) == ("2", ())
    assert values(read(book, sheet="Old")) == [["q", "a"]]
    with pytest.raises(InputError, match="'Old', 'One', 'Two'"):
        read(book, sheet="Three")


def test_only_a_workbook_has_sheets(tmp_path):
    (tmp_path / "a.csv").write_text("prompt\nq\n")
    for words in (["batch"], ["sweep", "--prompts"]):
        done = dial(*words, tmp_path / "a.csv", "--sheet", "One", "-m", "never-loaded")
        done.fails(2, "--sheet is for a workbook")


def test_a_workbook_with_no_visible_sheet_is_refused():
    with pytest.raises(InputError, match="no visible sheet"):
        read(edited(book_of(Cases=QUIZ), b'state="visible"', b'state="hidden"'))


def test_a_far_cell_is_refused_only_in_the_sheet_that_is_read():
    book = book_of(Notes=[["Hello"]], Cases=QUIZ)
    book["Notes"]["Z1048576"] = " "
    assert values(read(book)) == [["q", "a"]]
    book["Cases"]["Z1048576"] = " "
    with pytest.raises(InputError, match="'Cases' reaches as far as Z1048576"):
        read(book, sheet="Cases")


def test_an_xls_file_is_read_as_it_is_shown():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Cases")
    for row, text in enumerate(["prompt", "a", "b"]):
        sheet.write(row, 0, text)
    sheet.write(0, 1, "postcode")
    sheet.write_merge(1, 2, 1, 1, 2134, xlwt.easyxf(num_format_str="00000"))
    sheet.row(2).hidden = True
    cases = read(book, "a.xls")
    assert values(cases) == [["a", "02134"], ["b", "02134"]]
    assert "read too: 3." in cases[0].notes[0]


def test_an_ods_file_is_read_as_it_is_shown():
    number = 'office:value-type="float" office:value'
    rows = [
        ods_row(ods_cell("a<text:s text:c='2'/>b"), ods_cell("TRUE", f'{number}="1"')),
        ods_row(ods_cell("c"), ods_cell("50%", f'{number}="0.5" table:number-rows-spanned="2"')),
        ods_row(ods_cell("d"), attributes='table:visibility="filter"'),
        ods_row(ods_cell("e"), ods_cell("", 'table:formula="of:=T(1)"')),
        ods_row("<table:table-cell/>", attributes='table:number-rows-repeated="1048570"'),
        ods_row('<table:table-cell table:number-columns-repeated="25"/>', ods_cell("<text:s/>")),
    ]
    cases = read(ods(*rows), "a.ods")
    assert values(cases) == [["a  b", "TRUE"], ["c", "50%"], ["d", "50%"], ["e", ""]]
    assert [json.loads(case.source)["answer"] for case in cases[:2]] == ["1", "0.5"]
    (note,) = cases[0].notes
    assert "read too: 4." in note


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ods_row(ods_cell("q"), '<table:table-cell table:formula="of:=1"/>'), "value, in B2"),
        (ods_row(ods_cell("q"), attributes='table:number-rows-repeated="99999999"'), "too large"),
        (ods_row("<table:table-cell>"), "not a workbook"),
    ],
    ids=["formula", "repeats", "damage"],
)
def test_what_cannot_be_read_in_an_ods_file_is_named(row, cause):
    with pytest.raises(InputError, match=cause):
        read(ods(row), "a.ods")
