"""Five functions to write. `python -m classroom.start` puts your own copy in work/."""

from collections.abc import Callable

from torch import Tensor


def attention(q: Tensor, k: Tensor, v: Tensor, real: Tensor) -> Tensor:
    """softmax(Q Kᵀ / √d) V for q (…, T, d) and k, v (…, J, d).

    `real` is (…, 1, J) or (…, T, J), and False for the keys that may not be read.
    """
    raise NotImplementedError


def masked_mean(x: Tensor, real: Tensor) -> Tensor:
    """The mean of x (…, T, H) over the tokens where `real` (…, T) is True: (…, H)."""
    raise NotImplementedError


def duma(
    read: Callable, passage: Tensor, in_passage: Tensor, query: Tensor, in_query: Tensor
) -> Tensor:
    """Lesson 3's features (…, 2H), from states (…, P, H) and (…, Q, H) and their masks.

    `read(x, y, in_y)` is the multi-head attention in which x reads the real tokens of y.
    """
    raise NotImplementedError


def kd_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Eq. 7 as lesson 5 gives it, from logits (B, U). No gradient may reach the teacher."""
    raise NotImplementedError


def discriminator_loss(on_teacher: Tensor, on_student: Tensor) -> Tensor:
    """Eq. 5, negated, from D's logits. It must stay finite when D is sure and wrong."""
    raise NotImplementedError
