"""quants.py SOURCE FOLDER TYPE: gguf-py decodes FOLDER/blocks, and quantizes FOLDER/values."""

import importlib
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from report import Report, Tracer

ROW_LENGTH = 512


def main() -> None:
    source, folder, name = Path(sys.argv[1]).resolve(), Path(sys.argv[2]), sys.argv[3]

    def work(report: Report) -> None:
        gguf = importlib.import_module("gguf")
        kind = gguf.GGMLQuantizationType[name.upper()]
        block, size = gguf.GGML_QUANT_SIZES[kind]
        report.words = [name]
        report.contents["its type"] = f"number {kind.value}, with {block} values in {size} bytes"
        blocks = np.fromfile(folder / "blocks", np.uint8).reshape(2, -1, ROW_LENGTH // block * size)
        gguf.dequantize(blocks, kind).astype(np.float32).tofile(folder / "decoded")
        values = np.fromfile(folder / "values", np.float32).reshape(2, -1, ROW_LENGTH)
        with suppress(NotImplementedError):
            gguf.quantize(values, kind).tofile(folder / "encoded")

    np.seterr(all="ignore")
    Tracer(source).run(work).write(folder / f"{name}.json")


if __name__ == "__main__":
    main()
