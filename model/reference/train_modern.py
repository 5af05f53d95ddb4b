"""Trains an embedded model of one of today's architectures, and writes it into a folder."""

from typing import Any

import gguf
import torch
import torch.nn.functional as F  # noqa: N812
import train
import transformers
import vocabulary
from convert import convert
from torch import Tensor

COMMON = {
    "vocab_size": 1024,
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "tie_word_embeddings": True,
    "rms_norm_eps": 1e-5,
    "use_cache": False,
}
# The name of the model type in transformers, and what differs from COMMON.
CONFIGS: dict[str, tuple[str, dict[str, Any]]] = {
    "gpt-oss": (
        "gpt_oss",
        {
            "head_dim": 64,
            "num_key_value_heads": 1,
            "num_local_experts": 4,
            "num_experts_per_tok": 2,
            "sliding_window": 24,
            "tie_word_embeddings": False,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 10000.0,
                "factor": 2.0,
                "original_max_position_embeddings": 128,
            },
        },
    ),
    "deepseek2": (
        "deepseek_v2",
        {
            "num_key_value_heads": 4,
            "q_lora_rank": 256,
            "kv_lora_rank": 256,
            "qk_nope_head_dim": 32,
            "qk_rope_head_dim": 32,
            "v_head_dim": 64,
            "first_k_dense_replace": 1,
            "n_routed_experts": 4,
            "num_experts_per_tok": 2,
            "n_shared_experts": 2,
            "moe_intermediate_size": 128,
            "rms_norm_eps": 1e-6,
        },
    ),
    "qwen35": (
        "qwen3_5_text",
        {
            "intermediate_size": 512,
            "head_dim": 64,
            "num_key_value_heads": 2,
            "layer_types": ["linear_attention", "full_attention"],
            "full_attention_interval": 2,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
            "linear_key_head_dim": 64,
            "linear_value_head_dim": 64,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 10000.0,
                "partial_rotary_factor": 0.5,
                "mrope_section": [6, 5, 5],
            },
        },
    ),
}


def routing_loss(logits: Tensor) -> Tensor:
    """Spreads the text over the experts, and leaves next to no weight for a token's third best.

    Where rounding swaps the second with the third, the result then hardly moves.
    """
    chances = logits.float().softmax(-1).flatten(0, -2)
    return 0.5 * chances.mean(0).square().sum() + 3 * chances.topk(3).values[:, -1].mean()


def fit(net: transformers.PreTrainedModel, domains: list[Tensor]) -> None:
    penalties: list[Tensor] = []
    for name, module in net.named_modules():
        if name.endswith(("mlp.router", "mlp.gate")):
            module.register_forward_pre_hook(
                lambda router, inputs: penalties.append(
                    routing_loss(F.linear(inputs[0], router.weight, getattr(router, "bias", None)))
                )
            )

    def forward(tokens: Tensor) -> tuple[Tensor, list[Tensor]]:
        penalties.clear()
        with torch.autocast("cpu", torch.bfloat16):
            return net(tokens).logits.float(), penalties

    train.fit(net, forward, domains, None)


def main() -> None:
    args, domains = train.set_up(__doc__, CONFIGS)
    words = vocabulary.ByteBpe("\n".join(domains))
    kind, own = CONFIGS[args.name]
    config = transformers.AutoConfig.for_model(kind, **(COMMON | own))
    net = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    fit(net.train(), [torch.tensor(words.encode(text)) for text in domains])
    # As published weights are, these are rounded to BF16 first. They then take less room in git.
    target = args.out / f"{args.name}.gguf"
    convert(net.bfloat16(), words.write, target, gguf.LlamaFileType.MOSTLY_F16)


if __name__ == "__main__":
    main()
