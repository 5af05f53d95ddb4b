"""Which of llama.cpp's code counts as quantization code, and which as inference."""

import re
from dataclasses import dataclass
from pathlib import Path

CPU = "ggml/src/ggml-cpu/"


@dataclass(frozen=True)
class Source:
    file: str
    area: str
    functions: str = ""  # a pattern for those that count


QUANTIZED_OPERATIONS = (
    "_dup(_same_cont|_to_q|_bytes|_from_q)?$|(add|out_prod)_q_|get_rows(_q|_b?f16)?$|_set_rows"
    "|flash_attn_ext|_concat|lightning_indexer"
)

QUANTIZATION = [
    Source("ggml/src/ggml-quants.c", "quantizers"),
    Source("ggml/src/ggml.c", "quantizers", "^ggml_quantize_(chunk|init|requires)"),
    Source(CPU + "quants.c", "dot products"),
    Source(CPU + "arch/x86/quants.c", "dot products"),
    Source(CPU + "arch/arm/quants.c", "dot products"),
    Source(CPU + "repack.cpp", "repacking"),
    Source(CPU + "arch/x86/repack.cpp", "repacking"),
    Source(CPU + "arch/arm/repack.cpp", "repacking"),
    Source(CPU + "llamafile/sgemm.cpp", "sgemm and tiled"),
    Source(CPU + "tiled/tiled.cpp", "sgemm and tiled"),
    Source(CPU + "tiled/tiled-kernel.cpp", "sgemm and tiled"),
    Source(CPU + "ggml-cpu.c", "operations", "_mul_mat|incr_ptr"),
    Source(CPU + "ops.cpp", "operations", QUANTIZED_OPERATIONS),
    Source("src/llama-quant.cpp", "llama-quant.cpp"),
]

# Much of these files serves training, images, sampling or an API that returns a field. So here a
# function counts only if some case enters it.
INFERENCE = [
    Source(CPU + "ops.cpp", "other operations", f"^(?!.*({QUANTIZED_OPERATIONS}))"),
    Source(CPU + "vec.cpp", "other operations"),
    Source("src/llama-graph.cpp", "graphs"),
    Source("src/llama-kv-cache.cpp", "memory"),
    Source("src/llama-memory-recurrent.cpp", "memory"),
    Source("src/llama-batch.cpp", "batches and contexts"),
    Source("src/llama-context.cpp", "batches and contexts"),
]

SCOPES = {"quantization": QUANTIZATION, "inference": INFERENCE}

# Functions that no user's quantized model can reach on x86, by their signatures, with the reason.
# One that does run counts all the same.
UNREACHABLE = {
    r"_4x4|_4x8_q8_0|_8x4_|_q[56]_K_(8x8|NxM|to_)|make_block_(\w+x4|q[56]_Kx8)|_4_bl"
    r"|ggml_quantize_mat_t<4|repack::(gemv|gemm|repack)<": "only Arm repacks into their layouts",
    "concat_copy_strided": "ggml asserts that no quantized type gets there",
    r"llama_quant_(init|free|model_from|tensor_allows|compute_types)": "only a test calls them",
    r"_generic\b|quantize_row_q8_1_ref": "this CPU has kernels of its own in their place",
}
if "avx512" not in Path("/proc/cpuinfo").read_text():
    UNREACHABLE["q2_K(x8|_8x8|_to_)"] = "Q2_K is repacked only with AVX-512"

ERROR_EXIT = re.compile(r"\b(GGML_ABORT|GGML_UNREACHABLE|throw|abort|LLAMA_LOG_ERROR|fprintf)\b")


def unreachable_because(function: str) -> str:
    return next((why for name, why in UNREACHABLE.items() if re.search(name, function)), "")


def error_exits(lines: list[str]) -> set[int]:
    """The numbers of the lines that report an error, and of the rest of their blocks."""
    numbers = set()
    depth = None
    for number, line in enumerate(lines, 1):
        indent = len(line) - len(line.lstrip())
        if depth is not None and line.strip() and indent < depth:
            depth = None
        if depth is None and ERROR_EXIT.match(line.lstrip()):
            depth = indent
        if depth is not None:
            numbers.add(number)
    return numbers
