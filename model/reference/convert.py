"""Writes a network of the transformers library as GGUF, through llama.cpp's own converter.

A llama.cpp checkout and its gguf-py folder must be on the PYTHONPATH.
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import conversion
import gguf
import transformers


def convert(
    net: transformers.PreTrainedModel,
    write_vocabulary: Callable[[gguf.GGUFWriter], None],
    target: Path,
    file_type: gguf.LlamaFileType,
    fused: bool = False,
) -> None:
    """The converter knows only published vocabularies, so the caller writes its own."""
    converter = conversion.get_model_class(type(net).__name__)
    own = type(
        "Converter",
        (converter,),
        {
            "model_arch": converter.model_arch,
            "no_mtp": True,
            "set_vocab": lambda self: write_vocabulary(self.gguf_writer),
        }
        # Builds of May 2026 know only the separate tensors of Qwen 3.5.
        | ({} if fused else {"_SHARED_INPUT_MERGES": ()}),
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        net.save_pretrained(folder)
        # Gemma's converter counts the tokens here.
        tokens = {"model": {"vocab": [0] * net.config.vocab_size}, "added_tokens": []}
        (folder / "tokenizer.json").write_text(json.dumps(tokens))
        title = f"quantgate {target.stem}"
        own(
            folder, file_type, target, model_name=title, fuse_qkv=fused, fuse_gate_up_exps=fused
        ).write()
