"""`dial serve` with stalled clients, a stalled terminal, refusals and a damaged log."""

import json
import os
import re
import resource
import select
import shutil
import socket
from contextlib import ExitStack, closing, contextmanager

import pytest

from dial import InputError, Request
from dial.serving import access, response, web
from dial.serving.log import Log
from dial.serving.worker import Worker
from harness import ROOT, Terminal, dial, load, start, wait_until
from test_serve import CHAT, HI, Server, serving, sockets  # noqa: F401

ENTRY = {"id": "chatcmpl-" + "0" * 24, "messages": HI}


def entries(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


@contextmanager
def in_process(path):
    """A server whose worker decodes only when the test steps it."""
    with load(path) as (_, engine), access.listen("127.0.0.1", 0, None) as listener:
        worker = Worker(engine)
        app = web.application(worker, Request().completed(), access.Access(True), None)
        with web.serving(app, listener):
            try:
                yield Server(listener.getsockname()[1]), worker, engine.tree
            finally:
                worker.stop()


def test_a_stream_that_waits_gets_comments(coin, monkeypatch):
    monkeypatch.setattr(response, "_KEEP_ALIVE", 0.01)
    with in_process(coin) as (server, _, _):
        stream = server.send({"stream": True}).getresponse()
        assert [stream.readline() for _ in range(4)] == [b": keep-alive\n", b"\n"] * 2
        stream.close()


def test_an_unread_stream_stops_being_decoded_and_can_go_on(endless):
    body = {"stream": True, "max_tokens": 1500, "logprobs": True, "top_logprobs": 20}
    with in_process(endless) as (server, worker, tree):
        stream = server.send(body).getresponse()
        counts = [-2, -1]
        while not tree.decoded or len(set(counts[-3:])) > 1:
            worker.step()
            counts.append(tree.decoded)
        (job,) = worker._tasks
        assert job.delivered < 600
        stream.close()
    with serving(endless) as server:
        assert server.call(body)[1].count('"top_logprobs"') == 1500


def test_sigterm_with_stalled_clients_is_quiet(endless):
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{{".encode()
    body = {"stream": True, "max_tokens": 900_000, "logprobs": True, "top_logprobs": 20}
    with serving(endless) as server, ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(server.send(body).getresponse())
        for _ in range(500):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(head)
        server.chat(max_tokens=500)
        server.process.terminate()
        assert server.process.wait() == 0
        assert len(server.process.stderr.read().splitlines()) <= 1


def test_refusals_are_shown_as_text_without_the_key_or_a_flood(coin):
    key = {"Authorization": "Bearer sesame"}
    with serving(coin, "--api-key", "sesame") as server:
        server.call({}, Authorization="Bearer mistaken")
        server.call({}, Origin="https://other.example")
        server.call({"temprature": 1}, **key)
        server.call({"sesame" * 500: 1}, **key)
        server.call({"max_tokens": 1, "logit_bias": {"999999": 1}}, **key)
        server.call(path="/%1b%5b2J%0Aother", method="GET", **key)
        for _ in range(100):
            server.call("{", **key)
        server.process.terminate()
        said = server.process.stderr.read().decode()
    for reason in ("(401)", "--allow-origin", "Did you mean", "999999", "(404)", "not shown"):
        assert reason in said
    assert not re.search("sesame|mistaken|\x1b", said)
    lines = said.splitlines()
    assert len(lines) < 25
    assert all(line.startswith("dial: ") and len(line) < 500 for line in lines)


def test_a_refusal_is_shown_in_the_middle_of_a_live_run(endless):
    terminal = Terminal("serve", "-m", endless, "--port", 0).see("/v1")
    server = Server(int(re.search(r":(\d+)/v1", terminal.text.replace("\n", ""))[1]))
    with server.chat(stream=True, max_tokens=900_000):
        terminal.see("2 kept")
        server.call({"temprature": 1})
        wait_until(lambda: terminal.see() and b"Did you mean" in terminal.raw)
    assert terminal.press("\x03").finish() == 130


def test_a_full_pipe_holds_up_neither_clients_nor_the_end(endless):
    reader, writer = os.pipe()
    with start("serve", "-m", endless, "--port", 0, "--live", stderr=writer) as process:
        try:
            with open(reader, "rb", closefd=False) as said:
                server = Server(int(re.search(rb":(\d+)/v1", said.readline())[1]))
                said.readline()
            while select.select([], [writer], [], 0)[1]:
                os.write(writer, b"." * select.PIPE_BUF)
            for _ in range(3):
                assert server.call({"temprature": 1})[0] == 400
                assert server.call({"max_tokens": 50})[0] == 200
            process.terminate()
            assert process.wait() == 0
        finally:
            process.kill()
            os.close(reader)
            os.close(writer)


def test_a_logged_response_is_a_gold(coin, tmp_path):
    log = tmp_path / "log.jsonl"
    with serving(coin, "--log", log, "--temp", 1, "--top-p", 1) as server:
        many = server.chat(n=8, seed=1)
        texts = server.client().completions.create(model="m", prompt=["a\n", "b\n"], n=3)
        list(server.chat(stream=True, temperature=0))
        answers = [many.choices[0].message.content, *(each.text for each in texts.choices[::3])]
        assert [each["response"] for each in entries(log)] == [*answers, "heads"]
    log.write_text(log.read_text().replace('"tails"', '"heads"'))
    options = ["--gold", "response", "--temp", 0, "--format", "json"]
    (row,) = dial("sweep", "--prompts", log, "-m", coin, *options).json["rows"]
    assert row["passed"] == row["samples"] > 0


def test_a_request_that_did_not_end_is_logged_with_no_response(endless, tmp_path):
    log = tmp_path / "log.jsonl"
    with serving(endless, "--log", log) as server:
        server.chat(stream=True, max_tokens=900_000).close()
        with server.chat(stream=True, max_tokens=900_000):
            server.process.terminate()
            server.process.wait()
    assert [each["response"] for each in entries(log)] == [None, None]


@pytest.mark.parametrize(
    "name", ["chat-1.json", "explore-1.json", "batch-1.jsonl", "batch-1-input.jsonl", "cases.csv"]
)
def test_a_file_that_is_no_log_is_refused_untouched(tmp_path, name):
    path = shutil.copyfile(ROOT / "tests/formats" / name, tmp_path / name)
    path.chmod(0o644)
    before = path.read_bytes(), path.stat().st_mode
    with pytest.raises(InputError, match="not a log"):
        Log(path, print)
    assert (path.read_bytes(), path.stat().st_mode) == before


@pytest.mark.parametrize("whole", [0, 2])
def test_a_last_line_that_is_torn_anywhere_is_mended(tmp_path, whole):
    path = tmp_path / "log.jsonl"
    line = json.dumps(ENTRY | {"response": "é"}, ensure_ascii=False).encode()
    for length in range(len(line) + 1):
        path.write_bytes((json.dumps(ENTRY) + "\n").encode() * whole + line[:length])
        said = []
        with closing(Log(path, said.append)) as log:
            log.add("new", {"prompt": "a"}, None)
        kept = [json.loads(line)] if length == len(line) else []
        new = {"id": "new", "prompt": "a", "response": None}
        assert entries(path) == [ENTRY] * whole + kept + [new]
        assert bool(said) == (0 < length < len(line))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux has prlimit")
def test_a_full_disk_leaves_no_torn_line(coin, tmp_path):
    log = tmp_path / "log.jsonl"
    with serving(coin, "--log", log) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (400, 400))
        for text in ("a", "b" * 400, "c"):
            server.chat([{"role": "user", "content": text}])
    assert [each["messages"][0]["content"] for each in entries(log)] == ["a", "c"]
