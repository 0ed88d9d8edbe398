"""Features that are timed against dial without them."""

import csv
import itertools
import re
import subprocess
import time
from functools import partial
from pathlib import Path
from statistics import median

import pexpect

from bench import DIAL, STORY, header, on_terminal, peak_memory, row, spawn, timed
from dial import Run, Sampler, defaults

LETTER = (
    "Dear neighbours, the water will be turned of on Tuesday morning while the old pipes under "
    "the street are replaced. Please fill a few bottles the night before, and keep your taps "
    "closed untill the work is finished. Cars must be moved from the north side by seven, becuase "
    "the digger needs the room. If the water looks brown afterwards, let it run for five minutes. "
    "We are sorry for the trouble, and we hope to be done before lunch."
)
CODE = "".join(
    f"def {name}(values):\n    total = 0\n    for value in values:\n        total += {term}\n"
    "    return total\n\n"
    for name, term in (("plain", "value"), ("squares", "value * value"), ("sizes", "abs(value)"))
)


def guessing(bench):
    jobs = {
        "repeat": f"Repeat this text exactly:\n\n{LETTER}",
        "correct": f"Fix the spelling. Reply with the corrected text only.\n\n{LETTER}",
        "reformat": f"Rewrite this code with `items` in place of `values`:\n\n{CODE}",
        "story": "Tell me a long story about a lighthouse keeper.",
    }
    header("Job", "Without", "Guessing", "Speed")
    with bench.load() as model, bench.load(guess_ahead=False) as plain:
        for (name, text), temp in itertools.product(jobs.items(), (0, 0.7)):
            seeds = range(3 if temp else 1)
            runs = [Run(model.prompt(text), Sampler(temp=temp), seed, 128) for seed in seeds]
            texts = {}

            def per_token(guess, runs=runs, texts=texts):
                seconds, texts[guess] = 0, []
                for run in runs:
                    steps = (model if guess else plain).steps([run])
                    next(steps)  # the prompt is not timed
                    seconds += timed(lambda s=steps: texts[guess].extend(step.id for step in s))
                return seconds / len(texts[guess])

            times = bench.race({guess: lambda g=guess: per_token(g) for guess in (False, True)})
            assert texts[True] == texts[False]
            speeds = (f"{1 / seconds:.0f} tok/s" for seconds in times.values())
            row(f"{name}, T {temp}", *speeds, f"{times[False] / times[True]:.2f}×")


