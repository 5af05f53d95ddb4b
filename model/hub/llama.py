"""Converts a Llama checkpoint with SmolLM's byte-level vocabulary to GGUF."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors
from byte_pairs import write_vocabulary
from writer import gguf_writer


def convert(name: str, source: Path, target: Path, half: bool) -> None:
    with gguf_writer(target, "llama", name, half) as writer:
        write_model(writer, source, half)


def write_model(writer: gguf.GGUFWriter, source: Path, half: bool) -> None:
    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])
    special = json.loads((source / "tokenizer_config.json").read_text(encoding="utf-8"))
    control = [int(index) for index in special["added_tokens_decoder"]]
    write_vocabulary(writer, source, "smollm", config["eos_token_id"], control)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    data = (source / "model.safetensors").read_bytes()
    for key, stored in sorted(safetensors.deserialize(data)):  # type: ignore[no-untyped-call]
        bits = np.frombuffer(stored["data"], np.uint16).astype(np.uint32)
        values = (bits << 16).view(np.float32).reshape(stored["shape"])  # from bfloat16
        stem = key.removesuffix(".weight")
        if count := heads.get(stem.rsplit(".", 1)[-1]):
            # Rotary pairs lie half a head apart in the checkpoint, and side by side in llama.cpp.
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        dtype = np.float16 if half and values.ndim == 2 else np.float32
        writer.add_tensor(f"{names[stem]}.weight", np.ascontiguousarray(values, dtype))
