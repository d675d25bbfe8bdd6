"""nanoMRC as a library: `nanomrc.load(READER).answer(passage, question, options)`.

The eight modules at the top of the project import this folder. Only the three functions here
import them back, and only when they are called.
"""

from os import PathLike
from typing import TYPE_CHECKING

from nanomrc.errors import InputError, exit_on_ctrl_c

if TYPE_CHECKING:
    import torch

    from eval import TrainedReader

__version__ = "0.7.0"
__all__ = ["InputError", "eval_command", "load", "train_command"]


def load(
    run: str | PathLike,
    *,
    device: "str | torch.device" = "auto",
    precision: str = "auto",
    head: str | None = None,
) -> "TrainedReader":
    """The reader in a run folder, in a checkpoint, or of that name on the Hugging Face hub."""
    from eval import TrainedReader
    from nanomrc.device import detect

    if not isinstance(run, str | PathLike):
        raise InputError(f"expected a reader's folder or name, not {run!r:.40}")
    return TrainedReader(str(run), detect(str(device), precision), head)


def train_command(flags: list[str] | None = None) -> None:
    """`python train.py` with these flags."""
    exit_on_ctrl_c(flags is None)
    from train import main

    main(flags)


def eval_command(flags: list[str] | None = None) -> None:
    """`python eval.py` with these flags."""
    exit_on_ctrl_c(flags is None)
    from eval import main

    main(flags)
