"""Other forms in which checkpoints store their layers' matrices."""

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


def gptq(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    return {
        f"{name}.qweight": packed_integers(columns // 8, rows),
        f"{name}.qzeros": packed_integers(columns // 32, rows // 8),
        f"{name}.scales": scales(columns // 32, rows).half(),
        f"{name}.g_idx": (torch.randperm(columns) // 32).int(),
    }


def int4(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    return {
        f"{name}.weight_packed": packed_integers(rows, columns // 8),
        f"{name}.weight_scale": scales(rows, columns // 32),
        f"{name}.weight_shape": torch.tensor([rows, columns]),
    }


def nvfp4(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    return {
        f"{name}.weight": some_bytes(rows, columns // 2),
        f"{name}.weight_scale": (64 * scales(rows, columns // 16)).to(torch.float8_e4m3fn),
        f"{name}.weight_scale_2": scales(),
        f"{name}.input_scale": scales(),
    }


def lora(name: str, weight: Any) -> Tensors:
    rows, columns = weight.shape
    return {
        f"base_model.model.{name}.lora_A.weight": scales(8, columns),
        f"base_model.model.{name}.lora_B.weight": scales(rows, 8),
    }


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
    form.__name__: form for form in (fp8, fp8_by_row, gptq, int4, nvfp4, lora, mxfp4, joined)
}


def stored_as(form: str, tensors: Tensors) -> Tensors:
    torch.manual_seed(0)
    stored: Tensors = {}
    for name, tensor in sorted(tensors.items()):
        if name.endswith("_proj" if form == "mxfp4" else "_proj.weight"):
            stored |= FORMS[form](name.removesuffix(".weight"), tensor)
        elif form != "lora":
            stored[name] = tensor
    return stored
