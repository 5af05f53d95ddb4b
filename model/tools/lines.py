"""lines.py SOURCE: says which changed lines of llama.cpp's Python took effect.

Standard input has the changed lines and those that ran, each by path, and the words that went in
or out. Importing runs every line outside a function, so such a line counts only if it is in use.
"""

import ast
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def span(node: ast.AST) -> range:
    parts = [node, *getattr(node, "decorator_list", [])]
    first = min(getattr(part, "lineno", 0) for part in parts)
    return range(first, getattr(node, "end_lineno", 0) + 1)


def enclosing(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """The statements and dictionaries around the line, outermost first."""
    for child in ast.iter_child_nodes(node):
        if line in span(child) and isinstance(child, ast.stmt | ast.Dict):
            yield child
        if line in span(child) or not hasattr(child, "lineno"):
            yield from enclosing(child, line)


def names_in(node: ast.AST) -> list[str]:
    """Of `A.B`, only B."""
    if isinstance(node, ast.Name | ast.Attribute):
        return [node.id if isinstance(node, ast.Name) else node.attr]
    return [name for child in ast.iter_child_nodes(node) for name in names_in(child)]


def plain(word: str) -> str:
    return re.sub(r"[^a-z0-9]", "", word.lower())


class Source:
    def __init__(self, folder: Path, ran: dict[str, list[int]], words: list[str]) -> None:
        self.ran = {path: set(lines) for path, lines in ran.items()}
        self.trees = {path: ast.parse((folder / path).read_bytes()) for path in ran}
        self.words = "\n".join(words)
        self.named = {plain(part) for word in words for part in [word, *word.split(".")]}
        self.mentioned = {
            name
            for path, tree in self.trees.items()
            for function in ast.walk(tree)
            if isinstance(function, FUNCTIONS)
            for node in ast.walk(function)
            if isinstance(node, ast.Name | ast.Attribute) and node.lineno in self.ran[path]
            for name in names_in(node)
        }

    def is_a_word(self, text: str) -> bool:
        """A text may be a word's start, and have fields such as {bid}."""
        pattern = r"[^.\n]+".join(map(re.escape, re.split(r"\{\w*\}", text)))
        return bool(text) and re.search(rf"(?m)(^|\.){pattern}(\.|$)", self.words) is not None

    def has_a_word(self, node: ast.AST, lines: range) -> bool | None:
        """None if those lines have no text."""
        texts = [
            part.value
            for part in ast.walk(node)
            if isinstance(part, ast.Constant) and isinstance(part.value, str)
            if part.lineno in lines
        ]
        return any(map(self.is_a_word, texts)) if texts else None

    def was_called(self, path: str, definition: ast.AST) -> bool:
        return any(
            not self.ran[path].isdisjoint(span(statement))
            for function in ast.walk(definition)
            if isinstance(function, FUNCTIONS)
            for statement in function.body
        )

    def is_in_use(self, path: str, owner: ast.ClassDef) -> bool:
        registered = any(self.has_a_word(mark, span(mark)) for mark in owner.decorator_list)
        return registered or self.was_called(path, owner)

    def took_effect(self, path: str, line: int) -> bool:
        around = list(enclosing(self.trees[path], line)) if path in self.trees else []
        if not around:
            return False
        statement = next(node for node in reversed(around) if isinstance(node, ast.stmt))
        functions = [node for node in around if isinstance(node, FUNCTIONS)]
        if isinstance(statement, FUNCTIONS):
            return self.was_called(path, statement)
        if isinstance(statement, ast.ClassDef):
            return self.is_in_use(path, statement)
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            return not functions or self.was_called(path, functions[-1])  # a docstring
        if functions or not isinstance(statement, ast.Assign | ast.AnnAssign):
            return self.statement_ran(path, statement, line)

        is_row = line != statement.lineno
        has_a_word = self.has_a_word(statement, range(line, line + 1))
        if is_row and has_a_word is not None:
            return has_a_word
        for table in reversed(around):
            if is_row and isinstance(table, ast.Dict):
                keys = [key for key in table.keys if key and key.lineno <= line]
                return bool(keys) and any(plain(name) in self.named for name in names_in(keys[-1]))
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [name for target in targets for name in names_in(target)]
        owners = [node for node in around if isinstance(node, ast.ClassDef)]
        if owners and (owners[-1].decorator_list or any(map(str.islower, names))):
            return self.is_in_use(path, owners[-1])  # a model's attribute, and no constant
        return any(name in self.mentioned or plain(name) in self.named for name in names)

    def statement_ran(self, path: str, statement: ast.stmt, line: int) -> bool:
        """An `else` or `except` goes by the block after it."""
        blocks = [
            child
            for child in ast.walk(statement)
            if isinstance(child, ast.stmt) and child is not statement
        ]
        start = min((child.lineno for child in blocks), default=span(statement).stop)
        if line < start:
            return not self.ran[path].isdisjoint(range(statement.lineno, start))
        return min((c.lineno for c in blocks if c.lineno >= line), default=0) in self.ran[path]


def main() -> None:
    question = json.load(sys.stdin)
    source = Source(Path(sys.argv[1]), question["ran"], question["words"])
    answer = {
        path: [line for line in lines if source.took_effect(path, line)]
        for path, lines in question["changed"].items()
    }
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
