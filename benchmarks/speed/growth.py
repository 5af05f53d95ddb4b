"""How time and memory grow with ten times the corpus and the presets."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from sides import CONTEXT, Bench
from timing import Finished, in_turns
from workloads import REFERENCE, Workloads


def with_mixes(bench: Bench, count: int, chunks: int, text: str) -> Finished:
    """Each mix gives other layers another type, so no two files are the same."""
    suite, corpus = bench.folder / "mixes.toml", bench.folder / "corpus.txt"
    corpus.write_text(text)
    kinds = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_gate", "ffn_down"]
    lines = [f"[[models]]\nname = 'm'\nfile = '{REFERENCE / 'dense.gguf'}'\ncorpus = '{corpus}'"]
    lines += [f"imatrix = '{REFERENCE / 'dense.imatrix.gguf'}'"]
    lines += ["presets = []\nstatic_presets = []\npaths = []"]
    for number in range(1, count + 1):
        tensors = [f"{kind}=q4_0" for bit, kind in enumerate(kinds) if number >> bit & 1]
        lines += [f"[[mixes]]\nname = 'mix{number}'\npreset = 'Q8_0'\ntensors = {tensors}"]
    suite.write_text("\n".join(lines))
    bench.forget(keep_worker=True)
    shutil.rmtree(bench.folder / "run", ignore_errors=True)
    words = ["--suite", str(suite), "-c", CONTEXT, "--chunks", str(chunks)]
    return bench.gate("run", *words, "--out", bench.folder / "run")


def growth(workloads: Workloads) -> Iterator[str]:
    bench = replace(workloads.bench, sampled=True)
    text = (workloads.data / "wiki.test.raw").read_text()
    jobs: dict[str, Callable[[int], Finished]] = {
        "Corpus: 32 chunks": lambda k: with_mixes(bench, 3, 32 * k, text[: 100_000 * k]),
        "Presets: 6 mixes": lambda k: with_mixes(bench, 6 * k, 8, text[:100_000]),
    }
    for name, job in jobs.items():
        one, ten = in_turns([partial(job, 1), partial(job, 10)], workloads.repeats)
        yield (
            f"| {name} | {one.seconds:.1f} s | {ten.seconds / one.seconds:.1f}x "
            f"| {one.peak:.0f} MiB | {ten.peak / one.peak:.1f}x |"
        )
