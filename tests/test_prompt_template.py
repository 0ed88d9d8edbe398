"""Any column can be named in a template, and other braces stay as they are."""

import io

import pytest

from dial import InputError, Request
from dial.jobs import sheets
from dial.jobs.cases import CaseFile
from dial.request.prompt_template import blanks, fill
from dial.request.reader import Reader

NAMES = ["Body (EN)", "Customer's message", "user.name", "2024", "正文（英）", "प्रश्न", "Price ($)"]
DOUBTFUL = ["Q1: Why?", "Name, first"]
LITERAL = ['{"a": 1}', "{}", "{ x }", '{{"a": 1}}', "{'a': 1}", "a{2024}", "x{2,3}", r"\d{4}"]
LITERAL += ["awk '{print $1}'", "{1..5}", r"\frac{1}{2}", "x^{n+1}", "{...}"]


def read(columns, template, literal=None):
    """The only case of a table, in which each column holds its own number."""
    table = sheets.row(columns) + sheets.row(range(len(columns)))
    request = Request(seed=1, template=template)
    reader = Reader([request], literal=literal)
    (case,) = CaseFile(io.BytesIO(table.encode()), "a.csv").cases(reader)
    return case.merged(request).prompt, case.notes


@pytest.mark.parametrize("name", NAMES + DOUBTFUL)
def test_any_column_can_be_named(name):
    assert read(["subject", name], f"{{subject}}: {{{name}}}") == ("0: 1", ())
    assert read(["subject", name], f"{{{name.upper()}}}") == ("1", ())
    assert blanks(f"Say {{{name}}}") == [name]


def test_doubled_braces_make_any_name_a_blank():
    with pytest.raises(InputError, match="unusual name"):
        read(["a", "2024"], "FY{2024}")
    assert read(["a", "2024"], "FY{{2024}}") == ("FY1", ())


def test_a_heading_that_is_wrapped_is_named_with_a_space():
    assert fill("{Body (EN)}", {"Body\n(EN)": "x"}) == "x"


def test_a_misspelt_column_is_refused_whatever_its_name():
    with pytest.raises(InputError, match=r"Did you mean \{Body \(EN\)\}"):
        read(["subject", "Body (EN)"], "{subject} {Body (FR)}")


@pytest.mark.parametrize("braces", LITERAL)
def test_other_braces_stay_and_draw_no_notice(braces):
    assert blanks(braces) == []
    assert blanks(f"{{body}} {braces} {{yes|no}} {{label: string}}") == ["body"]
    assert read(["body"], f"{{body}} {braces}") == (f"0 {braces}", ())


@pytest.mark.parametrize("option", ["expect", "check"])
@pytest.mark.parametrize("text", [*LITERAL, "-{2024}", "{a|b}", "{a.b}", "${body}", r"\p{L}"])
def test_a_judges_own_braces_are_not_refused(option, text):
    assert read(["body", "2024"], "{body}", {option: text}) == ("0", ())


def test_a_column_named_outside_the_template_is_refused():
    with pytest.raises(InputError, match="only `template` fills"):
        read(["body", "Answer (EN)"], "{body}", {"check": "grep {Answer (EN)}"})


def test_text_that_is_filled_in_is_not_filled_again():
    assert fill("{a.b} {2024}", {"a.b": "{2024}", "2024": "{a.b}"}) == "{2024} {a.b}"
