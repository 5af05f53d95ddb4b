"""Prints an encoder's figures as sentence-transformers gives them, to set beside `quantgate eval`.

Usage: check_encoders.py NAME_ON_THE_HUB QUANTIZED.gguf CORPUS

The hub's model is held to itself with the quantized file's weights.
"""

import sys
from pathlib import Path

import gguf
import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

name, quantized, corpus = sys.argv[1:]
lines = (line.strip() for line in Path(corpus).read_text().split("\n"))
passages = list(dict.fromkeys(line for line in lines if len(line.encode()) >= 30))[:128]
ranks = name.startswith("cross-encoder/")
model = (CrossEncoder if ranks else SentenceTransformer)(name, device="cpu")
model.max_seq_length = 512


def outputs():
    if not ranks:
        return model.encode(passages, normalize_embeddings=True)
    pairs = []
    for first in range(0, len(passages), 8):
        own = passages[first].encode()
        space = own.find(b" ", min(len(own) // 3, 60))
        end = min(space if space >= 0 else len(own), len(own) // 2)
        query, rest = (part.decode(errors="ignore") for part in (own[:end], own[end:]))
        pairs += [(query, text) for text in [rest, *passages[first + 1 : first + 8]]]
    return model.predict(pairs).reshape(-1, 8)


tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(quantized).tensors}
if ranks:
    # llama.cpp gives every token the first type, and its converter drops BERT's pooler.
    bert = next(module for module in model.modules() if hasattr(module, "pooler"))
    types = bert.embeddings.token_type_embeddings
    types.register_forward_pre_hook(lambda _, given: torch.zeros_like(given[0]))
    if "cls.weight" not in tensors:
        bert.pooler.dense = bert.pooler.activation = torch.nn.Identity()
right = outputs()
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, 64)
for key, parameter in model.named_parameters():
    own = key[max(key.find("embeddings."), key.find("encoder."), 0) :]
    if tensor := tensors.get(names.get_name(own, try_suffixes=(".weight", ".bias"))):
        values = np.array(gguf.dequantize(tensor.data, tensor.tensor_type))
        parameter.data = torch.from_numpy(values).float().reshape(parameter.shape)
own = outputs()

if ranks:
    orders = [np.sign(scores[:, :, None] - scores[:, None, :]) for scores in (right, own)]
    print("score gap", np.abs(right - own).mean())
    print("pairs in order", ((orders[0] == orders[1]).mean() * 64 - 8) / 56)
    print("same best", (right.argmax(1) == own.argmax(1)).mean())
else:
    near = [np.argsort(2 * np.eye(len(e)) - e @ e.T)[:, :10] for e in (right, own)]
    print("cosine", (right * own).sum(1).mean(), "least", (right * own).sum(1).min())
    print("same nearest", (near[0][:, 0] == near[1][:, 0]).mean())
    print("same 10", np.mean([len(set(a) & set(b)) for a, b in zip(*near, strict=True)]) / 10)
