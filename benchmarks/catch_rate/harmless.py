#!/usr/bin/env python3
"""Compiles llama.cpp's quantization code in other sound ways, each of which must pass the gate."""

import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gate import arguments, baseline_of, quantgate
from line_coverage import sources_of
from variant import Tree, Variant

REORDER = ["-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"]
KEEP_OVERFLOW = ["-include", str(Path(__file__).resolve().with_name("keep_overflow.h"))]

# Flags, and the compiler if it is another.
WAYS = {
    "O2": ("-O2", None),
    "clang": ("-fno-openmp", "clang"),
    "reordered": (shlex.join(REORDER + KEEP_OVERFLOW), None),
    "fused": ("-march=native", None),
}


def rebuild(variant: Variant, flags: str, compiler: str | None) -> None:
    # Only this file has OpenMP's constructs, for which each compiler has its own library.
    files = [s.file for s in sources_of(variant.tree) if not s.file.endswith("ggml-cpu.c")]

    def compile_one(file: str) -> bool:
        # CMake leaves the standard out where it is the first compiler's default.
        standard = " -std=gnu++17" if file.endswith(".cpp") else ""
        return variant.compile(file, None, flags + standard, compiler)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        if not all(pool.map(compile_one, files)):
            raise SystemExit(f"the source does not compile with {compiler or ''} {flags}")
    variant.link()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    options = parser.parse_args()
    tree, work = Tree(options.build), options.work.resolve()
    before = baseline_of(work, tree.folder)
    statuses = []
    for name in options.ways:
        flags, compiler = WAYS[name]
        if compiler and not shutil.which(compiler):
            raise SystemExit(f"{compiler} is not installed; leave it out with --ways")
        variant = Variant(tree, work / "harmless")
        rebuild(variant, flags, compiler)
        run = quantgate(
            work, "check", "--build", variant.prefix, "--baseline", before, "--out", work / name
        )
        verdict = run.stdout.splitlines()[-1] if run.returncode == 0 else run.stdout + run.stderr
        print(f"{name}: {verdict}", flush=True)
        statuses.append(run.returncode)
    raise SystemExit(max(statuses))


if __name__ == "__main__":
    main()
