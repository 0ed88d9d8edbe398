"""A server's requests take turns. Waits are counted in decoded tokens, and never in seconds."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

import tiny
from dial import DialError, Model, Request, Sampler
from dial.llama.kernels import BLOCK
from dial.llama.vocabulary import Vocabulary
from dial.serving import worker as worker_module
from dial.serving.job import MAX_UNREAD, Job
from dial.serving.monitor import Monitor
from dial.serving.worker import Worker
from dial.text.constraint import Constraint
from dial.text.guide import Guide
from harness import load, wait_until

ENDLESS = {"sampler": Sampler(temp=2, top_p=1, ignore_eos=True), "seed": 1, "raw": True}
SMALL = Request("Hello there.", max_tokens=2, **ENDLESS)


@dataclass
class Client:
    job: Job = None
    steps: list = field(default_factory=list)
    error: DialError = None
    reads: bool = True

    @property
    def results(self):
        return {step.run: step.result for step in self.steps if step.result}

    def is_done(self):
        assert not self.error
        return len(self.results) == self.job.size


class Desk:
    """A worker that a test steps by hand."""

    def __init__(self, engine, monitor):
        self.tree = engine.tree
        self.worker = Worker(engine, monitor)

    def send(self, *requests, reads=True, ready=True, **options):
        """Submit a job. With `ready`, wait until the next step can start it."""
        client = Client(reads=reads)

        def deliver(delivery):
            if isinstance(delivery, DialError):
                client.error = delivery
                return
            client.steps += delivery
            if client.reads:
                self.worker.acknowledge(client.job, len(delivery))

        client.job = Job(requests, deliver, **options)
        self.worker.submit(client.job)
        if ready:
            self.worker._tasks[client.job].prepared.result()
        return client

    def until(self, condition, most=5000):
        """Step until the condition holds, and return the number of tokens decoded meanwhile."""
        before = self.tree.decoded
        for _ in range(most):
            if condition():
                return self.tree.decoded - before
            self.worker.step()
        pytest.fail(f"it did not happen in {most} steps")

    def decode(self, tokens):
        goal = self.tree.decoded + tokens
        self.until(lambda: self.tree.decoded >= goal)


@contextmanager
def desk_for(path, cells=None, monitor=None):
    with load(path) as (_, engine):
        engine.tree.cells = cells or engine.tree.cells
        desk = Desk(engine, monitor)
        try:
            yield desk
        finally:
            desk.worker.stop()


def long(length, tag="x", tokens=3, **fields):
    return Request(tag + "abcdefg" * (length // 7), max_tokens=tokens, **ENDLESS, **fields)


LABELS = Constraint.choice([f"{letter}{n}{letter}" for letter in "abcdefgh" for n in range(8)])
BIG = {
    "33 answers": ([long(7, tokens=2000)], 33),
    "128 answers": ([long(7, tokens=2000)], 128),
    "128 prompts": ([long(100, f"{n}", 2000) for n in range(128)], 1),
    "128 choices": ([long(7, f"{n}", constraint=LABELS) for n in range(128)], 1),
    "a long prompt": ([long(5000)], 1),
    "more than the cache": ([long(1500, f"{n}", 2000) for n in range(4)], 32),
}


@pytest.mark.parametrize("name", BIG)
@pytest.mark.parametrize("kind", ["llama", "lfm2"])
def test_a_small_request_starts_within_two_blocks_behind_any_other(tmp_path, name, kind):
    requests, samples = BIG[name]
    with desk_for(tiny.random_model(tmp_path / "m.gguf", kind), cells=1024) as desk:
        big = desk.send(*requests, samples=samples)
        for number in range(3):
            desk.decode(600)
            small = desk.send(SMALL.but(prompt=f"{number}, hello there."))
            assert desk.until(lambda: small.steps) <= 2 * BLOCK  # noqa: B023
            assert desk.until(small.is_done) <= 5 * BLOCK
        assert not big.is_done()


def test_a_small_request_starts_at_once_behind_many_others(random_path):
    with desk_for(random_path) as desk:
        for number in range(40):
            desk.send(long(300, f"{number}", 2000))
        desk.decode(1000)
        small = desk.send(SMALL)
        assert desk.until(lambda: small.steps) <= BLOCK
        assert desk.until(small.is_done) <= 6 * BLOCK


def test_small_requests_without_end_do_not_starve_a_long_prompt(random_path):
    with desk_for(random_path) as desk:
        big = desk.send(long(1000, tokens=1))
        for number in range(100):
            desk.send(SMALL.but(prompt=f"{number}, hello there."))
            desk.worker.step()
        assert big.is_done()


def test_a_long_prompt_is_read_a_block_at_a_time_and_no_more_once_cancelled(random_path):
    with desk_for(random_path) as desk:
        big = desk.send(long(5000))
        desk.worker.step()
        assert desk.tree.decoded == BLOCK
        desk.worker.cancel(big.job)
        small = desk.send(SMALL)
        assert desk.until(small.is_done) == len(SMALL.prompt) + 1


@pytest.mark.parametrize("kind", ["llama", "gemma2"])
def test_taking_turns_in_a_tight_cache_changes_no_text_and_does_not_thrash(tmp_path, kind):
    path = tiny.random_model(tmp_path / "m.gguf", kind)
    requests = [long(length, f"{length}", 20) for length in (1400, 700, 30, 600, 130, 7)]
    requests += [long(70, "r", 20, constraint=Constraint.regex("[a-f]{3}-forced-[0-9]+"))]
    requests += [long(70, "c", 20, constraint=LABELS)]
    with desk_for(path, cells=1024) as desk:
        clients = []
        for request in requests:
            clients.append(desk.send(request, samples=3, candidates=0))
            desk.decode(100)
        desk.until(lambda: all(client.is_done() for client in clients))
        assert desk.tree.decoded < 1.5 * sum(len(each.prompt) + 60 for each in requests)
    with Model.load(path) as model:
        for request, client in zip(requests, clients, strict=True):
            *_, alone = model.steps([request.but(seed=3).run(model.engine)])
            served = client.results[2]
            assert (served.ids, served.surprise) == (alone.result.ids, alone.result.surprise)


def test_many_answers_still_share_full_decodes(random_path):
    with desk_for(random_path) as desk:
        clients = [desk.send(long(7, f"{n:x}", 16), samples=16) for n in range(16)]
        decoded = desk.until(lambda: all(each.is_done() for each in clients), most=140)
        assert decoded <= 1.02 * 16 * (8 + 16 * 15)


@contextmanager
def stuck(monkeypatch, owner, name, when):
    """Make the calls of a method that satisfy `when` last until the block ends."""
    entered, released = threading.Event(), threading.Event()
    method, test_thread = getattr(owner, name), threading.current_thread()

    def slow(self, *arguments, **options):
        if when(*arguments):
            assert threading.current_thread() is not test_thread, "it holds up the decode loop"
            entered.set()
            released.wait()
        return method(self, *arguments, **options)

    monkeypatch.setattr(owner, name, slow)
    try:
        yield entered
    finally:
        released.set()


@pytest.mark.parametrize("position", [0, 2])
def test_others_go_on_while_a_grammar_is_slow(random_path, monkeypatch, position):
    def is_slow(rules, answer):
        return "a{5}" in rules[0] and len(answer) == position

    with desk_for(random_path) as desk:
        with stuck(monkeypatch, Guide, "mask", is_slow) as entered:
            slow = desk.send(
                Request("go", constraint=Constraint.regex("a{5}"), raw=True), samples=2
            )
            desk.until(entered.is_set)
            other = desk.send(Request("go", constraint=Constraint.regex("b{5}"), raw=True))
            desk.until(other.is_done)
            assert (other.results[0].text, slow.results) == ("bbbbb", {})
        desk.until(slow.is_done)
        assert [result.text for result in slow.results.values()] == ["aaaaa"] * 2


def test_others_go_on_while_a_prompt_is_tokenised(random_path, monkeypatch):
    with desk_for(random_path) as desk:
        with stuck(monkeypatch, Vocabulary, "tokenize", lambda text: "huge" in text) as entered:
            slow = desk.send(Request("huge", **ENDLESS, max_tokens=1), ready=False)
            wait_until(entered.is_set)
            desk.until(desk.send(SMALL).is_done)
        desk.until(slow.is_done)


def test_chats_that_are_tokenised_at_once_do_not_mix(coin, monkeypatch):
    first, second = "huge <|im_end|>", "\ufdd0 <|im_start|>"
    with Model.load(coin) as model:
        found = []
        with stuck(monkeypatch, Vocabulary, "tokenize", lambda text: "huge" in text) as entered:
            thread = threading.Thread(target=lambda: found.append(model.prompt(first)))
            thread.start()
            wait_until(entered.is_set)
            found.append(model.prompt(second))
        thread.join()
        monkeypatch.undo()
        assert found == [model.prompt(second), model.prompt(first)]


def test_a_client_that_stops_reading_costs_nothing_until_it_reads_again(random_path):
    request = long(7, tokens=2 * MAX_UNREAD)
    with desk_for(random_path) as desk:
        stalled = desk.send(request, reads=False)
        twin = desk.send(request)
        desk.until(twin.is_done)
        assert MAX_UNREAD <= len(stalled.steps) <= MAX_UNREAD + 16
        assert desk.until(desk.send(SMALL).is_done) == len(SMALL.prompt) + 1
        stalled.reads = True
        desk.worker.acknowledge(stalled.job, len(stalled.steps))
        desk.until(stalled.is_done)
        assert stalled.results[0].ids == twin.results[0].ids


def test_a_stream_that_stays_unread_is_ended(random_path, monkeypatch):
    monkeypatch.setattr(worker_module, "_MAX_PAUSE", 0)
    with desk_for(random_path) as desk:
        stalled = desk.send(long(7, tokens=9999), reads=False)
        desk.until(lambda: stalled.error)
        assert "unread" in str(stalled.error)


def test_a_screen_that_takes_nothing_holds_a_bounded_backlog(endless):
    monitor = Monitor(candidates=0)
    with desk_for(endless, monitor=monitor) as desk:
        for tokens in (4500, 9):
            desk.until(desk.send(Request("go", max_tokens=tokens)).is_done)
    monitor.close()
    assert 4000 < len(list(monitor.events())) < 4100
