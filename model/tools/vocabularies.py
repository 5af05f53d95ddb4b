"""Small tokenizers, in the files that published checkpoints have them in."""

import json
from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing

WORDS = ["the", "then", "and", "ring", "wor"]
FIRST = ["<unk>", "<s>", "</s>", "<pad>"]
# Converters look some of these up by name.
SPECIAL = [
    *(
        f"<|{name}|>"
        for name in ("startoftext", "endoftext", "im_start", "im_end", "user", "observation")
    ),
    *("[gMASK]", "<mask>", "<end_of_turn>", "[SEP]", "[CLS]"),
]
ADDED = ["<think>", "<|tool|>", "    ", "\n\n", "▁▁▁"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
LETTERS = [*"▁abcdefghijklmnopqrstuvwxyz."]


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def merges_of(space: str) -> list[tuple[str, str]]:
    words = [space + word for word in WORDS]
    return list(dict.fromkeys((word[:i], word[i]) for word in words for i in range(1, len(word))))


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def fast_tokenizer(kind: str) -> Tokenizer:
    if kind == "wordpiece":
        pieces = [*LETTERS[1:], *WORDS, *(f"##{letter}" for letter in LETTERS[1:])]
        tokenizer = Tokenizer(models.WordPiece(numbered(FIRST + pieces), unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    elif kind == "bytes":
        merges = merges_of("Ġ")
        tokens = [*FIRST, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
        tokenizer = Tokenizer(models.BPE(numbered(tokens), merges))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        merges = merges_of("▁")
        tokens = [*FIRST, *BYTES, *LETTERS, *map("".join, merges)]
        model = models.BPE(numbered(tokens), merges, unk_token="<unk>", byte_fallback=True)
        tokenizer = Tokenizer(model)
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    tokenizer.add_special_tokens(FIRST + SPECIAL)
    tokenizer.add_tokens([AddedToken(text, normalized=len(text) % 2 == 0) for text in ADDED])
    return tokenizer


def sentencepiece_model(unigram: bool, size: int) -> bytes:
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = 1 if unigram else 2
    model.trainer_spec.byte_fallback = not unigram
    model.normalizer_spec.name = "identity"
    kinds = model.SentencePiece
    for texts, kind in (
        (FIRST[:1], kinds.UNKNOWN),
        (FIRST[1:], kinds.CONTROL),
        ([] if unigram else BYTES, kinds.BYTE),
        ([*LETTERS, *map("".join, merges_of("▁"))], kinds.NORMAL),
        (["<start_of_turn>"], kinds.USER_DEFINED),
        (["<unused0>"], kinds.UNUSED),
    ):
        for text in texts:
            model.pieces.add(piece=text, score=-len(model.pieces) / 8, type=kind)
    while len(model.pieces) < size:
        model.pieces.add(piece=f"[UNUSED_TOKEN_{len(model.pieces)}]")
    return bytes(model.SerializeToString())


def write(kind: str, folder: Path, odd: bool) -> None:
    """An odd one adds a token at the end, which is not its end token, and has more templates."""
    config: dict[str, Any] = dict(
        zip(("unk_token", "bos_token", "eos_token", "pad_token"), FIRST, strict=True),
        tokenizer_class="PreTrainedTokenizerFast",
        chat_template="{{ messages[0].content }}",
    )
    if odd:
        config |= {"mask_token": "<mask>", "sep_token": "[SEP]", "add_prefix_space": False}
        names = ("default", "tool_use")
        config["chat_template"] = [{"name": name, "template": f"{name}: x"} for name in names]
    else:
        config["add_eos_token"] = False
    tokenizer = fast_tokenizer(kind)
    if odd or kind != "bytes":
        ends = [(text, tokenizer.token_to_id(text)) for text in ("<s>", "<|endoftext|>", "[SEP]")]
        tokenizer.post_processor = TemplateProcessing(
            single="<s> $A <|endoftext|>" if odd else "<s> $A",
            pair="<s> $A [SEP] $B:1 <|endoftext|>:1" if odd else "$A $B:1",
            special_tokens=ends,
        )
    tokenizer.save(str(folder / "tokenizer.json"))
    added = {
        number: {"content": token.content, "special": token.special}
        for number, token in tokenizer.get_added_tokens_decoder().items()
    }
    if kind in ("padded", "sentencepiece", "unigram"):
        model = sentencepiece_model(kind == "unigram", 512 if kind == "padded" else 0)
        for name in ["spiece", "sentencepiece.bpe"] if kind == "unigram" else ["tokenizer"]:
            (folder / f"{name}.model").write_bytes(model)
        # Not in the order of their ids, and with a gap.
        write_json(folder / "added_tokens.json", {"<late>": 420, "<early>": 410})
    if kind == "rwkv":
        pieces: list[Any] = [*(bytes([byte]) for byte in range(256)), *WORDS, "\n\n"]
        lines = [f"{number} {piece!r} {len(piece)}\n" for number, piece in enumerate(pieces, 1)]
        (folder / "rwkv_vocab_v20230424.txt").write_text("".join(lines))
    write_json(folder / "tokenizer_config.json", config | {"added_tokens_decoder": added})
