"""Other forms in which checkpoints store their layers' matrices."""

import re
from collections.abc import Callable
from typing import Any

import torch

Tensors = dict[str, Any]


def some_bytes(*shape: int, low: int = 0, high: int = 256) -> Any:
    return torch.randint(low, high, shape, dtype=torch.uint8)


def packed_integers(rows: int, columns: int) -> Any:
    return some_bytes(rows, 4 * columns).view(torch.int32)


def scales(*shape: int) -> Any:
    return (torch.rand(shape) + 0.5) / 64


def fp8(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    return {
        f"{name}.weight": (weight * 64).to(torch.float8_e4m3fn),
        f"{name}.weight_scale_inv": scales(-(-rows // 48), -(-columns // 48)),
    }


def fp8_by_row(name: str, weight: Any) -> Tensors:
    return {
        f"{name}.weight": (weight * 64).to(torch.float8_e4m3fn),
        f"{name}.weight_scale": scales(len(weight), 1),
    }


def fp8_whole(name: str, weight: Any) -> Tensors:
    """One scale for the matrix, one for its input, and those of a cache."""
    cache = {f"{name}.{name[-6]}_scale": scales()} if name.endswith(("k_proj", "v_proj")) else {}
    own = {f"{name}.weight_scale": scales(), f"{name}.input_scale": scales()}
    return fp8_by_row(name, weight) | own | cache


def fp8_mistral(name: str, weight: Any) -> Tensors:
    return {
        f"{name}.weight": (weight * 64).to(torch.float8_e4m3fn),
        f"{name}.qscale_weight": scales(),
        f"{name}.qscale_act": scales(),
    }


def ternary(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    return {
        f"{name}.weight": some_bytes(rows // 4, columns),
        f"{name}.weight_scale": 64 * scales(1),
    }


def gptq(name: str, weight: Any, in_a_word: int = 8) -> Tensors:
    rows, columns = weight.shape
    return {
        f"{name}.qweight": packed_integers(columns // in_a_word, rows),
        f"{name}.qzeros": packed_integers(columns // 32, rows // in_a_word),
        f"{name}.scales": scales(columns // 32, rows).half(),
        f"{name}.g_idx": (torch.randperm(columns) // 32).int(),
    }


def gptq8(name: str, weight: Any) -> Tensors:
    return gptq(name, weight, 4)


def int4(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    return {
        f"{name}.weight_packed": packed_integers(rows, columns // 8),
        f"{name}.weight_scale": scales(rows, columns // 32),
        f"{name}.weight_shape": torch.tensor([rows, columns]),
    }


def int4_shifted(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    zeros = packed_integers(rows // 8, columns // 32)
    return int4(name, weight) | {f"{name}.weight_zero_point": zeros}


def nvfp4(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    return {
        f"{name}.weight": some_bytes(rows, columns // 2),
        f"{name}.weight_scale": (64 * scales(rows, columns // 16)).to(torch.float8_e4m3fn),
        f"{name}.weight_scale_2": scales(),
        f"{name}.input_scale": scales(),
    }


def lora(name: str, weight: Any) -> Tensors:
    """Norms are whole, as mergekit leaves them."""
    name = f"base_model.model.{name}"
    if weight.dim() == 1:
        return {f"{name}.weight": weight}
    rows, columns = weight.shape
    if name.endswith("embed_tokens"):
        return {
            f"{name}.lora_embedding_A": scales(8, rows),
            f"{name}.lora_embedding_B": scales(columns, 8),
            f"{name}.base_layer.weight": weight,
        }
    return {f"{name}.lora_A.weight": scales(8, columns), f"{name}.lora_B.weight": scales(rows, 8)}


def mxfp4(name: str, weight: Any) -> Tensors:
    experts, columns, rows = weight.shape
    return {
        f"{name}_blocks": some_bytes(experts, rows, columns // 32, 16),
        f"{name}_scales": some_bytes(experts, rows, columns // 32, low=118, high=128),
    }


def joined(name: str, weight: Any) -> Tensors:
    """As in InternLM2, Q, K and V are one matrix. K and V each have two heads of 16."""
    if name.endswith("q_proj"):
        rows, columns = weight.shape
        own = name.replace("self_attn.q_proj", "attention.wqkv")
        return {f"{own}.weight": torch.randn(rows + 2 * 2 * 16, columns) / 8}
    return {} if name.endswith(("k_proj", "v_proj")) else {f"{name}.weight": weight}


FORMS: dict[str, Callable[[str, Any], Tensors]] = {
    form.__name__: form
    for form in (
        *(fp8, fp8_by_row, fp8_whole, fp8_mistral, ternary, gptq, gptq8, int4, int4_shifted),
        *(nvfp4, lora, mxfp4, joined),
    )
}


def stored_as(form: str, tensors: Tensors, chosen: str) -> Tensors:
    torch.manual_seed(0)
    stored: Tensors = {}
    for name, tensor in sorted(tensors.items()):
        if re.search(chosen, name):
            stored |= FORMS[form](name.removesuffix(".weight"), tensor)
        elif form != "lora":
            stored[name] = tensor
    return stored
