"""Makes the seeded miniature checkpoints of model/catalog/checkpoints.toml."""

import json
import shlex
import tomllib
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import local_hub
import torch
import transformers
import vocabularies
import weights
from config_forms import older, unusual
from safetensors.torch import load_file
from stored_forms import stored_as
from transformers import AutoConfig, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from vocabularies import write_json

CATALOG = tomllib.loads(
    (Path(__file__).parents[1] / "catalog/checkpoints.toml").read_text(encoding="utf-8"),
    parse_float=lambda text: None if text == "nan" else float(text),
)
LAYER_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
MOST_WEIGHTS = 30_000_000

Table = dict[str, Any]


@dataclass(frozen=True)
class Made:
    command: list[str]
    then: list[list[str]]
    words: list[str]
    is_large: bool


def shrunk(config: Table, values: Table, own: Table, tower: Table) -> Table:
    """Takes those of the values that it has keys for, and all of its own.

    Its parts other than the language model take the tower's values.
    """
    layers = next((config[key] for key in LAYER_COUNTS if key in config), None)
    small: Table = {}
    for key, value in config.items():
        if isinstance(value, dict) and key.endswith("_config"):
            of_text = key in ("text_config", "thinker_config")
            small[key] = shrunk(value, values if of_text else tower, own if of_text else {}, tower)
        elif key in values and (value is not None or key in CATALOG["sizes"]["even_if_null"]):
            small[key] = values[key]
        elif isinstance(value, list) and len(value) == layers:
            count = values["num_hidden_layers"]
            small[key] = (value[: max(2, count - 2)] + value[-2:])[:count]
        else:
            small[key] = value
    if isinstance(rope := small.get("rope_parameters"), dict) and "rope" in values:
        for one in [rope] if "rope_type" in rope else filter(None, rope.values()):
            one.update(values["rope"] if one.get("rope_type") == "default" else {})
    return small if "text_config" in config else small | own


def seeded_model(entry: Table, odd: bool) -> PreTrainedModel:
    kind = entry["model"]
    usual = AutoConfig.for_model(kind, **{part: {} for part in entry.get("parts", [])})
    values = CATALOG["sizes"]["config"] | entry.get("sizes", {})
    if odd:
        values["tie_word_embeddings"] = not getattr(usual, "tie_word_embeddings", False)
    values = {key: value for key, value in values.items() if key not in entry.get("keep", [])}
    tower = CATALOG["sizes"]["config"] | entry.get("tower", {})
    small = shrunk(usual.to_dict(), values, entry.get("config", {}), tower)
    config = type(usual).from_dict(merged(small, entry.get("whole", {})))
    with torch.device("meta"):
        name = entry.get("class") or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[kind]
        model = getattr(transformers, name)(config)
    if (count := sum(tensor.numel() for tensor in model.parameters())) > MOST_WEIGHTS:
        raise ValueError(f"{kind} has {count} weights")
    model.to_empty(device="cpu").to(getattr(torch, entry["type"])).tie_weights()
    for name, tensor in model.state_dict().items():
        tensor.copy_(weights.seeded(name, tensor.shape, tensor.dtype))
    return model


def merged(first: Table, second: Table) -> Table:
    return first | {
        key: merged(first[key], value)
        if isinstance(value, dict) and isinstance(first.get(key), dict)
        else value
        for key, value in second.items()
    }


def inherited(name: str) -> Table:
    entry: Table = CATALOG["checkpoints"][name]
    if "like" not in entry:
        return ({} if "tensors" in entry else {"model": name}) | entry
    other = inherited(entry["like"])
    tensors = f"{other.get('tensors', '')};{entry.get('tensors', '')}"
    return merged(other, entry) | {"tensors": tensors}


