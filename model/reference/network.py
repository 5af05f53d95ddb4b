"""A llama network, dense or with experts. Parameters carry their GGUF names."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

WIDTH = 256
HEADS = 4
HEAD_SIZE = WIDTH // HEADS
CONTEXT = 256
EXPERTS_USED = 2
EPSILON = 1e-5


@dataclass(frozen=True)
class Shape:
    layers: int
    kv_heads: int
    hidden: int
    experts: int  # 0 for a dense network
    tied: bool


class Matrix(nn.Module):
    """A linear map, or a stack of them, that can sum its squared inputs for an imatrix."""

    def __init__(self, rows: int, columns: int, experts: int = 0) -> None:
        super().__init__()
        size = (experts, rows, columns) if experts else (rows, columns)
        self.weight = nn.Parameter(0.02 * torch.randn(size))
        self.sums = torch.zeros(max(experts, 1), columns)
        self.counts = torch.zeros(max(experts, 1), 1)

    def forward(self, x: Tensor, expert: int | None = None) -> Tensor:
        if not self.training:
            rows = x.flatten(0, -2)
            self.sums[expert or 0] += rows.square().sum(0)
            self.counts[expert or 0] += len(rows)
        return F.linear(x, self.weight if expert is None else self.weight[expert])


def rotate(x: Tensor, start: int) -> Tensor:
    """Rotary embedding on adjacent pairs, as llama.cpp applies it to this architecture."""
    rates = 10000.0 ** (-torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    angles = torch.outer(start + torch.arange(x.shape[1]), rates)[:, None]
    pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.attn_norm = nn.RMSNorm(WIDTH, EPSILON)
        self.attn_q = Matrix(WIDTH, WIDTH)
        self.attn_k = Matrix(shape.kv_heads * HEAD_SIZE, WIDTH)
        self.attn_v = Matrix(shape.kv_heads * HEAD_SIZE, WIDTH)
        self.attn_output = Matrix(WIDTH, WIDTH)
        self.ffn_norm = nn.RMSNorm(WIDTH, EPSILON)
        self.ffn_gate_inp = Matrix(shape.experts, WIDTH) if shape.experts else None
        self.ffn_gate = Matrix(shape.hidden, WIDTH, shape.experts)
        self.ffn_up = Matrix(shape.hidden, WIDTH, shape.experts)
        self.ffn_down = Matrix(WIDTH, shape.hidden, shape.experts)
        self.routing = torch.empty(0)  # the router's logits of the latest call
        self.past: list[Tensor] | None = None  # keys and values, while sampling token by token

    def attend(self, x: Tensor) -> Tensor:
        q, k, v = (
            m(x).unflatten(-1, (-1, HEAD_SIZE)) for m in (self.attn_q, self.attn_k, self.attn_v)
        )
        start = self.past[0].shape[2] if self.past else 0
        q, k, v = (t.transpose(1, 2) for t in (rotate(q, start), rotate(k, start), v))
        if self.past:
            k, v = torch.cat([self.past[0], k], 2), torch.cat([self.past[1], v], 2)
        if self.past is not None:
            self.past = [k, v]
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=start == 0, enable_gqa=True)
        return self.attn_output.forward(mixed.transpose(1, 2).flatten(-2))

    def feed(self, x: Tensor, expert: int | None = None) -> Tensor:
        hidden = F.silu(self.ffn_gate(x, expert)) * self.ffn_up(x, expert)
        return self.ffn_down.forward(hidden, expert)

    def route(self, router: Matrix, x: Tensor) -> Tensor:
        self.routing = router(x)
        scores, chosen = self.routing.topk(EXPERTS_USED)
        weights = scores.softmax(-1)
        result = torch.zeros_like(x)
        for expert in range(self.routing.shape[-1]):
            rows, slots = torch.where(chosen == expert)
            result.index_add_(0, rows, weights[rows, slots, None] * self.feed(x[rows], expert))
        return result

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(self.attn_norm(x))
        if self.ffn_gate_inp is None:
            return x + self.feed(self.ffn_norm(x))
        return x + self.route(self.ffn_gate_inp, self.ffn_norm(x).flatten(0, 1)).view_as(x)


class Network(nn.Module):
    def __init__(self, shape: Shape, vocabulary: int) -> None:
        super().__init__()
        self.shape = shape
        self.token_embd = Matrix(vocabulary, WIDTH)
        self.blocks = [Block(shape) for _ in range(shape.layers)]
        self.blk = nn.Sequential(*self.blocks)
        self.output_norm = nn.RMSNorm(WIDTH, EPSILON)
        self.output = None if shape.tied else Matrix(vocabulary, WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.output_norm(self.blk(F.embedding(tokens, self.token_embd.weight)))
        return (self.output or self.token_embd).forward(x)
