"""/v1/completions takes token ids, and echoes and scores a prompt."""

import json
import math
import tracemalloc

import pytest

import tiny
from dial import Request
from dial.engine.row import LogitsRow
from dial.llama.kernels import BLOCK
from dial.serving.job import Echoing
from dial.text.prompt import Prompt
from harness import dial, load
from test_fairness import SMALL, desk_for, long
from test_serve import serving, sockets  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of this endpoint
A, B, C = b"abc"
END = tiny.BASE.index(tiny.END)
TABLE = {
    tiny.END: {b"a": 0.9, b"b": 0.1},
    b"a": {b"b": 0.75, b"c": 0.25},
    b"b": {b"a": 0.6, b"c": 0.4},
    b"c": {tiny.END: 0.7, b" ": 0.3},
}
SCORED = {"echo": True, "logprobs": 1, "temperature": 0}


def complete(server, prompt, **options):
    return server.client().completions.create(model="any", prompt=prompt, **options)


def logs(*probabilities):
    return pytest.approx([p and math.log(p) for p in probabilities], abs=0.01)


def test_a_prompt_comes_back_with_its_own_logprobs(model_with):
    with serving(model_with(TABLE), "--temp", 3, "--prefill", "zz") as server:
        for prompt in ("abc ", ["abc "], list(b"abc "), [list(b"abc ")]):
            reply = complete(server, prompt, max_tokens=0, **SCORED)
            (choice,) = reply.choices
            assert (choice.text, choice.finish_reason) == ("abc ", "length")
            found = choice.logprobs
            assert (found.tokens, found.text_offset) == (list("abc "), [0, 1, 2, 3])
            assert found.token_logprobs == logs(None, 0.75, 0.4, 0.3)
            assert found.top_logprobs[0] is None
            assert list(found.top_logprobs[1]) == ["b"]
            assert list(found.top_logprobs[2]) == ["a", "c"]
            assert list(found.top_logprobs[2].values()) == logs(0.6, 0.4)
            assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (4, 0)
        (alone,) = complete(server, [A], max_tokens=0, **SCORED).choices
        assert alone.logprobs.token_logprobs == [None]


def test_the_harness_finds_one_token_after_each_prompt_even_an_end_token(model_with):
    half = "é".encode()[:1]
    with serving(model_with(TABLE | {b"d": {half: 1.0}})) as server:
        prompts = [[A, B], [A, C], [A, ord("d")]]
        choices = complete(server, prompts, max_tokens=1, seed=1234, **SCORED).choices
    assert [choice.text for choice in choices] == ["aba", "ac", "ad"]
    assert [choice.logprobs.tokens[-1] for choice in choices] == ["a", "<|endoftext|>", "\\xc3"]
    assert [choice.logprobs.token_logprobs[1:-1] for choice in choices[:2]] == [
        logs(0.75),
        logs(0.25),
    ]
    assert choices[2].logprobs.token_logprobs[1] == -9999


def test_ids_get_no_bos_and_one_that_a_text_gets_is_not_listed(model_with):
    with serving(model_with(TABLE, bos=True)) as server:
        for prompt, tokens, expected in [
            ([A, B], 2, [None, 0.75]),
            ([END, A, B], 3, [None, 0.9, 0.75]),
            ("ab", 3, [None, 0.75]),
            ("<|endoftext|>ab", 3, [None, 0.9, 0.75]),
        ]:
            reply = complete(server, prompt, max_tokens=0, **SCORED)
            assert reply.usage.prompt_tokens == tokens
            assert reply.choices[0].logprobs.token_logprobs == logs(*expected)


def test_offsets_count_the_characters_of_the_text_that_was_sent(model_with):
    with serving(model_with(TABLE, sentencepiece=True)) as server:
        (choice,) = complete(server, "é a", max_tokens=1, **SCORED).choices
    assert choice.text == "é ab"
    assert choice.logprobs.tokens == [" ", "\\xc3", "\\xa9", " ", "a", "b"]
    assert choice.logprobs.text_offset == [0, 0, 0, 1, 2, 3]


@pytest.mark.parametrize("logprobs", [None, 0, 2])
def test_a_stream_adds_up_to_the_whole_reply(model_with, logprobs):
    options = {"echo": True, "logprobs": logprobs, "n": 2, "temperature": 0}
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    with serving(model_with(TABLE)) as server:
        for prompts in (["a", "ab"], [[A], [A, B]]):
            for limit, texts in ((0, ["a", "ab"]), (2, ["aba", "abab"])):
                whole = complete(server, prompts, max_tokens=limit, **options)
                assert [each.text for each in whole.choices] == sorted(2 * texts)
                *chunks, last = complete(server, prompts, max_tokens=limit, **options, **streaming)
                assert last.usage == whole.usage
                assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (3, 4 * limit)
                for choice in whole.choices:
                    parts = [c.choices[0] for c in chunks if c.choices[0].index == choice.index]
                    assert "".join(part.text for part in parts) == choice.text
                    assert parts[-1].finish_reason == choice.finish_reason == "length"
                    assert (choice.logprobs is None) == (logprobs is None)
                    for name, values in choice.logprobs or ():
                        lists = [getattr(part.logprobs, name) for part in parts if part.logprobs]
                        assert [each for some in lists for each in some] == values


