"""One training step at ALBERT-xxlarge's shape, with random weights: its time and its memory."""

import argparse
import random
import sys
from dataclasses import replace
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import corpora
import flags
import hardware
import tokenizer
import train
from albert import Albert, Config
from data import Layout
from errors import one_line_errors
from experiments import measure
from model import Reader

BASE = "albert/albert-base-v2"  # xxlarge has its vocabulary, and its depth
XXLARGE = dict(hidden_size=4096, intermediate_size=16384, num_attention_heads=64)


@one_line_errors()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--data", default="dream", help="a set, as for train.py (default: dream)")
    add("--batch-size", type=flags.number(int, 1), default=24, help="(default: Wan's 24)")
    add("--activation-checkpointing", action="store_true", help="as for train.py")
    hardware.add_flags(parser)
    args = parser.parse_args()
    machine = hardware.detect(args.device, args.precision, args.micro_tokens)
    questions = corpora.load(args.data, ["train"]).splits["train"]
    layout = Layout(tokenizer.load(BASE), "duma", 512)
    # The longest passage there is, so that the step needs all the memory that any would.
    longest = max(questions, key=lambda question: len(question.passage))
    examples = [
        layout(q) for q in [longest, *random.Random(0).sample(questions, args.batch_size - 1)]
    ]

    torch.manual_seed(0)
    encoder = Albert(replace(Config.from_pretrained(BASE), **XXLARGE))  # type: ignore[arg-type]
    encoder.recompute = args.activation_checkpointing
    reader = Reader(encoder, "duma").to(machine.device)
    tools = train.adamw(reader), machine.scaler(), machine
    for p in reader.parameters():  # AdamW's two averages are there in every step but the first
        p.grad = p.new_zeros(p.shape) if p.requires_grad else None
    tools[0].step()
    tools[0].zero_grad()

    start = measure.clock(machine.device)
    loss = train.train_step(reader, examples, train.cross_entropy, *tools)["loss"]
    seconds = measure.clock(machine.device) - start
    weights, tokens = sum(p.numel() for p in reader.parameters()), sum(e.tokens for e in examples)
    print(f"{weights / 1e6:.0f} million weights on {machine}; {tokens:,} tokens, loss {loss:.3f}")
    print(f"{seconds:.1f} s, {measure.peak_gigabytes(machine.device):.1f} GB at the peak")


if __name__ == "__main__":
    main()
