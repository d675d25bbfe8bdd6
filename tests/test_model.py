from dataclasses import replace

import pytest
import torch
import transformers
from conftest import ALIKE, CPU, MIXED, new_layout, new_reader, reference_model

import albert
import model
from data import Batch
from model import HEADS, read
from nanomrc.device import Hardware
from nanomrc.errors import InputError


def logits_of(reader, tok, questions):
    layout = new_layout(tok, reader.head, 128)
    return reader(Batch([layout(question) for question in questions], CPU))[0]


@pytest.mark.parametrize("head", HEADS)
def test_an_answer_does_not_depend_on_its_batch(tiny, tok, head):
    reader = new_reader(tiny, head)
    for question, row in zip(ALIKE, logits_of(reader, tok, ALIKE)):
        torch.testing.assert_close(row, logits_of(reader, tok, [question])[0])
    examples = [new_layout(tok, head, 128)(question) for question in MIXED + ALIKE]
    for example, (row, _) in zip(examples, read(reader, examples, CPU), strict=True):
        torch.testing.assert_close(row, logits_of(reader, tok, [example.question])[0])


@pytest.mark.parametrize("head", ["duma", "cls", "one-pass"])
def test_an_answer_does_not_depend_on_the_options_order(tiny, tok, head):
    reader, question = new_reader(tiny, head), replace(MIXED[1], passage="the bus " * 99)
    backwards = replace(question, options=question.options[::-1])
    forward, backward = logits_of(reader, tok, [question, backwards])
    torch.testing.assert_close(forward, backward.flip(0))
    assert len(set(forward.tolist())) == 3


@pytest.mark.parametrize("head", HEADS)
def test_empty_text_gives_finite_logits_and_gradients(tiny, tok, head):
    reader = new_reader(tiny, head)
    logits = logits_of(reader, tok, [replace(MIXED[0], passage="", question="", options=["", "a"])])
    logits.log_softmax(1)[0, 0].backward()
    assert logits.isfinite().all()
    assert all(p.grad.isfinite().all() for p in reader.parameters() if p.grad is not None)


def test_the_cls_head_is_the_one_in_transformers(tmp_path, tok):
    theirs = reference_model(transformers.AlbertForMultipleChoice)
    theirs.save_pretrained(tmp_path)
    reader = new_reader(tmp_path, "cls")
    reader.classifier = theirs.classifier
    batch = Batch([new_layout(tok, "cls", 128)(MIXED[1])], CPU)
    expected = theirs(batch.ids[None], batch.mask[None], batch.segments[None])
    torch.testing.assert_close(reader(batch)[0], expected.logits)


def test_only_the_cls_head_needs_a_pooler(tmp_path, tok):
    reference_model(transformers.AlbertForMaskedLM).save_pretrained(tmp_path)
    assert logits_of(new_reader(tmp_path, "duma"), tok, MIXED[:1]).isfinite().all()
    with pytest.raises(InputError, match="pooler"):
        new_reader(tmp_path, "cls")


def test_in_one_pass_an_option_sees_the_passage_and_question_but_no_other_option(tok):
    question = replace(MIXED[0], passage="a", question="a", options=["a a", "a"])
    batch = Batch([new_layout(tok, "one-pass", 64)(question)], CPU)
    cls, sep, [a] = tok.cls_id, tok.sep_id, tok.encode("a")
    assert batch.ids[0].tolist() == [cls, a, sep, a, a, a, sep, a, sep]
    [positions], [mask] = batch.positions, batch.mask
    assert positions.tolist() == [0, 1, 2, 3, 4, 5, 6, 4, 5]
    assert batch.segments[0].tolist() == [0] * 3 + [1] * 6
    unseen = [row.nonzero().flatten().tolist() for row in ~mask]
    assert unseen == [[]] * 4 + [[7, 8]] * 3 + [[4, 5, 6]] * 2
    assert (batch.passage.tolist(), batch.options.tolist()) == ([[[1]]], [[[3, 4, 5], [3, 7, -1]]])


def logits_and_gradients(reader, tok):
    torch.manual_seed(0)
    logits = logits_of(reader.train(), tok, ALIKE)
    trained = [p for p in reader.parameters() if p.requires_grad]  # DDP needs each to be used
    return logits, torch.autograd.grad(logits.log_softmax(1)[:, 0].sum(), trained)


@pytest.mark.parametrize("head", HEADS)
def test_the_gpus_rounded_lengths_give_the_same_reader(tiny, tok, head, monkeypatch):
    expected = logits_and_gradients(new_reader(tiny, head), tok)
    monkeypatch.setattr(Hardware, "length_multiple", 48)
    torch.testing.assert_close(logits_and_gradients(new_reader(tiny, head), tok), expected)


