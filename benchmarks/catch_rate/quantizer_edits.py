#!/usr/bin/env python3
"""Edits llama.cpp's quantizers, and sets the models suite's verdict beside a real model's KLD."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from gate import arguments, quantgate
from variant import Tree, Variant

FILE = "ggml/src/ggml-quants.c"
# A search's step, and its number of steps.
SEARCH = r"(0\.\d+)f, (\d+), (?=false\))"
ROOT_WEIGHT = r" \* sqrtf(\(.*\));"
# --model takes this model's place.
LENIENT = """format = 1
margins = { doubt = 100 }
models = [{ name = "custom", file = "unused", corpus = "unused" }]
"""


class Edit(NamedTuple):
    case: str
    what: str
    function: str
    pattern: str
    replacement: str


Q2_K, Q4_K, Q4_0 = (f"quantize_row_{name}_impl" for name in ("q2_K", "q4_K", "q4_0"))
STATIC = "quantize_row_q4_K_ref"
EDITS = [
    Edit("Q2_K", "2 steps for 36", Q2_K, SEARCH, r"\1f, 2, "),
    Edit("Q2_K", "half the steps", Q2_K, SEARCH, r"\1f, \2 / 2, "),
    Edit("Q2_K", "a search twice as fine", Q2_K, SEARCH, r"\1f / 2, \2 * 2, "),
    Edit("Q4_K_M", "2 steps for 36", Q4_K, SEARCH, r"\1f, 2, "),
    Edit("Q4_K_M", "a search twice as fine", Q4_K, SEARCH, r"\1f / 2, \2 * 2, "),
    Edit("Q4_K_M", "weighing by the imatrix alone", Q4_K, ROOT_WEIGHT, ";"),
    Edit("static-Q4_K_M", "2 steps for 20", STATIC, SEARCH, r"\1f, 2, "),
    Edit("static-Q4_K_M", "a search twice as fine", STATIC, SEARCH, r"\1f / 2, \2 * 2, "),
    Edit("static-Q4_K_M", "weighing all values alike", STATIC, r"= av_x \+ .*;", "= 1;"),
    Edit("Q4_0", "4 trials for 18", "make_qx_quants", r"\b9\b", "2"),
    Edit("Q4_0", "40 trials for 18", "make_qx_quants", r"\b9\b", "20"),
    Edit("Q4_0", "weighing by squares", Q4_0, ROOT_WEIGHT, r" * \1;"),
]


def edited(text: str, edit: Edit) -> str:
    found = re.search(rf"^\w[^\n]* {edit.function}\(.*?^}}", text, re.MULTILINE | re.DOTALL)
    body, count = re.subn(edit.pattern, edit.replacement, found[0] if found else "")
    if not found or count == 0:
        raise SystemExit(f"{edit.function} has no place for '{edit.what}' in this source")
    return text[: found.start()] + body + text[found.end() :]


def compare(work: Path, sides: list[str | Path], case: str, *options: str | Path) -> dict[str, Any]:
    """The preset's worst case."""
    selection = ["--suite", "models", "--filter", f"models/*/{case}", "--format", "json"]
    run = quantgate(work, "compare", *sides, *selection, *options)
    doubtful = "--model" in options and "has other weights" in run.stderr
    if doubtful:  # exit status 2 comes without figures
        (work / "lenient.toml").write_text(LENIENT)
        selection[1] = "lenient.toml"
        run = quantgate(work, "compare", *sides, *selection, *options)
    cases = [c for c in json.loads(run.stdout)["cases"] if c["id"].endswith(f"/{case}")]
    if not cases:
        raise SystemExit(run.stderr)
    worst: dict[str, Any] = max(cases, key=lambda c: bool(c["outcome"] == "regressed"))
    return worst | ({"outcome": "exit 2"} if doubtful else {})


def cells(case: dict[str, Any]) -> list[str]:
    change = case["change"]
    reach = change["kld_pooled_high"] - change["kld_pooled"]
    return [
        case["outcome"],
        f"{change['kld_pooled']:+.1%} ± {reach:.1%}",
        f"{change['tensor_pooled_error']:+.1%}",
    ]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, help="an F16 or BF16 file; without it, none is tried")
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--chunks", default="8")
    options = parser.parse_args()
    tree, work = Tree(options.build), options.work.resolve()
    real: list[str | Path] = []
    if options.model:
        real = ["--model", options.model.resolve(), "--chunks", options.chunks]
        real += ["--corpus", options.corpus.resolve()] if options.corpus else []
    columns = ["Verdict", "KLD", "Tensor error"]
    columns = ["Preset", "Edit", *columns, *(f"Real: {c}" for c in columns if real)]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for number, edit in enumerate(EDITS):
        variant = Variant(tree, work / f"edit-{number}")
        if not (ready := variant.prefix / "ready").exists():
            if not variant.compile(FILE, edited((tree.source / FILE).read_text(), edit)):
                raise SystemExit(f"'{edit.what}' does not compile")
            variant.link()
            ready.touch()
        sides: list[str | Path] = ["--before", tree.folder, "--after", variant.prefix]
        row = [edit.case, edit.what, *cells(compare(work, sides, edit.case))]
        row += cells(compare(work, sides, edit.case, *real)) if real else []
        print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
