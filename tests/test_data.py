import random
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from conftest import CPU, MIXED, new_layout, random_texts

import tokenizer
from data import Batch, Example, Layout, Sequence, count_tokens, micro_batches, sample_batches
from model import HEADS
from nanomrc.errors import InputError
from nanomrc.question import Question

QUESTION = MIXED[0]


def ids_at(batch, places):
    """The ids that a head reads, for each option in turn."""
    ids = batch.ids.unflatten(0, (len(batch.examples), -1))
    return ids.take_along_dim(places.clamp(min=0), 2).masked_select(places >= 0).tolist()


def test_a_sequence_for_each_option(tok):
    batch = Batch([new_layout(tok, "duma", 64)(QUESTION)], CPU)
    passage = tok.encode(QUESTION.passage)
    queries = [tok.encode(f"{QUESTION.question} {option}") for option in QUESTION.options]
    ids, segments = [], []
    for query in queries:
        ids += [tok.cls_id, *passage, tok.sep_id, *query, tok.sep_id]
        segments += [0] * (len(passage) + 2) + [1] * (len(query) + 1)
    assert batch.ids[batch.mask].tolist() == ids
    assert batch.segments[batch.mask].tolist() == segments
    assert batch.ids[:, 0].tolist() == [tok.cls_id] * 2
    assert ids_at(batch, batch.passage) == passage * 2
    assert ids_at(batch, batch.options) == queries[0] + queries[1]


@pytest.mark.parametrize("reads", ["passage", "evidence"])
def test_one_sequence_with_every_option(tok, reads):
    batch = Batch([new_layout(tok, "opt", 64, reads)(QUESTION)], CPU)
    first, second = map(tok.encode, QUESTION.options)
    prompt = [tok.cls_id, tok.opt_id, *first, tok.opt_id, *second, tok.sep_id]
    prompt += [*tok.encode(QUESTION.question), tok.sep_id]
    reference = [*tok.encode(getattr(QUESTION, reads)), tok.sep_id]
    assert batch.ids[batch.mask].tolist() == prompt + reference
    assert batch.segments[batch.mask].tolist() == [0] * len(prompt) + [1] * len(reference)
    assert batch.options.flatten().tolist() == [1, 2 + len(first)]


def test_a_long_passage_is_read_in_the_same_window_for_every_option(tok):
    question = replace(QUESTION, passage="the soup " * 200)
    example = new_layout(tok, "duma", 40)(question)
    assert example.length == 40
    assert len({tuple(s.ids[s.passage]) for s in example.sequences}) == 1
    for sequence, query, option in zip(example.sequences, example.options, question.options):
        assert sequence.ids[query].tolist() == tok.encode(f"What? {option}")


@pytest.mark.parametrize("head", HEADS)
def test_a_long_question_is_read_whole_or_refused(tok, head):
    question = replace(QUESTION, question="a " * 400, passage="the bus " * 600, where="row 7")
    example = new_layout(tok, head, 512)(question)
    assert example.length == 512 and 50 < len(example.passage_ids) < 112
    assert example.sequences[0].ids.tolist().count(*tok.encode("a")) >= 400
    with pytest.raises(InputError, match="row 7: the question and its options do not fit"):
        new_layout(tok, head, 400)(question)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    "model, filler, fact, asked",
    [
        ("tiny", "The bus was late. ", "Ben is at the park. ", "Where is Ben?"),
        ("tiny", "the bus was late ", "ben is at the park ", "where is ben"),
        ("tiny_bert", "天下雨了", "它是红色的", "它是什么色的？"),
    ],
)
def test_a_fact_is_found_anywhere_in_a_long_passage(request, head, model, filler, fact, asked):
    tok = tokenizer.load(request.getfixturevalue(model))
    layout = new_layout(tok, head, 96)
    for before in (0, 1, 77, 299, 300):
        passage = filler * before + fact + filler * (300 - before)
        example = layout(Question(0, passage, asked, ["a", "b"]))
        read = "".join(map(chr, example.passage_ids))
        assert "".join(map(chr, tok.encode(fact))) in read


