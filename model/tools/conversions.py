"""conversions.py SOURCE FOLDER NAME...: converts miniature checkpoints to FOLDER/NAME/*.gguf.

It ends when the first is done, and before that takes on others that no other run has begun.
"""

import contextlib
import fcntl
import importlib
import io
import json
import os
import re
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import checkout
import checkpoints
import local_hub
from gguf_uses import USES, Contents, digest
from report import Report, Tracer
from vocabularies import disguise_tokenizers

AT_ONCE = 100  # so that quantgate can show progress


def read_back(files: list[Path], title: str, report: Report) -> None:
    """What gguf-py's reader makes of the files is held to the side before's, too."""
    parts: list[object] = []
    for file in files:
        reader = importlib.import_module("gguf").GGUFReader(file)
        for name, field in sorted(reader.fields.items()):
            report.words.append(name)
            value = name, list(map(int, field.types)), field.contents()
            if name.startswith("general."):  # each by itself, as a new one is no regression
                report.contents[f"{name} in {title}"] = digest(value)
            elif name != "GGUF.kv_count":
                parts.append(value)
        for tensor in sorted(reader.tensors, key=lambda tensor: str(tensor.name)):
            report.words.append(tensor.name)
            shapes = tensor.shape.tolist(), tensor.data.shape, tensor.n_elements, tensor.n_bytes
            kinds = int(tensor.tensor_type), tensor.data.dtype.str
            parts.append((tensor.name, shapes, kinds, digest(tensor.data.tobytes())))
    report.contents[title] = digest(parts)


def open_as_on_windows(file: Any, mode: str = "r", *rest: Any, **options: Any) -> Any:
    """There, a text is not in UTF-8 unless that is asked for."""
    if "b" not in mode and not rest and not options.get("encoding"):
        options["encoding"] = "latin-1"
    return io.open(file, mode, *rest, **options)  # noqa: UP020


def run_script(source: Path, words: list[str]) -> str:
    """Returns what it prints. If it asks whether to go on, it may."""
    sys.argv, sys.stdin = words, io.StringIO("YES\n" * 9)
    printed = io.StringIO()
    with (
        contextlib.redirect_stdout(printed),
        mock.patch("builtins.open", open_as_on_windows),
        checkout.imports_of(source / words[0], source),
    ):
        try:
            runpy.run_path(str(source / words[0]), run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
    return printed.getvalue()


def run_step(source: Path, words: list[str]) -> Contents:
    """Printed JSON counts in full, and another listing only by its numbers and hashes."""
    if words[0] in USES:
        return USES[words[0]](*words[1:])
    printed = run_script(source, words)
    if "--json" in words:
        return {"output": digest(json.dumps(json.loads(printed), sort_keys=True))}
    numbers = re.findall(r"\b[0-9a-f]{8,}\b|-?\d[\d.]*\b", printed)
    return {"numbers": digest(sorted(set(numbers)))} if re.search("dump|hash", words[0]) else {}


def convert(tracer: Tracer, name: str, output: Path) -> Report:
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        local_hub.isolate(Path(scratch))
        made = checkpoints.make(name, Path(scratch))

        def work(report: Report) -> None:
            report.words = made.words
            run_script(tracer.source, [*made.command, "--outfile", str(output)])
            files = sorted(output.iterdir())
            read_back([] if made.is_large else files, "what gguf-py reads", report)
            report.contents["its name"] = ", ".join(file.name for file in files)
            for number, words in enumerate(made.then, 1):
                for key, value in run_step(tracer.source, words).items():
                    report.contents[f"{key} of step {number}"] = value
            for file in sorted(Path().rglob("*.gguf")):
                read_back([file], file.name, report)

        output.mkdir(exist_ok=True)
        os.chdir(scratch)
        report = tracer.run(work)
        report.error = report.error.replace(scratch, "")
        return report


def warm_up(tracer: Tracer) -> None:
    """What every conversion would otherwise load again."""
    tracer.run(lambda _: importlib.import_module("convert_hf_to_gguf"))
    tracer.run(lambda _: importlib.import_module("conversion").load_all_models())
    with tempfile.TemporaryDirectory() as scratch:
        checkpoints.make("llama", Path(scratch))
    importlib.import_module("transformers.models.auto.tokenization_auto")


def convert_apart(tracer: Tracer, name: str, folder: Path) -> None:
    """In a process of its own, as the converter keeps state in its classes."""
    if (child := os.fork()) == 0:
        os.dup2(os.open(folder / f"{name}.log", os.O_WRONLY | os.O_CREAT), 2)
        folder = folder.resolve()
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
    warm_up(tracer)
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
