"""Four functions to write. `python -m classroom.start` puts your own copy in work/."""

from torch import Tensor


def attention(q: Tensor, k: Tensor, v: Tensor, real: Tensor) -> Tensor:
    """softmax(Q Kᵀ / √d) V for q (T, d) and k, v (J, d). Only `real` (J,) keys may be read."""
    raise NotImplementedError


def masked_mean(x: Tensor, real: Tensor) -> Tensor:
    """The mean of x (B, T, H) over the tokens where `real` (B, T) is True: (B, H)."""
    raise NotImplementedError


def kd_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Eq. 7 as lesson 5 gives it, from logits (B, U). No gradient may reach the teacher."""
    raise NotImplementedError


def discriminator_loss(on_teacher: Tensor, on_student: Tensor) -> Tensor:
    """Eq. 5, negated, from D's logits. It must stay finite when D is sure and wrong."""
    raise NotImplementedError
