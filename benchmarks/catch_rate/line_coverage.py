#!/usr/bin/env python3
"""Prints how much of llama.cpp's quantization code each part of the quick suite runs.

It needs a build by GCC, and gcov. Each group of cases is run apart, so that the mutation benchmark
can tell which of them reach a line.
"""

import json
import os
import platform
import re
import shutil
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gate import arguments, quantgate
from scope import INFERENCE, QUANTIZATION, SCOPES, Source, error_exits, unreachable_because
from variant import Tree, Variant

# A worker ends without running exit handlers, and the counters are written by one.
EXIT_SHIM = "#include <stdlib.h>\nvoid _Exit(int status) { exit(status); }\n"


@dataclass
class Line:
    source: Source
    number: int
    function: str
    groups: set[str] = field(default_factory=set)  # those that run it
    excuse: str = ""  # why nothing can, or need, run it


def sources_of(tree: Tree, scope: list[Source] = QUANTIZATION) -> list[Source]:
    return [source for source in scope if tree.source / source.file in tree.compiles]


def instrument(tree: Tree, prefix: Path, sources: list[Source]) -> Variant:
    variant = Variant(tree, prefix)
    if not (prefix / "ready").exists():
        flags = "-Og --coverage -fprofile-update=atomic"
        if platform.machine() == "x86_64":
            flags += " -Wa,-muse-unaligned-vector-move"  # docs/reference/upstream.md says why
            # On one core an addition to memory is atomic without the lock, which is most of the
            # counters' cost. So this build may only run under take_core.
            flags += " -Wa,-momit-lock-prefix=yes"
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            if not all(pool.map(lambda s: variant.compile(s.file, flags=flags), sources)):
                raise SystemExit("the build's compiler does not take " + flags)
        (prefix / "exit.c").write_text(EXIT_SHIM)
        variant.link("--coverage", "-x", "c", str(variant.prefix / "exit.c"))
        (prefix / "ready").touch()
    return variant


def take_core(cores: list[int]) -> None:
    """Keeps the calling thread, and every process that it starts, on a core of its own."""
    os.sched_setaffinity(0, {cores.pop()})


def gcov(variant: Variant, source: Source, folder: Path) -> dict[str, Any]:
    """The file's own lines and functions, with the counts in that folder if it has any."""
    notes = variant.object_of(source.file).with_suffix(".gcno")
    if not (folder / notes.name).exists():
        (folder / notes.name).symlink_to(notes)
    words = ["gcov", "--json-format", "--stdout", "--demangled-names", notes.name]
    output = subprocess.run(words, cwd=folder, capture_output=True, check=True).stdout
    path = variant.tree.source / source.file
    files: list[dict[str, Any]] = json.loads(output)["files"]
    return next((f for f in files if Path(f["file"]) == path), {"lines": [], "functions": []})


def run_group(
    variant: Variant, work: Path, group: str, sources: list[Source]
) -> dict[str, list[int]]:
    """The lines that it runs, by file."""
    stored = work / "lines" / (group.replace("/", "-") + ".json")
    if not stored.exists():
        counts = stored.with_suffix("").resolve()
        shutil.rmtree(counts, ignore_errors=True)
        counts.mkdir(parents=True)
        run = quantgate(
            work,
            *("run", "--build", variant.prefix, "--group", group, "--no-cache", "--timeout", "600"),
            GCOV_PREFIX=str(counts),
            GCOV_PREFIX_STRIP="999",
        )
        if run.returncode != 0 and "nothing was measured" not in run.stdout + run.stderr:
            raise SystemExit(f"{group} does not pass:\n{run.stdout}{run.stderr}")
        lines = {
            source.file: sorted(
                {n["line_number"] for n in gcov(variant, source, counts)["lines"] if n["count"] > 0}
            )
            for source in sources
        }
        shutil.rmtree(counts)
        stored.write_text(json.dumps(lines))
    result: dict[str, list[int]] = json.loads(stored.read_text())
    return result


