"""One job, as quantgate does it and as llama.cpp's own tools do it."""

import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from timing import Command, Finished, run, together

CONTEXT = "512"


@dataclass
class Bench:
    quantgate: Path
    build: Path  # with both tools in its bin/
    folder: Path
    threads: str
    sampled: bool = False

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    def gate(self, *words: str | Path, build: Path | None = None) -> Finished:
        os.environ["QUANTGATE_CACHE"] = str(self.cache)
        common: Command = ["--build", build or self.build, "-t", self.threads]
        common += ["--format", "json", "--timings"]
        return run([self.quantgate, *words, *common], (0, 1), self.sampled)

    def forget(self, *, keep_worker: bool) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)
        if keep_worker:
            self.compile_worker(self.build)

    def compile_worker(self, build: Path) -> None:
        os.environ["QUANTGATE_CACHE"] = str(self.cache)
        run([self.quantgate, "list", "types", "--build", build])

    def perplexity(self, *words: str | Path) -> Finished:
        common: Command = ["-c", CONTEXT, "-t", self.threads, "-ngl", "0"]
        return run([self.build / "bin/llama-perplexity", *common, *words], sampled=self.sampled)

    def quantize(self, *words: str | Path) -> Finished:
        return run([self.build / "bin/llama-quantize", *words, self.threads], sampled=self.sampled)

    def write_base(self, model: Path, *text: str | Path) -> Finished:
        return self.perplexity("-m", model, *text, "--kl-divergence-base", self.folder / "base.kld")

    def divergence(self, model: Path) -> Finished:
        base = self.folder / "base.kld"
        done = self.perplexity("-m", model, "--kl-divergence", "--kl-divergence-base", base)
        # It exits 0 on a bad base file, and may lose its last lines, but not this one.
        if "KL Divergence" not in done.out + done.err:
            raise SystemExit(f"llama-perplexity scored nothing for {model}")
        return done


@dataclass
class Sweep:
    """A model's presets, each quantized and scored against the unquantized model."""

    bench: Bench
    model: Path
    imatrix: Path | None
    corpus: Path
    chunks: int
    presets: list[str] = field(default_factory=lambda: ["all"])

    @property
    def text(self) -> Command:
        return ["-f", self.corpus, "--chunks", str(self.chunks)]

    def gate(self, command: str, *more: str | Path, build: Path | None = None) -> Finished:
        """It also learns which presets 'all' stands for."""
        suite = self.bench.folder / "suite.toml"
        suite.write_text(
            f'[[models]]\nname = "m"\nfile = {json.dumps(str(self.model))}\npaths = []\n'
            f"static_presets = []\npresets = {json.dumps(self.presets)}\n"
        )
        weighing: Command = ["--imatrix", self.imatrix or "none"]
        words: Command = [command, "--suite", suite, "-c", CONTEXT, *self.text, *weighing, *more]
        done = self.bench.gate(*words, build=build)
        cases = json.loads(done.out)["cases"]
        scored = [c["type"] for c in cases if "ppl" in c["metrics"] and c["type"] != "reference"]
        if command == "run" and not (self.presets == ["all"] or set(scored) == set(self.presets)):
            raise SystemExit(f"quantgate scored only {scored}")
        self.presets = scored if command == "run" else self.presets
        return done

    def cold(self, *more: str | Path, build: Path | None = None) -> Finished:
        self.bench.forget(keep_worker=False)
        return self.gate("run", *more, build=build)

    def loop(self) -> Finished:
        file = self.bench.folder / "quantized.gguf"
        weighing: Command = ["--imatrix", self.imatrix] if self.imatrix else []
        steps = [self.bench.write_base(self.model, *self.text)]
        for preset in self.presets:
            recipe: Command = [self.model, file, preset]
            if preset in ("NVFP4", "F8_E4M3"):  # no preset offers them, so both sides override
                recipe = ["--tensor-type", rf"^blk\.={preset}", self.model, file, "Q8_0"]
            steps += [self.bench.quantize(*weighing, *recipe), self.bench.divergence(file)]
        return together(steps)
