"""The checks of work/exercises.py. They fail until you have written its functions."""

from importlib import import_module
from pathlib import Path

import pytest
import torch

from duma import Duma

exercises = import_module(
    "work.exercises" if Path("work/exercises.py").exists() else "classroom.exercises"
)


def test_attention():
    q, k, v = torch.randn(3, 2, 4, 5, 8, generator=torch.Generator().manual_seed(0))
    real = (torch.arange(5) < 3).expand(2, 1, 1, 5)
    wanted = torch.nn.functional.scaled_dot_product_attention(q[:, :, :2], k, v, real)
    hint = "did you divide by √d, hide the padding, and count dimensions from the end?"
    assert torch.allclose(exercises.attention(q[:, :, :2], k, v, real), wanted, atol=1e-5), hint


def test_masked_mean():
    x = torch.tensor([[[1.0, 2], [3, 6], [99, 99]], [[5, 7], [99, 99], [99, 99]]])
    real = torch.tensor([[True, True, False], [True, False, False]])
    assert exercises.masked_mean(x, real).tolist() == [[2, 4], [5, 7]], "padding must not count"
    assert exercises.masked_mean(x[None], real[None]).shape == (1, 2, 2), "count from the end"


def test_duma():
    torch.manual_seed(0)
    ours, passage, query = Duma(8, 2), torch.randn(2, 1, 5, 8), torch.randn(2, 3, 4, 8)
    parts = passage, (torch.arange(5) < 3).expand(2, 1, 5), query, query[..., 0] < 1
    found = exercises.duma(lambda x, y, real: ours.attention(x, y, real[..., None, :]), *parts)
    hint = "the passage's half comes first, and each half is a mean over its own real tokens"
    assert torch.allclose(found, ours(*parts), atol=1e-5), hint


def test_kd_loss():
    student = torch.tensor([[1.0, 2, 0]] * 2, requires_grad=True)
    teacher = torch.tensor([[4.0, 0, 0]] * 2, requires_grad=True)
    loss = exercises.kd_loss(student, teacher, 2.0)
    hint = "1.6252 is swapped, 4.7211 has a factor Ω², and 2.3605 is a sum over questions. "
    hint += "0.5147 is F.kl_div's: it has the same gradient, but leaves out the teacher's entropy"
    assert loss.item() == pytest.approx(1.1803, abs=1e-4), hint
    loss.backward()
    assert teacher.grad is None, "the teacher is frozen"


def test_discriminator_loss():
    loss = exercises.discriminator_loss(torch.tensor([0.0, 2.0]), torch.tensor([1.0]))
    assert loss.item() == pytest.approx(1.7233, abs=1e-4), "each side has a mean of its own"
    sure = exercises.discriminator_loss(torch.tensor([-200.0]), torch.tensor([200.0]))
    assert sure.item() == pytest.approx(400), "a sigmoid and then a log overflow"