def short_name(demangled: str) -> str:
    name = demangled.replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name.split("(")[0].split()[-1]


def lines_of(variant: Variant, source: Source, ran: dict[str, set[int]]) -> list[Line]:
    found = gcov(variant, source, variant.prefix / "objects")
    owners = {
        number: function["demangled_name"]
        for function in sorted(found["functions"], key=lambda f: -f["start_line"])
        for number in range(function["start_line"], function["end_line"] + 1)
    }
    lines = [
        Line(source, number, owners[number], {group for group in ran if number in ran[group]})
        for number in sorted({line["line_number"] for line in found["lines"]})
        if number in owners and re.search(source.functions, short_name(owners[number]))
    ]
    entered = {line.function for line in lines if line.groups}
    exits = error_exits((variant.tree.source / source.file).read_text().split("\n"))
    for line in lines:
        if line.function not in entered:
            unused = "no case enters the function" if source in INFERENCE else ""
            line.excuse = unreachable_because(line.function) or unused
        if not line.excuse and not line.groups and line.number in exits:
            line.excuse = "an error exit"
    return lines


def measure(tree: Tree, work: Path, scope: str) -> list[Line]:
    sources, work = sources_of(tree, SCOPES[scope]), work / scope
    variant = instrument(tree, work / "instrumented", sources)
    listed = quantgate(work, "list", "groups", "--build", tree.folder)
    if listed.returncode != 0:
        raise SystemExit(listed.stderr)
    # The cases of blocks and files run no model.
    idle = ("quantizers/", "kernels/", "files/") if scope == "inference" else ()
    groups = [group for group in listed.stdout.split() if not group.startswith(idle)]
    cores = list(os.sched_getaffinity(0))
    with ThreadPoolExecutor(len(cores), initializer=take_core, initargs=(cores,)) as pool:
        ran = dict(
            zip(
                groups,
                pool.map(lambda g: run_group(variant, work, g, sources), groups),
                strict=True,
            )
        )
    return [
        line
        for source in sources
        for line in lines_of(variant, source, {g: set(ran[g][source.file]) for g in groups})
    ]


def print_table(lines: list[Line]) -> None:
    suites = sorted({group.split("/")[0] for line in lines for group in line.groups})
    print("| File | Lines | Reachable | " + " | ".join(suites) + " | quick | quick, of all lines |")
    print("|---" * (len(suites) + 5) + "|")
    for file in [*dict.fromkeys(line.source.file for line in lines), "All"]:
        own = [line for line in lines if file in (line.source.file, "All")]
        reachable = [line for line in own if not line.excuse]
        counts = [
            sum(any(group.startswith(suite) for group in line.groups) for line in reachable)
            for suite in [*suites, ""]
        ]
        shares = [count / max(1, len(reachable)) for count in counts] + [counts[-1] / len(own)]
        cells = [file.removeprefix("ggml/src/"), len(own), len(reachable)]
        print("| " + " | ".join([*map(str, cells), *(f"{share:.1%}" for share in shares)]) + " |")


def print_gaps(lines: list[Line], every_line: bool) -> None:
    functions = defaultdict(list)
    for line in lines:
        functions[line.source.file, line.function].append(line)
    never: dict[str, dict[str, None]] = defaultdict(dict)
    for (file, function), own in functions.items():
        missed = [line.number for line in own if not line.groups and not line.excuse]
        if not any(line.groups for line in own):
            never[unreachable_because(function) or "no case calls them"][short_name(function)] = (
                None
            )
        elif missed and every_line:
            print(f"{file}: {short_name(function)} misses lines", *missed)
    for why, names in never.items():
        print(f"\nNever run, as {why}: {', '.join(names)}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--lines", action="store_true", help="also list the lines never run")
    parser.add_argument("--scope", choices=SCOPES, default="quantization")
    options = parser.parse_args()
    lines = measure(Tree(options.build), options.work.resolve(), options.scope)
    print_table(lines)
    print_gaps(lines, options.lines)


if __name__ == "__main__":
    main()
