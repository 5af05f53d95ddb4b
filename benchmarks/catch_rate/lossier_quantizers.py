#!/usr/bin/env python3
"""Makes every quantizer lose a set share more, and counts the presets that a suite then fails."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import median

from gate import arguments, quantgate
from variant import Tree, Variant

FILE = "ggml/src/ggml.c"
FLOATS = ("F32", "F16", "BF16")


def plant(variant: Variant, rise: float, seed: int) -> None:
    text = (variant.tree.source / FILE).read_text()
    text = text.replace("size_t ggml_quantize_chunk(", "static size_t sound_quantize_chunk(")
    text += Path(__file__).with_name("lose_more.h").read_text()
    if not variant.compile(FILE, text, f"-DRISE={rise} -DSEED={seed}"):
        raise SystemExit("the plant does not compile with this source")
    variant.link()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--suite", default="models")
    parser.add_argument("--percent", type=float, default=5, help="of the squared error")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--chunks", help="in place of the suite's own, with none beyond them")
    options = parser.parse_args()
    tree, work = Tree(options.build), options.work.resolve()
    variant = Variant(tree, work / "lossier")
    words = ["compare", "--suite", options.suite, "--format", "json"]
    words += ["--chunks", options.chunks] if options.chunks else []
    missed: list[str] = []
    changes: dict[str, list[float]] = defaultdict(list)
    for seed in range(1, options.seeds + 1):
        plant(variant, options.percent / 100, seed)
        run = quantgate(work, *words, "--before", tree.folder, "--after", variant.prefix)
        presets = defaultdict(list)
        for case in json.loads(run.stdout).get("cases", []):
            if "tensor_pooled_error" in case.get("change", {}) and case["type"] not in FLOATS:
                presets[case["id"].rsplit("/", 1)[1]].append(case)
        if not presets:
            raise SystemExit(run.stderr)
        for name, cases in presets.items():
            missed += [] if any(c["outcome"] == "regressed" for c in cases) else [name]
            for figure in ("kld_pooled", "tensor_pooled_error"):
                changes[figure].append(median(c["change"][figure] for c in cases))
        print(f"seed {seed}: {len(presets)} presets; missed so far: {missed}", flush=True)
    print(f"{len(changes['kld_pooled']) - len(missed)} of {len(changes['kld_pooled'])} regressed")
    for figure, values in changes.items():
        print(f"{figure}: median {median(values):+.2%}, {min(values):+.2%} to {max(values):+.2%}")


if __name__ == "__main__":
    main()
