"""Converts a GPT-2 checkpoint to GGUF."""

import json
from pathlib import Path

import gguf
import numpy as np
from byte_pairs import write_vocabulary
from safetensors.numpy import load_file
from writer import gguf_writer


def convert(name: str, source: Path, target: Path, half: bool) -> None:
    with gguf_writer(target, "gpt2", name, half) as writer:
        write_model(writer, source, half)


def write_model(writer: gguf.GGUFWriter, source: Path, half: bool) -> None:
    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    write_vocabulary(writer, source, "gpt-2", config["eos_token_id"], [config["eos_token_id"]])

    weights = {
        "transformer." + key.removeprefix("transformer."): values
        for key, values in load_file(source / "model.safetensors").items()
        if not key.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight"))
    }
    weights["lm_head.weight"] = weights["transformer.wte.weight"]  # older builds cannot tie them
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for key, values in sorted(weights.items()):
        stem, kind = key.rsplit(".", 1)
        matrix = values.ndim == 2 and "wpe" not in key
        stored = values.T if matrix and ".h." in key else values  # GPT-2 keeps them transposed
        dtype = np.float16 if half and matrix else np.float32
        writer.add_tensor(f"{names[stem]}.{kind}", np.ascontiguousarray(stored, dtype))
