"""The rows for quantgate's own arithmetic, from programs that are built with the tests."""

import json
import subprocess
from collections.abc import Iterator

from workloads import REFERENCE, ROOT, Workloads, script


def scoring(_: Workloads) -> Iterator[str]:
    words = [str(ROOT / "build/tests/scoring_benchmark"), "--benchmark_format=json"]
    runs = json.loads(subprocess.check_output(words))["benchmarks"]
    for loop, ours in zip(runs[:2], runs[2:], strict=True):
        theirs_us, ours_us = loop["cpu_time"] / 1000, ours["cpu_time"] / 1000
        yield (
            f"| {int(loop['name'].split('/')[1]):,} | {theirs_us:.0f} µs | {ours_us:.0f} µs "
            f"| {theirs_us / ours_us:.1f}x | {loop['error']:.0e} and {ours['error']:.0e} |"
        )


def forward(workloads: Workloads) -> Iterator[str]:
    for name, model, context in (
        ("distilgpt2", script("fetch-model", "distilgpt2"), "256"),
        ("`dense`", REFERENCE / "dense.gguf", "128"),
    ):
        words = [ROOT / "build/tests/forward", "speed", model, workloads.bench.build]
        said = subprocess.check_output([*map(str, words), context], text=True)
        yield f"| {name} | {context} | {said.split()[3]}x |"
