"""Sequences of different lengths, stored end to end so that no work is spent on padding.

lengths [2, 3]     packed (N=5)   a a b b b     padded (S=2, T=3)   a a .
                                                                    b b b
"""

import numpy as np
import torch
from torch import Tensor


def send(values: np.ndarray | Tensor | list, device: torch.device) -> Tensor:
    """An ordinary copy to a GPU would wait for all the work that is queued there."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")


class Packing:
    """Where each of S sequences lies among the N rows of a packed tensor."""

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        self.lengths = lengths
        # An empty sequence counts as one row of zeros, so that a softmax or a mean over it
        # gives zeros and not NaN.
        counts = torch.tensor(lengths).clamp(min=1)
        columns = torch.arange(int(counts.max()))
        self.counts = send(counts, device)  # (S,)
        self.mask = send(columns < counts[:, None], device)  # (S, T)
        self.unseen: Tensor | None = None  # (S, T, T): whom a token may not attend to, if anyone
        real = columns < torch.tensor(lengths)[:, None]
        self.sequence, self.position = send(real.nonzero(), device).unbind(1)  # (N,) each

    def pad(self, x: Tensor, fill: float = 0.0) -> Tensor:
        """(N, ...) -> (S, T, ...)"""
        padded = x.new_full((*self.mask.shape, *x.shape[1:]), fill)
        padded[self.sequence, self.position] = x
        return padded

    def unpad(self, x: Tensor) -> Tensor:
        """(S, T, ...) -> (N, ...)"""
        return x[self.sequence, self.position]

    def mean(self, x: Tensor) -> Tensor:
        """Each sequence's mean over its own rows, in fp32: (N, H) -> (S, H)."""
        sums = torch.zeros(len(self.lengths), x.shape[1], device=x.device)
        return sums.index_add(0, self.sequence, x.float()) / self.counts[:, None]
