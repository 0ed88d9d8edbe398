"""`--show-prompt`, odd terminals, and the work of a long chat."""

import pytest

import tiny
from dial import Model, Request
from dial.interactive.conversation import Conversation
from dial.text import messages
from dial.text.chat_template import ChatTemplate
from harness import Terminal, dial


def test_the_prompt_is_shown_whole_and_nothing_is_written(coin, tmp_path):
    (examples := tmp_path / "examples.csv").write_text("text,answer\none,1\n")
    words = ["two", "-m", coin, "--system", "Count.", "--template", "Q: {text}", "--prefill", "A: "]
    words += ["--examples", examples, "--show-prompt", "--save-preset", tmp_path / "p.toml"]
    turns = [("system", "Count."), ("user", "Q: one"), ("assistant", "1"), ("user", "Q: two")]
    prompt = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)
    prompt += "<|im_start|>assistant\nA: "
    assert dial("generate", *words).stdout == prompt
    assert dial("generate", *words, "--format", "json").json["prompt"] == prompt
    assert not (tmp_path / "p.toml").exists()


def test_a_prefill_that_follows_reasoning_is_mentioned(model_saying):
    model = model_saying(template=tiny.CHATML + "<think>")
    done = dial("generate", "go", "-m", model, "--prefill", "Yes", "--show-prompt")
    assert (done.stdout.endswith("<think>"), "prefill" in done.stderr) == (True, True)


@pytest.mark.parametrize("name", ["COLUMNS", "LINES"])
def test_a_terminal_of_no_size_still_gets_the_answer(coin, name):
    screen = Terminal("generate", "go", "-m", coin, "--temp", 0, env={name: "0"})
    assert screen.finish() == 0
    assert screen.text.startswith("heads\n")


def test_a_view_that_lasts_is_drawn_where_narrowing_cannot_push_it_into_scrollback(endless):
    screen = Terminal("generate", "go", "-m", endless, "--pace", 10, "-n", 8)
    assert screen.finish() == 0
    _, alternate = screen.raw.split(b"\x1b[?1049h")
    during, after = alternate.split(b"\x1b[?1049l")
    assert (b"keeps 2" in during, b"keeps 2" in after) == (True, False)


def test_a_late_turn_of_a_chat_goes_over_no_earlier_message(coin, monkeypatch):
    calls = []

    def count(owner, name):
        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append(name) or work(*given))

    count(messages, "_text")
    count(ChatTemplate, "without_reasoning")
    work = []
    with Model.load(coin, ctx=4096) as model:
        chat = Conversation(Request(seed=1))
        chat.attach(model.engine)
        for _ in range(40):
            calls.clear()
            decoded = model.engine.tree.decoded
            list(chat.ask("go"))
            work.append((len(calls), model.engine.tree.decoded - decoded))
    assert work[-1] == work[2]
