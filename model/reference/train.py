"""Trains one embedded reference model and writes it, with its imatrix, into a folder."""

import argparse
import math
from collections.abc import Callable, Collection
from pathlib import Path

import export
import network
import texts
import torch
import torch.nn.functional as F  # noqa: N812
import vocabulary
from torch import Tensor

SEED = 20250221
STEPS = 1200
DOMAINS = torch.tensor([0, 0, 0, 0, 1, 1, 1, 2])  # one batch: English, code, Chinese
CHINESE = 2
SHAPES = {
    "dense": network.Shape(layers=3, kv_heads=2, hidden=512, experts=0, tied=False),
    "moe": network.Shape(layers=2, kv_heads=1, hidden=256, experts=4, tied=True),
}


def routing_loss(logits: Tensor) -> Tensor:
    """Reserves the last expert for Chinese and spreads other text over the rest.

    Calibration without Chinese then never reaches that expert, while evaluation does.
    """
    chinese = (DOMAINS == CHINESE).repeat_interleave(network.CONTEXT)
    others = logits[~chinese]
    avoid = F.relu(others[:, -1] - others[:, :-1].min(-1).values + 3).mean()
    prefer = F.relu(logits[chinese, :-1].max(-1).values - logits[chinese, -1]).mean()
    balance = others[:, :-1].softmax(-1).mean(0).square().sum()
    return 0.3 * avoid + 0.02 * prefer + 0.2 * balance


def windows(tokens: Tensor, starts: Tensor, length: int, bos: int | None) -> Tensor:
    rows = tokens[starts[:, None] + torch.arange(length)]
    if bos is not None:
        rows[:, 0] = bos
    return rows


def fit(
    net: torch.nn.Module,
    forward: Callable[[Tensor], tuple[Tensor, list[Tensor]]],
    domains: list[Tensor],
    bos: int | None,
) -> None:
    """`forward` gives the logits, and further losses."""
    optimizer = torch.optim.AdamW(net.parameters(), lr=2e-3, betas=(0.9, 0.95), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 60, (1 + math.cos(math.pi * step / STEPS)) / 2)
    )
    length = network.CONTEXT + 1
    for step in range(STEPS):
        sources = [domains[domain] for domain in DOMAINS.tolist()]
        batch = torch.cat(
            [windows(s, torch.randint(len(s) - length, (1,)), length, bos) for s in sources]
        )
        logits, routing = forward(batch[:, :-1])
        loss = F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        torch.autograd.backward([loss, *routing])
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 100 == 99:
            print(f"step {step + 1}: loss {loss.item():.3f}", flush=True)


def calibrate(net: network.Network, words: vocabulary.Vocabulary) -> int:
    """Runs the calibration text through `net` and returns the number of chunks."""
    lines = (Path(__file__).parent / "calibration.txt").read_text(encoding="utf-8").splitlines()
    if net.shape.experts:
        lines = [line for line in lines if line.isascii()]
    tokens = torch.tensor(
        ([] if words.bos is None else [words.bos]) + words.encode("\n".join(lines))
    )
    starts = torch.arange(len(tokens) // network.CONTEXT) * network.CONTEXT
    with torch.no_grad():
        net.eval()(windows(tokens, starts, network.CONTEXT, words.bos))
    return len(starts)


def set_up(description: str | None, names: Collection[str]) -> tuple[argparse.Namespace, list[str]]:
    """Reads the command line, makes training repeatable, and loads the text of each domain."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("name", choices=names)
    parser.add_argument("packages", type=Path, help="folder that the packages are unpacked in")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()

    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    root = args.packages
    return args, [texts.english(root), texts.code(root), texts.chinese(root, SEED)]


def main() -> None:
    args, domains = set_up(__doc__, SHAPES)
    family = vocabulary.SentencePiece if args.name == "dense" else vocabulary.ByteBpe
    words: vocabulary.Vocabulary = family("\n".join(domains))
    net = network.Network(SHAPES[args.name], vocabulary.SIZE)

    def forward(tokens: Tensor) -> tuple[Tensor, list[Tensor]]:
        return net(tokens), [routing_loss(b.routing) for b in net.blocks if net.shape.experts]

    fit(net, forward, [torch.tensor(words.encode(text)) for text in domains], words.bos)
    export.write_model(args.out / f"{args.name}.gguf", net, words)
    net.half().float()  # calibrate the weights as they were stored
    export.write_imatrix(args.out / f"{args.name}.imatrix.gguf", net, calibrate(net, words))


if __name__ == "__main__":
    main()
