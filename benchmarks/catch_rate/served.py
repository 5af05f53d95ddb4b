#!/usr/bin/env python3
"""How often an unchanged server fails against its own baseline, and a swapped one does.

Each run has another number of requests in flight, so that the server's batches, and with them its
rounding and its texts, differ. Each is judged against every other.
"""

import argparse
import subprocess
from collections import Counter
from collections.abc import Iterable
from itertools import permutations, product
from pathlib import Path
from tempfile import TemporaryDirectory

from gate import QUANTGATE


def measure(url: str, count: int, words: list[str], folder: Path) -> list[Path]:
    runs = [folder / str(number) for number in range(count)]
    for number, run in enumerate(runs):
        command = [str(QUANTGATE), "eval", "--server", url, "-np", str(2 + number % 7), *words]
        subprocess.run([*command, "--out", str(run)], check=True, stdout=subprocess.DEVNULL)
    return runs


def judge(title: str, pairs: Iterable[tuple[Path, ...]]) -> None:
    reports = [
        subprocess.run([QUANTGATE, "diff", *pair], capture_output=True, text=True) for pair in pairs
    ]
    statuses = Counter(report.returncode for report in reports)
    same = sum("is identical" in report.stdout for report in reports)
    print(f"| {title} | {len(reports)} | {same} | {statuses[1]} | {statuses[2]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to eval.")
    parser.add_argument("before", help="a server's URL")
    parser.add_argument("after", help="that of one with a worse file")
    parser.add_argument("--runs", type=int, default=15)
    options, words = parser.parse_known_args()
    with TemporaryDirectory() as folder:
        before = measure(options.before, options.runs, words, Path(folder, "before"))
        after = measure(options.after, options.runs, words, Path(folder, "after"))
        print("| Server | Pairs | Identical | Fail | No verdict |\n|---|--:|--:|--:|--:|")
        judge("Unchanged", [*permutations(before, 2), *permutations(after, 2)])
        judge("Swapped", product(before, after))


if __name__ == "__main__":
    main()
