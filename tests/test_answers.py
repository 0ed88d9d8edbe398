"""Which texts give which right answers."""

import json
from fractions import Fraction

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dial.jobs.cells import shown_as
from dial.judges.voting import majority
from dial.request.gold import Gold

NUMBERS = [
    ("4", ["4.0", "It is 4.", "2 + 2 = 4", "7-4", "4,00", "four"], ["14", "4.5", "-4", "4,000"]),
    (
        "4",
        ["**4**", "4 apples", "４"],
        ["4, or 5", "3:04", "4 million", "4k", r"\sqrt{4}", "1.2.4"],
    ),
    (1234, ["$1,234", "1234.00"], ["1,23", "234"]),
    ("0,5", ["0.50", ".5", "0,5", "1/2", "½", "50%"], ["5"]),
    ("-3", ["−3", "It is -3", "minus three"], ["3", "1-3"]),
    ("100", ["100", "a hundred", "10^2"], ["1", "10"]),
    (2, ["4/2", "Two."], ["1/2", r"\frac{1}{2}", "25 m^2", "25 m²", "two thirds", "twenty-two"]),
    (500, [], [r"\boxed{9{,}500}"]),
    (5, ["$5"], [r"-\$5", "–5", "$-5"]),
    (3.75, ["15/4", "3 3/4", r"$\dfrac{15}{4}$"], ["15/5"]),
    (9500, [r"\boxed{9{,}500}", "9.5 thousand"], []),
    (10000, ["10 000", "10\u202f000", "ten thousand"], ["10 00"]),
    (-5, ["–5"], ["5"]),
    (25, ["25 m^2", "25 cm²"], []),
    (5e-05, ["0.00005", "5e-5", r"5 \times 10^{-5}"], ["5"]),
    (19, ["COVID-19"], ["-19"]),
    (3, ["There are three."], ["There are three, or 4.", "5, not three"]),
    (1, ["One.", "Answer: one"], ["No one knows.", "It is one of them."]),
    ("20%", ["It is 20%.", "20 percent", "0.2"], ["20", "2%"]),
    (42, [r"So \boxed{42}, after 3 steps.", "#### 42\nin 3 steps", "Answer: 42\nin 3 steps"], []),
    (3, [], [r"So \boxed{42}, after 3 steps.", "**Final answer:** 42\nin 3 steps"]),
    ("She has 9 * 2 = <<9*2=18>>18 eggs.\n#### 18", ["So 18 dollars."], ["9"]),
    (
        18,
        ["The answer is 18 (9 x 2).", "The answer is 9 x 2 = 18.", "Answer: 18 eggs in 2 days"],
        [],
    ),
    (18, ["20 - 2 -> 18", "<<9*2=18>>18", "Answer: 2 * (4 + 5) = 18", "not 5 but 18"], []),
    (18, [], ["The answer is 20.\nCheck: 20 - 2 = 18", "**Answer: 20**, from 38 - 18"]),
    (18, [], ["The answer is 20 since 38 - 20 = 18", "Answer: 18\nNo, the answer is 20."]),
    (
        18,
        [],
        [r"\boxed{20 - 18}", r"\boxed{18, 19}", r"\boxed{17} or \boxed{18}", "Answer: not 18"],
    ),
    (18, [], ["-**18**", "-USD 18", "$18M", "$18bn", "18 dozen", "18 and a half", "2024-03-18"]),
    (18, [], ["It is 7, not 18.", r"$x \neq 18$", "17 or 18", "12-18", "between 12 and 18"]),
    (18, [], ["More than 18", "x < 18", "±18"]),
    ("$18", ["18", "18 USD", "USD 18"], ["€18"]),
    (0.5, ["50%"], ["0.5%"]),
]
TEXTS = [
    ("B", ["**B**", "(B)", "B)", r"\boxed{B}", "b.", "Answer: B"], ["A", "A or B", "Based"]),
    ("(B)", ["B", "(B)", "So the answer is (B).", "(B) pear"], ["(A)", "(B) or (C)"]),
    ("Paris", ['"Paris"', "“Paris.”", "*Paris*"], ["Not Paris", "Paris, Texas"]),
    ("don't", ["don’t"], ["dont"]),
    ("东京", ["东京。"], ["东京都"]),
    ("C++", ["c++."], ["C"]),
    ("C#", [" c#!\n"], ["C", "C# it is"]),
    ("Montréal", ["MONTRÉAL"], ["Montreal"]),
    ("007", ["007."], ["7", "Agent 007"]),
    ("Apollo 11", ["apollo 11"], ["11", "Gemini 11"]),
    (True, ["True."], ["1"]),
    (["NYC", "New York", 5], ["nyc", "New York.", "It is 5"], ["York"]),
]
OBJECTS = [
    (
        '{"name":"Ann","n":2}',
        ['{"n": 2, "name": "Ann"}', 'Here:\n```json\n{"name": "ann", "n": "2.0", "x": 1}\n```'],
        ['{"name": "Ann"}', '{"name": "Ann", "n": 3}', '{"name": "Ann", "n": 2', "Ann 2", "[]"],
    ),
    (
        {"to": {"city": "Oslo"}, "tags": ["a", "b"], "note": None},
        ['{"to": {"city": "Oslo"}, "tags": ["a", "b"], "note": null}'],
        [
            '{"to": {"city": "Oslo"}, "tags": ["a"], "note": null}',
            '{"to": "Oslo", "tags": ["a", "b"], "note": null}',
            '{"to": {"city": "Oslo"}, "tags": ["a", "b"], "note": "x"}',
        ],
    ),
    ({"ok": True}, ['{"ok": true}'], ['{"ok": 1}', '{"ok": false}']),
]


