"""Runs some of llama.cpp's Python, and writes what came of it for quantgate."""

import json
import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from coverage import Coverage


@dataclass
class Report:
    status: int = 0
    error: str = ""
    contents: dict[str, str] = field(default_factory=dict)  # held to those of the side before
    words: list[str] = field(default_factory=list)  # names that went in or out
    lines: dict[str, list[int]] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        unfinished = path.with_suffix(".unfinished")
        unfinished.write_text(json.dumps(asdict(self)))
        unfinished.replace(path)


class Tracer:
    def __init__(self, source: Path) -> None:
        """Nothing of the source may have been imported yet."""
        sys.path[:0] = [str(source), str(source / "gguf-py")]
        self.source = source
        self.lines: dict[str, set[int]] = {}  # the counter forgets them in a forked process
        self.counter = Coverage(data_file=None, config_file=False, include=f"{source}/*")

    def run(self, work: Callable[[Report], object]) -> Report:
        """The report has the lines of earlier work too."""
        report = Report()
        self.counter.start()
        try:
            work(report)
        except (Exception, SystemExit) as error:
            places = [
                f"{Path(place.filename).name}:{place.lineno}: "
                for place in traceback.extract_tb(error.__traceback__)
                if Path(place.filename).is_relative_to(self.source)
            ]
            report.status = 1
            report.error = " ".join(f"{''.join(places[-1:])}{error!r}".split())
        self.counter.stop()
        data = self.counter.get_data()
        for file in data.measured_files():
            path = Path(file).relative_to(self.source).as_posix()
            self.lines.setdefault(path, set()).update(data.lines(file) or [])
        report.lines = {path: sorted(lines) for path, lines in self.lines.items()}
        return report
