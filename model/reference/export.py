"""Writes a trained network and its imatrix as GGUF."""

import re
from pathlib import Path

import gguf
import network
import vocabulary


def _tensor_name(name: str, shape: network.Shape) -> str:
    return re.sub(r"(ffn_(?:gate|up|down))\.", r"\1_exps.", name) if shape.experts else name


def _finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path: Path, net: network.Network, words: vocabulary.Vocabulary) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(f"quantgate {path.stem}")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(network.CONTEXT)
    writer.add_embedding_length(network.WIDTH)
    writer.add_block_count(net.shape.layers)
    writer.add_feed_forward_length(net.shape.hidden)
    writer.add_head_count(network.HEADS)
    writer.add_head_count_kv(net.shape.kv_heads)
    writer.add_rope_dimension_count(network.HEAD_SIZE)
    writer.add_layer_norm_rms_eps(network.EPSILON)
    if net.shape.experts:
        writer.add_expert_count(net.shape.experts)
        writer.add_expert_used_count(network.EXPERTS_USED)
    words.write(writer)
    for name, values in net.state_dict().items():
        exact = values.dim() == 1 or "gate_inp" in name  # llama.cpp wants these as F32
        writer.add_tensor(
            _tensor_name(name, net.shape), (values if exact else values.half()).numpy()
        )
    _finish(writer)


def write_imatrix(path: Path, net: network.Network, chunks: int) -> None:
    """Writes the sums that `net` has gathered, in llama-imatrix's layout."""
    writer = gguf.GGUFWriter(path, "imatrix")
    writer.add_type("imatrix")
    writer.add_array("imatrix.datasets", ["calibration.txt"])
    writer.add_uint32("imatrix.chunk_count", chunks)
    writer.add_uint32("imatrix.chunk_size", network.CONTEXT)
    for name, matrix in net.blk.named_modules(prefix="blk"):
        if isinstance(matrix, network.Matrix):
            tensor = _tensor_name(f"{name}.weight", net.shape)
            writer.add_tensor(f"{tensor}.in_sum2", matrix.sums.numpy())
            writer.add_tensor(f"{tensor}.counts", matrix.counts.numpy())
    _finish(writer)