@pytest.mark.parametrize(("gold", "passing", "failing"), [*NUMBERS, *TEXTS, *OBJECTS])
def test_an_answer_equals_its_gold_or_not(gold, passing, failing):
    assert list(filter(Gold.of(gold).matches, passing + failing)) == passing


@pytest.mark.parametrize("gold", [None, "", " ", "NaN", float("nan"), "#DIV/0!", "#N/A", [], [""]])
def test_a_blank_or_an_error_is_no_gold(gold):
    assert Gold.of(gold) is None


@pytest.mark.parametrize("shown", ["(20)", "20", "$20.00"])
def test_a_negative_cell_keeps_its_sign_however_it_is_shown(shown):
    cell = shown_as(shown, exact="-20", source="-20")
    assert [Gold.of(cell).matches(text) for text in ("-20", "20")] == [True, False]
    assert [Gold.of({"n": cell}).matches(f'{{"n": {n}}}') for n in (-20, 20)] == [True, False]


def test_a_report_shows_only_the_fields_that_differ():
    gold = Gold.of({"name": "Ann", "total": 5})
    assert gold.beside('{"Total": 6, "name": "ann"}') == ("total: 5", "total: 6")


def decimal(value, point=".", group=""):
    whole, cents = divmod(int(abs(value) * 100), 100)
    return f"{whole:,}".replace(",", group) + (f"{point}{cents:02}" if cents else "")


SPELLINGS = [
    decimal,
    lambda value: decimal(value, group=","),
    lambda value: decimal(value, group=" "),
    lambda value: decimal(value, group="\u202f", point=","),
    lambda value: decimal(value, group="{,}"),
    lambda value: "$" + decimal(value, group=","),
    lambda value: r"\$" + decimal(value),
    lambda value: f"{abs(value).numerator}/{value.denominator}",
    lambda value: rf"\frac{{{abs(value).numerator}}}{{{value.denominator}}}",
    lambda value: f"{int(abs(value) * 100)}e-2",
    lambda value: rf"{int(abs(value) * 100)} \times 10^{{-2}}",
]
SETTINGS = ["{}", "It is {}.", "**{}**", r"$\boxed{{{}}}$ after 7 steps", "#### {}", "{} m^2"]
values = st.builds(Fraction, st.integers(-(10**11), 10**11), st.sampled_from([1, 4, 100]))
spellings = st.tuples(st.sampled_from(SPELLINGS), st.sampled_from("-−–"))


def written(value, spelling):
    digits, minus = spelling
    return (minus if value < 0 else "") + digits(value)


@given(values, spellings, spellings, st.sampled_from(SETTINGS))
def test_a_number_equals_itself_in_every_spelling(value, as_gold, as_answer, setting):
    assert Gold.of(written(value, as_gold)).matches(setting.format(written(value, as_answer)))


@given(values, spellings, st.sampled_from(SETTINGS), st.data())
def test_a_number_equals_none_of_its_parts_or_neighbours(value, spelling, setting, data):
    parts = [value.numerator, value.denominator, int(value), abs(int(value)) % 1000, 2, 7, 10]
    other = data.draw(st.sampled_from([*parts, -value, value * 100, value + Fraction(1, 100)]))
    assume(other != value)
    gold = Gold.of(written(Fraction(other), (decimal, "-")))
    assert not gold.matches(setting.format(written(value, spelling)))


UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905


@given(st.integers(2, 9), st.integers(2, 9), st.integers(1, 9))
def test_a_number_in_words_equals_itself_and_not_its_last_word(thousands, hundreds, units):
    text = f"It is {UNITS[thousands]} thousand, {UNITS[hundreds]} hundred and forty-{UNITS[units]}."
    assert Gold.of(1000 * thousands + 100 * hundreds + 40 + units).matches(text)
    assert not Gold.of(units).matches(text)


def test_a_vote_reads_answers_as_a_gold_does():
    assert majority(["2", "1/2", r"\boxed{0.5} in 2 steps"], "number") == (1, {"0.5": 2, "2": 1})
    assert majority(["A", "**B**", "(b)"], "text") == (1, {"b": 2, "a": 1})
    objects = ['{"a": 2}', '{"a": 1, "b": 2}', json.dumps({"b": 2, "a": 1}, indent=2)]
    assert majority(objects, "either")[0] == 1
