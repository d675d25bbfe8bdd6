"""The two ways in which a teacher teaches, in Yu et al. (2021), whose equation numbers these are.

PKD, prediction distillation: the student's probabilities should match the teacher's.
AFL, adversarial feature learning: a discriminator should mistake its features for the teacher's.
"""

import random

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from data import Example
from hardware import Hardware
from model import Reader, read
from packing import Packing, send
from parallel import spread


def kd_loss(student_logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Eq. 7: -Σ softmax(teacher / Ω) · log softmax(student / Ω), averaged over questions.

    As printed, Eq. 7 swaps teacher and student; we follow Hinton et al., whom it cites. Hinton
    also multiplies by Ω². The paper does not, and tuned β without it, so neither do we.
    """
    target = (teacher_logits.detach().float() / temperature).softmax(-1)
    log_p = (student_logits.float() / temperature).log_softmax(-1)
    log_p = log_p.masked_fill(target == 0, 0.0)  # a padded option would give 0 · -inf = NaN
    return -(target * log_p).sum(-1).mean()


def discriminator_loss(on_teacher: Tensor, on_student: Tensor) -> Tensor:
    """Eq. 5, negated so that it is minimised: -E log D(teacher) - E log(1 - D(student)).

    The arguments are D's logits. A sigmoid and then a log would overflow once D is sure.
    """
    return -F.logsigmoid(on_teacher).mean() - F.logsigmoid(-on_student).mean()


def afl_loss(on_student: Tensor, options: Packing) -> Tensor:
    """Eq. 6: -log D(student) from D's logits (M,), averaged over options, then over questions."""
    return -options.mean(F.logsigmoid(on_student)[:, None]).mean()


class Discriminator(nn.Module):
    """Eq. 2 without its sigmoid: a positive logit means "these features are the teacher's"."""

    def __init__(self, features: int, hidden: int, lr: float, device: torch.device) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(features, hidden), nn.Tanh(), nn.Linear(hidden, 1))
        self.to(device)
        self.optimizer = torch.optim.AdamW(self.parameters(), lr, fused=True)
        self.requires_grad_(False)  # frozen, except inside `fit`

    def forward(self, features: Tensor) -> Tensor:
        return self.mlp(features).squeeze(1)  # (M, H) -> (M,)

    def accuracy(self, teacher: list[Tensor], student: list[Tensor]) -> float:
        right = torch.cat([self(torch.cat(teacher)) > 0, self(torch.cat(student)) <= 0])
        return right.float().mean().item()

    def fit(self, teacher: list[Tensor], student: list[Tensor], size: int, passes: int) -> None:
        """Train on each question's features, `size` questions a step. Each option is a sample."""
        self.requires_grad_(True)
        for _ in range(passes):
            for i in range(0, len(teacher), size):
                real, fake = torch.cat(teacher[i : i + size]), torch.cat(student[i : i + size])
                discriminator_loss(self(real), self(fake)).backward()
                self.optimizer.step()
                self.optimizer.zero_grad()
        self.requires_grad_(False)


class TeacherCache:
    """The frozen teacher's answer to each training question, computed once.

    The teacher reads `evidence[i]`; what it made of it is filed under the student's view of
    the same question, `documents[i]`.
    """

    def __init__(
        self, teacher: Reader, evidence: list[Example], documents: list[Example], hardware: Hardware
    ) -> None:
        self.hardware = hardware
        outputs = spread(lambda part: read(teacher, part, hardware, "teacher's targets"), evidence)
        self.outputs = dict(zip(documents, outputs, strict=True))

    def logits(self, examples: list[Example]) -> Tensor:
        """(B, U), padded like the student's."""
        rows = [self.outputs[example][0] for example in examples]
        return send(pad_sequence(rows, True, -torch.inf), self.hardware.device)

    def sample_features(
        self, student: Reader, size: int, seed: str
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The teacher's and the student's features for a fresh sample of questions."""
        sample = random.Random(seed).sample(list(self.outputs), min(size, len(self.outputs)))
        device = self.hardware.device
        outputs = spread(lambda part: read(student, part, self.hardware, "sample for D"), sample)
        return (
            [self.outputs[example][1].to(device) for example in sample],
            [features.to(device) for _, features in outputs],
        )
