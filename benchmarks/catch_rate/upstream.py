"""Runs llama.cpp's own two tests on a mutated build."""

import os
import re
import subprocess
from pathlib import Path

from line_coverage import Line
from mutants import Row
from variant import Tree, Variant

TOOLS = ("test-quantize-fns", "test-backend-ops")
OPERATIONS = (
    "MUL_MAT,MUL_MAT_ID,GET_ROWS,SET_ROWS,CPY,DUP,CONT,CONCAT,OUT_PROD,FLASH_ATTN_EXT,"
    "LIGHTNING_INDEXER"
)
# By words in the function's name, the only operations that can call it.
CALLERS = {
    "flash_attn": "FLASH_ATTN_EXT",
    "forward_mul_mat_id": "MUL_MAT_ID",
    "forward_mul_mat": "MUL_MAT",
    "get_rows": "GET_ROWS",
    "set_rows": "SET_ROWS",
    "concat": "CONCAT",
    "out_prod": "OUT_PROD",
    "indexer": "LIGHTNING_INDEXER",
    "add_q": "ADD",
    "_dup": "CPY,DUP,CONT",
}
HANG_SECONDS = "600"  # a hang counts as a catch
# Threads that spin while they wait would take the core from the other mutant's test.
SETTINGS = {"GGML_NO_BACKTRACE": "1", "OMP_WAIT_POLICY": "passive"}
BY_LINE = ("stdbuf", "-oL")

# test-backend-ops spends nine tenths of its time on quantizing random weights. With this, a large
# tensor repeats its first 1021 blocks. The cases, their shapes and their tolerances stay.
FEWER_BLOCKS = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
size_t ggml_row_size(int type, int64_t values);
size_t ggml_quantize_chunk(int type, const float* from, char* to, int64_t start, int64_t rows,
                           int64_t width, const float* importance) {
    __typeof__(ggml_quantize_chunk)* real = dlsym(RTLD_NEXT, "ggml_quantize_chunk");
    const int64_t few = width > 1 && rows > 1021 ? 1021 : rows;
    const size_t size = ggml_row_size(type, width);
    real(type, from, to, start, few, width, importance);
    to += start / width * size;
    for (int64_t row = few; row < rows; ++row) memcpy(to + row * size, to + row % few * size, size);
    return rows * size;
}
"""


def verdict(command: list[str | Path], variant: Variant) -> str:
    """Ends the test at its first failure."""
    with subprocess.Popen(
        ["timeout", HANG_SECONDS, *command],
        env=os.environ | SETTINGS | {"LD_LIBRARY_PATH": str(variant.prefix / "lib")},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        if any(b"FAIL" in line for line in process.stdout or []):
            process.terminate()
    return "passes" if process.returncode == 0 else "fails"


class Upstream:
    def __init__(self, tree: Tree, work: Path) -> None:
        self.work = work
        libraries = tree.folder / "bin"
        self.shortcut = work / "fewer-blocks.so"
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", self.shortcut],
            input=FEWER_BLOCKS.encode(),
            check=True,
        )
        for tool in TOOLS:
            if not (work / tool).exists():
                subprocess.run(
                    ["c++", "-O2", "-w", "-std=c++17", f"{tree.source}/tests/{tool}.cpp"]
                    + [f"-I{tree.source}/ggml/include", f"-L{libraries}", f"-o{work / tool}"]
                    + ["-Wl,--no-as-needed", "-lggml", "-lggml-base", "-lggml-cpu"],
                    check=True,
                )

    def try_tools(self, variant: Variant, line: Line) -> Row:
        """Leaves out the tool, the operations and the types that cannot run the changed line."""
        row = dict.fromkeys(TOOLS, "passes")
        area = line.source.area
        if area in ("quantizers", "dot products"):  # it computes no graph
            row[TOOLS[0]] = verdict([*BY_LINE, self.work / TOOLS[0]], variant)
        # Neither is linked with llama-quant.cpp, or asks for the buffers that repack.
        if area not in ("llama-quant.cpp", "repacking"):
            usual = "MUL_MAT,MUL_MAT_ID" if area == "sgemm and tiled" else OPERATIONS
            callers = next((ops for word, ops in CALLERS.items() if word in line.function), usual)
            suite = "quantizers/" if area == "quantizers" else "kernels/"
            own = [group for group in line.groups if group.startswith(suite)] or line.groups
            types = sorted({re.sub("_k_[sml]$", "_k", group.split("/")[1]) for group in own})
            pattern = "|".join(name.replace("_k", "_K") for name in types)
            command: list[str | Path] = ["env", f"LD_PRELOAD={self.shortcut}"]
            command += [*BY_LINE, self.work / TOOLS[1], "-b", "CPU", "-o", callers]
            row[TOOLS[1]] = verdict([*command, "-p", rf"=({pattern})\b"], variant)
        return row
