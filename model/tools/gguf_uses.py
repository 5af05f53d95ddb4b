"""Uses of llama.cpp's Python that are no conversion. Each returns what is to stay as it is."""

import contextlib
import hashlib
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from legacy_files import write_legacy
from vocabularies import KnownHash

Contents = dict[str, str]

VALUES = {
    "uint8": 200,
    "int8": -100,
    "uint16": 60_000,
    "int16": -30_000,
    "uint32": 4_000_000_000,
    "int32": -2_000_000_000,
    "uint64": 2**63 + 5,
    "int64": -(2**62) - 7,
    "float32": 0.1,
    "float64": 0.1,
    "bool": True,
    "string": "Grüße 世界 | `a`\n" * 5,
}
ARRAYS = {
    "integers": list(range(-3, 9)),
    "floats": [0.5, -1.25],
    "truths": [True, False],
    "texts": ["", "é", " `b` ", "long " * 20],
    "bytes": b"\x00\x01\xff",
    "nested": [[1, 2], [3]],
}
NUMPY_TYPES = ["float32", "float16", "float64", "int8", "int16", "int32", "int64"]
BLOCK_TYPES = ["BF16", "Q4_0", "Q4_1", "Q5_0", "Q8_0", "Q2_K", "Q4_K", "Q6_K", "TQ2_0", "MXFP4"]


def digest(value: object) -> str:
    data = value if isinstance(value, bytes) else repr(value).encode()
    return "#" + hashlib.md5(data).hexdigest()[:8]


def write_sample(path: str, order: str, alignment: str, *extras: str) -> Contents:
    """A file with every kind of value. Only some scripts take `nested` and `integers`."""
    gguf = importlib.import_module("gguf")
    writer = gguf.GGUFWriter(path, "llama", endianess=gguf.GGUFEndian[order.upper()])
    if int(alignment) != 32:
        writer.add_custom_alignment(int(alignment))
    writer.add_name("Sample")
    writer.add_token_list(["<a>", "<b>", "c", "<d>"])
    writer.add_bos_token_id(0)
    writer.add_chat_template([{"name": name, "template": name} for name in ("default", "a rag")])
    for kind, value in VALUES.items():
        getattr(writer, f"add_{kind}")(f"one.{kind}", value)
        types = gguf.GGUFValueType.ARRAY, gguf.GGUFValueType[kind.upper()]
        writer.add_key_value(f"two.{kind}", [value, value], *types)
    for name, values in ARRAYS.items():
        if name != "nested" or name in extras:
            writer.add_array(f"many.{name}", values)
    for number, kind in enumerate(NUMPY_TYPES[: None if "integers" in extras else 2]):
        writer.add_tensor(f"blk.{number}.ffn_up.weight", np.arange(30, dtype=kind).reshape(2, 3, 5))
    writer.add_tensor("token_embd.weight", np.arange(28, dtype="float32").reshape(7, 4).T)
    writer.add_tensor("enc.blk.0.attn_norm.weight", np.arange(3, dtype="float32"))
    writer.add_tensor("output_norm.weight", np.arange(7, dtype="float32"))
    for number, name in enumerate(BLOCK_TYPES):
        block_type = gguf.GGMLQuantizationType[name]
        blocks = np.arange(6 * gguf.GGML_QUANT_SIZES[block_type][1]).astype("uint8").reshape(3, -1)
        writer.add_tensor(f"blk.{number}.attn_q.weight", blocks, raw_dtype=block_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return hash_file(path)


def hash_file(path: str) -> Contents:
    return {"bytes": digest(Path(path).read_bytes())}


def read_vocabulary(folder: str, name: str) -> Contents:
    vocabulary = getattr(importlib.import_module("gguf.vocab"), name)(Path(folder))
    return {
        "tokens": digest(
            [(text, score, int(kind)) for text, score, kind in vocabulary.all_tokens()]
        )
    }


def read_names(*model_ids: str) -> Contents:
    """As for models of full size. A negative count is an adapter's."""
    gguf = importlib.import_module("gguf")
    counts = [0, 999, 160_000_000, 1_640_000_000, 7_240_000_000, -7 * 10**9, 57 * 10**9, 10**12 + 1]
    labels = [
        gguf.size_label(count, count // 8, count // 9, experts)
        for count in counts
        for experts in (0, 8)
    ]
    return {"sizes": digest(labels)} | {
        f"name {number}": digest([gguf.Metadata.get_model_id_components(name, n) for n in counts])
        for number, name in enumerate(model_ids, 1)
    }


def list_classes() -> Contents:
    """The published classes that it takes. One more under `general.` is no regression."""
    conversion = importlib.import_module("conversion")
    found = {}
    for name in conversion.TEXT_MODEL_MAP:
        with contextlib.suppress(KeyError):
            conversion.get_model_class(name)
            found[f"general.knows.{name}"] = "known"
    for name in conversion.MMPROJ_MODEL_MAP:
        with contextlib.suppress(KeyError):
            conversion.get_model_class(name, mmproj=True)
            found[f"general.knows.projector.{name}"] = "known"
    return found


def list_tokenizers() -> Contents:
    """The pre-tokenizer that goes with each hash in the source."""
    base = importlib.import_module("conversion.base")
    texts = [file.read_text("utf-8") for file in Path(str(base.__file__)).parent.glob("*.py")]
    tokenizer = SimpleNamespace(encode=lambda _: [0])
    found = {}
    for known in sorted(set(re.findall(r"\b[0-9a-f]{64}\b", "".join(texts)))):
        with mock.patch.object(KnownHash, "text", known), contextlib.suppress(NotImplementedError):
            found[f"general.knows.{known[:8]}"] = base.TextModel.get_vocab_base_pre(None, tokenizer)
    return found


USES: dict[str, Callable[..., Contents]] = {
    use.__name__: use
    for use in (
        *(write_sample, write_legacy, hash_file),
        *(read_vocabulary, read_names, list_classes, list_tokenizers),
    )
}
