"""`dial serve` against resident peers, and under load."""

import http.client
import itertools
import json
import random
import re
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from statistics import median

import psutil

import many
import peers
from bench import header, output, row, timed
from dial.models import names

CHAT = "/v1/chat/completions"


@contextmanager
def dial_server(bench):
    command = bench.dial("serve", "--port", 0)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"(http://.*)/v1", process.stderr.readline())[1], process
        finally:
            process.terminate()


def _body(text, tokens, **options):
    sampling = {"temperature": 0.7, "top_p": 0.9, "top_k": 0, "min_p": 0, "seed": 1}
    return (
        {"messages": [{"role": "user", "content": text}], "max_tokens": tokens} | sampling | options
    )


def _seconds(url, bodies):
    """The same number of tokens on both sides, since neither may end early."""

    def ask(body):
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        connection.request("POST", CHAT, json.dumps(body | {"ignore_eos": True}))
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()

    ask(_body("Hello", 2))
    with ThreadPoolExecutor(len(bodies)) as pool:
        return timed(lambda: list(pool.map(ask, bodies)))


def against_peers(bench):
    header("Work", "dial", "Peer", "Speed")
    _short_calls(bench)
    question = "What is the capital of {}? Answer in one sentence."
    countries = """France Peru Japan Kenya Norway Chile Egypt India Spain Cuba Italy Nepal Ghana
        Iran Poland Canada"""
    jobs = {
        "one stream of 128 tokens": [_body(many.FOX, 128, stream=True)],
        "16 clients, 24 tokens": [_body(text, 24, stream=True) for text in many.PROMPTS[::4]],
        "16 clients, `n` 16, 8 tokens": [
            _body(question.format(x), 8, n=16) for x in countries.split()
        ],
    }

    def ours(bodies):
        with dial_server(bench) as (url, _):
            return _seconds(url, bodies)

    def theirs(bodies, settings):
        with peers.llama_server(bench, settings) as url:
            return _seconds(url, bodies)

    for name, bodies in jobs.items() if bench.llama_bin else ():
        servers = {n: partial(theirs, bodies, each) for n, each in enumerate(peers.ON_CPU)}
        times = bench.race(
            {"dial": partial(ours, bodies)} | servers, None if len(bodies) == 1 else 1
        )
        many.report(f"{name}, against `llama-server`", times.pop("dial"), min(times.values()))


def _short_calls(bench):
    """Each call brings a prompt that nobody has seen."""
    numbers = itertools.count(100)

    def call(*command):
        return lambda: timed(
            lambda: output([*command, f"Tell me a story about {next(numbers)} foxes."])
        )

    ours = bench.dial("generate", "-n", 8, "--no-stdin")
    with dial_server(bench):
        assert json.loads(output([*ours, "--format", "json", "Hello"]))["served"]
        times = bench.race({"served": call(*ours), "alone": call(*ours, "--no-server")}, 7)
        many.report("`generate`, 8 tokens, against `--no-server`", *times.values())
        if bench.ollama:
            with peers.ollama(bench) as ollama:
                times = bench.race({"served": call(*ours), "ollama": call(*ollama.command)}, 7)
            many.report("the same, against `ollama run`", *times.values())


def under_load(bench):
    _behind_others(bench)
    print()
    _after_a_client_goes(bench)
    print()
    _many_requests(bench)


