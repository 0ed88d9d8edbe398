"""Many runs at once, against llama-server and against shell loops."""

import itertools
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import models
import peers
from bench import header, output, peak_memory, piped, row, timed
from dial import Request, Run, Sampler
from dial.request import repacking

NAMED = [
    ("What is the capital of Australia? Answer in one sentence.", 16, 24),
    ("Write a Python function is_even(n). Reply with code only.", 8, 40),
    ("Invent a slogan for a bakery.", 16, 24),
]
VARIED = [
    "What is 17 + 26?",
    "Translate into French: The train is late.",
    "Name three fruits.",
    "Is this review positive or negative? 'The battery died in a day.'",
    "Write one line of a poem about rain.",
    "Give a shell command that counts the lines in a file.",
]
NAMED_TEMPS, VARIED_TEMPS = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2), (0.3, 0.6, 0.9, 1.2)
COMPARE_TEMPS = (0, 0.4, 0.7, 1.0, 1.4)
FOX = "Tell me a story about a fox."
THINGS = "otters rain bread trains chess tea moss bridges owls salt maps wool bees ice clocks ink"
ASKS = ("Give one fact about {}.", "Why do people like {}?", "Describe {}.", "Define {}, briefly.")
PROMPTS = [ask.format(thing) for thing in THINGS.split() for ask in ASKS]


def against_server(bench, make_runs, rounds=None, servers=peers.ON_CPU):
    """Both sides have the model loaded and an empty cache. Returns dial's and the best server's."""
    with bench.load() as model:
        runs = make_runs(model)
    # The weights are loaded as the commands would load them for this job.
    characters = 4 * sum(map(len, {run.prompt.tokens for run in runs}))
    repack = repacking.pays_off(Request(max_tokens=runs[0].max_tokens), len(runs), characters)

    def ours():
        with bench.load(repack=repack) as model:
            list(model.generate("Hello", raw=True, max_tokens=2))
            return timed(lambda: list(model.steps(make_runs(model))))

    def theirs(settings):
        with peers.server(bench, settings) as write:
            return timed(lambda: write(runs))

    contenders = {"dial": ours}
    if bench.llama_bin:
        contenders |= {place: partial(theirs, each) for place, each in enumerate(servers)}
    times = bench.race(contenders, rounds)
    return times.pop("dial"), min(times.values(), default=float("nan"))


def grid(text, temps, samples, tokens):
    def make_runs(model):
        prompt = model.prompt(text)
        pairs = itertools.product(range(samples), temps)
        return [Run(prompt, Sampler(temp=temp), seed, tokens) for seed, temp in pairs]

    return make_runs


def report(name, ours, theirs):
    row(name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.2f}×")
    return theirs / ours


def sweeps(bench):
    header("Sweep", "dial", "`llama-server`", "Speed")
    named = [(text, NAMED_TEMPS, samples, tokens) for text, samples, tokens in NAMED]
    varied = [(text, VARIED_TEMPS, 16, 32) for text in VARIED]
    for jobs in (named, varied):
        ratios = [report(job[0], *against_server(bench, grid(*job), 1)) for job in jobs]
        row(
            f"**Geometric mean of these {len(jobs)}**", "", "", f"**{geometric_mean(ratios):.2f}×**"
        )
    text, _, tokens = NAMED[0]
    many = grid(text, NAMED_TEMPS, 256, tokens)
    report("The first again, with 256 samples", *against_server(bench, many, 1))


def _rendered(engine, text, **options):
    tokens = engine.prompter.prompt(text, **options).tokens
    return b"".join(map(engine.info.vocabulary.spelling, tokens)).decode()


def _against_loop(bench, ours, commands, rounds=None):
    commands = [[*command, *peers.trimmed(512)] for command in commands]
    contenders = {"dial": piped(ours), "loop": lambda: timed(lambda: [*map(output, commands)])}
    return bench.race(contenders, rounds).values()


def compare(bench):
    header("`compare`, 5 temperatures, 96 tokens", "dial", "Peer", "Speed")
    for text in (FOX, "Explain how tides work."):
        report(f"{text} `llama-server`", *against_server(bench, grid(text, COMPARE_TEMPS, 1, 96)))
        if bench.llama_bin:
            with bench.engine() as engine:
                prompt = _rendered(engine, text)
            five = [peers.completion(bench, prompt, 96, temp) for temp in COMPARE_TEMPS]
            ours = bench.dial("compare", "--seed", 0, "-n", 96, text)
            report(f"{text} Five `llama-completion`", *_against_loop(bench, ours, five))


def prompts(texts, tokens=24, temp=0.7, **options):
    def make_runs(model):
        made = (model.prompt(text, **options) for text in texts)
        return [Run(prompt, Sampler(temp=temp), seed, tokens) for seed, prompt in enumerate(made)]

    return make_runs


def real_size(bench):
    """Like `sweep`, `compare` and `batch`, and small enough to wait for on a large model."""
    bench = replace(bench, path=models.large())
    header("Work", "dial", "`llama-server`", "Speed")
    for text in VARIED[::2]:
        report(f"`sweep`: {text}", *against_server(bench, grid(text, VARIED_TEMPS, 8, 24), 1))
    story = grid(FOX, COMPARE_TEMPS, 1, 64)
    report("`compare`: 5 temperatures", *against_server(bench, story, 1))
    report("`batch`: 32 prompts", *against_server(bench, prompts(PROMPTS[:32]), 1))


def batch(bench):
    system = bench.prose(300, "execmodel")

    make_runs = prompts(PROMPTS, system=system)
    header("`batch`, 64 prompts, 24 tokens", "dial", "Peer", "Speed")
    report("`llama-server`", *against_server(bench, make_runs, 1))
    if bench.llama_bin:
        with bench.engine() as engine:
            loop = [
                peers.completion(bench, _rendered(engine, p, system=system), 24) for p in PROMPTS
            ]
        lines = bench.file("prompts.txt", "\n".join(PROMPTS))
        ours = bench.dial("batch", lines, "--system", system, "-n", 24, "--seed", 1)
        report("a loop over `llama-completion`", *_against_loop(bench, ours, loop, 1))


def flat(bench):
    header("`batch`, 2 tokens a line", "A line", "Peak memory")
    for count in (1_000, 10_000):
        lines = (f"{number * 7919 % 10_007}" for number in range(count))
        path = bench.file("lines.txt", "\n".join(lines))
        seconds, megabytes = peak_memory(bench.dial("batch", path, "--raw", "-n", 2))
        row(f"{count:,} lines", f"{seconds / count * 1000:.1f} ms", f"{megabytes:.0f} MB")
