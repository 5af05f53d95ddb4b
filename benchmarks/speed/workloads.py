"""The rows of the table that sets quantgate beside llama-quantize and llama-perplexity."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from quantizer_edits import Edit, edited
from sides import CONTEXT, Bench, Sweep
from timing import Command, Finished, in_turns, together
from variant import Tree, Variant

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = ROOT / "model/reference"
KERNELS, QUANTIZERS = "ggml/src/ggml-cpu/arch/x86/quants.c", "ggml/src/ggml-quants.c"
REPACKED, STORED = "ggml/src/ggml-cpu/arch/x86/repack.cpp", r"_mm\d+_sub_ps\(acc_rows"
# Of each kind, one function that few presets use and one that many do.
EDITS = [
    (KERNELS, Edit("", "Q5_1's kernel", "ggml_vec_dot_q5_1_q8_1", r"\*s = ", "*s = 1.0001f * ")),
    (REPACKED, Edit("", "Q4_K's kernel", "ggml_gemm_q4_K_8x8_q8_K", STORED, r"1.0001f * \g<0>")),
    (QUANTIZERS, Edit("", "IQ4's quantizer", "quantize_row_iq4_nl_impl", r"2\.f/", "2.1f/")),
    (QUANTIZERS, Edit("", "Q4_K's quantizer", "quantize_row_q4_K_impl", r", 36,", ", 37,")),
]


def script(name: str, argument: str) -> Path:
    return Path(subprocess.check_output([ROOT / "scripts" / name, argument], text=True).strip())


def row(name: str, ours: Finished, theirs: Finished) -> str:
    share = re.findall(r"([\d.]+%) elsewhere", ours.err)[-1]
    ratio = theirs.seconds / ours.seconds
    return f"| {name} | {ours.seconds:.1f} s | {theirs.seconds:.1f} s | {ratio:.2f}x | {share} |"


@dataclass
class Workloads:
    bench: Bench
    data: Path
    repeats: int
    older: Path | None

    def race(self, name: str, ours: Callable[[], Finished], theirs: Callable[[], Finished]) -> str:
        return row(name, *in_turns([ours, theirs], self.repeats))

    def dense_sweep(self) -> Sweep:
        files = (REFERENCE / name for name in ("dense.gguf", "dense.imatrix.gguf", "sampled.txt"))
        model, imatrix, corpus = files
        return Sweep(self.bench, model, imatrix, corpus, 16)

    def distilgpt2_sweep(self) -> Sweep:
        model = script("fetch-model", "distilgpt2")
        imatrix = ROOT / "baselines/imatrices/distilgpt2.dat"
        return Sweep(self.bench, model, imatrix, self.data / "wiki.test.raw", 2)

    def embedded(self) -> Iterator[str]:
        """The cold run, and then each edit with the cache as that run left it."""
        sweep, tree, cache = self.dense_sweep(), Tree(self.bench.build), self.bench.cache
        baseline, warm = self.bench.folder / "baseline", self.bench.folder / "warm"
        variants = [Variant(tree, self.bench.folder / f"edit-{i}") for i in range(len(EDITS))]
        for variant, (file, edit) in zip(variants, EDITS, strict=True):
            if not variant.compile(file, edited((tree.source / file).read_text(), edit)):
                raise SystemExit(f"the edit of {edit.what} does not compile")
            variant.link()
        # Linking anew gives libllama another search path, so the first run's is linked so too.
        unchanged = Variant(tree, self.bench.folder / "unchanged")
        unchanged.link()

        def cold() -> Finished:
            for folder in (baseline, warm):
                shutil.rmtree(folder, ignore_errors=True)
            done = sweep.cold("--out", baseline, build=unchanged.prefix)
            for variant in variants:  # a build that changes in place needs no new worker
                self.bench.compile_worker(variant.prefix)
            cache.rename(warm)
            return done

        def check(build: Path) -> Finished:
            shutil.rmtree(cache, ignore_errors=True)
            shutil.copytree(warm, cache)
            return sweep.gate("check", "--baseline", baseline, build=build)

        checks = [partial(check, variant.prefix) for variant in (unchanged, *variants)]
        ours, theirs, same, *changed = in_turns([cold, sweep.loop, *checks], self.repeats)
        yield row(f"Cold, `dense`, {len(sweep.presets)} presets, 16 chunks", ours, theirs)
        yield row("Then nothing changed", same, theirs)
        for (_, edit), done in zip(EDITS, changed, strict=True):
            moved = sum(c["outcome"] not in ("identical", "skipped") for c in cases_of(done))
            yield row(f"Then {edit.what} changed, which moves {moved}", done, theirs)

    def distilgpt2(self) -> Iterator[str]:
        sweep = self.distilgpt2_sweep()
        ours, theirs = in_turns([sweep.cold, sweep.loop], self.repeats)
        yield row(f"Cold, distilgpt2, {len(sweep.presets)} presets, 2 chunks", ours, theirs)

    def large_sweep(self) -> Sweep:
        model = self.bench.folder / "large.gguf"
        if not model.exists():
            maker = Path(__file__).with_name("large_model.py")
            vocabulary = script("fetch-model", "smollm2-135m")
            subprocess.check_call([sys.executable, maker, vocabulary, model])
        return Sweep(self.bench, model, None, self.data / "wiki.test.raw", 16, ["Q4_0", "Q8_0"])

    def large(self) -> Iterator[str]:
        sweep = self.large_sweep()
        yield self.race("Cold, 1.3B weights, Q4_0 and Q8_0, 16 chunks", sweep.cold, sweep.loop)

    def file_of(self, model: Path, preset: str) -> Path:
        file = self.bench.folder / f"{model.stem}-{preset}.gguf"
        self.bench.quantize(model, file, preset)
        return file

    @staticmethod
    def evaluation(bench: Bench, *words: str | Path) -> Finished:
        bench.forget(keep_worker=True)
        done = bench.gate("eval", "-c", CONTEXT, *words)
        if any(case["outcome"] != "new" for case in cases_of(done)):
            raise SystemExit(f"quantgate did not score all of it:\n{done.out[:2000]}")
        return done

    def tiny_file(self) -> Iterator[str]:
        words: Command = ["-m", self.file_of(REFERENCE / "dense.gguf", "Q4_K_M")]
        words += ["-f", self.data / "wiki.test.raw", "--chunks", "200"]
        sides = [
            partial(self.evaluation, self.bench, *words),
            partial(self.evaluation, self.bench, *words, "-b", "2048"),
            partial(self.bench.perplexity, *words),
        ]
        usual, batched, theirs = in_turns(sides, self.repeats)
        yield row("`eval` of `dense` as Q4_K_M, 200 chunks", usual, theirs)
        yield row("The same with llama-perplexity's `-b 2048`", batched, theirs)

    def files(self) -> Iterator[str]:
        model = script("fetch-model", "distilgpt2")
        files = [self.file_of(model, name) for name in ("Q4_0", "Q4_K_M", "Q6_K", "Q8_0")]
        text: Command = ["-f", self.data / "wiki.test.raw", "--chunks", "8"]
        yield self.race(
            "`eval` of four files of distilgpt2, 8 chunks",
            partial(self.evaluation, self.bench, "--reference", model, "-m", *files, *text),
            lambda: together(
                [self.bench.write_base(model, *text), *map(self.bench.divergence, files)]
            ),
        )

    def tasks(self) -> Iterator[str]:
        file = self.file_of(script("fetch-model", "distilgpt2"), "Q4_K_M")
        for name, source, count in (
            ("HellaSwag", "hellaswag_val_full.txt", "100"),
            ("Winogrande", "winogrande_dev.csv", "200"),
        ):
            flag = f"--{name.lower()}"
            words: Command = ["-m", file, "-f", self.data / source, flag, f"{flag}-tasks", count]
            yield self.race(
                f"{name}, {count} tasks, distilgpt2 as Q4_K_M",
                partial(self.evaluation, self.bench, *words),
                partial(self.bench.perplexity, *words),
            )

    def memory(self) -> Iterator[str]:
        """On one thread, and so with one worker."""
        bench = replace(self.bench, threads="1", sampled=True)
        for name, whole, chunks, presets in (
            ("`dense`", self.dense_sweep(), 4, ["Q4_K_M", "Q8_0"]),
            ("distilgpt2", self.distilgpt2_sweep(), 4, ["Q4_K_M", "Q8_0"]),
            ("1.3B weights", self.large_sweep(), 1, ["Q8_0"]),
        ):
            sweep = replace(whole, bench=bench, chunks=chunks, presets=presets)
            bench.forget(keep_worker=True)
            yield f"| {name} | {sweep.gate('run').peak:.0f} MiB | {sweep.loop().peak:.0f} MiB |"


def cases_of(done: Finished) -> list[dict[str, object]]:
    cases: list[dict[str, object]] = json.loads(done.out)["cases"]
    return cases
