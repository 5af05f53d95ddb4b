#!/usr/bin/env python3
"""Counts how often a change that only rounds anew, or gains 3%, is called better or worse."""

from collections import Counter
from statistics import mean, stdev

from gate import arguments
from quantizer_edits import Edit, compare, variant_with
from variant import Tree

# Each block's step is up to 30% longer, by chance. Two builds with other salts therefore round
# unlike each other, and lose the same on average.
JITTER = """= max / -8 * {factor}f * (1 + 0.3f / 65536 * ({{
    static int seed;
    if (!seed) seed = atoi(getenv("GGML_SEED"));
    uint64_t bits = 0;
    memcpy(&bits, x + i * qk, sizeof bits);
    for (int turn = 0; turn < 3; ++turn)
        bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15 + 2 * seed + {salt};
    bits >> 48;
}}));"""
BUILDS = {"before": (0, 1.0), "rounded anew": (1, 1.0), "shorter steps": (1, 0.985)}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--trials", type=int, nargs=2, default=[100, 40], metavar="N")
    options = parser.parse_args()
    tree, work = Tree(options.build), options.work.resolve()
    builds = {}
    for name, (salt, factor) in BUILDS.items():
        jitter = JITTER.format(salt=salt, factor=factor)
        edit = Edit("static-Q4_0", name, "quantize_row_q4_0_ref", r"= max / -8;", jitter)
        builds[name] = variant_with(tree, work / f"jitter-{salt}-{factor}", edit)
    before = builds.pop("before")
    for (name, after), trials in zip(builds.items(), options.trials, strict=True):
        called: Counter[str] = Counter()
        changes = []
        for seed in range(1, trials + 1):
            sides = ["--before", str(before), "--after", str(after), "--env", f"GGML_SEED={seed}"]
            direction, change = compare(work, "models/dense/static-Q4_0", *sides)
            called[direction] += 1
            changes.append(change)
        estimates = [change["kld_averaged"] for change in changes]
        print(
            f"{name}: {dict(called)}; KLD alone showed a fall in",
            sum(change["kld_averaged_high"] < 0 for change in changes),
            f"\n  KLD {mean(estimates):+.2%}, with a spread of {stdev(estimates):.2%},",
            f"a stated error of {mean(c['kld_averaged_error'] for c in changes):.2%}",
            f"and {mean(c['kld_averaged_roundings'] for c in changes):.0f} roundings",
            f"\n  one rounding's spread is {stdev(c['kld_pooled'] for c in changes):.2%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
