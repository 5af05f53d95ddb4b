"""Runs quantgate for these benchmarks."""

import argparse
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
QUANTGATE = Path(os.environ.get("QUANTGATE", ROOT / "build/quantgate")).resolve()


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", type=Path, help="as from scripts/install-llama current")
    parser.add_argument("work", type=Path, help="a folder for builds and runs, to resume from")
    return parser


def quantgate(work: Path, *words: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    work.mkdir(parents=True, exist_ok=True)
    environment = os.environ | variables | {"QUANTGATE_CACHE": str(work.resolve() / "cache")}
    # A folder named baselines in the caller's own would be taken for the build's.
    return subprocess.run(
        [QUANTGATE, *words],
        cwd=work,
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
    )


def baseline_of(work: Path, build: Path) -> Path:
    """A run of the unchanged build with every chunk that `compare` could ask of it."""
    if not (work / "before").exists():
        run = quantgate(work, "run", "--build", build, "--full", "--out", work / "unfinished")
        if run.returncode != 0:
            raise SystemExit(f"the unchanged build does not pass:\n{run.stdout}{run.stderr}")
        (work / "unfinished").rename(work / "before")
    return work / "before"
