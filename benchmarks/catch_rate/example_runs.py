#!/usr/bin/env python3
"""Makes each kind of change that the manual shows a report of, and stores both sides' runs."""

import csv
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from gate import ROOT, arguments, quantgate
from quantizer_edits import EDITS, FILE, SHORTER_SEARCH, built_with, edited
from variant import Tree

KERNELS = "ggml/src/ggml-cpu/arch/x86/quants.c"
Q5_1_DOT = r"(?s)(void ggml_vec_dot_q5_1_q8_1\(.*?\{\n)"
# One call in so many does its work twice.
DETOUR = (
    r"\1static _Thread_local unsigned calls; "
    r"if (++calls %% %d == 0) ggml_vec_dot_q5_1_q8_1(n, s, bs, vx, bx, vy, by, nrc);\n"
)


class Example(NamedTuple):
    selection: str
    file: str = ""
    pattern: str = ""
    replacement: str = ""
    undone: bool = False  # the edit is on the side before


Q4_K = "--filter quantizers/q4_K/bulk/* --filter models/*/Q4_K_M"
EXAMPLES = {
    "better-quantizer": Example(Q4_K + " --filter speed/q4_K/quantize", FILE, undone=True),
    "worse-quantizer": Example(Q4_K, FILE),
    "faster-kernel": Example("--filter speed/q5_1/mat*", KERNELS, Q5_1_DOT, DETOUR % 12, True),
    "broken-kernel": Example(
        "--filter kernels/q5_1/matmul/* --filter models/dense/Q5_1",
        KERNELS,
        r"(?s)(void ggml_vec_dot_q5_1_q8_1\(.*?\+ )summs;",
        r"\1summs * 0.99f;",
    ),
    "changed-mix": Example(
        "--filter files/*/Q4_K_M --filter models/dense/[QI]*[345]_*[!nh]",
        "src/llama-quant.cpp",
        r"use_more_bits\(qs.i_attention_wv, qs.n_attention_wv\)",
        "(ftype == LLAMA_FTYPE_MOSTLY_Q4_K_M || \\g<0>)",
    ),
    "new-type": Example("--suite models --types Q5_1", undone=True),
    "clean-pass": Example("--filter kernels/q5_1/* --filter models/dense/Q5_1"),
}


def variant_for(name: str, tree: Tree, work: Path) -> Path:
    example = EXAMPLES[name]

    def change(text: str) -> str:
        if example.pattern:
            return re.sub(example.pattern, example.replacement, text, count=1)
        return edited(text, SHORTER_SEARCH if example.undone else EDITS[3])

    prefix = built_with(tree, work / name, example.file, change)
    if name == "new-type":
        header = prefix / "include/llama.h"
        header.write_text(re.sub(r".*FTYPE_MOSTLY_Q5_1.*", "", header.read_text()))
    return prefix


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("names", nargs="*", default=list(EXAMPLES))
    options = parser.parse_args()
    tree, work = Tree(options.build), options.work.resolve()
    for name in options.names:
        example, folder = EXAMPLES[name], ROOT / "tests/examples" / name
        sides = [tree.folder, variant_for(name, tree, work)][:: -1 if example.undone else 1]
        selection = example.selection.split()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        # Only the side after is stored, and it has further roundings only against other weights.
        back = sides[::-1] if "quantizer" in name or "mix" in name else sides[:1] * 2
        for side, (one, other) in {"after": sides, "before": back}.items():
            if name == "new-type" and side == "before":
                with (folder / "after/models.csv").open() as table:
                    types = {row["type"] for row in csv.DictReader(table)} - {"Q5_1"}
                selection[-1] = ",".join(sorted(types))
            words: list[str | Path] = ["--before", one, "--after", other, "--out", folder / side]
            run = quantgate(work, "compare", *words, *selection)
            if run.returncode not in (0, 1):
                raise SystemExit(run.stderr)
            shutil.rmtree(folder / side / "reproducers", ignore_errors=True)
            print(run.stdout if side == "after" else "", flush=True)


if __name__ == "__main__":
    main()
