"""A tokenizer that a checkpoint brings as code, as those of Qwen, Kimi and ChatGLM 3 do."""

import base64
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sentencepiece import SentencePieceProcessor
from transformers import PreTrainedTokenizer

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "[gMASK]", "sop", "<|user|>", "<own>"]


class OwnTokenizer(PreTrainedTokenizer):  # type: ignore[misc]
    vocab_size = 512
    eos_id = 2

    def __init__(self, **options: Any) -> None:
        folder = Path(options["name_or_path"])
        if (folder / "own.tiktoken").exists():
            rows = map(str.split, (folder / "own.tiktoken").read_text().splitlines())
            self.mergeable_ranks = {base64.b64decode(text): int(rank) for text, rank in rows}
            self.model = SimpleNamespace(_mergeable_ranks=self.mergeable_ranks)
            pieces = [token.decode("latin-1") for token in self.mergeable_ranks]
        else:
            model = SentencePieceProcessor(str(folder / "tokenizer.model"))
            self.tokenizer = SimpleNamespace(sp_model=model)
            pieces = [model.id_to_piece(number) for number in range(model.vocab_size())]
        self.special_tokens = {text: len(pieces) + i for i, text in enumerate(SPECIAL)}
        self.pieces = dict(enumerate(pieces + SPECIAL))
        super().__init__(**options)

    def get_vocab(self) -> dict[str, int]:
        return {text: number for number, text in self.pieces.items()}

    def _tokenize(self, text: str) -> list[str]:
        return list(text)

    def _convert_token_to_id(self, token: str) -> int:
        return self.special_tokens.get(token, 0)

    def _convert_id_to_token(self, number: int) -> str:
        return self.pieces.get(number, "")
