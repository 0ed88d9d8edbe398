"""Every command through every way out, on a small and a large input."""

import sys

import pexpect

from bench import DIAL, header, on_terminal, piped, row, spawn, timed
from dial.defaults import COMPARE_TEMPS, ODDS_TEMPS, SWEEP_TEMPS

EIGHT = [round(0.2 * step, 1) for step in range(8)]


def every_command(bench):
    page = bench.prose(500, "execmodel")
    small, large = "Why do cats purr?", f"{page}\n\nWhat is this about?"
    few = bench.file("few.txt", "Name a bird.\nName a tree.\n")
    more = bench.file("more.txt", "\n".join(f"What is {n} times {n + 3}?" for n in range(48)))
    jobs = {
        "generate": [["-n", 16, small], ["-n", 192, large]],
        "compare": [["-n", 16, small], ["-n", 64, "--temp", "0:1.4:0.2", large]],
        "sweep": [["-n", 8, "--samples", 4, small], ["-n", 12, "--samples", 12, large]],
        "odds": [["-n", 1, small], ["--budget", 300, large]],
        "score": [[small], [page]],
        "batch": [["-n", 8, few], ["-n", 12, more]],
    }
    spread, eight, swept, weighed = (
        f"[Sampler(temp=t) for t in {each}]"
        for each in (COMPARE_TEMPS, EIGHT, SWEEP_TEMPS, ODDS_TEMPS)
    )
    calls = {
        "generate": [
            f"generate({p!r}, seed=1, max_tokens={n})" for p, n in ((small, 16), (large, 192))
        ],
        "compare": [
            f"compare({small!r}, {spread}, seed=1, max_tokens=16)",
            f"compare({large!r}, {eight}, seed=1, max_tokens=64)",
        ],
        "sweep": [
            f"sweep({small!r}, {swept}, 4, 1, max_tokens=8)",
            f"sweep({large!r}, {swept}, 12, 1, max_tokens=12)",
        ],
        "odds": [
            f"odds({small!r}, {weighed}, max_tokens=1)",
            f"odds({large!r}, {weighed}, budget=300)",
        ],
        "score": [f"score({text!r})" for text in (small, page)],
        "batch": [
            f"batch(Path({str(f)!r}), seed=1, max_tokens={n})" for f, n in ((few, 8), (more, 12))
        ],
    }
    header("Command", "Input", "Terminal", "Pipe", "JSON", "Python")
    for name, sizes in jobs.items():
        for size, arguments in zip(("small", "large"), sizes, strict=True):
            seed = [] if name in ("odds", "score") else ["--seed", 1]
            command = bench.dial(name, *seed, *arguments)
            ways = {"terminal": on_terminal(command), "pipe": piped(command)}
            if name != "batch":  # its pipe is JSON already
                ways["json"] = piped([*command, "--format", "json"])
            ways["python"] = _in_python(bench, calls[name][size == "large"])
            _row(name, size, bench.race(ways))
    for size, turns in (("small", [small]), ("large", [large.replace("\n", " "), "Go on.", small])):
        command = bench.dial("chat", "--seed", 1, "-n", 32)
        ways = {
            "terminal": lambda c=command, t=turns: timed(lambda: _chat(c, t)),
            "pipe": piped(command, "\n".join(turns)),
            "json": piped([*command, "--format", "json"], "\n".join(turns)),
        }
        _row("chat", size, bench.race(ways))
    for size, prompt in (("small", small), ("large", large)):
        command = bench.dial("explore", prompt)
        _row("explore", size, bench.race({"terminal": lambda c=command: _first_table(c)}))
    listing, manual = [DIAL, "models", "list"], [DIAL, "--help"]
    ways = {"terminal": on_terminal(listing), "pipe": piped(listing)}
    _row("models list", "", bench.race(ways | {"json": piped([*listing, "--format", "json"])}))
    _row("--help", "", bench.race({"terminal": on_terminal(manual), "pipe": piped(manual)}))


def _in_python(bench, call):
    script = (
        "from collections.abc import Iterator; from pathlib import Path;"
        f"from dial import Model, Sampler; found = Model.load({str(bench.path)!r}).{call};"
        "isinstance(found, Iterator) and list(found)"
    )
    return piped([sys.executable, "-c", script])


def _row(name, size, times):
    ways = ("terminal", "pipe", "json", "python")
    row(f"`{name}`", size, *(f"{times[way]:.2f} s" if way in times else "–" for way in ways))


def _chat(command, turns):
    child = spawn(command)
    for turn in [*turns, "/exit"]:
        child.expect(r"\x1b\[\?2004h")  # the line editor is ready for a paste
        child.send(f"\x1b[200~{turn}\x1b[201~\r")
    child.expect(pexpect.EOF)


def _first_table(command):
    child = spawn(command)
    seconds = timed(lambda: child.expect("token +model"))
    child.send("q")
    child.expect(pexpect.EOF)
    return seconds
