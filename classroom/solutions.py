"""One way to write each function of exercises.py."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def attention(q: Tensor, k: Tensor, v: Tensor, real: Tensor) -> Tensor:
    scores = q @ k.mT / q.shape[-1] ** 0.5
    return scores.masked_fill(~real, -torch.inf).softmax(-1) @ v


def masked_mean(x: Tensor, real: Tensor) -> Tensor:
    return (x * real[..., None]).sum(-2) / real.sum(-1, keepdim=True)


def duma(
    read: Callable, passage: Tensor, in_passage: Tensor, query: Tensor, in_query: Tensor
) -> Tensor:
    first = masked_mean(read(passage, query, in_query), in_passage)
    second = masked_mean(read(query, passage, in_passage), in_query)
    return torch.cat([first, second], dim=-1)


def kd_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    target = (teacher.detach() / temperature).softmax(1)
    return -(target * (student / temperature).log_softmax(1)).sum(1).mean()


def discriminator_loss(on_teacher: Tensor, on_student: Tensor) -> Tensor:
    return F.softplus(-on_teacher).mean() + F.softplus(on_student).mean()
