"""Whatever the schedule, a prefix's logits are those of a fresh run."""

import random
import signal

import numpy as np
import pytest

import tiny
from dial import DialError, Model, Run, Sampler
from dial.llama import budget
from dial.llama.native import lib
from dial.text.prompt import Prompt
from harness import load


def fresh_logits(path, prompt, written):
    with load(path, threads=1) as (_, engine):
        prefix = engine.tree.root.prefix_for(prompt)
        for token in (*written, None):
            ((_, logits),) = engine.tree.logits([prefix])
            if token is None:
                return logits.copy()
            prefix = prefix.then(token)
    return None


def scramble(engine, seed):
    """Fork, join, rewind and guess at random. Returns each request with its logits."""
    chance = random.Random(seed)

    def tokens(count):
        return [chance.randrange(3) for _ in range(count)]

    opening = tokens(100)
    prompts = [Prompt.of(opening + tokens(n), cut) for n in (1, 28, 29, 200) for cut in (0, 100)]
    live, seen = [(prompts[0], ())], {}
    for _ in range(70):
        for _ in range(chance.choice([1, 2, 12])):
            prompt, written = chance.choice(live)
            moves = [
                (chance.choice(prompts), ()),
                (prompt, written[: chance.randrange(len(written) + 1)]),
                (prompt, (*written, *tokens(chance.randrange(1, 9)))),
            ]
            live.append(chance.choice(moves))
        live = chance.sample(live, min(len(live), chance.choice([3, 40, 40, 40])))
        asked = {engine.tree.root.prefix_for(p).along(w): (p, w) for p, w in live}
        answered = [(asked[prefix], logits.copy()) for prefix, logits in engine.tree.logits(asked)]
        assert len(answered) == len(asked)
        seen.update(answered)
        live = [(prompt, (*written, *tokens(1))) for prompt, written in live]
    return [*chance.sample(list(seen.items()), 15), *answered[:10]]


@pytest.mark.parametrize(
    ("kind", "quant", "seed"),
    [("llama", "Q8_0", 0), ("llama", "Q8_0", 1), ("llama", "Q4_0", 2), ("gemma2", "Q8_0", 3)],
)
def test_logits_are_the_same_bit_for_bit(tmp_path, kind, quant, seed):
    path = tiny.random_model(tmp_path / "random.gguf", kind, quant)
    with load(path, threads=2) as (_, engine):
        for request, logits in scramble(engine, seed):
            assert np.array_equal(logits, fresh_logits(path, *request))


def test_a_run_never_fills_the_cells_that_another_left(random_path):
    """Each stranger takes over an older one's sequence, whose cells lie before the run's."""
    with load(random_path) as (_, engine):
        for first in (1, 2):
            engine.row(engine.tree.prefix_for(Prompt.of([first] * 20)))
        prompt, written = Prompt.of(range(30)), ()
        for stranger in range(3, 9):
            logits = engine.row(engine.tree.prefix_for(prompt).along(written)).logits
            assert np.array_equal(logits, fresh_logits(random_path, prompt, written))
            engine.row(engine.tree.prefix_for(Prompt.of([stranger] * 10)))
            written += (stranger, 7, 8, 9)


def test_a_prompt_is_read_by_its_own_plan_whatever_came_before(random_path):
    short, long = Prompt.of([5] * 60), Prompt.of([5] * 200)
    with load(random_path) as (_, engine):
        engine.tree.prefix_for(short)
        assert engine.tree.prefix_for(long) is engine.tree.root.prefix_for(long)


def test_a_recurrent_model_reads_again_where_it_cannot_rewind(tmp_path):
    path = tiny.random_model(tmp_path / "random.gguf", "mamba")
    with load(path) as (_, engine):
        assert not engine.weights.batch_invariant
        for request, logits in scramble(engine, 4):
            assert np.allclose(logits, fresh_logits(path, *request), atol=1e-2)


def test_long_rope_reads_again_when_the_context_outgrows_the_short_encoding(tmp_path):
    """Keys that were cached under the short encoding are of no use under the long one."""
    path = tiny.random_model(tmp_path / "random.gguf", long_rope=512)
    tokens = [n % 7 for n in range(700)]
    short, long = Prompt.of(tokens[:130]), Prompt.of(tokens)
    with load(path) as (_, engine):
        assert not engine.weights.batch_invariant
        for prompt in (short, long):
            logits = engine.row(engine.tree.prefix_for(prompt)).logits
            assert np.allclose(logits, fresh_logits(path, prompt, ()), atol=1e-2)
        assert engine.tree.decoded == 130 + 700


def texts(model, runs):
    found = {step.run: list(step.result.ids) for step in model.steps(runs) if step.result}
    return [found[number] for number in range(len(runs))]


def test_each_distinct_prefix_is_decoded_once(random_path):
    with load(random_path) as (model, engine):
        prompt = model.prompt("x" * 200)
        runs = [Run(prompt, Sampler(top_k=2), seed, 6) for seed in range(300)]
        written = texts(model, runs)
        prefixes = {tuple(ids[:end]) for ids in written for end in range(1, len(ids))}
        assert len(prefixes) > 10
        assert engine.tree.decoded == len(prompt.tokens) + len(prefixes)


def test_a_shared_system_message_is_read_once(random_path):
    with load(random_path) as (model, engine):
        prompts = [model.prompt(f"question {n}", system="s" * 300) for n in range(100)]
        texts(model, [Run(prompt, Sampler(), 0, 1) for prompt in prompts])
        assert engine.tree.decoded < len(prompts[0].tokens) + 100 * 20


def test_runs_wait_for_room_and_still_replay(random_path, monkeypatch):
    monkeypatch.setattr(budget, "_CELLS", 100)
    with Model.load(random_path) as model:
        runs = [Run(model.prompt(f"{n} " * 30), Sampler(temp=2), n, 120) for n in range(12)]
        assert texts(model, runs) == [texts(model, [run])[0] for run in runs]


def test_two_generators_can_share_a_model(random_path):
    with Model.load(random_path) as model:
        alone = [[s.id for s in model.generate(text, seed=1, max_tokens=20)] for text in "ab"]
        both = zip(*(model.generate(text, seed=1, max_tokens=20) for text in "ab"), strict=True)
        assert [(a.id, b.id) for a, b in both] == list(zip(*alone, strict=True))


def test_ctrl_c_abandons_a_long_decode_and_the_model_stays_usable(random_path, monkeypatch):
    process, codes = lib.llama_process, []

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        codes.append(process(*arguments))
        return codes[-1]

    with load(random_path) as (model, engine):
        run = Run(model.prompt("x" * 300, raw=True), Sampler(), 1, 5)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(lib, "llama_process", interrupted)
            texts(model, [run])
        assert codes == [2]  # llama.cpp's code for "aborted"
        assert np.array_equal(
            engine.row(engine.state(run).prefix).logits, fresh_logits(random_path, run.prompt, ())
        )


def test_a_closed_model_is_an_error_and_not_a_crash(random_path):
    with Model.load(random_path) as model:
        steps = model.generate("a")
    with pytest.raises(DialError, match="closed"):
        next(steps)
    with pytest.raises(DialError, match="closed"):
        model.generate("a")
