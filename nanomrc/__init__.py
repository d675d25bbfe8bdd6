"""nanoMRC as a library: `nanomrc.load(RUN).answer(passage, question, options)`.

The modules in this folder support the eight at the top of the project, which import them. So
the functions here import those eight only when they are called.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from nanomrc.errors import InputError

if TYPE_CHECKING:
    from eval import TrainedReader

__version__ = "0.5.0"
__all__ = ["InputError", "eval_command", "load", "train_command"]


def load(run: str | Path, *, device: str = "auto", precision: str = "auto") -> "TrainedReader":
    """The reader in a run folder or a checkpoint. `device` and `precision` are eval.py's flags."""
    from eval import TrainedReader
    from nanomrc.device import detect

    return TrainedReader(Path(run), detect(device, precision))


def train_command(flags: list[str] | None = None) -> None:
    """`python train.py` with these flags."""
    from train import main

    main(flags)


def eval_command(flags: list[str] | None = None) -> None:
    """`python eval.py` with these flags."""
    from eval import main

    main(flags)
