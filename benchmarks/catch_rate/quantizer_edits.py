#!/usr/bin/env python3
"""Edits llama.cpp's quantizers, and sets the models suite's verdict beside a real model's KLD."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gate import arguments, quantgate
from variant import Tree, Variant

FILE = "ggml/src/ggml-quants.c"
# A search's step, and its number of steps.
SEARCH = r"(0\.\d+)f, (\d+), (?=false\))"
ROOT_WEIGHT = r" \* sqrtf(\(.*\));"
IMPORTANCE = r"qw\[\w\]" + ROOT_WEIGHT
# --model takes this model's place.
LENIENT = """format = 1
margins = { doubt = 100, luck = 0 }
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
    # These five lower the plain RMSE.
    Edit("Q4_K_M", "ignoring the imatrix", Q4_K, IMPORTANCE, "1;"),
    Edit(
        "static-Q2_K",
        "plain least squares",
        "quantize_row_q2_K_ref",
        r"(?s)fabsf\(x[^;]*(;.*?)true",
        r"1\1false",
    ),
    Edit("static-Q3_K_M", "plain least squares", "make_q3_quants", r"w = x\[i\]\*x\[i\]", "w = 1"),
    Edit("Q2_K", "ignoring the imatrix", Q2_K, IMPORTANCE, "1;"),
    Edit("Q4_0", "ignoring the imatrix", Q4_0, IMPORTANCE, "1;"),
]
SHORTER_SEARCH = Edit("Q4_K_M", "12 steps for 36", Q4_K, SEARCH, r"\1f, 12, ")


def edited(text: str, edit: Edit) -> str:
    found = re.search(rf"^\w[^\n]* {edit.function}\(.*?^}}", text, re.MULTILINE | re.DOTALL)
    body, count = re.subn(edit.pattern, edit.replacement, found[0] if found else "")
    if not found or count == 0:
        raise SystemExit(f"{edit.function} has no place for '{edit.what}' in this source")
    return text[: found.start()] + body + text[found.end() :]


def built_with(tree: Tree, folder: Path, file: str, change: Callable[[str], str]) -> Path:
    """A build in which that file is changed. With no file, it is a copy."""
    variant = Variant(tree, folder)
    if not (ready := variant.prefix / "ready").exists():
        if file and (
            not variant.compile(file, change((tree.source / file).read_text()))
            or variant.is_unchanged(file)
        ):
            raise SystemExit(f"the edit for {folder.name} does not fit this source")
        variant.link()
        ready.touch()
    return variant.prefix


def variant_with(tree: Tree, folder: Path, edit: Edit) -> Path:
    return built_with(tree, folder, FILE, lambda text: edited(text, edit))


def compare(work: Path, case: str, *options: str | Path) -> tuple[str, dict[str, float]]:
    """The direction of the first finding, and how the case's figures changed."""
    run = quantgate(work, "compare", "--filter", case, "--format", "json", *options)
    report = json.loads(run.stdout)
    changes = [own["change"] for own in report.get("cases", []) if own["id"] == case]
    if not changes:
        raise SystemExit(run.stderr)
    return report["findings"][0]["direction"], changes[0]


def with_error(change: dict[str, float], name: str, unit: float = 1) -> str:
    return f"{change[name] / unit:+.1%} ± {change[name + '_error'] / unit:.1%}"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, help="an F16 or BF16 file; without it, none is tried")
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--chunks", default="32")
    options = parser.parse_args()
    tree, work = Tree(options.build), options.work.resolve()
    columns = ["Preset", "Edit", "Finding", "Tensor error", "KLD"]
    columns += ["Real: tensor error", "Real: KLD"] if options.model else []
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for number, edit in enumerate(EDITS):
        after = variant_with(tree, work / f"edit-{number}", edit)
        sides: list[str | Path] = ["--before", tree.folder, "--after", after]
        direction, change = compare(work, f"models/dense/{edit.case}", *sides)
        row = [edit.case, edit.what, direction, f"{change['tensor_error_change']:+.1%}"]
        row.append(with_error(change, "kld_averaged" if "kld_averaged" in change else "kld_pooled"))
        if options.model:
            (work / "lenient.toml").write_text(LENIENT)
            sides += ["--suite", "lenient.toml", "--model", options.model.resolve()]
            sides += ["--chunks", options.chunks]
            sides += ["--corpus", options.corpus.resolve()] if options.corpus else []
            _, change = compare(work, f"models/custom/{edit.case}", *sides)
            row.append(f"{change['tensor_error_change']:+.1%}")
            row.append(with_error(change, "kld_change", change["kld_before"]))
        print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
