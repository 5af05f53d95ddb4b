#!/usr/bin/env python3
"""Counts the changes that fail when every case runs, and not when `compare` chooses the cases.

They are fresh mutants, and the real regressions of the libraries. One that fails a chosen case
fails among all cases too, so only the others are run again, several at once.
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
EVERY_CASE = ("--runner", "env", "--filter", "*")
LIBRARIES = ("ggml/", "src/", "include/")
UNBUILT = "does not build"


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
    changes = read(FOLDER / "set-aside.toml") + read(FOLDER / "tuned.toml")
    return [c for c in changes if all(edit.file.startswith(LIBRARIES) for edit in c.edits)]


def verdict(checkout: Path, changes: list[Change], *words: str) -> str:
    try:
        for change in changes:
            for file, text in change.texts(checkout).items():
                (checkout / file).write_text(text)
        return ", ".join(judged(checkout, "compare", "--timeout", "30", *words))
    except SystemExit as failure:
        if UNBUILT not in str(failure) and "lacks the place" not in str(failure):
            raise
        return UNBUILT
    finally:
        subprocess.run(["git", "checkout", "-q", "."], cwd=checkout, check=True)


def hidden_among(checkout: Path, changes: list[Change]) -> list[Change]:
    found = verdict(checkout, changes, *EVERY_CASE) if changes else ""
    print(f"every case, {len(changes)} changes at once: {found}", flush=True)
    if not found.startswith(("fails", UNBUILT)):
        return []
    if len(changes) == 1:
        return changes
    return hidden_among(checkout, changes[::2]) + hidden_among(checkout, changes[1::2])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("checkout", type=Path, help="a git repository of that source, on master")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=160)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    work = options.work.resolve()
    changes = mutants(Tree(options.build), work, options.seed, options.count) + regressions()
    os.environ["QUANTGATE_CACHE"] = str(work / "cache")
    checkouts: queue.Queue[Path] = queue.Queue()
    for slot in (work / f"checkout-{number}" for number in range(options.jobs)):
        if not slot.exists():
            subprocess.run(["git", "clone", "-q", options.checkout, slot], check=True)
        checkouts.put(slot)

    def with_map(change: Change) -> str:
        stored = work / "verdicts" / change.source.replace("/", "-")
        if not stored.exists():
            checkout = checkouts.get()
            try:
                found = verdict(checkout, [change])
            finally:
                checkouts.put(checkout)
            stored.parent.mkdir(exist_ok=True)
            stored.write_text(found)
            print(f"{change.source}, {change.area}: {found}", flush=True)
        return stored.read_text().split(",")[0]

    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = dict(zip(changes, pool.map(with_map, changes), strict=True))
    print(Counter(("real" if change.what else "mutant", v) for change, v in verdicts.items()))
    others = [change for change, found in verdicts.items() if found not in ("fails", UNBUILT)]
    hidden = hidden_among(checkouts.get(), others)
    print(f"The map hid {len(hidden)} of {len(others)}:", *(change.source for change in hidden))
    raise SystemExit(bool(hidden))


if __name__ == "__main__":
    main()
