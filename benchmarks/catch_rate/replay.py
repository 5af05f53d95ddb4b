#!/usr/bin/env python3
"""Makes each real change in a scratch checkout of llama.cpp, and has quantgate judge it."""

import argparse
import csv
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryFile
from threading import Timer

from changes import FOLDER, read
from gate import QUANTGATE
from own_tests import OwnTests
from trial import FAILURES

Row = dict[str, str]
COLUMNS = ["source", "area", "compare", "case", "check", "own tests"]
VERDICTS = {0: "passes", 1: "fails", 2: "no verdict"}
FIRST_FAILURE = " fails, and the other cases go on:\n"


def judged(checkout: Path, *words: str | Path, patience: float = 1e6) -> tuple[str, str]:
    """The verdict, and the first case that fails or the first thing that blocks.

    It is "unfinished" if measuring takes more seconds than `patience`.
    """
    command = [QUANTGATE, *words, "--format", "json"]
    with TemporaryFile("w+") as output:
        with subprocess.Popen(
            command, cwd=checkout, stdout=output, stderr=subprocess.PIPE, text=True
        ) as process:
            timer = Timer(patience, process.terminate)
            for line in process.stderr or []:
                if line.startswith("measuring") and timer.ident is None:
                    timer.start()
                if line.endswith(FIRST_FAILURE):  # no later case can undo it
                    timer.cancel()
                    process.terminate()
                    process.communicate()
                    return "fails", line.removesuffix(FIRST_FAILURE)
        if timer.finished.is_set():
            return "unfinished", ""
        timer.cancel()
        output.seek(0)
        report = json.load(output)
    reasons = [case["id"] for case in report.get("cases", []) if case["outcome"] in FAILURES]
    reasons += [gap["id"] for gap in report.get("unchecked", []) if gap["effect"] == "blocking"]
    if "error" in report:  # which may be the machine's, so it is shown
        print(report["error"], file=sys.stderr)
    return VERDICTS[process.returncode], "".join(reasons[:1])


def beside_it(row: Row, changed: list[str], tests: OwnTests) -> Row:
    """llama.cpp's own tests, and `check` of their build against the shipped baseline."""
    cells = {"own tests": tests.failure(changed) or "pass"}
    if not any(re.match(r"tools/|common/|.*\.py$", file) for file in changed):
        # It has no case that `compare` lacks, so what that missed counts as missed.
        only = ["--filter", row["case"]]
        found = row["compare"] == "fails"
        cells["check"] = (
            judged(tests.checkout, "check", "--build", tests.folder, *only)[0]
            if found
            else "not run"
        )
    return cells


def print_rates(rows: list[Row]) -> None:
    print("| Area | Changes | compare fails | No verdict | check fails | llama.cpp's tests fail |")
    print("|---" + "|--:" * 5 + "|")
    for area in [*sorted({row["area"] for row in rows}), "All"]:
        own = [row for row in rows if area in (row["area"], "All")]
        verdicts = Counter(row["compare"] for row in own)
        checks = [row["check"] == "fails" for row in own if row.get("check")]
        caught = sum(row.get("own tests", "") not in ("", "pass") for row in own)
        cells = [area, len(own), verdicts["fails"], verdicts["no verdict"]]
        print("|", " | ".join(map(str, [*cells, f"{sum(checks)} of {len(checks)}", caught])), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a git repository on master, with no edits")
    parser.add_argument("changes", choices=[file.stem for file in FOLDER.glob("*.toml")])
    parser.add_argument("--own-tests", type=Path, metavar="FOLDER", help="build and run those too")
    parser.add_argument("--results", type=Path, help="a CSV file, to resume from")
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    if subprocess.check_output(["git", "status", "--porcelain"], cwd=checkout):
        raise SystemExit(f"{checkout} has edits")
    results = options.results or FOLDER / f"{options.changes}.csv"
    lines = results.read_text().splitlines() if results.exists() else []
    rows = {row["source"]: row for row in csv.DictReader(lines)}
    tests = OwnTests(checkout, options.own_tests.resolve()) if options.own_tests else None
    if tests and (failed := tests.failure([".py", ".cpp"])):
        raise SystemExit(f"{failed} fails without any change")

    for change in read(FOLDER / f"{options.changes}.toml"):
        row = rows.setdefault(change.source, {"source": change.source, "area": change.area})
        if row.get("compare") and (row.get("own tests") or not tests):
            continue
        texts = change.texts(checkout)
        try:
            for file, text in texts.items():
                (checkout / file).write_text(text)
            if not row.get("compare"):
                row["compare"], row["case"] = judged(checkout, "compare")
            if tests:
                row |= beside_it(row, list(texts), tests)
        finally:
            subprocess.run(["git", "checkout", "-q", "--", *texts], cwd=checkout, check=True)
        print(*row.values(), sep=", ", flush=True)
        with results.open("w", newline="") as output:
            writer = csv.DictWriter(output, COLUMNS, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows.values())
    print_rates(list(rows.values()))


if __name__ == "__main__":
    main()