def race(bench):
    sums = [
        {"prompt": f"What is {n * 7 % 23} + {n % 9}?", "sum": n * 7 % 23 + n % 9} for n in range(96)
    ]
    with (Path(__file__).parents[1] / "examples/tickets.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:54]
    tickets = {"template": "Ticket: {text}", "gold": "team", "max_tokens": 4}
    tickets["vary"] = {"shots": [0, 6]}
    capital = "What is the capital of Canada? Answer in one sentence."
    tasks = {
        "96 sums": (sums, (0, 1.2, 1.6, 2), 1, {"gold": "sum", "max_tokens": 16}),
        "one question": (capital, (0, 1.2, 1.6, 2), 128, {"expect": "Ottawa", "max_tokens": 12}),
        "48 tickets": (rows, (0, 0.6, 1.2), 4, tickets),
    }
    header("Task", "Rivals", "In full", "Race", "Time", "Same best")
    for name, (cases, temps, samples, options) in tasks.items():
        samplers, reports, times = [Sampler(temp=temp) for temp in temps], {}, {}
        for racing in (False, True):
            with bench.load() as model:
                started = time.perf_counter()
                reports[racing] = model.sweep(cases, samplers, samples, 1, race=racing, **options)
                times[racing] = time.perf_counter() - started
        same = reports[False].best.index == reports[True].best.index
        seconds = (f"{each:.1f} s" for each in times.values())
        share = f"{times[True] / times[False]:.0%}"
        row(name, len(reports[False].rivals), *seconds, share, "yes" if same else "no")


def cache(bench):
    document, file = bench.file("document.txt", bench.prose(2000)), bench.file("document.cache")

    def first_token(question, *options):
        command = bench.dial("generate", "-f", document, "--seed", 1, *options, question)
        started = time.perf_counter()
        with subprocess.Popen([*command, "-n", "8", "-q"], stdout=subprocess.PIPE) as process:
            process.stdout.read(1)
            seconds = time.perf_counter() - started
            process.stdout.read()
        return seconds

    first_token("Summarise this.", "--cache", file)
    times = bench.race(
        {
            "no cache": lambda: first_token("Summarise this."),
            "the same prompt": lambda: first_token("Summarise this.", "--cache", file),
            "another question": lambda: first_token("What is it about?", "--cache", file),
        }
    )
    header("2,000-token document", "First token", "Sooner")
    for name, seconds in times.items():
        row(name, f"{seconds:.2f} s", f"{times['no cache'] / seconds:.1f}×")


def score(bench):
    header("Tokens", "Reading", "Scoring", "Speed")
    for tokens, rounds in ((2000, None), (8190, 1)):
        text = bench.prose(tokens, "specialnames")

        def fresh(work, text=text):
            with bench.load() as model:
                return timed(lambda: list(work(model, text)))

        works = {
            "read": lambda model, text: model.generate(text, raw=True, max_tokens=1),
            "score": lambda model, text: model.score(text).texts,
        }
        times = bench.race({name: partial(fresh, work) for name, work in works.items()}, rounds)
        seconds = (f"{each:.1f} s" for each in times.values())
        row(f"{tokens:,}", *seconds, f"{times['read'] / times['score']:.0%}")


def live(bench):
    """Both sides write to a terminal, whose reader shares the same cores."""
    header("Tokens", "`--no-live`", "Live", "Cost")
    endless = ["--bias", "<|im_end|>=-inf", "--bias", "<|endoftext|>=-inf", "--temp", 1]
    for tokens, rounds in ((256, 7), (1500, None)):
        command = bench.dial("generate", "--raw", "--seed", 1, "-n", tokens, *endless, STORY)
        contenders = {"off": on_terminal([*command, "--no-live"]), "on": on_terminal(command)}
        off, on = bench.race(contenders, rounds).values()
        row(f"{tokens:,}", f"{off:.2f} s", f"{on:.2f} s", f"{1 - off / on:.1%}")


def keys(bench):
    """From a key press to the new temperature on the screen, while the model is writing."""
    child = spawn(bench.dial("explore", "--raw", "--seed", 1, "--bias", "<|im_end|>=-inf", STORY))
    child.expect("token +model")
    child.send(" ")
    delays = []
    for key, shown in [("+", "T 0.8 ·"), ("-", "T 0.7 ·")] * 30:
        child.expect([pexpect.TIMEOUT, "(?!)"], timeout=0.13)
        child.buffer = b""
        child.send(key)
        delays.append(timed(lambda s=shown: child.expect(re.escape(f"running · {s}").encode())))
    child.send("q")
    child.expect(pexpect.EOF)
    header("`explore`, 60 keys", "Median", "Slowest")
    row("while writing", f"{median(delays) * 1000:.0f} ms", f"{max(delays) * 1000:.0f} ms")


def memory(bench):
    megabytes = bench.path.stat().st_size / 1e6
    header("Job", "Peak", "Beyond the model file")
    document = bench.file("document.txt", bench.prose(2000))
    for name, options in {"128 tokens": [STORY], "2,000-token prompt": ["-f", document]}.items():
        _, peak = peak_memory(bench.dial("generate", "--raw", "-n", 128, *options))
        row(name, f"{peak:.0f} MB", f"{peak - megabytes:.0f} MB")
    pull = ["env", f"DIAL_HOME={bench.file('home')}", DIAL, "models", "pull", defaults.MODEL]
    row("download and conversion", f"{peak_memory(pull)[1]:.0f} MB", "")