def entry_of(name: str) -> Table:
    base, _, twin = name.rpartition("-")
    if twin not in CATALOG["twins"]:
        base, twin = name, ""
    entry = merged(CATALOG["usual"], CATALOG["twins"].get(twin, {}))
    if choices := entry.get("one_of"):
        for offset, group in enumerate(choices.values()):
            entry = merged(entry, group[zlib.crc32(f"{offset}{base}".encode()) % len(group)])
    own = inherited(base)
    if "projector" in own:
        forms = CATALOG["projector"]
        entry = merged(entry | {"sizes": {}}, merged(forms["usual"], forms.get(twin, {})))
    entry = merged(entry | (CATALOG["adapter"] if "lora" in own else {}), own) | {"twin": twin}
    if "is" in entry:
        names = {"model_type": base, "architectures": [entry["is"]]}
        entry["written"] = names | entry["written"]
    return entry


def model_of(entry: Table, folder: Path) -> tuple[Table, weights.Tensors]:
    """Its config and tensors, before they take another form."""
    config, tensors = {}, {}
    if "model" in entry:
        seeded_model(entry, entry["twin"] == "odd").save_pretrained(folder)
        config = json.loads((folder / "config.json").read_text())
        tensors = {k: v.clone() for k, v in sorted(load_file(folder / "model.safetensors").items())}
        (folder / "model.safetensors").unlink()
    if style := entry.get("mtp"):
        sizes = CATALOG["sizes"]["config"]
        last = sizes["num_hidden_layers"] - 1
        tensors |= weights.prediction_layer(style, tensors, sizes["hidden_size"], last)
    tensors = weights.renamed(tensors, entry["renamed"])
    tensors |= weights.listed(entry["tensors"], getattr(torch, entry["type"]))
    if "nested" in entry:
        del config["architectures"]
        for key in reversed(entry["nested"].split(".")):
            config = {key: config}
    config = merged(config, entry["written"])
    if entry.get("tied") in tensors and config.get("tie_word_embeddings"):
        tensors.setdefault("lm_head.weight", tensors[entry["tied"]].clone())
    if entry["twin"]:
        config = unusual(config, CATALOG["unusual"], entry["stays"])
    if entry["twin"] == "odd":
        config = merged(config, entry.get("rare", {}))
    if entry["twin"] == "old":
        config = older(config, entry["form"], entry["stays"])
    for part in (config, config.get("text_config", {})):
        part |= dict.fromkeys(entry["nulls"])
        for key in entry["absent"]:
            part.pop(key, None)
    return config, tensors


def write_file(path: Path, content: Any) -> None:
    """False removes it, a table is merged into its JSON, and weights are given as a list."""
    path.parent.mkdir(exist_ok=True)
    if content is False:
        path.unlink(missing_ok=True)
    elif path.suffix == ".safetensors":
        weights.store(weights.listed(content, torch.float32), path)
    elif isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif isinstance(content, dict) and path.exists():
        write_json(path, merged(json.loads(path.read_bytes()), content))
    else:
        write_json(path, content)


def make(name: str, scratch: Path, title: str = "") -> Made:
    entry = entry_of(name)
    folder = scratch / (title or entry["folder"])
    folder.mkdir()
    config, tensors = model_of(entry, folder)
    write_json(folder / entry["config_file"], config)
    vocabularies.write(entry["tokenizer"], folder, entry["twin"])
    vocabularies.KnownHash.text = entry.get("known_as", vocabularies.KnownHash.text)
    if form := entry.get("stored"):
        tensors = stored_as(form, tensors, entry["chosen"])
    tensors = weights.renamed(tensors, entry.get("stored_names", {}))
    weights.store(tensors, folder / entry["weights"], entry["shards"])
    if "lora" in entry:
        tensors = stored_as("lora", tensors, entry["lora"])
        weights.store(tensors, scratch / "Mini-Adapter" / entry["adapter_file"])
        write_json(scratch / "Mini-Adapter/adapter_config.json", entry["adapter_config"])
    for path, content in entry["files"].items():
        write_file(folder / path, content)
    if "target" in entry:
        make(entry["target"], scratch, "Target")
    if "hub" in entry:
        local_hub.publish(folder, entry["hub"])
    lines = [f"{entry['command']} {entry['options']}", *entry["then"]]
    command, *then = (
        [word.replace("$MODEL", str(folder)) for word in shlex.split(line)] for line in lines
    )
    return Made(command, then, [*tensors, *config.get("architectures", [])], "large" in entry)
