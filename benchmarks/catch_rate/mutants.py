"""Draws mutants, and keeps what became of them. No text of llama.cpp's is stored."""

import csv
import random
import threading
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from line_coverage import Line
from operators import Edit, edits_of
from variant import Tree

Row = dict[str, str]
COLUMNS = [
    *("mutant", "area", "file", "line", "operator"),
    *("outcome", "case", "test-quantize-fns", "test-backend-ops", "label", "why"),
]


@dataclass(frozen=True)
class Mutant:
    name: str
    line: Line
    operator: str
    before: str
    after: str
    text: str  # of the whole file

    def row(self) -> Row:
        source = self.line.source
        return dict(
            zip(
                COLUMNS,
                (self.name, source.area, source.file, str(self.line.number), self.operator),
                strict=False,
            )
        )


def with_uncounted(tree: Tree, lines: list[Line]) -> list[Line]:
    """gcov books a line of intrinsics to their header. Such a line runs when a neighbour does."""
    active = {file: tree.active_lines(file) for file in {line.source.file for line in lines}}
    filled = lines[-1:]
    for line, following in pairwise(lines):
        filled.append(line)
        if (line.source, line.function) == (following.source, following.function):
            filled += [
                replace(line, number=number, groups=line.groups | following.groups)
                for number in range(line.number + 1, following.number)
                if number in active[line.source.file]
            ]
    return filled[1:] + filled[:1]


class Population:
    """Every line that is compiled and could be reached, whether or not a case runs it."""

    def __init__(self, tree: Tree, lines: list[Line]) -> None:
        files = {line.source.file for line in lines}
        self.texts = {file: (tree.source / file).read_text() for file in files}
        split = {file: text.split("\n") for file, text in self.texts.items()}
        self.areas: dict[str, list[tuple[Line, dict[str, list[Edit]]]]] = {}
        for line in with_uncounted(tree, lines):
            file = line.source.file
            edits = edits_of(split[file][line.number - 1], self.texts[file])
            if edits and not line.excuse:
                self.areas.setdefault(line.source.area, []).append((line, edits))

    def draw(self, seed: int, index: int) -> Mutant:
        """The areas take turns. Then a line, an operator and a place are drawn, each evenly."""
        name = f"{seed}-{index}"
        chance = random.Random(name)
        line, edits = chance.choice(list(self.areas.values())[index % len(self.areas)])
        operator = chance.choice(list(edits))
        start, end, new = chance.choice(edits[operator])
        text = self.texts[line.source.file].split("\n")
        before = text[line.number - 1]
        after = text[line.number - 1] = before[:start] + new + before[end:]
        return Mutant(name, line, operator, before, after, "\n".join(text))


class Results:
    """A CSV file with a row for each mutant, rewritten whole after each change."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = threading.Lock()

    def read(self) -> dict[str, Row]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return {row["mutant"]: row for row in csv.DictReader(lines)}

    def update(self, name: str, cells: Row) -> None:
        with self.lock:
            rows = self.read()
            rows[name] = rows.get(name, {}) | cells
            unfinished = self.path.with_suffix(".unfinished")
            with unfinished.open("w", newline="") as file:
                writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
                writer.writeheader()
                order = sorted(rows, key=lambda key: [int(part) for part in key.split("-")])
                writer.writerows(rows[key] for key in order)
            unfinished.replace(self.path)
