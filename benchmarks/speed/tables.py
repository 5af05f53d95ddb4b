"""Prints the tables of docs/reasons/measurements.md. Start it through benchmarks/run."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from branch import branch
from growth import growth
from passes import forward, scoring
from sides import Bench
from workloads import ROOT, Workloads, script

RACE = "| Workload | quantgate | The tools | Speed | quantgate's own CPU time |"
PARTS: dict[str, tuple[str, Callable[[Workloads], Iterator[str]]]] = {
    "embedded": (RACE, Workloads.embedded),
    "distilgpt2": (RACE, Workloads.distilgpt2),
    "large": (RACE, Workloads.large),
    "tiny-file": (RACE, Workloads.tiny_file),
    "files": (RACE, Workloads.files),
    "tasks": (RACE, Workloads.tasks),
    "branch": ("| Command | Time | Against the cold check |", branch),
    "memory": ("| Model | quantgate | The tools |", Workloads.memory),
    "growth": ("| Job | Time | At ten times | Memory | At ten times |", growth),
    "scoring": ("| Vocabulary | Scalar `expf` loop | quantgate | Speed | Their errors |", scoring),
    "forward": ("| Model | Context | The independent pass's speed |", forward),
}


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument(
        "data",
        type=absolute,
        help="with wiki.test.raw, hellaswag_val_full.txt and winogrande_dev.csv",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", default=str(len(os.sched_getaffinity(0))))
    parser.add_argument("--quantgate", type=absolute, default=ROOT / "build/quantgate")
    parser.add_argument("--older", type=absolute, help="a quantgate to time the cold check against")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # `check` would take a baselines/ that lies in the current one
        build = script("install-llama", "tools")
        bench = Bench(options.quantgate, build, Path(folder), options.threads)
        workloads = Workloads(bench, options.data, options.repeats, options.older)
        shown = ""
        for header, rows in (PARTS[name] for name in options.only):
            if header != shown:
                print(f"\n{header}\n|---|" + "--:|" * (header.count("|") - 2))
                shown = header
            for line in rows(workloads):
                print(line, flush=True)


if __name__ == "__main__":
    main()
