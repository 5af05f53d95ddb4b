"""Rewrites an embedded model in F32, as another architecture or with other options.

Usage: variant.py REFERENCE_FOLDER OUT KIND
"""

import sys
from pathlib import Path

import gguf
import numpy as np

folder, out, kind = sys.argv[1:]
name = "moe" if kind in ("moe", "no_pre_tokenizer") else "dense"
source = gguf.GGUFReader(Path(folder) / f"{name}.gguf")
architecture = "qwen2" if kind == "qwen2" else "llama"
writer = gguf.GGUFWriter(out, architecture)
for key, field in source.fields.items():
    dropped = kind == "no_pre_tokenizer" and key == "tokenizer.ggml.pre"
    if key.startswith(("llama.", "tokenizer.")) and not dropped:
        renamed = key.replace("llama.", f"{architecture}.")
        writer.add_key_value(renamed, field.contents(), field.types[0], field.types[-1])
if kind == "scaled":
    writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
    writer.add_rope_scaling_factor(2.0)
if kind == "rope_freqs":
    writer.add_tensor("rope_freqs.weight", np.linspace(1, 4, 32, dtype=np.float32))

random = np.random.default_rng(0)
for tensor in source.tensors:
    values = tensor.data.astype(np.float32)
    if kind == "qwen2" and tensor.name.endswith(("attn_q.weight", "attn_k.weight")):
        # The same network, with rotary pairs half a head apart.
        values = values.reshape(-1, 32, 2, 256).swapaxes(1, 2).reshape(values.shape)
    if kind == "qwen2" and tensor.name.endswith(("_q.weight", "_k.weight", "_v.weight")):
        bias = random.normal(0, 0.1, len(values)).astype(np.float32)
        writer.add_tensor(tensor.name.replace("weight", "bias"), bias)
    writer.add_tensor(tensor.name, values)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
