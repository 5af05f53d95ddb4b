"""Writes a llama model of 1.3 billion random weights, for measuring time and memory only.

Usage: large_model.py SMOLLM2_GGUF TARGET. The first file lends its vocabulary.
"""

import sys

import gguf
import numpy as np

WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS = 2048, 8192, 18, 32, 8


def main() -> None:
    fields = gguf.GGUFReader(sys.argv[1]).fields
    writer = gguf.GGUFWriter(sys.argv[2], "llama")
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(LAYERS)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)

    vocabulary = len(fields["tokenizer.ggml.tokens"].data)
    shared = WIDTH // HEADS * KV_HEADS
    shapes = {"token_embd": (vocabulary, WIDTH), "output": (vocabulary, WIDTH)}
    norms = ["output_norm"]
    for block in (f"blk.{layer}." for layer in range(LAYERS)):
        norms += [block + "attn_norm", block + "ffn_norm"]
        for name, rows in {"q": WIDTH, "k": shared, "v": shared, "output": WIDTH}.items():
            shapes[f"{block}attn_{name}"] = (rows, WIDTH)
        shapes[block + "ffn_gate"] = shapes[block + "ffn_up"] = (HIDDEN, WIDTH)
        shapes[block + "ffn_down"] = (WIDTH, HIDDEN)
    random = np.random.default_rng(1)
    for name in norms:
        writer.add_tensor(name + ".weight", np.ones(WIDTH, np.float32))
    for name, shape in shapes.items():
        values = 0.02 * random.standard_normal(shape, np.float32)
        writer.add_tensor(name + ".weight", values.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
