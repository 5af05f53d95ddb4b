"""Times commands, and samples their memory."""

import re
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

MIB = 2**20
Command = list[str | Path]


@dataclass
class Finished:
    seconds: float
    peak: float  # MiB of all the processes together, with shared pages counted once
    out: str = ""
    err: str = ""


def memory_of(pid: int) -> float:
    try:
        own = re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # it has just ended
        return 0
    return (int(own[1]) / 1024 if own else 0) + sum(memory_of(int(child)) for child in children)


def run(command: Command, allowed: tuple[int, ...] = (0,), sampled: bool = False) -> Finished:
    """Sampling memory takes CPU time from the command, so it is off where time is the figure."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace"
    )
    samples = [0.0]
    ended = threading.Event()

    def watch() -> None:
        while sampled and not ended.wait(0.05):
            samples.append(memory_of(process.pid))

    threading.Thread(target=watch).start()
    out, err = process.communicate()
    ended.set()
    if process.returncode not in allowed:
        raise SystemExit(f"{command[0]} failed:\n{out[-1000:]}{err[-2000:]}")
    return Finished(time.perf_counter() - start, max(samples), out, err)


def together(steps: list[Finished]) -> Finished:
    """Of steps that ran one after another."""
    return Finished(sum(step.seconds for step in steps), max(step.peak for step in steps))


def in_turns(sides: Sequence[Callable[[], Finished]], repeats: int) -> list[Finished]:
    """Each side's medians, with the output of its last run."""
    rounds = [[side() for side in sides] for _ in range(repeats)]
    return [
        Finished(
            median(one.seconds for one in runs),
            median(one.peak for one in runs),
            runs[-1].out,
            runs[-1].err,
        )
        for runs in zip(*rounds, strict=True)
    ]