def test_a_quiz_tokenizes_and_indexes_its_document_once(tok, monkeypatch):
    document, encoded, encode = "The bus was late. " * 500, [], tok.encode
    monkeypatch.setattr(tok, "encode", lambda text: encoded.append(text) or encode(text))
    layout = new_layout(tok, "duma", 64)
    for i in range(300):
        layout(Question(i, document, f"{i}?", [f"a {i}", f"b {i}"]))
    assert encoded.count(document) == layout.search.cache_info().misses == 1


@pytest.mark.parametrize("head, separators", [("duma", 4), ("opt", 3)])
def test_a_typed_sep_does_not_move_the_boundaries(tok, head, separators):
    question = replace(QUESTION, passage="a [SEP] b", options=["[OPT] [MASK]", "[SEP]"])
    batch = Batch([new_layout(tok, head, 128)(question)], CPU)
    assert batch.ids.flatten().tolist().count(tok.sep_id) == separators
    assert batch.passage.shape[2] == len(tok.encode(question.passage))
    assert batch.options.shape[1] == 2


def test_options_that_cannot_fit_are_an_error(tok):
    with pytest.raises(InputError, match="line 3: the question and its options do not fit"):
        new_layout(tok, "opt", 16)(replace(QUESTION, options=["a"] * 9, where="line 3"))


def test_micro_batches_are_sorted_and_keep_the_budget_and_the_padding_small(tok):
    examples = [new_layout(tok, "duma", 256)(question) for question in random_questions(200)]
    groups = list(micro_batches(examples, replace(CPU, micro_tokens=800)))
    assert Counter(example for group in groups for example in group) == Counter(examples)
    for batch in (Batch(group, CPU) for group in groups if len(group) > 1):
        assert batch.ids.numel() <= 800 and (~batch.mask).sum() <= 800 / 16
        assert (lengths := [example.length for example in batch.examples]) == sorted(lengths)
    assert 1 < len(groups) < len(examples)


def test_batches_come_from_one_task_in_proportion_to_its_size(tok):
    layout = new_layout(tok, "opt", 64)
    sizes = {"small": 400, "large": 3600}
    tasks = [[layout(replace(QUESTION, id=name)) for _ in range(n)] for name, n in sizes.items()]
    batches = list(islice(sample_batches(tasks, 4, "0"), 2000))
    assert all(len({e.question.id for e in batch}) == 1 and len(batch) == 4 for batch in batches)
    first, second = batches[:1000], batches[1000:]
    assert Counter(e for batch in first for e in batch) == Counter(tasks[0] + tasks[1])
    assert first != second
    for half in (first[:500], first[500:]):  # mixed through the epoch, not one task after the other
        assert Counter(b[0].question.id for b in half)["small"] == pytest.approx(50, abs=15)


def random_questions(count):
    rng, texts = random.Random(0), random_texts(200)

    def text(most):
        return " ".join(rng.choices(texts, k=rng.randrange(most)))

    for _ in range(count):
        options = [text(3) for _ in range(rng.randint(2, 5))]
        passage, asked = (text(most).encode("ascii", "ignore").decode() for most in (8, 4))
        options = [option.encode("ascii", "ignore").decode() for option in options]
        yield replace(QUESTION, passage=passage, question=asked, options=options, public=True)


@pytest.mark.parametrize("head", ["duma", "opt", "one-pass"])
@pytest.mark.parametrize("model", ["tiny", "tiny_bert"])
def test_any_question_fits_with_its_passage_whole_or_in_one_window(request, model, head):
    tok, rng = tokenizer.load(request.getfixturevalue(model)), random.Random(0)
    for question in random_questions(300):
        max_len = new_layout(tok, head, 999)(replace(question, passage="")).length
        layout = new_layout(tok, head, max_len := max_len + rng.randint(1, 60))
        example, passage = layout(question), layout.tokenize(question.passage)
        longest, kept = example.length, example.window or range(len(passage))
        assert longest <= max_len
        assert len(example.options) == len(question.options)
        assert len(kept) == len(passage) or longest == max_len
        for sequence in example.sequences:
            ids = sequence.ids
            assert ids[sequence.passage].tolist() == [passage[i] for i in kept]
            ends = ids[0], ids[sequence.second_segment - 1], ids[-1]
            assert ends == (tok.cls_id, tok.sep_id, tok.sep_id)
        if head == "opt":
            assert set(ids[example.options].flat) == {tok.opt_id}


