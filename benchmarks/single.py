"""One run as a whole process, from start to exit."""

import json
from contextlib import ExitStack
from itertools import count

import peers
from bench import STORY, header, output, piped, row, timed

TRIMMED, AS_IT_COMES = "`llama-completion`, trimmed", "`llama-completion`, as it comes"


def jobs(bench):
    return {
        "8 tokens": (STORY, 8, 256),
        "128 tokens": (STORY, 128, 256),
        "2,000-token prompt, 8 tokens": (bench.prose(2000), 8, 2048),
    }


def whole_processes(bench):
    with ExitStack() as stack:
        ollama = stack.enter_context(peers.ollama(bench)) if bench.ollama else None
        for index, (name, job) in enumerate(jobs(bench).items()):
            times = bench.race(
                contenders_for(bench, ollama, *job), bench.rounds if job[2] > 256 else 7
            )
            ours = times.pop("dial")
            if not index:
                header("Job", "dial", *times)
            row(name, f"{ours:.2f} s", *(f"{t:.2f} s ({ours / t:.2f}×)" for t in times.values()))


def contenders_for(bench, ollama, prompt, tokens, context):
    ours = bench.dial("generate", "--raw", "--seed", 1, "-n", tokens, prompt)
    if json.loads(output([*ours, "--format", "json"]))["tokens"] < tokens:
        ours.append("--ignore-eos")
    contenders = {"dial": piped(ours)}
    if bench.llama_bin:
        native = peers.completion(bench, prompt, tokens, to_the_limit=True)
        contenders[TRIMMED] = piped([*native, *peers.trimmed(context)])
        contenders[AS_IT_COMES] = piped(native)
    if bench.binding:
        contenders["`Llama` class"] = piped(peers.binding(bench, prompt, tokens, context))
    if ollama:
        turns = count()  # a new first word each time, or Ollama would not read the prompt again
        contenders["Ollama, resident"] = lambda: timed(
            lambda: ollama(f"{next(turns)} {prompt}", tokens)
        )
    return contenders
