"""Copies of a llama.cpp build in which some source files are compiled otherwise."""

import json
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Step:
    folder: Path
    words: list[str]

    @property
    def output(self) -> str:
        return self.words[self.words.index("-o") + 1]

    def run(self, replacements: dict[str, str], extra: list[str]) -> bool:
        words = [replacements.get(word, word) for word in self.words] + extra
        return subprocess.run(words, cwd=self.folder, capture_output=True).returncode == 0


class Tree:
    """A shared-library build, by CMake's Makefiles, with compile_commands.json. It is only read."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "compile_commands.json").exists():
            raise SystemExit(
                f"{folder} has no compile_commands.json. Configure it with -G 'Unix Makefiles' "
                "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON, or run scripts/install-llama current"
            )
        self.folder = folder.resolve()
        self.compiles = {
            Path(entry["file"]): Step(Path(entry["directory"]), shlex.split(entry["command"]))
            for entry in json.loads((folder / "compile_commands.json").read_text())
        }
        self.source = next(
            path for path in self.compiles if path.name == "llama-quant.cpp"
        ).parents[1]
        self.links = [
            Step(path.parents[2], shlex.split(path.read_text().splitlines()[0]))
            for name in ("ggml-base", "ggml-cpu", "ggml", "llama")
            for path in self.folder.glob(f"**/CMakeFiles/{name}.dir/link.txt")
        ]

    def compile_step(self, file: str) -> Step:
        return self.compiles[self.source / file]

    def active_lines(self, file: str) -> set[int]:
        """The numbers of the lines that the preprocessor keeps."""
        step = self.compile_step(file)
        words = [{"-c": "-E", step.output: "-"}.get(word, word) for word in step.words]
        output = subprocess.check_output(words, cwd=step.folder, text=True, errors="replace")
        active, number, inside = set(), 0, False
        for line in output.split("\n"):
            if marker := re.match(r'# (\d+) "(.*)"', line):
                number, inside = int(marker[1]), Path(marker[2]) == self.source / file
                continue
            if inside and line.strip():
                active.add(number)
            number += 1
        return active


class Variant:
    """An install prefix, which starts out with the tree's own code."""

    def __init__(self, tree: Tree, prefix: Path) -> None:
        self.tree = tree
        self.prefix = prefix.resolve()
        self.objects: dict[str, str] = {}
        self.stale = list(tree.links)
        for headers in ("include", "ggml/include"):
            shutil.copytree(tree.source / headers, self.prefix / "include", dirs_exist_ok=True)
        for folder in ("lib", "objects"):
            (self.prefix / folder).mkdir(exist_ok=True)
        for link in (tree.folder / "bin").glob("lib*.so*"):
            if link.is_symlink() and not (self.prefix / "lib" / link.name).is_symlink():
                (self.prefix / "lib" / link.name).symlink_to(link.readlink())

    def object_of(self, file: str) -> Path:
        return self.prefix / "objects" / (file.replace("/", "-") + ".o")

    def compile(
        self, file: str, text: str | None = None, flags: str = "", compiler: str | None = None
    ) -> bool:
        """Compiles the file, or that text in its place. False if the compiler refuses."""
        step = self.tree.compile_step(file)
        original = self.tree.source / file
        replacements = {step.output: str(self.object_of(file))}
        extra = ["-w", *shlex.split(flags)]
        if compiler:
            replacements[step.words[0]] = compiler
        if text is not None:
            copy = self.prefix / "objects" / original.name
            copy.write_text(f'#line 1 "{original}"\n{text}')
            replacements[str(original)] = str(copy)
            extra += ["-iquote", str(original.parent)]
        if not step.run(replacements, extra):
            return False
        self.objects[step.output] = str(self.object_of(file))
        self.stale += [link for link in self.tree.links if step.output in link.words]
        return True

    def is_unchanged(self, file: str) -> bool:
        step = self.tree.compile_step(file)
        return self.object_of(file).read_bytes() == (step.folder / step.output).read_bytes()

    def restore(self) -> None:
        self.stale += [link for link in self.tree.links if set(self.objects) & set(link.words)]
        self.objects.clear()

    def link(self, *extra: str) -> None:
        for step in self.tree.links:
            if step in self.stale:
                replacements = self.objects | {
                    word: "-Wl,-rpath,$ORIGIN" for word in step.words if "-rpath" in word
                }
                replacements[step.output] = str(self.prefix / "lib" / Path(step.output).name)
                if not step.run(replacements, list(extra)):
                    raise SystemExit(f"linking {replacements[step.output]} failed")
        self.stale.clear()
