"""Fails on a link of the manual's that leads nowhere, and on a path of it in the code."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "model/reference/README.md"]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


broken = []
for page in PAGES:
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
for folder in ("benchmarks", "cmake", "harness", "integrations", "model", "quant", "scripts"):
    for file in filter(Path.is_file, (ROOT / folder).rglob("*")):
        for path in re.findall(rb"docs/[\w/-]+\.md", file.read_bytes()):
            if not (ROOT / path.decode()).exists():
                broken.append(f"{file.relative_to(ROOT)}: {path.decode()}")
sys.exit("\n".join(broken) or 0)