@pytest.mark.parametrize("seed", range(20))
def test_any_batching_shows_each_question_once_an_epoch(tok, seed):
    rng = random.Random(seed)
    layout = new_layout(tok, rng.choice(["duma", "opt", "one-pass"]), 256)
    examples = [layout(question) for question in random_questions(rng.randint(2, 30))]
    cut, size, budget = rng.randrange(1, len(examples)), rng.randint(1, 9), rng.randint(1, 500)
    batches, seen = sample_batches([examples[:cut], examples[cut:]], size, str(seed)), []
    while len(seen) < len(examples):
        for group in micro_batches(next(batches), replace(CPU, micro_tokens=budget)):
            batch = Batch(group, CPU)
            assert batch.ids.numel() <= budget or len(group) == 1
            passages = [s.ids[i] for e in group for s in e.sequences for i in s.passage or [0]]
            assert ids_at(batch, batch.passage) == passages
            seen += group
    assert Counter(seen) == Counter(examples)


def test_the_one_pass_mask_is_the_one_in_the_picture(tok):
    batch = Batch([new_layout(tok, "one-pass", 64)(Question(0, "a", "a", ["a", ""]))], CPU)
    drawn = ["".join("#" if reads else "." for reads in row) for row in batch.mask[0]]
    assert drawn == ["#######"] * 4 + ["######."] * 2 + ["####..#"]
    assert batch.positions.tolist() == [[0, 1, 2, 3, 4, 5, 4]]
    assert batch.segments.tolist() == [[0] * 3 + [1] * 4]
    assert count_tokens(batch.examples) == 7


def test_a_layout_may_put_the_passage_at_another_place_for_each_option(tok):
    class QuestionFirst(Layout):
        def arrange(self, q, passage, question, options):
            sequences, queries = [], []
            for option in options:
                ids = [tok.cls_id, *question, *option, tok.sep_id, *passage, tok.sep_id]
                start = len(ids) - len(passage) - 1
                sequences.append(Sequence(np.array(ids), start, range(start, len(ids) - 1)))
                queries.append(list(range(1, start - 1)))
            return Example(q, sequences, queries)

    batch = Batch([QuestionFirst(tok, 64)(QUESTION)], CPU)
    assert ids_at(batch, batch.passage) == tok.encode(QUESTION.passage) * 2
    assert batch.segments.sum(1).tolist() == [len(tok.encode(QUESTION.passage)) + 1] * 2


def test_the_window_is_as_wide_as_the_passages_that_were_trained_on(tok):
    def read(layout, words):
        return len(layout(replace(QUESTION, passage="a " * words)).passage_ids)

    layout = new_layout(tok, "opt", 512)
    room = 512 - layout(replace(QUESTION, passage="")).length
    assert [read(layout, n) for n in (480, room + 100, 780, 5000)] == [480, room - 100, 224, 224]
    layout.widen_window([replace(QUESTION, passage="a " * n) for n in (30, 300)])
    assert read(layout, 5000) == 300
    layout.widen_window([replace(QUESTION, passage="a " * 780)])
    assert read(layout, 780) == read(layout, 5000) == room


def test_in_one_text_the_option_fills_the_blank(tok):
    for asked, expected in [("it is __ now", "a it is red now"), ("what?", "a what? red")]:
        example = new_layout(tok, "cls-one-text", 64)(Question(0, "a", asked, ["red", "green"]))
        batch = Batch([example], CPU)
        assert example.sequences[0].ids.tolist() == [tok.cls_id, *tok.encode(expected), tok.sep_id]
        assert not batch.segments.any()
