from dataclasses import replace

import pytest
import torch
import transformers
from conftest import CPU, MIXED, new_reader, reference_model

from data import Batch, Layout
from errors import InputError
from model import HEADS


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


@pytest.mark.parametrize("head", ["duma", "cls"])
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
