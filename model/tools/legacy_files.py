"""Seeded miniature models in the formats that llama.cpp had before GGUF."""

import random
import struct
from math import prod
from pathlib import Path

WIDTH, FEED_FORWARD, HEADS, LAYERS, WORDS = 64, 96, 8, 2, 512
# The file's type, its matrices' type, and the weights and bytes in a block of those.
TYPES = {"f32": (0, 0, 1, 4), "f16": (1, 1, 1, 2)}


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def tokens() -> list[bytes]:
    """The first three had no proper text. Some after the 256 bytes are one byte long, too."""
    texts = [" ⁇ ".encode(), b"", b"", *(bytes([byte]) for byte in range(256))]
    texts += [b"a", b" ", b"", b" the", b"  two words", " Grüße".encode()]
    return texts + [b"word%d" % number for number in range(len(texts), WORDS)]


def shapes() -> dict[str, tuple[int, ...]]:
    """A row's length comes first."""
    layer: dict[str, tuple[int, ...]] = {f"attention.w{part}": (WIDTH, WIDTH) for part in "qkvo"}
    layer |= {f"feed_forward.w{part}": (WIDTH, FEED_FORWARD) for part in "13"}
    layer |= {"feed_forward.w2": (FEED_FORWARD, WIDTH)}
    layer |= {"attention_norm": (WIDTH,), "ffn_norm": (WIDTH,)}
    return {"tok_embeddings": (WIDTH, WORDS), "norm": (WIDTH,), "output": (WIDTH, WORDS)} | {
        f"layers.{number}.{name}": shape
        for number in range(LAYERS)
        for name, shape in layer.items()
    }


def write_legacy(path: str, magic: str, version: str, kind: str) -> dict[str, str]:
    """`ggml` has no version and no scores, and only `ggjt` aligns its tensors."""
    file_type, *matrix = TYPES[kind]
    data = bytearray(magic.encode()[::-1] + (b"" if magic == "ggml" else integers(int(version))))
    data += integers(WORDS, WIDTH, 32, HEADS, LAYERS, WIDTH // HEADS // 2, file_type)
    for number, text in enumerate(tokens()):
        data += integers(len(text)) + text
        data += b"" if magic == "ggml" else struct.pack("<f", -number / 8)
    for stem, shape in shapes().items():
        name = f"{stem}.weight".encode()
        tensor_type, weights, size = matrix if shape[1:] else TYPES["f32"][1:]
        data += integers(len(shape), len(name), tensor_type, *shape) + name
        data += bytes(-len(data) % 32 if magic == "ggjt" else 0)
        data += random.Random(name).randbytes(prod(shape) // weights * size)
    Path(path).write_bytes(data)
    return {}
