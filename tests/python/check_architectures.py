"""Holds the independent forward pass against transformers, on small seeded networks.

Usage: check_architectures.py FORWARD_PROGRAM OUT

llama.cpp's own converter writes each file, and leaves it in the folder OUT. It needs the packages
and the PYTHONPATH of model/reference/README.md.
"""

import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers

REFERENCE = Path(__file__).resolve().parents[2] / "model/reference"
sys.path.insert(0, str(REFERENCE))
from convert import convert  # noqa: E402
from train_modern import COMMON, CONFIGS  # noqa: E402

YARN = {
    "rope_type": "yarn",
    "rope_theta": 10000.0,
    "factor": 4.0,
    "original_max_position_embeddings": 64,
}
GROUPED = {"head_dim": 32, "num_key_value_heads": 2}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
GEMMA_ROPE = {
    "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}
V3 = {
    "n_routed_experts": 16,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 4,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
    "scoring_func": "sigmoid",
    "rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0},
}
NETWORKS = {
    "qwen3": ("qwen3", GROUPED | {"rope_parameters": YARN}),
    "qwen3moe": ("qwen3_moe", GROUPED | EXPERTS | {"norm_topk_prob": True}),
    "qwen35": CONFIGS["qwen35"],
    "qwen35moe-fused": (
        "qwen3_5_moe_text",
        CONFIGS["qwen35"][1] | EXPERTS | {"shared_expert_intermediate_size": 96},
    ),
    "gemma3": (
        "gemma3_text",
        GROUPED
        | {"num_hidden_layers": 7, "sliding_window": 20, "query_pre_attn_scalar": 32}
        | {"rope_parameters": GEMMA_ROPE},
    ),
    "gpt-oss": CONFIGS["gpt-oss"],
    "gpt-oss-untruncated": (
        "gpt_oss",
        CONFIGS["gpt-oss"][1] | {"rope_parameters": YARN | {"truncate": False}},
    ),
    "deepseek-v2": CONFIGS["deepseek2"],
    "deepseek-v3": ("deepseek_v3", CONFIGS["deepseek2"][1] | V3),
}


def write_vocabulary(writer):
    for key, field in gguf.GGUFReader(REFERENCE / "moe.gguf").fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])


program, out = sys.argv[1:]
worst = 0
for name, (kind, own) in NETWORKS.items():
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **(COMMON | own))
    net = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    tokens = torch.randint(1024, (1, 200))
    with torch.no_grad():
        # Large enough that every norm, bias, sink and clamp shows in the logits.
        for key, values in net.state_dict().items():
            values += (0.4 if values.dim() == 1 or "gate_up" in key else 0.06) * torch.randn_like(
                values
            )
        theirs = net.eval()(tokens).logits[0]
    target = Path(out) / f"{name}.gguf"
    convert(net, write_vocabulary, target, gguf.LlamaFileType.ALL_F32, name.endswith("fused"))
    raw = subprocess.check_output([program, "logits", target, *map(str, tokens[0].tolist())])
    ours = torch.tensor(np.frombuffer(raw, np.float32)).view_as(theirs)
    p, q = theirs.double().log_softmax(-1), ours.double().log_softmax(-1)
    kld = (p.exp() * (p - q)).sum(-1).mean().item()
    print(f"{name}: mean KLD {kld:.2g}", flush=True)
    worst = np.maximum(worst, kld)
sys.exit(not worst < 1e-8)
