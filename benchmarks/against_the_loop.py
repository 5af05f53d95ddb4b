#!/usr/bin/env python3
"""Times quantgate beside a loop of llama-quantize and llama-perplexity --kl-divergence.

Both get the same build, presets, imatrix, tokens, threads and compute path. The changed builds are
copies in which one entry of the IQ4 value table is off by one: in the CPU backend for the kernel,
and in libggml-base for the quantizer.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MIB = 2**20
IQ4_TABLE_END = bytes([1, 13, 25, 38, 53, 69, 89, 113])

Command = list[str | Path]


@dataclass
class Finished:
    seconds: float
    peak: int  # bytes, of all the processes together, with shared pages counted once
    status: int
    out: str
    err: str


def memory_of(pid: int) -> int:
    try:
        own = re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # it has just ended
        return 0
    return (int(own[1]) * 1024 if own else 0) + sum(memory_of(int(child)) for child in children)


def run(command: Command, allowed: tuple[int, ...] = (0,)) -> Finished:
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace"
    )
    samples = [0]
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.25):
            samples.append(memory_of(process.pid))

    threading.Thread(target=watch).start()
    out, err = process.communicate()
    ended.set()
    if process.returncode not in allowed:
        raise SystemExit(f"{command[0]} failed:\n{err[-2000:]}")
    return Finished(time.perf_counter() - start, max(samples), process.returncode, out, err)


def changed_build(build: Path, library: str, copy: Path) -> Path:
    """A tree of links to the build, with one library replaced by a patched copy."""
    copy.mkdir()
    for entry in build.iterdir():
        if entry.name in ("lib", "bin"):
            (copy / entry.name).mkdir()
            for file in entry.iterdir():
                (copy / entry.name / file.name).symlink_to(file)
        elif entry.name == "include":
            (copy / entry.name).symlink_to(entry)
        elif entry.name == "CMakeCache.txt":
            (copy / entry.name).write_text(entry.read_text().replace(f"={build}", f"={copy}"))
    names = sorted(copy.glob(f"*/{library}.so*"))
    original = names[0].read_bytes()
    patched = original.replace(IQ4_TABLE_END, IQ4_TABLE_END[:-1] + bytes([112]))
    if patched == original:
        raise SystemExit(f"{library} has no IQ4 table to change")
    for name in names:
        name.unlink()
    names[0].write_bytes(patched)
    for name in names[1:]:
        name.symlink_to(names[0])
    return copy


class Race:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args = args
        self.folder = folder
        self.build = args.build.resolve()
        # llama-perplexity cannot be kept from BLAS, so quantgate uses it too.
        devices = run([args.quantgate, "list", "devices", "--build", self.build]).out.split()
        self.device = "blas" if "blas" in devices else "cpu"
        (folder / "suite.toml").write_text(
            f'[[models]]\nname = "m"\nfile = {json.dumps(str(args.model.resolve()))}\npaths = []\n'
            f"presets = {json.dumps(args.presets.split(','))}\n"
        )

    def gate(self, command: str, build: Path, *more: str | Path) -> Finished:
        args = self.args
        selection: Command = ["--suite", self.folder / "suite.toml", "--device", self.device]
        selection += ["-f", args.corpus, "--imatrix", args.imatrix, "-c", args.ctx]
        selection += ["--chunks", args.chunks, "-t", args.threads, "--build", build]
        return run([args.quantgate, command, *selection, "--format", "json", *more], (0, 1))

    def loop(self, presets: list[str]) -> tuple[float, int]:
        """Its time, and the peak memory of llama-perplexity."""
        args = self.args
        quantized = self.folder / "quantized.gguf"
        score: Command = [self.build / "bin/llama-perplexity", "-c", args.ctx, "-t", args.threads]
        score += ["-fa", "off", "-ngl", "0", "--kl-divergence-base", self.folder / "base.kld"]
        scorings = [run([*score, "-m", args.model, "-f", args.corpus, "--chunks", args.chunks])]
        quantize: Command = [self.build / "bin/llama-quantize", "--imatrix", args.imatrix]
        seconds = 0.0
        for preset in presets:
            recipe: Command = [args.model, quantized, preset]
            if preset in ("NVFP4", "F8_E4M3"):  # no preset offers them, so both sides override
                recipe = ["--tensor-type", rf"^blk\.={preset}", args.model, quantized, "Q8_0"]
            seconds += run([*quantize, *recipe, args.threads]).seconds
            scorings.append(run([*score, "-m", quantized, "--kl-divergence"]))
            # It exits 0 on a bad base file, and may lose its last lines, but not this one.
            if "KL Divergence" not in scorings[-1].out + scorings[-1].err:
                raise SystemExit(f"llama-perplexity scored nothing for {preset}")
        return seconds + sum(s.seconds for s in scorings), max(s.peak for s in scorings)

    def reference_bytes(self) -> int:
        """Of the cache's entries that start as a reference chunk does: with its first row count."""
        rows = min(128, int(self.args.ctx) // 2 - 1).to_bytes(8, "little")
        total = 0
        for entry in (self.folder / "cache/entries").iterdir():
            with entry.open("rb") as file:
                total += entry.stat().st_size if file.read(8) == rows else 0
        return total

    def report(self) -> None:
        baseline = self.folder / "baseline"
        cold = self.gate("run", self.build, "--out", baseline, "--timings", *self.args.option)
        cases = json.loads(cold.out)["cases"]
        presets = [c["type"] for c in cases if "ppl" in c["metrics"] and c["type"] != "reference"]
        stored = self.reference_bytes()
        loop, loop_peak = self.loop(presets)
        print(f"{len(presets)} presets on {self.device}; the loop takes {loop:.1f} s", flush=True)
        print(
            f"cold: {cold.seconds:.1f} s, {loop / cold.seconds:.2f}x; {cold.err.splitlines()[-1]}"
        )
        kld = (self.folder / "base.kld").stat().st_size
        print(f"reference: {stored / MIB:.1f} MiB, {kld / stored:.1f}x less than the .kld file")
        print(f"memory: {cold.peak / MIB:.0f} MiB; llama-perplexity {loop_peak / MIB:.0f} MiB")
        if not self.args.cold_only:
            self.report_changes(baseline, loop)

    def report_changes(self, baseline: Path, loop: float) -> None:
        for change, library in (
            ("nothing", ""),
            ("kernel", "libggml-cpu"),
            ("quantizer", "libggml-base"),
        ):
            build = (
                changed_build(self.build, library, self.folder / change) if library else self.build
            )
            # A build that changes in place needs no new worker, so this copy's is not timed.
            run([self.args.quantgate, "list", "types", "--build", build])
            check = self.gate("check", build, "--baseline", baseline, *self.args.option)
            outcomes = [case["outcome"] for case in json.loads(check.out)["cases"]]
            moved = len(outcomes) - outcomes.count("identical") - outcomes.count("skipped")
            print(
                f"{change} changed: {check.seconds:.2f} s, {loop / check.seconds:.1f}x; "
                f"{moved} cases moved",
                flush=True,
            )


def main() -> None:
    reference = ROOT / "model/reference"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="with both tools in its bin/")
    parser.add_argument("--model", type=Path, default=reference / "dense.gguf")
    parser.add_argument("--imatrix", type=Path, default=reference / "dense.imatrix.gguf")
    parser.add_argument("--corpus", type=Path, default=reference / "sampled.txt")
    parser.add_argument("--presets", default="all", help="A,B")
    parser.add_argument("--ctx", default="256")
    parser.add_argument("--chunks", default="32")
    parser.add_argument("--threads", default=str(len(os.sched_getaffinity(0))))
    parser.add_argument("--option", action="append", default=[], help="one more for quantgate")
    parser.add_argument("--cold-only", action="store_true")
    parser.add_argument("--quantgate", default=shutil.which("quantgate", path=ROOT / "build"))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QUANTGATE_CACHE"] = f"{folder}/cache"
        os.environ["GGML_DISABLE_VULKAN"] = "1"
        Race(parser.parse_args(), Path(folder)).report()


if __name__ == "__main__":
    main()