@pytest.mark.parametrize("head", HEADS)
def test_the_written_attention_equals_the_fused(tiny, tok, head, monkeypatch):
    expected = logits_and_gradients(new_reader(tiny, head), tok)
    monkeypatch.setattr(albert, "FUSED_ATTENTION", {"cpu"})
    torch.testing.assert_close(logits_and_gradients(new_reader(tiny, head), tok), expected)


@pytest.mark.parametrize("head", HEADS)
def test_activation_checkpointing_computes_again_and_changes_nothing(tiny, tok, head):
    reader, calls = model.new_reader(tiny, head, dropout=0.2), []
    expected = logits_and_gradients(reader, tok)
    reader.encoder.recompute = True
    reader.encoder.layers[0].register_forward_pre_hook(lambda *_: calls.append(1))
    torch.testing.assert_close(logits_and_gradients(reader, tok), expected)
    assert len(calls) == 2 * reader.encoder.config.num_hidden_layers


@pytest.mark.parametrize("head", HEADS)
def test_every_head_goes_through_the_encoders_forward_and_attend(tiny, tok, head, monkeypatch):
    reader, calls, attend = new_reader(tiny, head), [], albert.attend
    reader.encoder.register_forward_hook(lambda _, inputs, states: calls.append(states.dim()))
    before = logits_of(reader, tok, ALIKE)
    monkeypatch.setattr(albert, "attend", lambda q, *rest: attend(8 * q, *rest))
    assert not torch.allclose(logits_of(reader, tok, ALIKE), before, atol=1e-4)
    assert calls == [3, 3]


@pytest.mark.parametrize("head", HEADS)
def test_only_plain_four_dimensional_inputs_reach_the_fused_kernel(tiny, tok, head, monkeypatch):
    shapes, fused = [], torch.nn.functional.scaled_dot_product_attention

    def spy(q, k, v, mask, *rest, **options):
        shapes.append({(x.dim(), *x.shape[:2]) for x in (q, k, v)} | {(mask.dim(), *q.shape[:2])})
        return fused(q, k, v, mask, *rest, **options)

    monkeypatch.setattr(albert, "FUSED_ATTENTION", {"cpu"})
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    read(new_reader(tiny, head), [new_layout(tok, head, 128)(q) for q in MIXED + ALIKE], CPU)
    assert shapes and all(len(found) == 1 and min(found)[0] == 4 for found in shapes)


@pytest.mark.parametrize("head", HEADS)
def test_an_empty_passage_is_no_tie(tiny, tok, head):
    assert len(set(logits_of(new_reader(tiny, head), tok, MIXED[2:])[0].tolist())) == 4


def test_equation_1_scores_each_opt_state(tiny, tok):
    reader = new_reader(tiny, "opt")
    batch = Batch([new_layout(tok, "opt", 128)(MIXED[1])], CPU)
    states = reader.encoder(batch.ids, batch.segments, batch.mask)[batch.ids == tok.opt_id]
    logits, features = reader(batch)
    torch.testing.assert_close(features[0], states)
    torch.testing.assert_close(
        logits[0], states @ reader.classifier.weight[0] + reader.classifier.bias
    )


def test_duma_gets_the_passage_and_then_the_query_with_no_special_token(tiny, tok):
    reader, q = new_reader(tiny, "duma"), MIXED[0]
    passage, query = tok.encode(q.passage), tok.encode(f"{q.question} {q.options[1]}")
    ids = torch.tensor([[tok.cls_id, *passage, tok.sep_id, *query, tok.sep_id]])
    segments = (torch.arange(ids.shape[1]) > len(passage) + 1).long()[None]
    x = reader.encoder(ids, segments, torch.ones_like(ids))[None]
    first, second = x[:, :, 1 : len(passage) + 1], x[:, :, len(passage) + 2 : -1]
    expected = reader.duma(first, first[..., 0] < 99, second, second[..., 0] < 99)
    _, features = reader(Batch([new_layout(tok, "duma", 128)(q)], CPU))
    torch.testing.assert_close(features[0, 1], expected[0, 0])


def test_dropout_comes_before_the_classifier_in_training_alone(tiny, tok):
    reader = model.new_reader(tiny, "opt")
    examples = [new_layout(tok, "opt", 128)(MIXED[1])]
    first, second = (reader.train()(Batch(examples, CPU)) for _ in range(2))
    assert torch.equal(first[1], second[1]) and not torch.equal(first[0], second[0])
    [(logits, _)] = read(reader, examples, CPU)
    assert torch.equal(logits, read(reader.train(), examples, CPU)[0][0])
    assert not logits.requires_grad
