"""Holds the independent forward pass against Hugging Face transformers, on gpt2.

Usage: check_transformers.py FORWARD_PROGRAM GPT2_F32_GGUF TEXT   (needs torch and transformers)
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

program, model, text = sys.argv[1:]
name = "openai-community/gpt2"
tokens = transformers.AutoTokenizer.from_pretrained(name)(Path(text).read_text()[:4000]).input_ids
tokens = tokens[:512]
with torch.no_grad():
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name)(torch.tensor([tokens])).logits[
        0
    ]
raw = subprocess.check_output([program, "logits", model, *map(str, tokens)])
ours = torch.tensor(np.frombuffer(raw, np.float32)).view_as(theirs)
p, q = theirs.double().log_softmax(-1), ours.double().log_softmax(-1)
kld = (p.exp() * (p - q)).sum(-1).mean().item()
print(f"mean KLD {kld:.2g} over {len(tokens)} positions")
sys.exit(not kld < 1e-6)
