"""Converts a model on the Hugging Face hub, or a local folder, with llama.cpp's converter."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download

# Weights in other forms, and pictures.
NOT_NEEDED = re.compile(
    r"\.(bin|pt|pth|ckpt|h5|ot|msgpack|onnx\w*|gguf|tflite|mlmodel|png|jpe?g|gif|mp4|pdf)$"
)
# Sentence-transformers keeps a model's pooling and its last layers in folders such as 1_Pooling.
NEEDED_FOLDER = re.compile(r"(\d+_\w+|additional_chat_templates)/[^/]+$")
GUARD = Path(__file__).with_name("without_remote_code.py")


def folder_of(model: str, revision: str | None) -> Path:
    if Path(model).is_dir():
        return Path(model)
    names = HfApi().list_repo_files(model, revision=revision)
    names = [name for name in names if "/" not in name or NEEDED_FOLDER.match(name)]
    safe = any(name.endswith(".safetensors") and "/" not in name for name in names)
    wanted = [
        name for name in names if not NOT_NEEDED.search(name) or (not safe and "pytorch" in name)
    ]
    return Path(snapshot_download(model, revision=revision, allow_patterns=wanted))


def main() -> None:
    parser = argparse.ArgumentParser(prog="convert-model", description=__doc__)
    parser.add_argument("model", help="OWNER/NAME on the hub, or a folder")
    parser.add_argument("--type", type=str.lower, choices=("bf16", "f16", "f32"), default="bf16")
    parser.add_argument("--out", type=Path, help="the GGUF to write (default: NAME-TYPE.gguf)")
    parser.add_argument("--mmproj", action="store_true", help="convert its vision projector")
    parser.add_argument("--revision", help="a commit, branch or tag on the hub")
    parser.add_argument("--llama", type=Path, required=True, help="a checkout of llama.cpp")
    parser.add_argument(
        "--trust-remote-code", action="store_true", help="let the converter run the model's code"
    )
    args = parser.parse_args()

    name = Path(args.model).resolve().name
    target = args.out or Path(f"{'mmproj-' * args.mmproj}{name}-{args.type.upper()}.gguf")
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
            partial = Path(folder) / "mmproj-partial.gguf"  # the converter may want that start
            options = ["--outtype", args.type, "--outfile", str(partial), "--model-name", name]
            options += ["--mmproj"] * args.mmproj
            if any(source.glob("*_Dense")):
                options.append("--sentence-transformers-dense-modules")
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
