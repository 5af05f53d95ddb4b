"""Rewrites a model as another converter or publisher might lay it out.

Usage: upload.py SOURCE OUT KIND
"""

import sys

import gguf
import numpy as np

path, out, kind = sys.argv[1:]
source = gguf.GGUFReader(path)
architecture = source.fields["general.architecture"].contents()
keys = {k: f for k, f in source.fields.items() if k.startswith((architecture, "tokenizer."))}
tensors = {tensor.name: tensor.data for tensor in source.tensors}
writer = gguf.GGUFWriter(out, architecture)

if kind == "fused":
    for name in [name for name in tensors if name.endswith("attn_q.weight")]:
        parts = [tensors.pop(name.replace("attn_q", f"attn_{part}")) for part in "qkv"]
        tensors[name.replace("attn_q", "attn_qkv")] = np.concatenate(parts)
if kind == "adapter":
    rows, columns = tensors["blk.0.ffn_up.weight"].shape
    random = np.random.default_rng(0)
    shapes = {"a": (4, columns), "b": (rows, 4)}
    tensors = {
        f"blk.0.ffn_up.weight.lora_{part}": random.normal(0, 0.1, shape).astype("f4")
        for part, shape in shapes.items()
    }
    keys = {}
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4)
if kind == "headless":
    del tensors["output.weight"]
if kind == "tied":
    tensors["output.weight"] = tensors["token_embd.weight"]
if kind == "scales":
    for name in [name for name in tensors if name.endswith("ffn_down.weight")]:
        tensors[name] = tensors[name] * 4
        tensors[name.replace("weight", "scale")] = np.array([0.25], np.float32)
if kind == "mtp":
    # The model has two layers, and the second has attention.
    tensors |= {k.replace("blk.1", "blk.2"): v for k, v in tensors.items() if "blk.1" in k}
    tensors["blk.2.nextn.eh_proj.weight"] = tensors["blk.1.ffn_down.weight"]
    for norm in ("enorm", "hnorm"):
        tensors[f"blk.2.nextn.{norm}.weight"] = tensors["output_norm.weight"]
    del keys[f"{architecture}.block_count"]
    keys.pop(f"{architecture}.attention.recurrent_layers", None)
    writer.add_block_count(3)
    writer.add_nextn_predict_layers(1)

for key, field in keys.items():
    writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
for name, values in tensors.items():
    if kind == "mxfp4" and name.endswith("_exps.weight"):
        mxfp4 = gguf.GGMLQuantizationType.MXFP4
        writer.add_tensor(name, gguf.quantize(values.astype(np.float32), mxfp4), raw_dtype=mxfp4)
    else:
        writer.add_tensor(name, values)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
