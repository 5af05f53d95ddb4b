#!/usr/bin/env python3
"""Counts the changes that fail when every case runs, and not when `compare` chooses the cases.

They are fresh mutants, and the real regressions of the libraries. One that fails a chosen case
fails among all cases too. The others, and those that fail nothing soon, run every case together.
"""

import os
import queue
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from changes import FOLDER, Change, Edit, read
from gate import arguments
from line_coverage import instrument, lines_of, sources_of
from mutants import Mutant, Population
from replay import judged
from variant import Tree

# Behind a runner no function is watched, and with a filter no suite is left out.
EVERY_CASE = ("--runner", "env", "--filter")
LIBRARIES = ("ggml/", "src/", "include/")
UNBUILT, STOPS = "does not build", "stops the run"


def as_change(mutant: Mutant, tree: Tree) -> Change:
    file = mutant.line.source.file
    above = (tree.source / file).read_text().split("\n")[: mutant.line.number - 1]
    edit = Edit(file, mutant.before, mutant.after, after=("\n",) * len(above))
    return Change(f"mutant {mutant.name}", f"{file}:{mutant.line.number}", "", (edit,))


def mutants(tree: Tree, work: Path, seed: int, count: int) -> list[Change]:
    sources = sources_of(tree)
    counted = instrument(tree, work / "instrumented", sources)
    population = Population(tree, [line for s in sources for line in lines_of(counted, s, {})])
    return [as_change(population.draw(seed, index), tree) for index in range(count)]


def regressions() -> list[Change]:
    """The tools' cases are never reused across a change."""
    changes = [
        one for name in ("set-aside", "earlier", "tuned") for one in read(FOLDER / f"{name}.toml")
    ]
    return [c for c in changes if all(edit.file.startswith(LIBRARIES) for edit in c.edits)]


def verdict(checkout: Path, changes: list[Change], *words: str, patience: float = 1e6) -> str:
    try:
        for change in changes:
            for file, text in change.texts(checkout).items():
                (checkout / file).write_text(text)
        return ", ".join(judged(checkout, "compare", "--timeout", "30", *words, patience=patience))
    except SystemExit as failure:
        unbuilt = UNBUILT in str(failure) or "lacks the place" in str(failure)
        return UNBUILT if unbuilt else f"{STOPS}, {str(failure).strip().splitlines()[-1]}"
    finally:
        subprocess.run(["git", "checkout", "-q", "."], cwd=checkout, check=True)


def culprit(checkout: Path, changes: list[Change], case: str) -> Change:
    while len(changes) > 1:
        half = len(changes) // 2
        fails = verdict(checkout, changes[:half], *EVERY_CASE, case).startswith("fails")
        changes = changes[:half] if fails else changes[half:]
    return changes[0]


def hidden_among(checkout: Path, changes: list[Change]) -> list[Change]:
    found, _, case = verdict(checkout, changes, *EVERY_CASE, "*").partition(", ")
    print(f"every case, {len(changes)} changes at once: {found} {case}", flush=True)
    if found in (UNBUILT, STOPS):
        if len(changes) == 1:
            return changes
        return hidden_among(checkout, changes[::2]) + hidden_among(checkout, changes[1::2])
    if found != "fails":
        return []
    one = culprit(checkout, changes, case)
    shown = verdict(checkout, [one], "--filter", case)
    print(f"{one.source}, with the map: {shown}", flush=True)
    others = [change for change in changes if change != one]
    hidden = [] if shown.startswith("fails") else [one]
    return hidden + (hidden_among(checkout, others) if others else [])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("checkout", type=Path, help="a git repository of that source, on master")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=160)
    parser.add_argument("--real", type=int, help="only so many real regressions")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    work = options.work.resolve()
    changes = mutants(Tree(options.build), work, options.seed, options.count)
    changes += regressions()[: options.real]
    os.environ["QUANTGATE_CACHE"] = str(work / "cache")
    checkouts: queue.Queue[Path] = queue.Queue()
    for slot in (work / f"checkout-{number}" for number in range(options.jobs)):
        if not slot.exists():
            subprocess.run(["git", "clone", "-q", options.checkout, slot], check=True)
        checkouts.put(slot)

    def with_map(change: Change) -> str:
        stored: Path = work / "verdicts" / change.source.replace("/", "-")
        if not stored.exists():
            checkout = checkouts.get()
            try:
                found = verdict(checkout, [change], patience=120 if change.what else 25)
            finally:
                checkouts.put(checkout)
            stored.parent.mkdir(exist_ok=True)
            stored.write_text(found)
            print(f"{change.source}, {change.area}: {found}", flush=True)
        return stored.read_text().split(",")[0]

    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(zip(changes, pool.map(with_map, changes), strict=True))
    print(Counter(("real" if change.what else "mutant", v) for change, v in verdicts))
    others = [c for c, found in verdicts if found not in ("fails", UNBUILT, STOPS)]
    hidden = hidden_among(checkouts.get(), others) if others else []
    print(f"The map hid {len(hidden)} of {len(others)}:", *(change.source for change in hidden))
    raise SystemExit(bool(hidden))


if __name__ == "__main__":
    main()
