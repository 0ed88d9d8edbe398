"""The programs that dial is timed against. Servers listen on loopback only."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from bench import THREADS, output

# Which is fastest depends on the workload, so each is timed and the best time counts.
ON_CPU = [
    (16, ["--kv-unified", "-fa", "on", "-c", 8192]),
    (16, ["--no-kv-unified", "-fa", "on", "-c", 8192]),
    (16, ["--no-kv-unified", "-fa", "off", "-c", 8192]),
]
ON_GPU = [(slots, ["--no-kv-unified", "-bs", "-c", 512 * slots]) for slots in (64, 128)]
SPECULATING = [(1, ["--spec-type", "ngram-simple", "-c", 2048])]
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def completion(bench, prompt, tokens, temp=0.7, to_the_limit=False):
    return [
        *(bench.llama_bin / "llama-completion", "-m", bench.path, "-t", THREADS),
        *("-no-cnv", "--no-display-prompt", "--no-escape"),
        *("--samplers", "temperature;top_p", "--temp", temp, "--top-p", 0.9, "--seed", 1),
        *("-n", tokens, "-p", prompt, *["--ignore-eos"] * to_the_limit),
    ]


def trimmed(context):
    """The options with which llama-completion starts soonest."""
    return ["-c", context, "--no-warmup", "--fit", "off"]


def binding(bench, prompt, tokens, context):
    script = (
        "import sys; from llama_cpp import Llama;"
        f"model = Llama(sys.argv[1], n_ctx={context}, n_threads={THREADS}, verbose=False);"
        f"print(model(sys.argv[2], max_tokens={tokens}, temperature=0.7, top_p=0.9, top_k=0,"
        "min_p=0, seed=1, logit_bias={model.token_eos(): -1e9}))"
    )
    return [sys.executable, "-c", script, bench.path, prompt]


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode())
    with _OPENER.open(request, timeout=900) as response:
        return json.load(response)


@contextmanager
def serving(command, path, environment=lambda port: {}):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, quiet = f"http://127.0.0.1:{port}", subprocess.DEVNULL
    words = list(map(str, command(port)))
    process = subprocess.Popen(
        words, stdout=quiet, stderr=quiet, env=os.environ | environment(port)
    )
    try:
        for _ in range(600):
            try:
                _OPENER.open(url + path, timeout=5).close()
                break
            except OSError:
                time.sleep(0.1)
        yield url
    finally:
        process.terminate()
        process.wait()


def llama_server(bench, settings):
    slots, options = settings

    def command(port):
        program = [bench.llama_bin / "llama-server", "-m", bench.path, "-t", THREADS, "-np", slots]
        program += ["--cache-ram", 0, "--slot-save-path", bench.file("")]
        return [*program, "--host", "127.0.0.1", "--port", port, *options]

    return serving(command, "/health")


@contextmanager
def server(bench, settings):
    """Yields a function that has the server write some runs, with every slot kept busy."""
    slots, _ = settings
    with llama_server(bench, settings) as url, ThreadPoolExecutor(2 * slots) as pool:

        def ask(run):
            sampler = {"temperature": run.sampler.temp, "top_p": run.sampler.top_p}
            body = {"prompt": run.prompt.tokens, "n_predict": run.max_tokens, "seed": run.seed}
            return post(
                f"{url}/completion", body | sampler | {"samplers": ["temperature", "top_p"]}
            )

        def write(runs):
            # Left alone, each slot would read the common opening. This has one read it for all.
            opening = os.path.commonprefix([run.prompt.tokens for run in runs])  # noqa: RUF071
            post(f"{url}/completion", {"prompt": opening, "n_predict": 1, "id_slot": 0})
            for slot in range(slots):
                action = "restore" if slot else "save"
                post(f"{url}/slots/{slot}?action={action}", {"filename": "opening"})
            return list(pool.map(ask, runs))

        post(f"{url}/completion", {"prompt": "Hello", "n_predict": 2})
        yield write


@contextmanager
def ollama(bench):
    """Yields a function that has a resident model continue a prompt."""
    store = bench.file("ollama")

    def environment(port):
        places = {"OLLAMA_MODELS": str(store), "HOME": str(store)}
        return places | {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}

    with serving(lambda _: [bench.ollama, "serve"], "/", environment) as url:
        parameters = (f"PARAMETER {each}" for each in ("num_predict 8", f"num_thread {THREADS}"))
        modelfile = bench.file("Modelfile", "\n".join([f"FROM {bench.path}", *parameters]))
        output(["env", f"OLLAMA_HOST={url}", bench.ollama, "create", "bench", "-f", modelfile])

        def ask(prompt, tokens):
            options = {"temperature": 0.7, "top_p": 0.9, "num_predict": tokens, "seed": 1}
            body = {"model": "bench", "prompt": prompt, "raw": True, "stream": False}
            return post(
                f"{url}/api/generate", body | {"options": options | {"num_thread": THREADS}}
            )

        ask("Hello", 2)
        ask.command = ["env", f"OLLAMA_HOST={url}", bench.ollama, "run", "bench"]
        yield ask
