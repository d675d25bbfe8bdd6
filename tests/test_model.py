from dataclasses import replace

import pytest
import torch
import transformers
from conftest import CPU, MIXED, new_reader, reference_model

import albert
from data import Batch, Layout
from errors import InputError
from model import HEADS, Reader


def logits_of(reader, tok, questions):
    layout = Layout(tok, reader.head, 128)
    return reader(Batch([layout(question) for question in questions], CPU))[0]


@pytest.mark.parametrize("head", HEADS)
def test_an_answer_does_not_depend_on_its_batch(tiny, tok, head):
    reader = new_reader(tiny, head)
    for question, row in zip(MIXED, logits_of(reader, tok, MIXED)):
        count = len(question.options)
        torch.testing.assert_close(row[:count], logits_of(reader, tok, [question])[0])
        assert row[count:].isneginf().all()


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
    batch = Batch([Layout(tok, "cls", 128)(MIXED[1])], CPU)
    ids, segments = (batch.sequences.pad(x.long())[None] for x in (batch.ids, batch.segments))
    expected = theirs(ids, attention_mask=batch.sequences.mask[None], token_type_ids=segments)
    torch.testing.assert_close(reader(batch)[0], expected.logits)


def test_only_the_cls_head_needs_a_pooler(tmp_path, tok):
    reference_model(transformers.AlbertForMaskedLM).save_pretrained(tmp_path)
    assert logits_of(new_reader(tmp_path, "duma"), tok, MIXED[:1]).isfinite().all()
    with pytest.raises(InputError, match="pooler"):
        new_reader(tmp_path, "cls")


def test_in_one_pass_an_option_sees_the_passage_and_question_but_no_other_option(tok):
    question = replace(MIXED[0], passage="a", question="a", options=["a a", "a"])
    batch = Batch([Layout(tok, "one-pass", 64)(question)], CPU)
    cls, sep, [a] = tok.cls_id, tok.sep_id, tok.encode("a")
    assert batch.ids.tolist() == [cls, a, sep, a, a, a, sep, a, sep]
    assert batch.positions.tolist() == [0, 1, 2, 3, 4, 5, 6, 4, 5]
    assert batch.segments.tolist() == [0] * 3 + [1] * 6
    unseen = [row.nonzero().flatten().tolist() for row in batch.sequences.unseen[0]]
    assert unseen == [[]] * 4 + [[7, 8]] * 3 + [[4, 5, 6]] * 2
    assert (batch.passage.tolist(), batch.query.tolist()) == ([1, 1], [3, 4, 5, 3, 7])


def logits_and_gradients(reader, tok):
    torch.manual_seed(0)
    logits = logits_of(reader.train(), tok, MIXED)
    trained = [p for p in reader.parameters() if p.requires_grad]  # DDP needs each to be used
    return logits, torch.autograd.grad(logits.log_softmax(1)[:, 0].sum(), trained)


@pytest.mark.parametrize("head", HEADS)
def test_the_gpus_attention_gives_the_same_reader(tiny, tok, head, monkeypatch):
    expected = logits_and_gradients(new_reader(tiny, head), tok)
    monkeypatch.setattr(albert, "attend_in_turn", albert.attend_at_once)
    torch.testing.assert_close(logits_and_gradients(new_reader(tiny, head), tok), expected)


@pytest.mark.parametrize("head", HEADS)
def test_the_written_attention_equals_the_fused(tiny, tok, head, monkeypatch):
    expected = logits_and_gradients(new_reader(tiny, head), tok)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", albert.attend)
    torch.testing.assert_close(logits_and_gradients(new_reader(tiny, head), tok), expected)


@pytest.mark.parametrize("head", HEADS)
def test_activation_checkpointing_computes_again_and_changes_nothing(tiny, tok, head):
    reader, calls = Reader(albert.Albert.from_pretrained(tiny, dropout=0.2), head), []
    expected = logits_and_gradients(reader, tok)
    reader.encoder.recompute = True
    reader.encoder.layers[0].register_forward_pre_hook(lambda *_: calls.append(1))
    torch.testing.assert_close(logits_and_gradients(reader, tok), expected)
    assert len(calls) == 2 * reader.encoder.config.num_hidden_layers


def test_the_last_layer_may_skip_the_rows_that_no_one_reads(tiny, tok):
    encoder = albert.Albert.from_pretrained(tiny)
    batch = Batch([Layout(tok, "opt", 128)(question) for question in MIXED], CPU)
    tokens = batch.ids, batch.segments, batch.positions, batch.sequences
    some = encoder.encode(*tokens, only=(batch.marks, batch.marked))
    torch.testing.assert_close(some, encoder.encode(*tokens)[batch.marks])
