"""General one-place changes to a line of C or C++. They know nothing of the suites."""

import re
from collections.abc import Callable, Iterator

Edit = tuple[int, int, str]  # the start and end of what is replaced, and its replacement

NUMBER = re.compile(r"(?<![\w.])(0x[0-9a-fA-F]+|\d+\.\d*(?:e-?\d+)?|\d+e-?\d+|\d+)(?=[fuUlL]*\b)")
ENUMERATOR = re.compile(r"\b(GGML_TYPE_|LLAMA_FTYPE_MOSTLY_)\w+")
DECLARATION = re.compile(r"\s*(?!const |return |else |static )[\w:]+[ *]+\w+(?:\[[^]]*\])*( *=.*);")
STATEMENT = re.compile(
    r"\s*((?:\+\+|--)\w.*|[*\w][\w.>-]*(?:\[.*\])? *(?:[-+*|&^<>]*=|\(|\+\+).*);"
)
# Lines that compute nothing.
IGNORED = re.compile(
    r"\s*#|.*\b(\w*assert|GGML_ASSERT|\w*UNUSED|\w+_LOG_\w+|\w*printf|\w*prefetch)\b"
)


def without_text(line: str) -> str:
    """Blanks comments and strings, and keeps every position."""
    return re.sub(r'//.*|/\*.*?\*/|"(?:\\.|[^"])*"', lambda match: " " * len(match[0]), line)


def swaps(pairs: dict[str, str]) -> Callable[[str, str], Iterator[Edit]]:
    def edits(line: str, _file: str) -> Iterator[Edit]:
        for old, new in pairs.items():
            for match in re.finditer(re.escape(old), line):
                yield match.start(), match.end(), new

    return edits


def constants(line: str, file: str) -> Iterator[Edit]:
    for match in NUMBER.finditer(line):
        if match[0].startswith("0x"):
            values = [hex(int(match[0], 16) ^ 1)]
        elif match[0].isdigit():
            values = [str(int(match[0]) + step) for step in (1, -1) if int(match[0]) + step >= 0]
        else:
            values = [repr(float(match[0]) * factor or 1.0) for factor in (2, 0.5)]
        yield from ((match.start(), match.end(), value) for value in values)
    for match in ENUMERATOR.finditer(line):
        names = sorted(set(re.findall(rf"\b{match[1]}\w+", file)))
        yield match.start(), match.end(), names[(names.index(match[0]) + 1) % len(names)]


def indices(line: str, _file: str) -> Iterator[Edit]:
    for match in re.finditer(r"(?<=[\w\]]\[)[^][]*[a-zA-Z][^][]*(?=\])", line):
        yield match.start(), match.end(), "0"
        yield match.start(), match.end(), f"({match[0]}) + 1"


def dropping(pattern: re.Pattern[str]) -> Callable[[str, str], Iterator[Edit]]:
    def edits(line: str, _file: str) -> Iterator[Edit]:
        match = pattern.fullmatch(line.rstrip())
        if match and not re.match(r"\s*(if|for|while|return)\b", line):
            yield match.start(1), match.end(1), ""

    return edits


OPERATORS: dict[str, Callable[[str, str], Iterator[Edit]]] = {
    "constant": constants,
    "bound": swaps({" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > "}),
    "index": indices,
    "sign": swaps(
        {" + ": " - ", " - ": " + ", " += ": " -= ", " -= ": " += "}
        | {"_add_": "_sub_", "_sub_": "_add_", " << ": " >> ", " >> ": " << "}
    ),
    "comparison": swaps({" == ": " != ", " != ": " == ", " && ": " || ", " || ": " && "}),
    "statement": dropping(STATEMENT),
    "initialiser": dropping(DECLARATION),
}


def edits_of(line: str, file: str) -> dict[str, list[Edit]]:
    """What each operator that applies can make of the line. `file` is the text around it."""
    code = without_text(line)
    if IGNORED.match(code):
        return {}
    found = {name: list(operator(code, file)) for name, operator in OPERATORS.items()}
    return {name: edits for name, edits in found.items() if edits}
