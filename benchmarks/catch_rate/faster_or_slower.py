#!/usr/bin/env python3
"""Counts how often a kernel that is unchanged, or 3% slower, is called faster or slower."""

import json
import re
import time
from collections import Counter
from statistics import median

from example_runs import DETOUR, KERNELS, Q5_1_DOT
from gate import arguments, quantgate
from variant import Tree, Variant

# The first edits an earlier kernel, so that Q5_1's code only moves.
EDITS = {
    "unchanged": (Q5_1_DOT.replace("q5_1", "q4_1"), DETOUR.replace("q5_1", "q4_1") % 33),
    "slower": (Q5_1_DOT, DETOUR % 128),
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--trials", type=int, nargs=2, default=[150, 20], metavar="N")
    options = parser.parse_args()
    tree, work = Tree(options.build), options.work.resolve()
    for (name, (pattern, replacement)), trials in zip(EDITS.items(), options.trials, strict=True):
        variant = Variant(tree, work / f"speed-{name}")
        text = re.sub(pattern, replacement, (tree.source / KERNELS).read_text(), count=1)
        if not variant.compile(KERNELS, text) or variant.is_unchanged(KERNELS):
            raise SystemExit("the edit does not fit this source")
        variant.link()
        words = ["--before", tree.folder, "--after", variant.prefix, "--filter", "speed/q5_1/mat*"]
        outcomes: Counter[str] = Counter()
        ratios, seconds = [], []
        for _ in range(trials):
            start = time.monotonic()
            run = quantgate(work, "compare", *map(str, words), "--format", "json")
            seconds.append(time.monotonic() - start)
            for case in json.loads(run.stdout)["cases"]:
                if case["id"].startswith("speed/"):
                    outcomes[case["outcome"]] += 1
                    ratios.append(case["metrics"]["ratio"])
        print(
            f"{name}: {dict(outcomes)}; median ratio {median(ratios):.3f},",
            f"from {min(ratios):.3f} to {max(ratios):.3f};",
            f"a run of two timings takes {median(seconds):.1f} s, at most {max(seconds):.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
