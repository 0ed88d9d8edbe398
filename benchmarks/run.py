"""Time dial beside its peers, and print the tables of docs/speed.md.

python benchmarks/run.py --llama-bin ~/llama.cpp/build/bin [--ollama PATH] [SECTION ...]
"""

import argparse
from pathlib import Path

import features
import interfaces
import many
import sampling
import single
from bench import Bench
from dial import defaults
from dial.models import names

SECTIONS = {
    "sampling": sampling.chains,
    "stages": sampling.stages,
    "single": single.whole_processes,
    "sweep": many.sweeps,
    "compare": many.compare,
    "batch": many.batch,
    "flat": many.flat,
    "race": features.race,
    "guess": features.guessing,
    "cache": features.cache,
    "score": features.score,
    "live": features.live,
    "keys": features.keys,
    "memory": features.memory,
    "interfaces": interfaces.every_command,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--llama-bin", type=Path, help="holds llama-completion and llama-server")
    parser.add_argument("--ollama", type=Path, help="the ollama program")
    parser.add_argument("--binding", action="store_true", help="time llama-cpp-python's Llama too")
    parser.add_argument("--model", default=defaults.MODEL)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    bench = Bench(names.resolve(args.model), args.rounds, args.llama_bin, args.ollama, args.binding)
    for name in args.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name](bench)


if __name__ == "__main__":
    main()
