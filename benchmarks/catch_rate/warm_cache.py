#!/usr/bin/env python3
"""Counts the model cases of mutants that a warm cache gives another result than measuring does.

The mutants are in ggml, at the places and of the kinds that mutation.py recorded.
"""

import json
import random
import re
from pathlib import Path

from gate import ROOT, arguments, quantgate
from mutants import Results
from operators import edits_of
from variant import Tree, Variant

Outcomes = dict[str, object]


def measured(work: Path, build: Path, presets: str, *more: str) -> tuple[Outcomes, int]:
    """Each case's hashes, figures and cause, and how many came from the cache."""
    model = ROOT / "model/reference/dense"
    suite = work.parent / "suite.toml"
    suite.write_text(
        f"[[models]]\nname = 'm'\nfile = '{model}.gguf'\nimatrix = '{model}.imatrix.gguf'\n"
        f"corpus = '{model.with_name('evaluation.txt')}'\nctx = 64\nchunks = 2\n"
        f"presets = {presets.split(',')}\nstatic_presets = []\npaths = ['Q4_0', 'Q4_K_M']\n"
    )
    words = ["--suite", str(suite), "--build", str(build), "--timeout", "60", "--format", "json"]
    run = quantgate(work, "run", *words, *more)
    cases = json.loads(run.stdout).get("cases", [])
    reused = re.search(r"measuring: (\d+) of \d+ cases are in the cache", run.stderr)
    outcomes: Outcomes = {c["id"]: c.get("cause") or (c["sha256"], c["metrics"]) for c in cases}
    return outcomes, int(reused[1]) if reused else 0


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--presets", default="all", help="A,B")
    options = parser.parse_args()
    tree, work = Tree(options.build), options.work.resolve()
    variant = Variant(tree, work / "mutant")
    variant.link()
    sound, _ = measured(work / "warm", variant.prefix, options.presets)
    recorded = Results(Path(__file__).with_name("results.csv")).read().values()
    rows = [row for row in recorded if row["file"].startswith("ggml/")]
    draw = random.Random(1)
    mutants = moving = moved = reused = wrong = 0
    for row in draw.sample(rows, options.count):
        text = (tree.source / row["file"]).read_text()
        lines, index = text.split("\n"), int(row["line"]) - 1
        start, end, new = draw.choice(edits_of(lines[index], text)[row["operator"]])
        lines[index] = lines[index][:start] + new + lines[index][end:]
        variant.restore()
        if not variant.compile(row["file"], "\n".join(lines)):
            continue
        variant.link()
        warm, kept = measured(work / "warm", variant.prefix, options.presets)
        # Behind a runner no function is watched, so any change to a library counts.
        true, _ = measured(work / "plain", variant.prefix, options.presets, "--runner", "env")
        unlike = [case for case in true if true[case] != sound[case]]
        hidden = [case for case in unlike if warm.get(case) == sound[case]]
        print(
            f"{row['file']}:{row['line']}: {len(unlike)} moved, {kept} reused, {hidden} hidden",
            flush=True,
        )
        mutants, moving, moved = mutants + 1, moving + bool(unlike), moved + len(unlike)
        reused, wrong = reused + kept, wrong + len(hidden)
    print(
        f"{moving} of {mutants} mutants moved {moved} cases. The cache gave {reused} of "
        f"{mutants * len(sound)} cases, and hid {wrong} that had moved."
    )
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
