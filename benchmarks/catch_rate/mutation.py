#!/usr/bin/env python3
"""Makes seeded one-place changes to llama.cpp, and counts those that the quick suite catches.

Run it again to resume. Then read each survivor that it prints, and fill in its label and the
reason in the results: 'equivalent' if no result can change, 'harmless' if none gets worse, or
else 'worse'.
"""

import os
import queue
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gate import arguments, baseline_of
from line_coverage import measure
from mutants import Mutant, Population, Results, Row
from scope import SCOPES
from trial import FAILURES, require_steady, try_suite
from upstream import TOOLS, Upstream
from variant import Tree, Variant

UNBUILT = ("does not compile", "same code")


def build(mutant: Mutant, variant: Variant) -> str:
    """Why there is nothing to run, if that is so."""
    file = mutant.line.source.file
    variant.restore()
    if not variant.compile(file, mutant.text):
        return UNBUILT[0]
    if variant.is_unchanged(file):
        return UNBUILT[1]
    variant.link()
    return ""


def judge(
    mutant: Mutant, variant: Variant, work: Path, results: Results, upstream: Upstream | None
) -> None:
    """Fills in the cells that the mutant's row lacks."""

    def lacks_upstream() -> bool:
        row = results.read()[mutant.name]
        return upstream is not None and is_worse(row) and not row[TOOLS[0]]

    row = results.read().get(mutant.name)
    if row and not mutant.row().items() <= row.items():
        raise SystemExit(f"{mutant.name} was another mutant; is this the same build?")
    if row and not lacks_upstream():
        return
    if unbuilt := build(mutant, variant):
        results.update(mutant.name, mutant.row() | {"outcome": unbuilt})
    elif not row:
        cells = try_suite(work, variant.prefix, work / "before", mutant.line.groups)
        results.update(mutant.name, mutant.row() | cells)
    if upstream and lacks_upstream():
        results.update(mutant.name, upstream.try_tools(variant, mutant.line))


def survived(row: Row) -> bool:
    return row["outcome"] not in (*FAILURES, *UNBUILT)


def is_worse(row: Row) -> bool:
    """Until a survivor has been read, it counts as a miss."""
    return row["outcome"] not in UNBUILT and row["label"] in ("", "worse")


def print_rates(rows: list[Row]) -> None:
    def rate(among: list[Row], hit: list[bool]) -> str:
        return f"{sum(hit)} of {len(among)}" + (f" ({sum(hit) / len(among):.0%})" if among else "")

    print(", ".join(f"{n} {name}" for name, n in Counter(r["outcome"] for r in rows).most_common()))
    print("| Area | Quick suite fails | --strict notices | " + " | ".join(TOOLS) + " |")
    print("|---" * 5 + "|")
    for area in [*dict.fromkeys(row["area"] for row in rows), "All"]:
        own = [row for row in rows if area in (row["area"], "All")]
        worse = [row for row in own if is_worse(row)]
        changing = [r for r in own if r["outcome"] not in UNBUILT and r["label"] != "equivalent"]
        tried = [row for row in worse if row[TOOLS[0]]]
        cells = [
            rate(worse, [row["outcome"] in FAILURES for row in worse]),
            rate(changing, [row["outcome"] in (*FAILURES, "changed") for row in changing]),
            *(rate(tried, [row[tool] == "fails" for row in tried]) for tool in TOOLS),
        ]
        print("| " + " | ".join([area, *cells]) + " |")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--results", type=Path, required=True, help="a CSV file, to resume from")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=180)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--upstream", action="store_true", help="also run llama.cpp's tests on the worse mutants"
    )
    parser.add_argument("--scope", choices=SCOPES, default="quantization")
    options = parser.parse_args()
    tree, work, results = Tree(options.build), options.work.resolve(), Results(options.results)
    population = Population(tree, measure(tree, work, options.scope))
    mutants = [population.draw(options.seed, index) for index in range(options.count)]
    require_steady(work, tree.folder, baseline_of(work, tree.folder))
    upstream = Upstream(tree, work) if options.upstream else None
    variants: queue.Queue[Variant] = queue.Queue()
    for slot in range(options.jobs):
        variants.put(Variant(tree, work / f"mutant-{slot}"))

    def complete(mutant: Mutant) -> None:
        variant = variants.get()
        try:
            judge(mutant, variant, work, results, upstream)
        finally:
            variants.put(variant)

    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(complete, mutants))
    rows = results.read()
    for mutant in mutants:
        if survived(row := rows[mutant.name]) and not row["label"]:
            print(f"{mutant.name}: {row['outcome']} {row['case']}, {row['file']}:{row['line']}")
            print(f"- {mutant.before.strip()}\n+ {mutant.after.strip()}\n")
    print_rates([rows[mutant.name] for mutant in mutants])


if __name__ == "__main__":
    main()
