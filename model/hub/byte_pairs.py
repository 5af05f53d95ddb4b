"""Writes a byte-level BPE vocabulary, from vocab.json and merges.txt."""

import json
from pathlib import Path

import gguf


def write_vocabulary(
    writer: gguf.GGUFWriter, source: Path, splitter: str, end: int, control: list[int]
) -> None:
    ids = json.loads((source / "vocab.json").read_text(encoding="utf-8"))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(sorted(ids, key=ids.get))
    kinds = [gguf.TokenType.NORMAL] * len(ids)
    for index in control:
        kinds[index] = gguf.TokenType.CONTROL
    writer.add_token_types(kinds)
    writer.add_token_merges((source / "merges.txt").read_text(encoding="utf-8").splitlines()[1:])
    writer.add_bos_token_id(end)
    writer.add_eos_token_id(end)
    writer.add_add_bos_token(False)
