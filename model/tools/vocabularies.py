"""Small tokenizers, in the files that published checkpoints have them in."""

import base64
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import ByteLevel, Sequence, TemplateProcessing

WORDS = ["the", "then", "and", "ring", "wor", "model", "yes", "no"]
FIRST = ["<unk>", "<s>", "</s>", "<pad>"]
# Converters look some of these up by name.
SPECIAL = [
    *(
        f"<|{name}|>"
        for name in ("startoftext", "endoftext", "im_start", "im_end", "user", "observation")
    ),
    *("[gMASK]", "<mask>", "<end_of_turn>", "[SEP]", "[CLS]"),
]
ADDED = ["<think>", "<|tool|>", "    ", "\n\n", "▁▁▁", "<|channel>", "<｜a▁b｜>", "<unused1>"]
# What is put around one text, and around two.
TEMPLATES = {
    "odd": ("<s> $A <|endoftext|>", "<s> $A [SEP] $B:1 <|endoftext|>:1"),
    "pieces": ("<s> $A", "<s> $A </s> $B:1"),
    "full": ("$A </s>", "$A </s> $B:1 </s>:1"),
    "unigram": ("<s> $A </s>", "<s> $A </s> </s> $B </s>"),
    "wordpiece": ("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1"),
}
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
LETTERS = [*"▁abcdefghijklmnopqrstuvwxyz."]


class KnownHash:
    """The converter knows a tokenizer by the hash of a text's tokens, and refuses one that it does
    not know. Every miniature one passes for this one, which at first is GPT-2's."""

    text = "3ce83efda5659b07b1ad37ca97ca5797ea4285d9b9ab0dc679e4a720c9da7454"

    def hexdigest(self) -> str:
        return self.text


def disguise_tokenizers() -> None:
    real = hashlib.sha256

    def sha256(data: Any = b"", **options: Any) -> Any:
        is_tokens = isinstance(data, bytes) and data[:1] == b"[" and data[1:2].isdigit()
        return KnownHash() if is_tokens else real(data, **options)

    vars(hashlib)["sha256"] = sha256


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")


def merges_of(space: str) -> list[tuple[str, str]]:
    words = [space + word for word in WORDS] + WORDS[-3:]
    return list(dict.fromkeys((word[:i], word[i]) for word in words for i in range(1, len(word))))


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def character_map() -> bytes:
    rules = SentencePieceNormalizer(norm_map=[("ﬁ", "fi")]).serialized_normalizer_spec()
    return bytes(sentencepiece_model_pb2.NormalizerSpec.FromString(rules).precompiled_charsmap)


