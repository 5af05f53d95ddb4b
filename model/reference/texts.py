"""Training text, read from unpacked Debian packages (see README.md for their licences)."""

import gzip
import random
import re
from pathlib import Path


def _join(paths: list[Path], limit: int) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(paths))[:limit]


def english(root: Path) -> str:
    devil = gzip.decompress((root / "usr/share/dictd/devil.dict.dz").read_bytes()).decode()
    sources = root / "usr/share/doc/python3.11/html/_sources"
    parts = ("tutorial", "howto", "faq", "reference", "extending", "using")
    manual = _join([path for part in parts for path in (sources / part).glob("*.txt")], 1_800_000)
    # Hard-wrapped lines become paragraphs, so that the models learn prose rather than line breaks.
    return re.sub(r"(?<=\S)\n *(?=[A-Za-z(])", " ", devil + manual)


def code(root: Path) -> str:
    python = _join(list((root / "usr/lib/python3.11").glob("[a-z]*.py")), 700_000)
    parts = ("sort", "strings", "bytes", "bufio", "image", "math/big", "compress/flate")
    go_root = root / "usr/share/go-1.19/src"
    go = [path for part in parts for path in (go_root / part).glob("*.go")]
    return python + _join([path for path in go if "_test" not in path.name], 500_000)


def chinese(root: Path, seed: int) -> str:
    """Tang and Song poems, then words drawn by frequency to teach the modern characters."""
    fortunes = root / "usr/share/games/fortunes"
    poems = _join([fortunes / "tang300", fortunes / "song100"], 1_000_000)
    poems = re.sub(r"\x1b\[\d*m|%", "", poems)
    lexicon = root / "usr/lib/python3/dist-packages/jieba/dict.txt"
    entries = [line.split() for line in lexicon.read_text(encoding="utf-8").splitlines()]
    rng = random.Random(seed)
    words = rng.choices([e[0] for e in entries], [int(e[1]) for e in entries], k=80_000)
    marks = rng.choices(["", "，", "。", "。\n"], [80, 12, 6, 2], k=len(words))
    return poems + "".join(word + mark for word, mark in zip(words, marks, strict=True))
