from math import inf, log

import pytest
import torch
from conftest import CPU, MIXED, new_layout, new_reader

from data import Batch
from distill import Discriminator, TeacherCache, afl_loss, discriminator_loss, kd_loss
from nanomrc import device


def test_kd_loss_by_hand():
    # softmax([2, 0, 0]) = [.7870, .1065, .1065]; -log softmax([.5, 1, 0]) = [1.1803, .6803, 1.6803]
    student, teacher = torch.tensor([[1.0, 2, 0]] * 2), torch.tensor([[4.0, 0, 0]] * 2)
    assert kd_loss(student, teacher, 2).item() == pytest.approx(1.1803, abs=1e-4)


def test_kd_loss_ignores_padding_and_leaves_the_teacher_alone():
    student = torch.tensor([[1.0, 2, 0, -inf]], requires_grad=True)
    teacher = torch.tensor([[4.0, 0, 0, -inf]], requires_grad=True)
    loss = kd_loss(student, teacher, 2)
    loss.backward()
    assert loss.item() == pytest.approx(1.1803, abs=1e-4)
    assert teacher.grad is None
    # (softmax(student / 2) - softmax(teacher / 2)) / 2
    assert student.grad[0].tolist() == pytest.approx([-0.2399, 0.2000, 0.0399, 0], abs=1e-4)


def test_adversarial_losses_by_hand():
    half, three_quarters = 0.0, log(3)  # the logits of those probabilities
    loss = discriminator_loss(torch.tensor([half]), torch.tensor([three_quarters]))
    assert loss.item() == pytest.approx(-log(1 / 2) - log(1 / 4))
    loss = afl_loss(torch.tensor([half, three_quarters]))
    assert loss.item() == pytest.approx((-log(1 / 2) - log(3 / 4)) / 2)


def test_adversarial_losses_survive_a_sure_discriminator():
    sure = torch.tensor([-200.0])
    assert afl_loss(sure).item() == 200
    assert discriminator_loss(sure, -sure).item() == 400


def test_the_discriminator_learns_that_the_teacher_is_positive():
    torch.manual_seed(0)
    teacher, student = (list(torch.randn(32, 3, 8) + shift) for shift in (1, -1))
    D = Discriminator(8, 8, 1e-2, CPU.device)
    D.learn(teacher, student, size=4, passes=5)
    assert D.accuracy(teacher, student) > 0.95
    assert D(torch.ones(1, 8)) > 0


def test_the_cache_files_the_teachers_outputs_under_the_students_examples(tiny, tok):
    teacher = new_reader(tiny, "opt").train()
    layouts = (new_layout(tok, "opt", 128, reads) for reads in ("evidence", "passage"))
    evidence, documents = ([layout(q) for q in MIXED] for layout in layouts)
    cache = TeacherCache(teacher, evidence, documents, device.detect("cpu", "fp32"))
    for read, filed in zip(evidence, documents):
        expected = teacher.eval()(Batch([read], CPU))[0]
        torch.testing.assert_close(cache.logits(Batch([filed], CPU)), expected)
    real, fake = cache.sample_features(teacher, 99, "0")
    assert [len(f) for f in real] == [len(f) for f in fake]
    assert sorted(len(f) for f in real) == [2, 3, 4]
