"""Writes a Gemma 3 vision projector for the dense model: projector.py OUT F32|Q8_0|Q4_0"""

import sys

import gguf
import numpy as np

WIDTH = 64
kind = gguf.GGMLQuantizationType[sys.argv[2]]
random = np.random.default_rng(2)
writer = gguf.GGUFWriter(sys.argv[1], "clip")
writer.add_file_type(getattr(gguf.LlamaFileType, f"MOSTLY_{sys.argv[2]}", 0))
writer.add_clip_has_vision_encoder(True)
writer.add_clip_projector_type("gemma3")
sizes = {"image_size": 64, "patch_size": 8, "projection_dim": 256, "block_count": 1}
sizes |= {"embedding_length": WIDTH, "feed_forward_length": WIDTH, "attention.head_count": 2}
for key, value in sizes.items():
    writer.add_uint32(f"clip.vision.{key}", value)
writer.add_vision_attention_layernorm_eps(1e-6)
writer.add_vision_image_mean([0.5] * 3)
writer.add_vision_image_std([0.5] * 3)


def weights(*shape):
    return random.normal(0, 0.1, shape).astype("f4")


for name in "attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down":
    values = gguf.quantize(weights(WIDTH, WIDTH), kind)
    writer.add_tensor(f"v.blk.0.{name}.weight", values, raw_dtype=kind)
for name in "v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln", "mm.soft_emb_norm":
    writer.add_tensor(f"{name}.weight", np.ones(WIDTH, "f4"))
writer.add_tensor("v.patch_embd.weight", weights(WIDTH, 3, 8, 8))
writer.add_tensor("v.position_embd.weight", weights(64, WIDTH))
writer.add_tensor("mm.input_projection.weight", weights(WIDTH, 256))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