def _send(url, body):
    """Start a stream, and return its response once the server has accepted it."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", CHAT, json.dumps(body | {"stream": True, "ignore_eos": True}))
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return response


@contextmanager
def _being_read(url, body):
    """Keep a request going while the block runs, with a client that reads all that comes."""
    leaving = threading.Event()

    def read(response):
        with response:
            while not leaving.is_set() and response.readline():
                pass

    with ThreadPoolExecutor(1) as pool:
        pool.submit(read, _send(url, body))
        try:
            yield
        finally:
            leaving.set()


def _first_token(url, rounds):
    """The median and the longest wait for the first token of a small request, as table cells."""

    def ask():
        with _send(url, _body(f"Count from {random.randrange(10**6)}.", 2)) as response:
            next(line for line in response if line.startswith(b"data:"))

    seconds = []
    for _ in range(rounds):
        time.sleep(random.uniform(0.5, 1))  # so that it arrives at any point of a decode
        seconds.append(timed(ask))
    return f"{median(seconds):.2f} s", f"{max(seconds):.2f} s"


def _behind_others(bench):
    """How long a small request waits behind one that is large in some way."""
    long_prompt = bench.prose(5000)
    others = {
        "`n` 33": _body(many.FOX, 2000, n=33, temperature=1.5),
        "`n` 128": _body(many.FOX, 2000, n=128, temperature=1.5),
        "a prompt of 5,000 tokens": _body(long_prompt, 2000),
        "a slow regex": _body(many.FOX, 2000, regex="(a{1000}){1000}"),
    }
    header("A small request behind", "First token, median", "Longest")
    with dial_server(bench) as (url, _):
        _first_token(url, 1)
        row("nothing", *_first_token(url, bench.rounds))
    for name, body in others.items():
        with dial_server(bench) as (url, _):
            _first_token(url, 1)
            with _being_read(url, body):
                row(name, *_first_token(url, bench.rounds))


def _after_a_client_goes(bench):
    """What the server still spends on a client that has left, or has stopped reading."""
    cases = {
        "leaves during a prompt of 5,000 tokens": (_body(bench.prose(5000), 2000), True),
        "leaves during `n` 33": (_body(many.FOX, 2000, n=33, temperature=1.5), True),
        "stops reading": (_body(many.FOX, -1, logprobs=True, top_logprobs=20), False),
    }
    header("A client that", "Busy for", "Memory", "Then a first token, median", "Longest")
    for name, (body, leaves) in cases.items():
        with dial_server(bench) as (url, process), _send(url, body) as response:
            server = psutil.Process(process.pid)
            time.sleep(1)
            if leaves:
                response.close()
            memory = server.memory_info().rss
            busy = _seconds_until_idle(server)
            growth = (server.memory_info().rss - memory) / 1e6
            row(name, f"{busy:.1f} s", f"{growth:+.0f} MB", *_first_token(url, bench.rounds))


def _seconds_until_idle(process):
    started = time.perf_counter()
    while True:
        busy = time.perf_counter() - started
        if process.cpu_percent(interval=0.2) < 10:
            return busy


def _many_requests(bench):
    """10,000 requests from 64 clients. One in twenty is malformed, and one abandoned."""
    bench = replace(bench, path=names.resolve("smollm2-135m"))

    def request(number):
        chance, connection = (
            random.Random(number),
            http.client.HTTPConnection(url[len("http://") :]),
        )
        text, stream = f"Count from {chance.randrange(300)}.", chance.random() < 0.5
        body = json.dumps(_body(text, 2000 if number % 20 == 1 else 2, seed=number, stream=stream))
        connection.request(
            "POST", CHAT, body[: chance.randrange(len(body))] if number % 20 == 0 else body
        )
        if number % 20 == 1:
            time.sleep(chance.random() / 10)
            connection.close()
            return "abandoned"
        response = connection.getresponse()
        whole = re.search(rb'"finish_reason": "(stop|length)"', response.read())
        if number % 20 == 0:
            return "refused" if response.status == 400 else "lost"
        return "answered" if response.status == 200 and whole else "lost"

    header("Requests", "Answered", "Refused", "Abandoned", "Lost", "Memory", "Time")
    with dial_server(bench) as (url, process), ThreadPoolExecutor(64) as pool:
        tally, started = Counter(), time.perf_counter()
        for first in range(0, 10_000, 2_500):
            tally.update(pool.map(request, range(first, first + 2_500)))
            counts = (f"{tally[kind]:,}" for kind in ("answered", "refused", "abandoned", "lost"))
            memory = f"{psutil.Process(process.pid).memory_info().rss / 1e6:.0f} MB"
            row(f"{tally.total():,}", *counts, memory, f"{time.perf_counter() - started:.0f} s")
    assert process.returncode == 0
