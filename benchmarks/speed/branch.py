"""The rows that set `compare` after one edit beside a `check` that runs every case."""

import itertools
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from timing import Finished, in_turns
from variant import Tree
from workloads import KERNELS, Workloads

DOT = r"(?s)(void ggml_vec_dot_q5_1_q8_1\(.*?\+ )summs;"
# In each, {} becomes a number that no earlier edit had, so that nothing of it is in the cache.
EDITS = [
    ("a sound edit of Q5_1's kernel", KERNELS, DOT, r"\1(n == {}001 ? 0 : summs);", 0),
    ("a wrong edit of it", KERNELS, DOT, r"\1summs * 1.0{}f;", 1),
    ("a wrong edit of one model's file", "src/models/olmo.cpp", r"1.0f/sqrtf", "1.{}f/sqrtf", 1),
]


def branch(workloads: Workloads) -> Iterator[str]:
    bench, numbers = workloads.bench, itertools.count(11)
    repository = bench.folder / "repository"
    shutil.copytree(Tree(bench.build).source, repository, ignore=shutil.ignore_patterns(".git"))
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    for words in (["init", "-qb", "master"], ["add", "-f", "."], [*identity, "commit", "-qmBase"]):
        subprocess.run(["git", *words], cwd=repository, check=True)
    environment = os.environ | {"QUANTGATE_CACHE": str(bench.folder / "branch-cache")}
    environment["CCACHE_DIR"] = str(bench.folder / "ccache")
    start = time.perf_counter()
    only_libraries = [f"-DLLAMA_BUILD_{part}=OFF" for part in ("APP", "COMMON")]
    for words in (["-B", "build", *only_libraries], ["--build", "build", "-j", bench.threads]):
        command = ["cmake", *words]
        subprocess.run(command, cwd=repository, env=environment, capture_output=True, check=True)
    own_build = time.perf_counter() - start
    first_failures: list[float] = []

    def after(file: str, pattern: str, new: str, status: int) -> Callable[[], Finished]:
        def compare() -> Finished:
            text = (repository / file).read_text()
            (repository / file).write_text(
                re.sub(pattern, new.format(next(numbers)), text, count=1)
            )
            start, said = time.perf_counter(), ""
            with subprocess.Popen(
                [bench.quantgate, "compare", "-t", bench.threads],
                cwd=repository,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ) as process:
                for line in process.stdout or []:
                    said += line
                    if file == KERNELS and "fails, and the other cases go on" in line:
                        first_failures.append(time.perf_counter() - start)
            (repository / file).write_text(text)
            if process.returncode != status:
                raise SystemExit(said)
            return Finished(time.perf_counter() - start, 0)

        return compare

    def check(program: Path) -> Finished:
        bench.forget(keep_worker=False)
        return replace(bench, quantgate=program).gate("check")

    compares = [after(*edit[1:]) for edit in EDITS]
    cold = compares[0]()
    compares[-1]()  # the base gets the suites that a kernel does not reach
    checks = [partial(check, program) for program in (workloads.older, bench.quantgate) if program]
    timed = in_turns([*checks, *compares], workloads.repeats)
    (*older, whole), warm = timed[: len(checks)], timed[len(checks) :]
    yield f"| `check`, cold | {whole.seconds:.0f} s | |"
    for done in older:
        ratio = whole.seconds / done.seconds
        yield f"| The older quantgate's | {done.seconds:.0f} s | {ratio:.2f}x |"
    yield f"| The user's own build of the libraries, with ccache | {own_build:.0f} s | |"
    yield f"| The first `compare` after that | {cold.seconds:.0f} s | |"
    for (name, *_), done in zip(EDITS, warm, strict=True):
        ratio = whole.seconds / done.seconds
        yield f"| `compare` after {name} | {done.seconds:.1f} s | {ratio:.1f}x |"
    yield f"| The first failure of the wrong kernel, at worst | {max(first_failures):.1f} s | |"
