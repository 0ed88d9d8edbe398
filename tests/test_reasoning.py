"""Reasoning formats, on small templates in each family's manner.

`survey.py` tries the real ones.
"""

from itertools import pairwise

import gguf
import pytest

import survey
import tiny
from dial import Model, Sampler
from dial.text.reasoning import FORMATS
from dial.text.splitter import Splitter
from harness import dial

TURNS = tiny.CHATML
TEMPLATES = {
    "think": TURNS + "{% if not enable_thinking %}<think>\n\n</think>\n\n{% endif %}",
    "always": TURNS + "<think>\n",
    "thinking": TURNS + "{% if thinking %}<think>{% else %}</think>{% endif %}",
    "effort": TURNS + "{% if reasoning_effort == 'low' %}<think></think>{% endif %}",
    "Seed-OSS": TURNS + "{% if thinking_budget == 0 %}<seed:think></seed:think>{% endif %}",
    "gemma-4": TURNS + "{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}",
    "Ministral": "Use [THINK] and [/THINK]." + TURNS,
    "command-r7b": TURNS
    + "{% if not enable_thinking %}<|START_THINKING|><|END_THINKING|>{% endif %}",
    "gpt-oss": (
        "Effort {{ reasoning_effort }}{% for m in messages %}"
        "{% if '<|channel|>' in m.content %}{{ raise_exception('channel tags') }}{% endif %}"
        "<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endfor %}<|start|>assistant"
    ),
    "plain": TURNS,
}


@pytest.mark.parametrize("kind", [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED])
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_family_gives_its_answer_alone(name, kind, tmp_path):
    survey.examine(TEMPLATES[name], survey.family_of(name, TEMPLATES[name]), kind, tmp_path)


def test_the_survey_can_fail(tmp_path):
    with pytest.raises(AssertionError, match="one turn"):
        survey.examine(TURNS, survey.Family("<hm>", "</hm>"), gguf.TokenType.USER_DEFINED, tmp_path)


@pytest.mark.parametrize(
    "format", [each for each in FORMATS if each.opens], ids=lambda each: each.name
)
def test_markers_are_found_however_the_text_is_split(format):
    text = f"{format.opens[0]}a <thought{format.closes[0]} an <answer"
    for size in range(1, len(text)):
        splitter = Splitter(format, "between", expected=True, shaped=False)
        parts = [splitter.feed(text[at : at + size]) for at in range(0, len(text), size)]
        reasoning, answer = map("".join, zip(*parts, splitter.finish(), strict=True))
        assert (reasoning, answer) == ("a <thought", "an <answer")


def test_think_tags_within_an_answer_are_text(model_saying):
    assert (
        dial("generate", "-m", model_saying("Use ", "<think>", " tags."), "go").stdout
        == "Use <think> tags.\n"
    )


def test_reasoning_that_a_user_kept_reaches_no_later_turn(model_saying):
    def turns(answer):
        return [
            {"role": role, "content": text}
            for role, text in (("user", "a"), ("assistant", answer), ("user", "b"))
        ]

    with Model.load(model_saying(template=TEMPLATES["think"])) as model:
        assert model.prompt(turns("<think>Hmm.</think>\n\nYes")) == model.prompt(turns("Yes"))


@pytest.fixture
def ponderer(model_with):
    """It always reasons for 200 tokens."""
    steps = [b">", *(b"s%d " % n for n in range(200)), b"</think>"]
    table = {before: {after: 1} for before, after in pairwise(steps)}
    return model_with(table | {b"</think>": {b"y": 0.75, b"n": 0.25}}, template=TURNS + "<think>")


def test_odds_and_score_look_past_the_reasoning(ponderer):
    with Model.load(ponderer) as model:
        odds, scores = (
            model.odds("go", [Sampler(temp=1, top_p=1)]),
            model.score("n", "go").to_json(),
        )
    assert dict(odds.answers) == {
        "y": [pytest.approx(0.75, abs=1e-3)],
        "n": [pytest.approx(0.25, abs=1e-3)],
    }
    assert scores["texts"][0]["tokens"][0]["p_model"] == pytest.approx(0.25, abs=1e-3)
    assert odds.to_json()["reasoning"] == scores["reasoning"]
    assert "after one sample of the model's reasoning" in dial("odds", "-m", ponderer, "go").stdout


def test_compare_and_sweep_leave_room_to_reason_or_say_that_there_was_none(ponderer):
    assert "==\ny\n" in dial("compare", "-m", ponderer, "go").stdout
    assert dial(
        "sweep", "-m", ponderer, "--prompts", "-", "--expect", "^y$", stdin="go"
    ).stdout.startswith("Best: T 0,")
    short = dial("compare", "-m", ponderer, "go", "-n", 9).stdout
    assert ("hit the limit while reasoning" in short, "s1" in short) == (True, False)


def test_info_says_what_was_understood(ponderer, coin):
    text = dial("models", "info", ponderer).stdout
    assert all(
        each in text
        for each in ("think tags, always", "the model's file", "a token", "F32 tensors")
    )
    assert dial("models", "info", coin, "--format", "json").json["reasoning"] is None
