"""Converts a model on the Hugging Face hub, or a local folder, with llama.cpp's converter."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download

BESIDE_THE_WEIGHTS = ["*.json", "*.jinja", "*.model", "*.tiktoken", "*.txt", "README.md"]
GUARD = Path(__file__).with_name("without_remote_code.py")


def folder_of(model: str, revision: str | None) -> Path:
    if Path(model).is_dir():
        return Path(model)
    names = HfApi().list_repo_files(model, revision=revision)
    safe = any(name.endswith(".safetensors") and "/" not in name for name in names)
    patterns = [*BESIDE_THE_WEIGHTS, "*.safetensors" if safe else "pytorch_model*.bin"]
    return Path(
        snapshot_download(model, revision=revision, allow_patterns=patterns, ignore_patterns="*/*")
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="convert-model", description=__doc__)
    parser.add_argument("model", help="OWNER/NAME on the hub, or a folder")
    parser.add_argument("--type", type=str.lower, choices=("bf16", "f16", "f32"), default="bf16")
    parser.add_argument("--out", type=Path, help="the GGUF to write (default: NAME-TYPE.gguf)")
    parser.add_argument("--revision", help="a commit, branch or tag on the hub")
    parser.add_argument("--llama", type=Path, required=True, help="a checkout of llama.cpp")
    parser.add_argument(
        "--trust-remote-code", action="store_true", help="let the converter run the model's code"
    )
    args = parser.parse_args()

    name = Path(args.model).resolve().name
    target = args.out or Path(f"{name}-{args.type.upper()}.gguf")
    converter = args.llama / "convert_hf_to_gguf.py"
    if target.exists():
        parser.error(f"{target} exists already")
    if not converter.is_file():
        parser.error(f"{args.llama} has no {converter.name}")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            # The converter names a model after its folder, and the hub's cache after its commit.
            source = Path(folder) / name
            source.symlink_to(folder_of(args.model, args.revision).resolve())
            partial = Path(folder) / "partial.gguf"
            options = ["--outtype", args.type, "--outfile", str(partial), "--model-name", name]
            guard = [] if args.trust_remote_code else [str(GUARD)]
            command = [sys.executable, "-B", *guard, str(converter), str(source), *options]
            subprocess.run(command, stdout=sys.stderr, check=True)
            partial.replace(target)
    except subprocess.CalledProcessError:
        parser.exit(2, f"convert-model: llama.cpp's converter failed on {args.model}\n")
    except (OSError, ValueError) as error:
        parser.exit(2, f"convert-model: cannot get {args.model}: {error}\n")
    print(target)


if __name__ == "__main__":
    main()
