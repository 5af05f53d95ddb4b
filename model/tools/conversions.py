"""conversions.py SOURCE FOLDER NAME...: converts miniature checkpoints to FOLDER/NAME/*.gguf.

It ends when the first is done, and before that takes on others that no other run has begun.
"""

import fcntl
import hashlib
import importlib
import os
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import checkpoints
from report import Report, Tracer

# The converter knows a tokenizer by the hash of a text's tokens, and refuses one that it does not
# know. Every miniature one passes for GPT-2's.
KNOWN_TOKENIZER = "3ce83efda5659b07b1ad37ca97ca5797ea4285d9b9ab0dc679e4a720c9da7454"
AT_ONCE = 60  # so that quantgate can show progress


class KnownHash:
    def hexdigest(self) -> str:
        return KNOWN_TOKENIZER


def disguise_tokenizers() -> None:
    real = hashlib.sha256

    def sha256(data: Any = b"", **options: Any) -> Any:
        is_tokens = isinstance(data, bytes) and data[:1] == b"[" and data[1:2].isdigit()
        return KnownHash() if is_tokens else real(data, **options)

    vars(hashlib)["sha256"] = sha256


def read_back(files: list[Path], report: Report) -> None:
    """What gguf-py's reader makes of the files is held to the side before's, too."""
    digest = hashlib.md5()
    for file in files:
        reader = importlib.import_module("gguf").GGUFReader(file)
        for name, field in sorted(reader.fields.items()):
            report.words.append(name)
            digest.update(b"".join(field.parts[i].tobytes() for i in field.data[:600]))
        for tensor in sorted(reader.tensors, key=lambda tensor: str(tensor.name)):
            report.words.append(tensor.name)
            digest.update(str(tensor.data.shape).encode() + tensor.data.tobytes())
    report.contents["what gguf-py reads"] = "#" + digest.hexdigest()[:8]
    report.contents["its name"] = ", ".join(file.name for file in files)


def convert(tracer: Tracer, name: str, output: Path) -> Report:
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        made = checkpoints.make(name, Path(scratch))

        def work(report: Report) -> None:
            report.words = made.words
            sys.argv = [made.script, *made.arguments, "--outfile", str(output)]
            runpy.run_path(str(tracer.source / made.script), run_name="__main__")
            read_back(sorted(output.iterdir()), report)

        output.mkdir(exist_ok=True)
        report = tracer.run(work)
        report.error = report.error.replace(scratch, "")
        return report


def convert_apart(tracer: Tracer, name: str, folder: Path) -> None:
    """In a process of its own, as the converter keeps state in its classes."""
    if (child := os.fork()) == 0:
        os.dup2(os.open(folder / f"{name}.log", os.O_WRONLY | os.O_CREAT), 2)
        convert(tracer, name, folder / name).write(folder / f"{name}.json")
        sys.stderr.flush()
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        Report(128 - status, "Python crashed").write(folder / f"{name}.json")
    elif status > 0:
        raise SystemExit(f"{name} cannot be made: {(folder / f'{name}.log').read_text()[-500:]}")


def main() -> None:
    source, folder, first, *others = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    disguise_tokenizers()
    tracer = Tracer(Path(source).resolve())
    tracer.run(lambda _: importlib.import_module("convert_hf_to_gguf"))
    left = [name for name in others if not Path(folder, f"{name}.json").exists()]
    for name, wait in [(name, False) for name in (first, *left[:AT_ONCE])] + [(first, True)]:
        with Path(folder, f"{name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                continue
            if not Path(folder, f"{name}.json").exists():
                convert_apart(tracer, name, Path(folder))


if __name__ == "__main__":
    main()
