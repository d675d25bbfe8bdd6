"""Train a reader with the functions that you wrote, and set it beside ours.

It trains twice, into OUT/ours and then into OUT/mine. Other flags go to train.py.
"""

import argparse
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from torch import Tensor

import train
from duma import Duma
from nanomrc.errors import InputError, one_line_errors
from nanomrc.runs.folder import read_record

# Distillation on real text, with DUMA as the head, so that one run uses all five functions.
FLAGS = ["--mode=mskdts", "--preset=tiny", "--head=one-pass", "--max-train=1000"]


def replacements(yours: Any) -> dict[str, tuple[str, Callable]]:
    """For each exercise, the function of ours that it takes the place of."""

    def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, dropout: float = 0.0) -> Tensor:
        return yours.attention(q, k, v, mask)

    def forward(self: Duma, *parts: Tensor) -> Tensor:
        return yours.duma(lambda x, y, real: self.attention(x, y, real[..., None, :]), *parts)

    return {
        "attention": ("albert.attend", attend),
        "masked_mean": ("duma.masked_mean", yours.masked_mean),
        "duma": ("duma.Duma.forward", forward),
        "kd_loss": ("train.kd_loss", yours.kd_loss),
        "discriminator_loss": ("distill.discriminator_loss", yours.discriminator_loss),
    }


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m classroom.mine", description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/yours", help="OUT/mine is replaced")
    args, more = parser.parse_known_args(argv)
    flags = [*FLAGS, *more]
    if not Path("work/exercises.py").is_file():
        raise InputError("work/exercises.py: no such file; python -m classroom.start makes it")
    yours = import_module("work.exercises")
    written = {
        name: pair
        for name, pair in replacements(yours).items()
        if "NotImplementedError" not in getattr(yours, name).__code__.co_names
    }
    if not written:
        raise InputError("work/exercises.py: write one of its functions first")
    ours, mine = args.out / "ours", args.out / "mine"
    train.main([*flags, f"--out={ours}", "--resume"])  # only the first time
    if read_record(mine):
        shutil.rmtree(mine)
    with ExitStack() as stack:
        for target, function in written.values():
            stack.enter_context(patch(target, function))
        train.main([*flags, f"--out={mine}"])
    print(f"\nOn dev, with your {', '.join(written)}:")
    for system, found in read_record(mine)["accuracy"].items():
        theirs = read_record(ours)["accuracy"][system]
        print(f"  {system:10} yours {found['dev']:.1%}, ours {theirs['dev']:.1%}")


if __name__ == "__main__":
    main()
