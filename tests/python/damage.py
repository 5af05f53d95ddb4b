"""Damages a GGUF in one random place, and prints the tensor's or the key's name.

Usage: damage.py FILE SEED
"""

import sys

import gguf
import numpy as np

reader = gguf.GGUFReader(sys.argv[1], "r+")
seed = int(sys.argv[2])
random = np.random.default_rng(seed)
kind = ["key", "zeros", "swap", "noise", "matrix"][seed % 5]

if kind == "key":
    start = reader.fields["general.architecture"].contents()
    fields = [f for k, f in reader.fields.items() if k.startswith(start) and len(f.types) == 1]
    fields = [f for f in fields if f.types[0] != gguf.GGUFValueType.STRING]
    field = fields[random.integers(len(fields))]
    value = field.parts[field.data[0]]
    value[0] = not value[0] if value.dtype == bool else value[0] * 2 + 1
    print(field.name)
else:
    tensor = reader.tensors[random.integers(len(reader.tensors))]
    rows = tensor.data.reshape(-1, tensor.data.shape[-1])
    row = random.integers(len(rows))
    if kind == "zeros":
        rows[row] = 0
    elif kind == "noise":
        stretch = rows[row].view(np.uint8)[:144]
        stretch[:] = random.integers(256, size=len(stretch))
    elif len(rows) == 1:
        rows[0] = rows[0, ::-1].copy()
    elif kind == "swap":
        rows[[row, row - 1]] = rows[[row - 1, row]]
    else:
        matrices = tensor.data.reshape(-1, *tensor.data.shape[-2:])
        matrix = matrices[random.integers(len(matrices))]
        matrix[:] = matrix[::-1].copy()
    print(tensor.name)
