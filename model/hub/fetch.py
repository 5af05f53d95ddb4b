"""Downloads a pinned model from the Hugging Face hub, makes its GGUF and prints its path."""

import argparse
import hashlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gpt2
import llama
from huggingface_hub import hf_hub_download

FILES = ("config.json", "merges.txt", "model.safetensors", "vocab.json")


class Pin(NamedTuple):
    repository: str
    revision: str
    sha256: str  # of the files, one after another
    convert: Callable[[str, Path, Path, bool], None] = gpt2.convert
    files: tuple[str, ...] = FILES


PINS = {
    "distilgpt2": Pin(
        "distilbert/distilgpt2",
        "2290a62682d06624634c1f46a6ad5be0f47f38aa",
        "9daad5929d1a5562d0be1d4da89370e9ab5b60bd2062b5dded6fcfd4a4a6bbd5",
    ),
    "gpt2": Pin(
        "openai-community/gpt2",
        "607a30d783dfa663caf39e06633721c8d4cfcd7e",
        "93cce8bc2649a276e73bf9717f461a3530845cdef0beb47cb0094388bd07880d",
    ),
    "smollm2-135m": Pin(
        "HuggingFaceTB/SmolLM2-135M",
        "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
        "88df6e7657cbaf699867b24a58595a552f07afab60e04f28bd9d55bb4a714394",
        llama.convert,
        (*FILES, "tokenizer_config.json"),
    ),
}


def download(pin: Pin) -> Path:
    paths = [Path(hf_hub_download(pin.repository, f, revision=pin.revision)) for f in pin.files]
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    if digest.hexdigest() != pin.sha256:
        raise OSError(f"the files in {paths[0].parent} are not the pinned ones; delete them")
    return paths[0].parent


def main() -> None:
    parser = argparse.ArgumentParser(prog="fetch-model", description=__doc__)
    parser.add_argument("name", type=str.lower, choices=PINS)
    parser.add_argument("--type", type=str.lower, choices=("f16", "f32"), default="f16")
    parser.add_argument("--out", type=Path, help="the GGUF to write")
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()

    target = args.out or args.folder / f"{args.name}-{args.type}.gguf"
    if args.out and target.exists():
        parser.error(f"{target} exists already")
    if not target.exists():
        try:
            source = download(PINS[args.name])
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as folder:
                partial = Path(folder) / "partial"
                PINS[args.name].convert(args.name, source, partial, args.type == "f16")
                partial.replace(target)
        except OSError as error:
            print(f"fetch-model: cannot make {args.name}: {error}", file=sys.stderr)
            sys.exit(2)
    print(target)


if __name__ == "__main__":
    main()
