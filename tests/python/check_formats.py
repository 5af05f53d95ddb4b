"""Recomputes a baseline's format hashes with the gguf package's decoders.

Usage: check_formats.py QUANTIZERS_CSV
"""

import csv
import hashlib
import sys
from pathlib import Path

import gguf
import numpy as np

VALUES = 1 << 20


def fixed_bytes(count):
    """The low bytes of SplitMix64's outputs from the seed 0."""
    z = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (z ^ (z >> np.uint64(31))).astype(np.uint8)


def fingerprint(kind):
    block, size = gguf.GGML_QUANT_SIZES[kind]
    with np.errstate(all="ignore"):
        values = gguf.dequantize(fixed_bytes(VALUES // block * size), kind).ravel()
        values = np.where(np.isfinite(values), values + np.float32(0), np.float32("inf"))
    layout = np.array([kind.value, block, size], dtype=np.int64)
    return hashlib.sha256(layout.tobytes() + values.tobytes()).hexdigest()


wrong = False
for row in csv.DictReader(Path(sys.argv[1]).read_text().splitlines()):
    if row["id"].endswith("/format"):
        try:
            digest = fingerprint(gguf.GGMLQuantizationType[row["type"].upper()])
        except (KeyError, NotImplementedError):
            print(row["type"], "has no decoder there")
            continue
        wrong |= digest != row["output_sha256"]
        print(row["type"], "agrees" if digest == row["output_sha256"] else "DIFFERS")
sys.exit(wrong)
