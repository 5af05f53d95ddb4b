"""Runs the quick suite on a mutated build."""

import json
from collections.abc import Iterator
from pathlib import Path
from subprocess import CompletedProcess

from gate import quantgate
from mutants import Row

SUITES = ("files", "kernels", "quantizers", "sessions", "graphs", "models", "architectures")
FAILURES = ("fault", "regressed", "missing")


def stages(groups: set[str]) -> Iterator[list[str]]:
    """Selections that together hold the groups: one group of each suite, and then the rest."""
    types = {
        suite: sorted((g.split("/")[1] for g in groups if g.startswith(suite)), reverse=True)
        for suite in SUITES
    }
    for part in (slice(1), slice(1, 4), slice(4, None)):
        for suite, names in types.items():
            if names[part]:
                yield ["--filter", f"{suite}/*", "--types", ",".join(names[part])]


def require_steady(work: Path, build: Path, before: Path) -> None:
    """A case that fails now and then by itself would seem to catch mutants."""
    for threads in ("1", "2", "1"):
        run = quantgate(
            work,
            *("check", "--build", build, "--baseline", before, "--suite", "kernels"),
            *("--threads", threads, "--strict"),
        )
        if run.returncode != 0:
            raise SystemExit(f"the unchanged build does not pass:\n{run.stdout}{run.stderr}")


def check(
    work: Path, build: Path, before: Path, selection: list[str], seconds: int
) -> tuple[CompletedProcess[str], list[Row]]:
    run = quantgate(
        work,
        *("check", "--build", build, "--baseline", before),
        *selection,
        *("--threads", "1", "--format", "json", "--timeout", str(seconds)),
    )
    return run, json.loads(run.stdout).get("cases", [])


def try_suite(work: Path, build: Path, before: Path, groups: set[str]) -> Row:
    """Stops at the first failure, and leaves out the groups that do not run the changed line.

    Neither alters the verdict, as a case is judged alike in any selection.
    """
    row: Row = {"outcome": "identical" if groups else "not run", "case": ""}
    for selection in stages(groups):
        # Quantizing a model is one long call.
        run, cases = check(work, build, before, selection, 120 if "models/*" in selection else 10)
        losses = [case for case in cases if case["outcome"] in FAILURES]
        # A busy machine must not pass for a hang.
        if losses and all(case.get("cause") == "hang" for case in losses):
            alone, _ = check(work, build, before, ["--filter", losses[0]["id"]], 60)
            if alone.returncode != 1:
                run, cases = check(work, build, before, selection, 120)
        if run.returncode == 1:
            failed = next(case for case in cases if case["outcome"] in FAILURES)
            hang = " (hang)" if failed.get("cause") == "hang" else ""
            return {"outcome": failed["outcome"], "case": failed["id"] + hang}
        if run.returncode != 0:
            return {"outcome": "no verdict", "case": run.stderr.splitlines()[-1][:100]}
        moved = [case["id"] for case in cases if case["outcome"] in ("changed", "improved")]
        if moved and not row["case"]:
            row = {"outcome": "changed", "case": moved[0]}
    return row
