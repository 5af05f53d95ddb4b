"""Writes sampled.txt: text drawn from dense.gguf, which extends the written evaluation text."""

from pathlib import Path

import gguf
import network
import torch
import train
import vocabulary

PASSAGES = 400
TOKENS = 160


def spelling(piece: str, kind: int) -> bytes:
    if kind == gguf.TokenType.BYTE:
        byte = int(piece[1:-1], 16)
        return bytes([byte]) if byte >= ord(" ") or chr(byte) in "\t\n" else b""
    return piece.replace("▁", " ").encode() if kind == gguf.TokenType.NORMAL else b""


def main() -> None:
    folder = Path(__file__).parent
    model = gguf.GGUFReader(folder / "dense.gguf")
    pieces = model.fields["tokenizer.ggml.tokens"].contents()
    kinds = model.fields["tokenizer.ggml.token_type"].contents()
    net = network.Network(train.SHAPES["dense"], vocabulary.SIZE)
    net.load_state_dict({tensor.name: torch.tensor(tensor.data) for tensor in model.tensors})
    for block in net.blocks:
        block.past = []

    torch.manual_seed(train.SEED)
    torch.set_num_threads(1)
    columns = [torch.ones(PASSAGES, 1, dtype=torch.long)]  # BOS
    with torch.no_grad():
        for _ in range(TOKENS):
            columns.append(torch.multinomial(net(columns[-1])[:, 0].softmax(-1), 1))
    rows = torch.cat(columns, 1).tolist()
    text = b"\n\n".join(b"".join(spelling(pieces[t], kinds[t]) for t in row) for row in rows)
    (folder / "sampled.txt").write_text(text.decode(errors="ignore") + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
