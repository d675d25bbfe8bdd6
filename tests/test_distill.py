from copy import deepcopy
from math import inf, log, tanh

import pytest
import torch
from conftest import CPU, MIXED, new_layout, new_reader

from data import Batch, Tasks
from distill import Discriminator, FrozenTeacher, afl_loss, discriminator_loss, kd_loss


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


def test_equation_2_by_hand():
    D = Discriminator(1, 1, 0, CPU.device)
    for parameter, value in zip(D.parameters(), [2.0, -1.0, 3.0, 0.5]):
        parameter.fill_(value)
    assert D(torch.tensor([[1.5]])).item() == pytest.approx(3 * tanh(2 * 1.5 - 1) + 0.5)


def test_a_turn_of_d_descends_equation_5_on_every_question_and_leaves_d_frozen():
    torch.manual_seed(0)
    teacher, student = list(torch.randn(5, 3, 8)), list(torch.randn(5, 3, 8))
    D = Discriminator(8, 4, 1e-2, CPU.device)
    expected = deepcopy(D.mlp).requires_grad_(True)
    optimizer = torch.optim.AdamW(expected.parameters(), 1e-2, weight_decay=0.01)
    for part in [slice(0, 2), slice(2, 4), slice(4, 5)] * 2:
        real, fake = (expected(torch.cat(x[part])).sigmoid() for x in (teacher, student))
        optimizer.zero_grad()
        (-real.log().mean() - (1 - fake).log().mean()).backward()
        optimizer.step()
    D.learn(teacher, student, size=2, passes=2)
    torch.testing.assert_close(D.mlp.state_dict(), expected.state_dict())
    assert not any(parameter.requires_grad for parameter in D.parameters())


def test_the_frozen_teacher_reads_the_evidence_and_the_student_the_document(tiny, tok):
    teacher, student = new_reader(tiny, "opt").train(), new_reader(tiny, "opt").train()
    student.encoder.words.weight.data *= -1
    evidence, documents = (
        Tasks(new_layout(tok, "opt", 128, reads), [MIXED[:2]], {"dev": MIXED[2:]})
        for reads in ("evidence", "passage")
    )
    frozen = FrozenTeacher(teacher, evidence, documents, CPU)
    of_teacher, of_student = frozen.features(student, documents.all_train)
    for i, (read, filed) in enumerate(zip(evidence.all_train, documents.all_train)):
        logits, features = teacher.eval()(Batch([read], CPU))
        torch.testing.assert_close(frozen.logits(Batch([filed], CPU)), logits)
        torch.testing.assert_close(of_teacher[i], features[0])
        torch.testing.assert_close(of_student[i], student.eval()(Batch([filed], CPU))[1][0])
        assert not of_student[i].requires_grad
    assert set(frozen.sample(99, "0")) == set(documents.all_train)
    assert frozen.held_out == documents.scored["dev"]
