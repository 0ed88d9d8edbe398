"""`dial serve`, through the official client and through bare HTTP, on loopback."""

import http.client
import itertools
import json
import math
import re
import select
import signal
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import openai
import pytest

import tiny
from dial import Model, Request, Sampler, defaults
from dial.serving.job import Job
from dial.serving.worker import Worker
from harness import Terminal, dial, load, run, start, timeless, wait_until

HI = [{"role": "user", "content": "hi"}]
CHAT = "/v1/chat/completions"


@pytest.fixture(autouse=True)
def sockets(monkeypatch):
    """Other tests' `generate` must not find these servers. A socket's path has to be short."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


@dataclass
class Server:
    port: int
    process: object = None

    def client(self, key="none"):
        url, direct = f"http://127.0.0.1:{self.port}/v1", openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=direct)

    def chat(self, messages=HI, **options):
        return self.client().chat.completions.create(model="any", messages=messages, **options)

    def send(self, body=None, path=CHAT, method="POST", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = json.dumps({"messages": HI} | body) if isinstance(body, dict) else body
        connection.request(method, path, data, {k.replace("_", "-"): v for k, v in headers.items()})
        return connection

    def call(self, *arguments, **options):
        response = self.send(*arguments, **options).getresponse()
        return response.status, response.read().decode(), response.headers


@contextmanager
def serving(model, *options):
    with start("serve", "-m", model, "--port", 0, *options) as process:
        try:
            said = process.stderr.readline().decode()
            yield Server(int(re.search(r":(\d+)/v1", said)[1]), process)
        finally:
            process.terminate()
        assert b"Traceback" not in process.stderr.read()


def test_many_clients_get_what_each_would_get_alone(real_path):
    asked = [(f"Name {thing}.", seed) for thing in ("a river", "a bird") for seed in range(4)]

    def ask(text, seed):
        messages = [{"role": "user", "content": text}]
        options = {"seed": seed, "temperature": 1.2, "max_completion_tokens": 10}
        if seed % 2:
            return server.chat(messages, **options).choices[0].message.content
        chunks = server.chat(messages, stream=True, **options)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    with serving(real_path) as server, ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(ask, *zip(*asked, strict=True)))
    with Model.load(real_path) as model:
        alone = [model.generate(t, Sampler(temp=1.2), seed=s, max_tokens=10) for t, s in asked]
        assert texts == ["".join(step.text for step in steps) for steps in alone]
    assert len(set(texts)) > 4


def test_n_logprobs_bias_and_usage(coin):
    with serving(coin, "--temp", 1, "--top-p", 1) as server:
        many = server.chat(n=40, seed=5, logprobs=True, top_logprobs=2)
        type(many).model_validate(many.to_dict())
        said = [choice.message.content for choice in many.choices]
        assert 20 < said.count("heads") == 40 - said.count("tails") < 40
        assert server.chat(seed=5 + said.index("tails")).choices[0].message.content == "tails"
        (entry,) = many.choices[said.index("tails")].logprobs.content
        assert (entry.token, bytes(entry.bytes)) == ("tails", b"tails")
        assert entry.logprob == pytest.approx(math.log(0.25), abs=0.01)
        assert [each.token for each in entry.top_logprobs] == ["heads", "tails"]
        assert many.usage.completion_tokens == 80
        assert many.usage.prompt_tokens == server.chat().usage.prompt_tokens
        heads = dial("generate", "-m", coin, "hi", "--temp", 0, "--format", "jsonl").lines[0]["id"]
        biased = server.chat(n=8, logit_bias={str(heads): -100})
        assert {choice.message.content for choice in biased.choices} == {"tails"}
        cut = server.chat(n=8, extra_body={"top_k": 1})
        assert {choice.message.content for choice in cut.choices} == {"heads"}
        assert [model.id for model in server.client().models.list()] == [str(coin)]


def test_a_stream_stops_limits_and_completions(endless):
    with serving(endless, "--system", "Be brief.", "-n", 7) as server:
        usage = {"include_usage": True}
        *chunks, last = server.chat(stream=True, n=2, max_tokens=3, stream_options=usage)
        for chunk in (*chunks, last):
            type(chunk).model_validate(chunk.to_dict())
        assert (last.choices, last.usage.completion_tokens) == ([], 6)
        ours = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == 1]
        assert ours[0].delta.role == "assistant"
        assert [each.finish_reason for each in ours] == [None] * 4 + ["length"]
        assert server.chat().usage.completion_tokens == 7
        (stopped,) = server.chat(stop=" di", max_tokens=99, logprobs=True).choices
        assert "".join(each.token for each in stopped.logprobs.content) == stopped.message.content
        assert (stopped.finish_reason, stopped.message.content.replace(" la", "")) == ("stop", "")
        (varied,) = server.chat(frequency_penalty=2, temperature=0, max_tokens=6).choices
        assert varied.message.content.count("la") == 3
        create = server.client().completions.create
        texts = create(model="m", prompt=["a\n", "bc\n"], n=2, max_tokens=2, logprobs=1)
        assert [each.logprobs.text_offset for each in texts.choices] == [[2, 5]] * 2 + [[3, 6]] * 2
        assert all("".join(each.logprobs.tokens) == each.text for each in texts.choices)
        streamed = create(model="m", prompt="a\n", seed=texts.seed, max_tokens=2, stream=True)
        assert (
            "".join(chunk.choices[0].text for chunk in streamed)
            == create(model="m", prompt="a\n", seed=texts.seed, max_tokens=2).choices[0].text
            != ""
        )


def test_a_schema_is_followed(real_path):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    shape = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema, "strict": True}}
    with serving(real_path) as server:
        text = server.chat(response_format=shape).choices[0].message.content
    assert json.loads(text) in ({"ok": True}, {"ok": False})


def test_reasoning_comes_apart(model_saying):
    model = model_saying("<think>", "hm", "</think>", "yes")
    with serving(model) as server:
        message = server.chat(reasoning_effort="high").choices[0].message
    assert (message.reasoning_content, message.content) == ("hm", "yes")


def test_what_cannot_be_done_is_refused_by_name(coin, tmp_path):
    (secret := tmp_path / "schema.json").write_text('{"const": "secret"}')
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}]
    wrong = [
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"messages": image}, "image"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"messages": [{"role": "tool", "content": "4"}]}, "tool"),
        ({"messages": []}, "messages"),
        ({"temprature": 1}, "Did you mean"),
        ({"chat_template": str(secret)}, "chat_template"),
        ({"schema": {"$ref": secret.as_uri()}}, "schema"),
        ({"temperature": -1, "stream": True}, "temp"),
        ({"n": defaults.MAX_ANSWERS + 1}, "128"),
        ({"max_tokens": 0, "stream": True}, "max_tokens"),
        ({"logit_bias": {"999999": 1}}, "999999"),
        ({"top_logprobs": 2}, "logprobs"),
        ({"messages": [{"role": "user", "content": "a " * 50_000}]}, "context_length_exceeded"),
        ("{", "JSON"),
        ("[]", "object"),
        (b"\xff", "UTF-8"),
    ]
    with serving(coin) as server:
        for body, cause in wrong:
            status, text, _ = server.call(body)
            assert (status, cause in text) == (400, True), text
            assert json.loads(text)["error"].keys() == {"message", "type", "param", "code"}
        with pytest.raises(openai.NotFoundError, match="/v1/embeddings"):
            server.client().embeddings.create(model="m", input="a")
        assert server.call(None, Content_Length=str(2**24 + 1))[0] == 413
        assert server.call(iter([b" " * 2**23, b" " * 2**23, b"{}"]))[0] == 413
        assert server.chat().choices[0].message.content in ("heads", "tails")


def test_no_value_in_any_field_is_the_servers_fault(coin):
    names = """messages prompt n seed stop max_tokens temperature top_k logprobs top_logprobs
        logit_bias bias response_format stream stream_options reasoning_effort think raw system
        prefill regex grammar choice schema id expect options chat_template_kwargs dry"""
    values = [True, -5, 2**70, 1.5, math.nan, "", "\ud800", "a\0", [], [[]], ["\ud800"], [None], {}]
    values += [{"1": []}, {"1": math.inf}, {"type": []}, {"type": "json_schema"}, [{"role": []}]]
    values += [[{"role": "user", "content": each}] for each in (None, 5, [5], [{"type": "text"}])]
    with serving(coin, "-n", 2) as server:
        for name, value in itertools.product(names.split(), values):
            plain = json.dumps({"prompt": "a\n", name: value})
            for status, text, _ in (
                server.call({name: value}),
                server.call(plain, "/v1/completions"),
            ):
                assert status in (200, 400), (name, value, text)


def test_another_sites_page_cannot_reach_it(coin):
    with serving(coin, "--allow-origin", "https://app.example/") as server:
        for host in ("localhost:1", "[::1]:8421", "host.docker.internal"):
            assert server.call({}, Host=host)[0] == 200
        for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example"):
            assert server.call({}, Host=host)[0] == 403
        for origin in ("https://other.example", "null", "http://localhost.other.example"):
            status, text, _ = server.call({}, Origin=origin)
            assert (status, "--allow-origin" in text) == (403, True)
        for origin in ("http://localhost:5173", "https://app.example"):
            asking = {"Origin": origin, "Access_Control_Request_Method": "POST"}
            for status, _, headers in (
                server.call(method="OPTIONS", **asking),
                server.call({}, Origin=origin),
            ):
                assert (status, headers["Access-Control-Allow-Origin"]) == (200, origin)


def test_a_key_is_needed_beyond_loopback_and_is_then_checked(coin):
    dial("serve", "-m", coin, "--host", "0.0.0.0").fails(2, "--api-key")
    dial("serve", "-m", coin, "--api-key", "").fails(2, "key")
    with serving(coin, "--api-key", "sesame") as server:
        with pytest.raises(openai.AuthenticationError):
            server.chat()
        assert server.client("sesame").models.list().data
        assert server.call(path="/health", method="GET")[0] == 200
        dial("serve", "-m", coin, "--port", server.port).fails(1, "in use", "--port")


def test_a_full_queue_refuses_until_its_clients_leave(endless):
    hog = {"n": 128, "temperature": 0, "max_tokens": 900_000, "stream": True}
    with serving(endless) as server:
        unread = [server.send(hog).getresponse() for _ in range(7)]
        assert server.chat(max_tokens=50).usage.completion_tokens == 50
        last = server.send(hog | {"stream": False})
        while server.call({"max_tokens": 1})[0] != 429:
            if select.select([last.sock], [], [], 0.05)[0]:  # the probe had taken its place
                last = server.send(hog | {"stream": False})
        last.close()
        wait_until(lambda: server.call({"max_tokens": 1})[0] == 200)
        for response in unread:
            response.close()
        wait_until(lambda: server.call({"max_tokens": 1, "n": 128})[0] == 200)


def turns(worker, job, until):
    worker.submit(job)
    while not until():
        worker.step()


def test_a_job_that_is_cancelled_costs_no_further_decode(endless):
    with load(endless) as (model, engine):
        worker, got, other = Worker(model.engine), [], []
        turns(worker, job := Job([Request("a")], got.append), lambda: len(got) > 5)
        job.cancelled, before, count = True, engine.tree.decoded, len(got)
        turns(worker, Job([Request("a", bias={10**6: 1})], other.append), lambda: other)
        assert (engine.tree.decoded, len(got)) == (before, count)


def test_chats_that_take_turns_do_not_reread_their_history(random_path):
    with load(random_path) as (model, engine):
        worker, chats, costs = Worker(model.engine), [[] for _ in range(5)], []
        for turn in range(8):
            for number, messages in enumerate(chats):
                messages.append({"role": "user", "content": f"{number} says {turn}" * 4})
                got, before = [], engine.tree.decoded
                job = Job([Request(messages, max_tokens=2)], got.extend, streamed=False)
                turns(worker, job, got.__len__)
                messages.append({"role": "assistant", "content": "I see."})
                costs.append((engine.tree.decoded - before, got[0].result.prompt_tokens))
    assert all(cost < 200 < whole / 2 for cost, whole in costs[-10:])


def test_requests_are_logged_swept_and_served_with_the_winner(coin, tmp_path):
    log, preset = tmp_path / "log.jsonl", tmp_path / "best.toml"
    with serving(coin, "--log", log) as server:
        first = server.chat(
            temperature=3, seed=8, n=2, logprobs=True, logit_bias={"5": 1}, user="u"
        )
        list(server.chat([{"role": "system", "content": "a\u2028b"}, *HI], stream=True))
        server.client().completions.create(model="m", prompt="hi\n")
        server.call({"tools": [1]})
    assert log.stat().st_mode & 0o777 == 0o600
    again = dial("batch", log, "-m", coin).lines
    assert (len(again), again[0]["id"], again[0]["text"]) == (
        3,
        first.id,
        first.choices[0].message.content,
    )
    dial(
        "sweep",
        "--prompts",
        log,
        "-m",
        coin,
        "--expect",
        "heads",
        "--temp",
        "0,5.0",
        "--save-preset",
        preset,
    )
    with serving(coin, "--preset", preset) as server:
        assert {each.message.content for each in server.chat(n=30).choices} == {"heads"}
    dial("serve", "-m", coin, "--port", 0, "--log", preset).fails(2, "not a log")


@pytest.mark.parametrize("quant", ["Q8_0", "F16"])
def test_generate_says_the_same_through_a_server(tmp_path, sockets, quant):
    model = tiny.random_model(tmp_path / "m.gguf", quant=quant)
    words = ["generate", "-m", model, "go", "--seed", 3, "-n", 20, "--temp", 2, "--format", "jsonl"]
    alone, wrong = dial(*words), dial(*words, "--bias", "no such token=1")
    log = tmp_path / "log.jsonl"
    with serving(model, "--top-k", 1, "--system", "x", "--stop", "e", "--log", log) as server:
        server.chat(max_tokens=5)
        *tokens, end = (done := dial(*words)).lines
        assert (end.pop("served"), done.stderr) == (True, alone.stderr)
        assert timeless([*tokens, end]) == timeless(alone.lines)
        assert dial(*words, "--bias", "no such token=1") == wrong
        for options in (["--no-server"], ["--ctx", 99], ["--cache", tmp_path / "cache"]):
            assert "served" not in dial(*words, *options).lines[-1]
        imports = run([sys.executable, "-X", "importtime", "-m", "dial_cli", *map(str, words)])
        assert "served" in imports.stdout
        assert not re.search("numpy|llama_cpp|starlette", imports.stderr)
        (place,) = sockets.glob("dial-*/*")
        assert [each.stat().st_mode & 0o777 for each in (place.parent, place)] == [0o700, 0o600]
        place.parent.chmod(0o777)
        assert "served" not in dial(*words).lines[-1]
    assert len(log.read_text().splitlines()) == 1


def test_a_long_run_is_served_only_if_the_server_has_the_same_weights(tmp_path, sockets):
    model = tiny.k_quant_model(tmp_path / "m.gguf")
    words = ["generate", "-m", model, "go", "--seed", 3, "--format", "json", "-n"]
    alone = [timeless(dial(*words, limit).json) for limit in (20, 600)]
    with Model.load(model) as loaded:
        is_mapped = loaded.engine.weights.skips_repacking
    with serving(model):
        found = [timeless(dial(*words, limit).json) for limit in (20, 600)]
    assert [each.pop("served", False) for each in found] == [True, not is_mapped]
    assert found == alone


def test_generate_does_not_wait_to_be_decoded_alone(endless):
    words = ["generate", "-m", endless, "go", "-n", 2, "--format", "json"]
    with serving(endless) as server:
        assert dial(*words).json["served"]
        with server.chat(stream=True, max_tokens=900_000):
            assert "served" not in dial(*words).json


def test_a_server_that_is_stuck_or_dead_is_passed_over_and_one_that_dies_is_an_error(endless):
    words = ["generate", "-m", endless, "go", "--seed", 1, "-q"]
    alone = dial(*words, "-n", 9)
    with serving(endless) as server:
        server.process.send_signal(signal.SIGSTOP)
        assert dial(*words, "-n", 9) == alone
        server.process.send_signal(signal.SIGCONT)
        with start(*words, "-n", -1) as interrupted:
            interrupted.stdout.read(9)
            interrupted.send_signal(signal.SIGINT)
            interrupted.communicate()
        assert interrupted.returncode == 130
        wait_until(lambda: "served" in dial(*words, "-n", 1, "--format", "json").json)
        with start(*words, "-n", -1) as cut:
            assert cut.stdout.read(9).decode() == alone.stdout[:9]
            server.process.kill()
            assert b"middle of the answer" in cut.communicate()[1]
        assert cut.returncode == 1
    assert dial(*words, "-n", 9) == alone
    with serving(endless):
        assert dial(*words, "-n", 1, "--format", "json").json["served"]


def test_sigterm_tells_the_clients_and_leaves_nothing(endless, sockets):
    with serving(endless) as server:
        chunks = server.chat(stream=True, max_tokens=900_000)
        server.process.terminate()
        with pytest.raises(openai.APIError, match="stopping"):
            list(chunks)
        assert server.process.wait() == 0
    assert not list(sockets.glob("dial-*/*"))
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", server.port)):
        pytest.fail("it still listens")


def test_a_terminal_shows_an_applications_own_settings(endless):
    terminal = Terminal("serve", "-m", endless, "--port", 0).see("/v1")
    server = Server(int(re.search(r":(\d+)/v1", terminal.text.replace("\n", ""))[1]))
    dial("generate", "-m", endless, "private", "-n", 2)
    server.chat([{"role": "user", "content": "\x1b[2Jbrief"}], max_tokens=3, temperature=0.3)
    terminal.see("brief", "T 0.3", "3 tokens")
    with server.chat(stream=True, max_tokens=900_000, temperature=1.5):
        terminal.see("T 1.5", "2 kept")
    terminal.see("interrupted").press("\x03")
    assert terminal.finish() == 130
    assert b"private" not in terminal.raw
    assert b"\x1b[2Jbrief" not in terminal.raw


def test_a_calibrated_preset_answers_with_a_confidence_unless_a_client_changes_it(
    model_with, tmp_path
):
    table = {b"c": {b"cards": 0.99, b"loans": 0.01}, b"l": {b"cards": 0.6, b"loans": 0.4}}
    path = model_with(table, template="{{ messages[-1].content }}")
    cases = [{"body": f"{n} {'cl'[n % 2]}", "team": ["cards", "loans"][n % 2]} for n in range(80)]
    with Model.load(path) as model:
        report = model.calibrate(cases, template="T: {body}", gold="team", choice_from="team")
        preset = model.preset(report).save(tmp_path / "desk.toml")
    asked = [{"role": "user", "content": "l"}]
    with serving(path, "--preset", preset) as server:
        reply = server.chat(asked, temperature=0)
        assert (reply.choices[0].message.content, reply.review) == ("loans", False)
        assert reply.confidence == reply.choices[0].confidence > 0.8
        chunks = list(server.chat(asked, stream=True))
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "loans"
        assert chunks[-1].confidence == reply.confidence
        system = [{"role": "system", "content": "Be brief."}]
        for changed in (server.chat(asked, temperature=1), server.chat(system + asked)):
            assert (changed.confidence, changed.review) == (None, True)
        assert changed.review_reason.endswith("system")
        assert dial("generate", "l", "--preset", preset, "--format", "json").json["served"]
        assert dial("generate", "l", "--preset", preset).stdout == "loans\n"
    with serving(path, "--preset", preset, "-n", 9) as server:
        assert server.chat(asked).confidence is None
