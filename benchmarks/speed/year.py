#!/usr/bin/env python3
"""Makes a year of nights from one stored run, and measures its history's time and size.

Every night has new timings. Each week one preset's figures move a little, and each month those of
all the models do, as after a harmless change of a kernel. Three times one preset loses 10%.
"""

import argparse
import csv
import random
import shutil
import subprocess
import time
from datetime import date, timedelta
from hashlib import sha256
from pathlib import Path

Rows = list[dict[str, str]]
PRESETS = ["Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K", "IQ4_XS", "Q2_K", "Q8_0"]
FACTORS = {
    **{40: ("Q4_K_M", 1.1), 47: ("Q4_K_M", 1 / 1.1)},
    **{200: ("Q2_K", 1.1), 230: ("Q2_K", 1 / 1.1), 350: ("Q4_0", 1.1)},
}


def read(file: Path) -> Rows:
    return list(csv.DictReader(file.read_text().splitlines())) if file.exists() else []


def write(file: Path, rows: Rows) -> None:
    if rows:
        with file.open("w", newline="") as output:
            writer = csv.DictWriter(output, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def move(tables: dict[str, Rows], preset: str, factor: float, day: int) -> None:
    for row in tables["models"] + tables["chunks"]:
        if row["id"].endswith(preset) and (row.get("kld") or row.get("kld_mean")):
            column = "kld" if "kld" in row else "kld_mean"
            row[column] = f"{float(row[column]) * factor * random.gauss(1, 2e-4):.7g}"
            if "logits_sha256" in row:
                row["logits_sha256"] = sha256(f"{day} {row['id']}".encode()).hexdigest()


def add_night(run: Path, runs: Path, tables: dict[str, Rows], day: int) -> None:
    today = date(2026, 1, 1) + timedelta(day)
    if day % 7 == 3 or day % 30 == 15:
        move(tables, "" if day % 30 == 15 else PRESETS[day // 7 % len(PRESETS)], 1, day)
    if day in FACTORS:
        move(tables, *FACTORS[day], day)
    own = {"date": f"{today}T03:00:00Z", "commit": sha256(bytes(day)).hexdigest()[:12]}
    night = {
        "run": [row | {"value": own.get(row["field"], row["value"])} for row in tables["run"]],
        "speed": [
            row | {"per_second": f"{float(row['per_second']) * random.gauss(1, 0.02):.6g}"}
            if row["per_second"]
            else row
            for row in tables["speed"]
        ],
    }
    shutil.copytree(run, runs / str(today))
    for name, rows in (tables | night).items():
        write(runs / str(today) / f"{name}.csv", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="as from quantgate run --suite nightly --speed")
    parser.add_argument("work", type=Path, help="a new folder")
    options = parser.parse_args()
    random.seed(1)
    tables = {n: read(options.run / f"{n}.csv") for n in ("run", "models", "chunks", "speed")}
    runs = options.work / "runs"
    for days in (range(364), [364], []):
        for day in days:
            add_night(options.run, runs, tables, day)
        start = time.monotonic()
        command = ["quantgate", "history", runs, "--pack", "--site", options.work / "site"]
        report = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
        size = subprocess.check_output(["du", "-sm", runs], text=True).split()[0]
        print(f"{len(days)} new runs: {time.monotonic() - start:.1f} s, {size} MiB")
    print(report)


if __name__ == "__main__":
    main()