def fast_tokenizer(kind: str) -> Tokenizer:
    if kind == "wordpiece":
        pieces = [*LETTERS[1:], *WORDS, *(f"##{letter}" for letter in LETTERS[1:])]
        tokenizer = Tokenizer(models.WordPiece(numbered(FIRST + pieces), unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    elif kind == "unigram":
        pieces = [*FIRST, *LETTERS, *map("".join, merges_of("▁"))]
        scored = [(text, -number / 8) for number, text in enumerate(pieces + SPECIAL)]
        tokenizer = Tokenizer(models.Unigram(scored, unk_id=0))
        tokenizer.normalizer = normalizers.Precompiled(character_map())
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    elif kind == "bytes":
        merges = merges_of("Ġ")
        tokens = [*FIRST, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
        tokenizer = Tokenizer(models.BPE(numbered(tokens), merges))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        merges = [*merges_of("▁"), (" ", " ")]
        tokens = [*FIRST, *BYTES, *LETTERS, " ", *map("".join, merges)]
        model = models.BPE(numbered(tokens), merges, unk_token="<unk>", byte_fallback=True)
        tokenizer = Tokenizer(model)
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    tokenizer.add_special_tokens(FIRST + SPECIAL)
    tokenizer.add_tokens([AddedToken(text, normalized=len(text) % 2 == 0) for text in ADDED])
    if kind == "full":
        tokenizer.add_tokens([f"<{number}>" for number in range(tokenizer.get_vocab_size(), 512)])
    return tokenizer


def sentencepiece_model(unigram: bool, size: int) -> bytes:
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = 1 if unigram else 2
    model.trainer_spec.byte_fallback = not unigram
    model.normalizer_spec.name = "identity"
    if unigram:
        model.normalizer_spec.precompiled_charsmap = character_map()
    kinds = model.SentencePiece
    for texts, kind in (
        (FIRST[:1], kinds.UNKNOWN),
        (FIRST[1:], kinds.CONTROL),
        ([] if unigram else BYTES, kinds.BYTE),
        ([*LETTERS, *map("".join, merges_of("▁"))], kinds.NORMAL),
        (["<start_of_turn>", "<end_of_turn>"], kinds.USER_DEFINED),
        (["<unused0>"], kinds.UNUSED),
    ):
        for text in texts:
            model.pieces.add(piece=text, score=-len(model.pieces) / 8, type=kind)
    while len(model.pieces) < size:
        model.pieces.add(piece=f"[UNUSED_TOKEN_{len(model.pieces)}]")
    return bytes(model.SerializeToString())


def ranked_bytes() -> list[str]:
    """In base 64, as tiktoken keeps them."""
    merged = [(first + second).encode() for first, second in merges_of(" ")]
    tokens = [*(bytes([byte]) for byte in range(256)), *merged]
    return [base64.b64encode(token).decode() for token in tokens]


def write_own(kind: str, folder: Path) -> None:
    """Those that are not in transformers."""
    config: dict[str, Any] = {"chat_template": "{{ messages[0].content }}"}
    if kind == "tekken":
        ranks = list(enumerate(ranked_bytes()))
        sizes = {"num_vocab_tokens": len(ranks), "default_vocab_size": len(ranks) + 100}
        config = {"pattern": r"\s?\S+|\s", "default_num_special_tokens": 100, "version": "v7"}
        tokens = [{"rank": rank, "token_bytes": text, "token_str": None} for rank, text in ranks]
        write_json(folder / "tekken.json", {"config": config | sizes, "vocab": tokens})
        return
    if kind == "plamo":
        rows = [("<|plamo:unk|>", "UNKNOWN"), ("<|plamo:bos|>", "CONTROL")]
        rows += [(f"<|plamo:{name}", "NORMAL") for name in ("eos|>", "op|>", "tag|>", "begin_")]
        rows += [(text, "BYTE" if text in BYTES else "NORMAL") for text in BYTES + WORDS]
        lines = [json.dumps([text, -i / 8, role]) for i, (text, role) in enumerate(rows)]
        (folder / "tokenizer.jsonl").write_text("\n".join(lines))
        config |= {f"{name}_token": f"<|plamo:{name}|>" for name in ("unk", "bos", "eos")}
        config |= {"pad_token": "<|plamo:unk|>", "sep_token": None, "add_bos_token": True}
    else:
        shutil.copy(Path(__file__).with_name("own_tokenizer.py"), folder)
        config["auto_map"] = {"AutoTokenizer": ["own_tokenizer.OwnTokenizer", None]}
    if kind == "tiktoken":
        lines = [f"{text} {rank}\n" for rank, text in enumerate(ranked_bytes())]
        (folder / "own.tiktoken").write_text("".join(lines))
    if kind == "chatglm":
        (folder / "tokenizer.model").write_bytes(sentencepiece_model(False, 0))
    write_json(folder / "tokenizer_config.json", config)


def make_older(folder: Path) -> None:
    """Merges are texts, special tokens are tables, and no list of added tokens is in the config."""
    whole = json.loads((folder / "tokenizer.json").read_bytes())
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    if merges := whole["model"].get("merges"):
        whole["model"]["merges"] = [" ".join(pair) for pair in merges if " " not in pair]
    if whole["decoder"] and whole["decoder"]["type"] == "ByteLevel":
        whole["post_processor"] = whole["decoder"]
        whole["normalizer"] = {"type": "Sequence", "normalizers": [{"type": "NFC"}]}
    special = {key: text for key, text in config.items() if text in FIRST}
    config |= {key: {"__type": "AddedToken", "content": text} for key, text in special.items()}
    config |= {"add_bos_token": True, "clean_up_tokenization_spaces": False, "pad_token": None}
    del config["added_tokens_decoder"], config["chat_template"]
    write_json(folder / "special_tokens_map.json", special)
    write_json(folder / "tokenizer.json", whole)
    write_json(folder / "tokenizer_config.json", config)


def write(kind: str, folder: Path, twin: str) -> None:
    """An odd one adds a token at the end, which is not its end token, and has more templates."""
    if kind in ("tekken", "plamo", "tiktoken", "chatglm"):
        return write_own(kind, folder)
    odd = twin == "odd"
    config: dict[str, Any] = dict(
        zip(("unk_token", "bos_token", "eos_token", "pad_token"), FIRST, strict=True),
        tokenizer_class="PreTrainedTokenizerFast",
        chat_template="» {{ messages[0].content }}",
    )
    if odd:
        config |= {"mask_token": "<mask>", "sep_token": "[SEP]", "add_prefix_space": False}
        names = ("default", "tool_use")
        config["chat_template"] = [{"name": name, "template": f"{name}: x"} for name in names]
    else:
        config["add_eos_token"] = False
    tokenizer = fast_tokenizer("bytes" if kind == "merges" else kind)
    if odd or kind != "bytes":
        single, pair = TEMPLATES.get("odd" if odd else kind, ("<s> $A", "$A $B:1"))
        ends = [(text, tokenizer.token_to_id(text)) for text in FIRST + SPECIAL]
        template = TemplateProcessing(single=single, pair=pair, special_tokens=ends)
        tokenizer.post_processor = (
            Sequence([ByteLevel(), template]) if kind == "bytes" else template
        )
    if kind == "wordpiece":
        del config["bos_token"], config["eos_token"]
        config |= {"cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "<mask>"}
    tokenizer.save(str(folder / "tokenizer.json"))
    added = {
        number: {"content": token.content, "special": token.special}
        for number, token in tokenizer.get_added_tokens_decoder().items()
    }
    if kind in ("padded", "sentencepiece", "unigram"):
        model = sentencepiece_model(kind == "unigram", 512 if kind == "padded" else 0)
        for name in ["spiece", "sentencepiece.bpe"] if kind == "unigram" else ["tokenizer"]:
            (folder / f"{name}.model").write_bytes(model)
        # Not in the order of their ids, with a gap, and one beyond the model's vocabulary.
        beyond = {"<beyond>": 600} if odd else {}
        added |= {number: {"content": text, "special": True} for text, number in beyond.items()}
        write_json(folder / "added_tokens.json", {"<später>": 420, "<early>": 410} | beyond)
    if kind == "merges":
        tokenizer.model.save(str(folder))
        (folder / "tokenizer.json").unlink()
        config["tokenizer_class"] = "GPT2Tokenizer"
    if kind == "rwkv":
        pieces: list[Any] = [*(bytes([byte]) for byte in range(256)), *WORDS, "\n\n"]
        lines = [f"{number} {piece!r} {len(piece)}\n" for number, piece in enumerate(pieces, 1)]
        (folder / "rwkv_vocab_v20230424.txt").write_text("".join(lines))
    write_json(folder / "tokenizer_config.json", config | {"added_tokens_decoder": added})
    if twin == "old":
        make_older(folder)
