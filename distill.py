"""The two ways in which a teacher teaches, in Yu et al. (2021), whose equation numbers these are.

PKD, prediction distillation: the student's probabilities should match the teacher's.
AFL, adversarial feature learning: a discriminator should mistake its features for the teacher's.
"""

import random

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data import Batch, Example, Tasks
from model import Reader, read
from nanomrc.device import Hardware

HELD_OUT = 48  # dev questions on which D is scored


def kd_loss(student_logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Eq. 7: -Σ softmax(teacher / Ω) · log softmax(student / Ω), from logits (B, U).

    As printed, Eq. 7 swaps teacher and student; we follow Hinton et al., whom it cites. Hinton
    also multiplies by Ω². The paper does not, and tuned β without it, so neither do we.
    """
    target = (teacher_logits.detach().float() / temperature).softmax(-1)
    log_p = (student_logits.float() / temperature).log_softmax(-1)
    log_p = log_p.masked_fill(target == 0, 0.0)  # an option padded with -inf would give NaN
    return -(target * log_p).sum(-1).mean()  # a sum over options, a mean over questions


def discriminator_loss(on_teacher: Tensor, on_student: Tensor) -> Tensor:
    """Eq. 5, negated so that it is minimised: -E log D(teacher) - E log(1 - D(student)).

    The arguments are D's logits. A sigmoid and then a log would overflow once D is sure.
    """
    return -F.logsigmoid(on_teacher).mean() - F.logsigmoid(-on_student).mean()


def afl_loss(on_student: Tensor) -> Tensor:
    """Eq. 6: -log D(student), from D's logits (B, U). It is low when D is fooled."""
    return -F.logsigmoid(on_student).mean()


class Discriminator(nn.Module):
    """Eq. 2 without its sigmoid: a positive logit means "these features are the teacher's"."""

    def __init__(self, features: int, hidden: int, lr: float, device: torch.device) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(features, hidden), nn.Tanh(), nn.Linear(hidden, 1))
        self.to(device)
        self.optimizer = torch.optim.AdamW(self.parameters(), lr, weight_decay=0.01, fused=True)
        self.requires_grad_(False)  # frozen, except inside `learn`

    def forward(self, features: Tensor) -> Tensor:
        return self.mlp(features).squeeze(-1)  # (B, U, F) -> (B, U)

    def accuracy(self, teacher: list[Tensor], student: list[Tensor]) -> float:
        on_teacher = self(torch.cat(teacher))
        on_student = self(torch.cat(student))
        return torch.cat([on_teacher > 0, on_student <= 0]).float().mean().item()

    def learn(self, teacher: list[Tensor], student: list[Tensor], size: int, passes: int) -> None:
        """Train on each question's features (U, F), `size` questions a step."""
        self.requires_grad_(True)  # Algorithm 1, line 8: unfreeze D
        for _ in range(passes):
            for i in range(0, len(teacher), size):
                on_teacher = self(torch.cat(teacher[i : i + size]))
                on_student = self(torch.cat(student[i : i + size]))
                discriminator_loss(on_teacher, on_student).backward()  # line 10
                self.optimizer.step()
                self.optimizer.zero_grad()
        self.requires_grad_(False)  # line 4: freeze D, for the student's next turn


class FrozenTeacher:
    """The teacher's logits and features for each training question, computed once.

    The teacher reads `evidence`. What it makes of a question is filed under the student's view of
    that same question, in `documents`.
    """

    def __init__(
        self, teacher: Reader, evidence: Tasks, documents: Tasks, hardware: Hardware
    ) -> None:
        self.hardware = hardware
        self.train = documents.all_train
        outputs = read(teacher, evidence.all_train, hardware, "the teacher reads")
        self.outputs = dict(zip(self.train, outputs, strict=True))

        # D would remember the questions that it trains on, so it is scored on some of dev's.
        dev = list(zip(evidence.scored.get("dev", []), documents.scored.get("dev", [])))
        pairs = random.Random(0).sample(dev, min(HELD_OUT, len(dev)))
        self.held_out = [document for _, document in pairs]
        self.outputs.update(zip(self.held_out, read(teacher, [e for e, _ in pairs], hardware)))

    def logits(self, batch: Batch) -> Tensor:
        """(B, U)"""
        return self.hardware.send(torch.stack([self.outputs[e][0] for e in batch.examples]))

    def sample(self, size: int, seed: str) -> list[Example]:
        return random.Random(seed).sample(self.train, min(size, len(self.train)))

    def features(
        self, student: Reader, examples: list[Example]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The teacher's features for these questions, and the student's.

        `read` keeps no gradient, which freezes the student (Algorithm 1, line 9).
        """
        outputs = read(student, examples, self.hardware, "features for D")
        of_teacher = [self.hardware.send(self.outputs[example][1]) for example in examples]
        of_student = [self.hardware.send(features) for _, features in outputs]
        return of_teacher, of_student
