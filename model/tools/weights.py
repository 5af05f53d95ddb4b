"""Seeded tensors of a miniature checkpoint, and the files that hold them."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from vocabularies import write_json

Tensors = dict[str, Any]


def seeded(name: str, shape: Any, dtype: Any) -> Any:
    source = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    if not dtype.is_floating_point:
        is_packed = dtype in (torch.int8, torch.uint8)
        return torch.randint(0, 256 if is_packed else 2, shape, generator=source).to(dtype)
    tensor = torch.randn(shape, generator=source) / 8
    tensor.view(-1)[1:3] *= 1e-38  # subnormal
    return (tensor.abs() if name.endswith("running_var") else tensor).to(dtype)


def expanded(pattern: str) -> Iterator[str]:
    """Braces are as in a shell, and a star stands for 0 to 3."""
    pattern = pattern.replace("*", "{0,1,2,3}")
    if group := re.search(r"\{([^{}]*)\}", pattern):
        for choice in group[1].split(","):
            yield from expanded(pattern[: group.start()] + choice + pattern[group.end() :])
    else:
        yield pattern


def listed(table: str, usual: Any) -> Tensors:
    """A row has names, a shape such as 4x8, and perhaps a type and then a value for all."""
    tensors = {}
    for row in filter(str.strip, re.split("[\n;]", table)):
        pattern, shape, *rest = row.split()
        for name in dict.fromkeys(expanded(pattern)):
            dtype = getattr(torch, rest[0]) if rest else usual
            tensors[name] = seeded(name, [int(size) for size in shape.split("x")], dtype)
            if rest[1:]:
                tensors[name].fill_(float(rest[1]))
    return tensors


def renamed(tensors: Tensors, changes: dict[str, str]) -> Tensors:
    """A tensor is left out if nothing remains of its name."""
    for pattern, replacement in changes.items():
        tensors = {re.sub(pattern, replacement, name): value for name, value in tensors.items()}
    return {name: value for name, value in tensors.items() if name}


def prediction_layer(style: str, tensors: Tensors, width: int, last: int) -> Tensors:
    """transformers makes none. It is a copy of the last layer, in DeepSeek's style or Qwen's."""
    layer, own, names = {
        "deepseek": (f"model.layers.{last + 1}.",) * 2 + ("eh_proj enorm hnorm shared_head.norm",),
        "qwen": ("mtp.layers.0.", "mtp.", "fc pre_fc_norm_embedding pre_fc_norm_hidden norm"),
    }[style]
    added = {
        layer + name.partition(f".layers.{last}.")[2]: tensor.clone()
        for name, tensor in tensors.items()
        if f".layers.{last}." in name
    }
    for number, name in enumerate(names.split()):
        shape = (width,) if number else (width, 2 * width)
        added[f"{own}{name}.weight"] = seeded(name, shape, torch.float32)
    return added


def pickled(tensors: Tensors, path: Path) -> None:
    """As training leaves them: views of one storage that require gradients."""
    floats = {name: tensor for name, tensor in tensors.items() if tensor.dtype == torch.float16}
    if floats:
        storage = torch.cat([tensor.flatten() for tensor in floats.values()])
        views = storage.split([tensor.numel() for tensor in floats.values()])
        for (name, tensor), view in zip(floats.items(), views, strict=True):
            tensors[name] = torch.nn.Parameter(view.view(tensor.shape))
    torch.save(tensors, path)


def store(tensors: Tensors, path: Path, shards: int = 1) -> None:
    """Shards take tensors in turn, so that a layer's are apart."""
    path.parent.mkdir(exist_ok=True)
    places: dict[str, str] = {}
    for number in range(shards):
        own = f"{path.stem}-{number + 1:05}-of-{shards:05}" if shards > 1 else path.stem
        part = dict(list(tensors.items())[number::shards])
        (pickled if path.suffix == ".bin" else save_file)(part, path.with_stem(own))
        places |= dict.fromkeys(part, own + path.suffix)
    if shards > 1:
        write_json(path.with_name(f"{path.name}.index.json"), {"weight_map": places})
