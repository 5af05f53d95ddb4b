"""Makes the seeded miniature checkpoints of model/catalog/checkpoints.toml."""

import json
import tomllib
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
import vocabularies
from safetensors.torch import load_file, save_file
from stored_forms import stored_as
from transformers import AutoConfig, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from vocabularies import write_json

CATALOG = tomllib.loads((Path(__file__).parents[1] / "catalog/checkpoints.toml").read_text())
LAYER_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
MOST_WEIGHTS = 30_000_000
CARD = """---
license: [apache-2.0, mit]
language: [en, de]
tags: [miniature]
base_model: [some-one/Base-Model-1.5B-v0.2]
datasets: [some-one/words]
---
"""

Table = dict[str, Any]


@dataclass(frozen=True)
class Made:
    script: str
    arguments: list[str]
    words: list[str]


def shrunk(config: Table, values: Table, own: Table) -> Table:
    """Takes those of the values that it has keys for, and all of its own."""
    layers = next((config[key] for key in LAYER_COUNTS if key in config), None)
    small: Table = {}
    for key, value in config.items():
        if isinstance(value, dict) and key.endswith("_config"):
            of_text = key == "text_config"
            small[key] = shrunk(
                value, values if of_text else CATALOG["sizes"]["config"], own if of_text else {}
            )
        elif key in values and (value is not None or key in CATALOG["sizes"]["even_if_null"]):
            small[key] = values[key]
        elif isinstance(value, list) and len(value) == layers:
            small[key] = (value[:2] + value[-2:])[: values["num_hidden_layers"]]
        else:
            small[key] = value
    if isinstance(rope := small.get("rope_parameters"), dict) and "rope" in values:
        for one in [rope] if "rope_type" in rope else filter(None, rope.values()):
            one.update(values["rope"] if one.get("rope_type") == "default" else {})
    return small if "text_config" in config else small | own


def seeded_model(entry: Table, odd: bool) -> PreTrainedModel:
    kind = entry["model"]
    usual = AutoConfig.for_model(kind)
    values = CATALOG["sizes"]["config"] | (CATALOG["odd"]["config"] if odd else {})
    if odd:
        values["tie_word_embeddings"] = not getattr(usual, "tie_word_embeddings", False)
    values = {key: value for key, value in values.items() if key not in entry.get("keep", [])}
    config = type(usual).from_dict(shrunk(usual.to_dict(), values, entry.get("config", {})))
    with torch.device("meta"):
        name = entry.get("class") or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[kind]
        model = getattr(transformers, name)(config)
    if (count := sum(weights.numel() for weights in model.parameters())) > MOST_WEIGHTS:
        raise ValueError(f"{kind} has {count} weights")
    model.to_empty(device="cpu").to(torch.float32 if odd else torch.bfloat16).tie_weights()
    for name, tensor in model.state_dict().items():
        torch.manual_seed(zlib.crc32(name.encode()))
        if tensor.is_floating_point():
            tensor.copy_(torch.randn(tensor.shape) / 8)
            tensor.view(-1)[1:3] *= 1e-38  # subnormal
        else:
            tensor.copy_(torch.randint(0, 2, tensor.shape))
    return model


def prediction_layer(style: str, tensors: Table) -> Table:
    """transformers makes none. It is a copy of the last layer, in DeepSeek's style or Qwen's."""
    if not style:
        return {}
    width = CATALOG["sizes"]["config"]["hidden_size"]
    last = CATALOG["sizes"]["config"]["num_hidden_layers"] - 1
    layer, own, names = {
        "deepseek": (f"model.layers.{last + 1}.",) * 2 + ("eh_proj enorm hnorm shared_head.norm",),
        "qwen": ("mtp.layers.0.", "mtp.", "fc pre_fc_norm_embedding pre_fc_norm_hidden norm"),
    }[style]
    added = {
        layer + name.partition(f".layers.{last}.")[2]: tensor.clone()
        for name, tensor in tensors.items()
        if f".layers.{last}." in name
    }
    torch.manual_seed(0)
    for number, name in enumerate(names.split()):
        added[f"{own}{name}.weight"] = torch.randn((width,) if number else (width, 2 * width))
    return added


def add_extras(folder: Path) -> None:
    (folder / "README.md").write_text(CARD)
    write_json(folder / "generation_config.json", {"temperature": 0.6, "eos_token_id": [2, 3]})
    pooling = {"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}
    write_json(folder / "modules.json", [pooling])
    modes = {"mean_tokens": False, "cls_token": False, "lasttoken": True}
    write_json(folder / "1_Pooling/config.json", {f"pooling_mode_{k}": v for k, v in modes.items()})


def make(name: str, scratch: Path) -> Made:
    odd = name.endswith("-odd")
    base = name.removesuffix("-odd")
    entry = {"model": base} | CATALOG["checkpoints"][base]
    if "is" in entry:
        own = {"model_type": base, "architectures": [entry["is"]]}
        entry["written"] = own | entry.get("written", {})
    folder = scratch / ("Mini--Model-Small-8x0.1B-Chat-v0.2-2407" if odd else "Mini-1B")
    model = seeded_model(entry, odd)
    model.save_pretrained(folder, max_shard_size="200KB" if odd else "1GB")
    vocabularies.write(entry.get("tokenizer", "bytes"), folder, odd)
    config = json.loads((folder / "config.json").read_text()) | entry.get("written", {})
    write_json(folder / "config.json", config | dict.fromkeys(entry.get("nulls", [])))
    if odd:
        add_extras(folder)

    files = sorted(folder.glob("*.safetensors"))
    tensors = {key: value for file in files for key, value in load_file(file).items()}
    if added := prediction_layer(entry.get("mtp", ""), tensors):
        tensors |= added
        save_file(load_file(files[0]) | added, files[0])
        if (index := folder / "model.safetensors.index.json").exists():
            places = json.loads(index.read_text())["weight_map"]
            write_json(index, {"weight_map": places | dict.fromkeys(added, files[0].name)})
    script, source = "convert_hf_to_gguf.py", [str(folder)]
    if (form := entry.get("stored")) == "pickle":
        torch.save(tensors, folder / "pytorch_model.bin")
        files[0].unlink()
    elif form == "lora":
        adapter = scratch / "Mini-Adapter"
        script, source = "convert_lora_to_gguf.py", [str(adapter), "--base", str(folder)]
        write_json(adapter / "adapter_config.json", {"lora_alpha": 16, "r": 8})
        save_file(stored_as(form, tensors), adapter / "adapter_model.safetensors")
    elif form:
        save_file(tensors := stored_as(form, tensors), files[0])
    options = entry.get("options", "--outtype q8_0" if odd else "--outtype f16")
    return Made(script, [*source, *options.split()], [*tensors, *config["architectures"]])