def test_what_cannot_be_scored_is_refused_by_name(model_with):
    wrong = [
        ({"prompt": [A, 9999]}, "9999", "prompt"),
        ({"prompt": [[A], [-1]]}, "-1", "prompt"),
        ({"prompt": [[A], []]}, "token ids", "prompt"),
        ({"prompt": [A, True]}, "token ids", "prompt"),
        ({"prompt": [[A], "a"]}, "token ids", "prompt"),
        ({"prompt": "", **SCORED}, "empty", "prompt"),
        ({"prompt": [A] * 512}, "context", None),
        ({"prompt": [A], "prefill": "b"}, "would change the prompt", "prefill"),
        ({"prompt": "a", "raw": False, **SCORED}, "would change the prompt", "raw"),
        ({"prompt": "a", "max_tokens": 0}, "only if echo", "max_tokens"),
        ({"prompt": "a", "echo": "yes"}, "true or false", "echo"),
    ]
    with serving(model_with(TABLE)) as server:
        for body, cause, param in wrong:
            status, text, _ = server.call(json.dumps(body), "/v1/completions")
            error = json.loads(text)["error"]
            assert (status, cause in error["message"], error["param"]) == (400, True, param), text
        assert complete(server, [A] * 512, max_tokens=0, **SCORED).usage.prompt_tokens == 512


def test_a_reply_with_millions_of_logprobs_is_refused(endless):
    body = {"prompt": [A] * 1000, "echo": True, "logprobs": 20, "n": 128, "max_tokens": 0}
    with serving(endless) as server:
        status, text, _ = server.call(json.dumps(body), "/v1/completions")
    assert (status, "2,000,000" in text) == (400, True)


def test_the_log_has_ids_as_text_and_leaves_scoring_out(model_with, tmp_path):
    model, log = model_with(TABLE), tmp_path / "log.jsonl"
    with serving(model, "--log", log, "--temp", 0) as server:
        complete(server, [[A], [0], [ord(" ")], [A, B]], max_tokens=2)
        complete(server, "b", max_tokens=1, echo=True)
        complete(server, "b", max_tokens=0, echo=True)
        complete(server, [A, B], max_tokens=1, **SCORED)
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    logged = [(line["prompt"], line["response"]) for line in lines]
    assert logged == [("a", "ba"), ("ab", "ab"), ("b", "a")]
    again = dial("batch", log, "-m", model, "--temp", 0)
    assert (again.code, [line["text"] for line in again.lines]) == (0, ["ba", "ab", "a"])


def send_scoring(desk, *prompts, top=1):
    """Have the worker score these lists of ids. Returns its client, and the list of its echoes."""
    echoes = []
    echoing = Echoing(echoes.append, top, writes=False)
    requests = [Request("?", raw=True)] * len(prompts)
    return desk.send(*requests, token_ids=prompts, echoing=echoing), echoes


def scores_of(desk, *prompts, top=1):
    """The scores of each prompt, and how many tokens were decoded for them."""
    _, echoes = send_scoring(desk, *prompts, top=top)
    decoded = desk.until(lambda: len(echoes) == len(prompts))
    return [echo.scores for echo in sorted(echoes, key=lambda echo: echo.index)], decoded


def text_of(length, tag=0):
    return [tag, *(97 + n * n % 23 for n in range(length - 1))]


@pytest.mark.parametrize("kind", ["llama", "gemma2", "lfm2"])
def test_each_score_is_that_of_its_own_context_whatever_else_runs(tmp_path, kind):
    path = tiny.random_model(tmp_path / "m.gguf", kind)
    question = text_of(150)
    prompts = [[*question, A, B], [*question, C], question[:129], question[:70], text_of(90, 1)]
    with desk_for(path) as desk:
        desk.send(long(100, tokens=50))
        send_scoring(desk, question, top=3)
        desk.decode(2 * BLOCK)
        found, _ = scores_of(desk, *prompts)
    with load(path) as (_, engine):
        for prompt, scores in zip(prompts, found, strict=True):
            engine.tree.reset()
            prefixes = list(engine.tree.prefix_for(Prompt.of(prompt)).parent.lineage())
            rows = engine.tree.logits(reversed(prefixes))
            expected = [
                LogitsRow(logits, engine.info.vocabulary).log_p(token)
                for token, (_, logits) in zip(prompt[1:], rows, strict=True)
            ]
            tolerance = 0 if engine.weights.batch_invariant else 0.1
            assert [each.logprob for each in scores] == pytest.approx(expected, abs=tolerance)


def test_the_choices_of_a_question_share_its_scores(random_path):
    question = text_of(200)
    with desk_for(random_path) as desk:
        (first, second), decoded = scores_of(desk, [*question, A, A], [*question, B, B])
        assert decoded == 200 + 2
        (third,), decoded = scores_of(desk, [*question, C, C])
        assert decoded == 2
        assert first[:199] == second[:199] == third[:199]


def test_scoring_takes_turns_a_block_at_a_time_and_stops_once_cancelled(random_path):
    with desk_for(random_path) as desk:
        big, echoes = send_scoring(desk, text_of(5000))
        desk.worker.step()
        assert desk.tree.decoded == BLOCK
        small = desk.send(SMALL)
        assert desk.until(small.is_done) <= 3 * BLOCK
        desk.worker.cancel(big.job)
        other = desk.send(SMALL.but(prompt="Good morning"))
        assert desk.until(other.is_done) == len("Good morning") + 1
        assert not echoes


def test_an_answer_goes_on_behind_many_prompts_that_are_scored(random_path):
    with desk_for(random_path) as desk:
        answer = desk.send(long(7, tokens=5))
        desk.until(lambda: answer.steps)
        for number in range(40):
            send_scoring(desk, text_of(1000, number))
        assert desk.until(answer.is_done) <= 5 * 5 * BLOCK


def test_scoring_keeps_no_logits(model_with):
    words = {f"w{number}".encode(): 1 / 1500 for number in range(1500)}
    with desk_for(model_with({b"a": words}, context=4096)) as desk:
        tracemalloc.start()
        try:
            scores_of(desk, [A] * 2000)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 2000 * len(words) * 4 / 4
