"""The two tokenizer families of llama.cpp, trained small."""

import io
import json
from typing import Protocol

import gguf
import sentencepiece
import tokenizers

SIZE = 1024


class Vocabulary(Protocol):
    bos: int | None

    def encode(self, text: str) -> list[int]: ...
    def write(self, writer: gguf.GGUFWriter) -> None: ...


class SentencePiece:
    """Llama 2's kind: byte fallback and a BOS token."""

    bos: int | None = 1

    def __init__(self, text: str) -> None:
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(text.splitlines()),
            model_writer=model,
            model_type="bpe",
            vocab_size=SIZE,
            byte_fallback=True,
            character_coverage=0.98,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            allow_whitespace_only_pieces=True,
            num_threads=1,
            minloglevel=2,
        )
        self.pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())

    def encode(self, text: str) -> list[int]:
        return list(self.pieces.encode(text))

    def _kind(self, token: int) -> gguf.TokenType:
        if self.pieces.is_unknown(token):
            return gguf.TokenType.UNKNOWN
        if self.pieces.is_control(token):
            return gguf.TokenType.CONTROL
        return gguf.TokenType.BYTE if self.pieces.is_byte(token) else gguf.TokenType.NORMAL

    def write(self, writer: gguf.GGUFWriter) -> None:
        writer.add_tokenizer_model("llama")
        writer.add_token_list([self.pieces.id_to_piece(i) for i in range(SIZE)])
        writer.add_token_scores([self.pieces.get_score(i) for i in range(SIZE)])
        writer.add_token_types([self._kind(i) for i in range(SIZE)])
        writer.add_add_bos_token(True)


class ByteBpe:
    """GPT-2's kind: byte-level merges and no BOS token."""

    bos: int | None = None

    def __init__(self, text: str) -> None:
        self.merger = tokenizers.ByteLevelBPETokenizer()
        self.merger.train_from_iterator(
            [text], vocab_size=SIZE, special_tokens=["<|endoftext|>"], show_progress=False
        )

    def encode(self, text: str) -> list[int]:
        return list(self.merger.encode(text).ids)

    def write(self, writer: gguf.GGUFWriter) -> None:
        merges = json.loads(self.merger.to_str())["model"]["merges"]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list([self.merger.id_to_token(i) for i in range(SIZE)])
        writer.add_token_types([gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * (SIZE - 1))
        writer.add_token_merges([" ".join(pair) for pair in merges])
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(0)
        writer.add_add_bos_token(False)
