"""Writes a BERT with seeded weights: encoder.py OUT embedder|reranker [WIDTH]"""

import string
import sys

import gguf
import numpy as np

WIDTH = int(sys.argv[3]) if sys.argv[3:] else 256
random = np.random.default_rng(1)
writer = gguf.GGUFWriter(sys.argv[1], "bert")
letters = [start + c for start in ("\u2581", "") for c in string.ascii_lowercase + string.digits]
tokens = ["[PAD]", *(f"[{i}]" for i in range(99)), "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
writer.add_tokenizer_model("bert")
writer.add_token_list(tokens)
writer.add_token_type_count(2)
writer.add_file_type(0)
writer.add_block_count(1)
writer.add_context_length(128)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(WIDTH)
writer.add_head_count(4)
writer.add_layer_norm_eps(1e-6)
writer.add_causal_attention(False)

rows = {"token_embd": len(tokens), "token_types": 2, "position_embd": 128}
layers = [f"blk.0.{name}" for name in ("attn_q", "attn_k", "attn_v", "attn_output")]
layers += ["blk.0.ffn_up", "blk.0.ffn_down"]
rows |= dict.fromkeys(layers, WIDTH)
if sys.argv[2] == "reranker":
    rows |= {"cls": WIDTH, "cls.output": 1}
else:
    writer.add_pooling_type(gguf.PoolingType.MEAN)
for name, count in rows.items():
    writer.add_tensor(f"{name}.weight", random.normal(0, 0.1, (count, WIDTH)).astype("f4"))
norms = ["token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"]
for name in norms:
    writer.add_tensor(f"{name}.weight", np.ones(WIDTH, "f4"))
for name in norms + layers:
    writer.add_tensor(f"{name}.bias", np.zeros(WIDTH, "f4"))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
