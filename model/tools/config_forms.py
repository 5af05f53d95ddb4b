"""Other forms of a config.json."""

import re
from typing import Any

Table = dict[str, Any]


def unusual(config: Table, form: Table, keep: list[str]) -> Table:
    changed = dict(config)
    for key in config.keys() - keep:
        if isinstance(value := config[key], dict):
            changed[key] = unusual(value, form, keep)
        elif isinstance(value, float) and re.search(form["scaled"], key):
            changed[key] = value * 1.25
        elif isinstance(value, bool) and key in form["flipped"]:
            changed[key] = not value
    return changed


def older_rope(rope: Table, usual: Table) -> Table:
    """The base and the rotated share stand apart from the scaling, whose kind is its `type`."""
    own = dict(rope.get("full_attention") or rope)
    keys = {key: own.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in own}
    if local := (rope.get("sliding_attention") or {}).get("rope_theta"):
        keys["rope_local_base_freq"] = local
    kind = own.pop("rope_type", "default")
    scaling = usual if kind == "default" else {"rope_type" if kind == "llama3" else "type": kind}
    return keys | {"rope_scaling": own | scaling}


def older(config: Table, form: Table, keep: list[str]) -> Table:
    """As it was before transformers 5."""
    old: Table = {}
    for key, value in config.items():
        if key in keep:
            old[key] = value
        elif key == "text_config":
            old[key] = older(value, form, keep)
        elif key == "rope_parameters" and value:
            old |= older_rope(value, form["rope_scaling"])
        elif key == "model_type":
            # transformers would bring the config of a type that it knows up to date.
            old[key] = f"{value}_own"
        elif key not in form["absent"] and value is not None:
            old[form["renamed"].get(key, key)] = value
    return old
