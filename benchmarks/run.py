"""Time dial beside its peers, and print the tables of docs/speed.md.

python benchmarks/run.py --llama-bin ~/llama.cpp/build/bin [--ollama PATH] [SECTION ...]
"""

import argparse
import compileall
from pathlib import Path

import banning
import features
import interfaces
import judges
import labels
import many
import models
import options
import sampling
import serve
import single
import targets
import trust
from bench import Bench
from dial import defaults
from dial.models import names

TICKETS = Path(__file__).parents[1] / "examples/tickets.csv"
SECTIONS = {
    "labels": labels.speed,
    "label-error": labels.error,
    "calibration": trust.table,
    "judges": judges.agreement,
    "short": single.against_targets,
    "targets": targets.table,
    "real": many.real_size,
    "sampling": sampling.chains,
    "stages": sampling.stages,
    "single": single.whole_processes,
    "sweep": many.sweeps,
    "compare": many.compare,
    "batch": many.batch,
    "flat": many.flat,
    "serve": serve.against_peers,
    "load": serve.under_load,
    "race": features.race,
    "guess": features.guessing,
    "ban": banning.cost,
    "cache": features.cache,
    "score": features.score,
    "live": features.live,
    "keys": features.keys,
    "memory": features.memory,
    "options": options.every_option,
    "interfaces": interfaces.every_command,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--llama-bin", type=Path, help="holds llama-completion and llama-server")
    parser.add_argument("--ollama", type=Path, help="the ollama program")
    parser.add_argument("--binding", action="store_true", help="time llama-cpp-python's Llama too")
    parser.add_argument("--compile", action="store_true", help="time compiling llama.cpp, twice")
    parser.add_argument("--model", default=defaults.MODEL, help="`large` is 1.7B Q4_K_M")
    parser.add_argument("--cases", type=Path, default=TICKETS, help="a CSV ending in text, label")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    for package in ("core", "cli"):  # as an install does
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    path = models.large() if args.model == "large" else names.resolve(args.model)
    bench = Bench(
        path, args.rounds, args.llama_bin, args.ollama, args.binding, args.compile, args.cases
    )
    for name in args.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name](bench)


if __name__ == "__main__":
    main()
