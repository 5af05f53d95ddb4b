#!/usr/bin/env python3
"""Real changes to llama.cpp, each kept as a few small edits. This checks that they all apply."""

import argparse
import tomllib
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().with_name("changes")


@dataclass(frozen=True)
class Edit:
    file: str
    find: str
    put: str  # in which "{&}" stands for the text that it replaces
    after: tuple[str, ...] = ()  # landmarks before `find`, each sought from the one before
    through: str = ""  # if given, what is replaced goes on to the end of this

    def applied_to(self, text: str) -> str:
        start = 0
        for landmark in self.after:
            start = text.index(landmark, start) + len(landmark)
        start = text.index(self.find, start)
        end = text.index(self.through, start + len(self.find)) + len(self.through)
        return text[:start] + self.put.replace("{&}", text[start:end]) + text[end:]


@dataclass(frozen=True)
class Change:
    source: str  # the pull request or issue, as "llama.cpp#123"
    area: str
    what: str
    edits: tuple[Edit, ...]

    def texts(self, tree: Path) -> dict[str, str]:
        """The files that it changes, as they are afterwards."""
        texts = {edit.file: (tree / edit.file).read_text() for edit in self.edits}
        for edit in self.edits:
            try:
                texts[edit.file] = edit.applied_to(texts[edit.file])
            except ValueError:
                raise SystemExit(f"{self.source}: {edit.file} lacks the place to edit") from None
        return texts


def read(file: Path) -> list[Change]:
    return [
        Change(**change | {"edits": tuple(Edit(**edit) for edit in change["edits"])})
        for change in tomllib.loads(file.read_text())["changes"]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="llama.cpp's source, which is only read")
    parser.add_argument("files", type=Path, nargs="*", default=sorted(FOLDER.glob("*.toml")))
    options = parser.parse_args()
    for file in options.files:
        changed = [change.texts(options.tree) for change in read(file)]
        print(f"{file.name}: {len(changed)} changes apply")


if __name__ == "__main__":
    main()
