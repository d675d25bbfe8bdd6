import random
from collections import Counter
from dataclasses import replace
from itertools import islice

import pytest
from conftest import CPU, MIXED, random_texts

import tokenizer
from data import Batch, Layout, longest_allowed, micro_batches, sample_batches
from errors import InputError

QUESTION = MIXED[0]


def test_a_sequence_for_each_option(tok):
    batch = Batch([Layout(tok, "duma", 64)(QUESTION)], CPU)
    passage = tok.encode(QUESTION.passage)
    queries = [tok.encode(f"{QUESTION.question} {option}") for option in QUESTION.options]
    ids, segments = [], []
    for query in queries:
        ids += [tok.cls_id, *passage, tok.sep_id, *query, tok.sep_id]
        segments += [0] * (len(passage) + 2) + [1] * (len(query) + 1)
    assert batch.ids.tolist() == ids
    assert batch.segments.tolist() == segments
    assert batch.ids[batch.marks].tolist() == [tok.cls_id] * 2
    assert batch.ids[batch.passage].tolist() == passage * 2
    assert batch.ids[batch.query].tolist() == queries[0] + queries[1]


@pytest.mark.parametrize("reads", ["passage", "evidence"])
def test_one_sequence_with_every_option(tok, reads):
    batch = Batch([Layout(tok, "opt", 64)(QUESTION, reads)], CPU)
    first, second = map(tok.encode, QUESTION.options)
    prompt = [tok.cls_id, tok.opt_id, *first, tok.opt_id, *second, tok.sep_id]
    prompt += [*tok.encode(QUESTION.question), tok.sep_id]
    reference = [*tok.encode(getattr(QUESTION, reads)), tok.sep_id]
    assert batch.ids.tolist() == prompt + reference
    assert batch.segments.tolist() == [0] * len(prompt) + [1] * len(reference)
    assert batch.marks.tolist() == [1, 2 + len(first)]


def test_a_long_passage_is_cut_at_the_same_place_for_every_option(tok):
    question = replace(QUESTION, passage="the soup " * 200)
    sequences = Layout(tok, "duma", 40)(question).sequences
    assert max(len(s.ids) for s in sequences) == 40
    assert len({s.passage for s in sequences}) == 1
    for sequence, option in zip(sequences, question.options):
        assert sequence.ids[sequence.query].tolist() == tok.encode(f"What? {option}")


@pytest.mark.parametrize("head", ["duma", "opt"])
def test_a_600_word_question_leaves_room_for_options_and_passage(tok, head):
    question = replace(QUESTION, question="where " * 600, passage="the bus " * 600)
    batch = Batch([Layout(tok, head, 512)(question)], CPU)
    assert max(batch.sequences.lengths) == 512
    assert min(batch.passages.lengths) >= 250
    assert set(tok.encode("dull lovely soup")) <= set(batch.ids.tolist())


def test_only_the_longest_parts_are_cut():
    parts = [[0] * 2, [0] * 30, [0] * 9]
    assert [longest_allowed(parts, budget) for budget in (100, 20, 14, 3)] == [30, 9, 6, 1]


@pytest.mark.parametrize("head, separators", [("duma", 4), ("opt", 3)])
def test_a_typed_sep_does_not_move_the_boundaries(tok, head, separators):
    question = replace(QUESTION, passage="a [SEP] b", options=["[OPT] [MASK]", "[SEP]"])
    batch = Batch([Layout(tok, head, 128)(question)], CPU)
    assert batch.ids.tolist().count(tok.sep_id) == separators
    assert batch.passages.lengths[0] == len(tok.encode(question.passage))
    assert len(batch.marks) == 2


def test_options_that_cannot_fit_are_an_error(tok):
    with pytest.raises(InputError, match="line 3: its options do not fit"):
        Layout(tok, "opt", 16)(replace(QUESTION, options=["a"] * 9, where="line 3"))


def test_micro_batches_keep_the_order_and_the_budget(tok):
    examples = [Layout(tok, "duma", 128)(question) for question in MIXED * 3]
    batches = list(micro_batches(examples, 200, CPU))
    assert [example for batch in batches for example in batch.examples] == examples
    assert all(len(batch.ids) <= 200 or len(batch.examples) == 1 for batch in batches)
    assert 1 < len(batches) < len(examples)


def test_batches_come_from_one_task_in_proportion_to_its_size():
    tasks = [[("small", i) for i in range(400)], [("large", i) for i in range(3600)]]
    batches = list(islice(sample_batches(tasks, 4, "0"), 2000))
    assert all(len({name for name, _ in batch}) == 1 for batch in batches)
    first, second = batches[:1000], batches[1000:]
    assert sorted(item for batch in first for item in batch) == sorted(tasks[0] + tasks[1])
    assert first != second
    for half in (first[:500], first[500:]):  # mixed through the epoch, not one task after the other
        assert Counter(batch[0][0] for batch in half)["small"] == pytest.approx(50, abs=15)


def random_questions(count):
    rng, texts = random.Random(0), random_texts(200)

    def text(most):
        return " ".join(rng.choices(texts, k=rng.randrange(most)))

    for _ in range(count):
        options = [text(3) for _ in range(rng.randint(2, 5))]
        yield replace(QUESTION, passage=text(8), question=text(4), options=options)


@pytest.mark.parametrize("head", ["duma", "opt", "one-pass"])
@pytest.mark.parametrize("model", ["tiny", "tiny_bert"])
def test_any_question_fits_and_is_cut_only_at_the_ends(request, model, head):
    tok, rng = tokenizer.load(request.getfixturevalue(model)), random.Random(0)
    mark = {"duma": tok.cls_id, "opt": tok.opt_id, "one-pass": tok.sep_id}[head]
    for question in random_questions(300):
        max_len, passage = rng.randint(24, 200), tok.encode(question.passage)
        sequences = Layout(tok, head, max_len)(question).sequences
        longest = max(len(s.ids) for s in sequences)
        assert longest <= max_len
        assert sum(len(s.marks) for s in sequences) == len(question.options)
        [kept] = {len(s.passage) for s in sequences}
        assert kept == len(passage) or (longest == max_len and kept >= max_len // 2 - 5)
        for s in sequences:
            assert s.ids[list(s.passage)].tolist() == passage[:kept]
            assert (s.ids[0], s.ids[s.second_segment - 1], s.ids[-1]) == (
                tok.cls_id,
                *[tok.sep_id] * 2,
            )
            assert set(s.ids[s.marks]) == {mark}


@pytest.mark.parametrize("seed", range(20))
def test_any_batching_shows_each_question_once_an_epoch(tok, seed):
    rng = random.Random(seed)
    layout = Layout(tok, rng.choice(["duma", "opt"]), 64)
    examples = [layout(question) for question in random_questions(rng.randint(2, 30))]
    cut, size, budget = rng.randrange(1, len(examples)), rng.randint(1, 9), rng.randint(1, 500)
    batches, seen = sample_batches([examples[:cut], examples[cut:]], size, str(seed)), []
    while len(seen) < len(examples):
        for batch in micro_batches(next(batches), budget, CPU):
            assert len(batch.ids) <= budget or len(batch.examples) == 1
            sequences = [s for example in batch.examples for s in example.sequences]
            assert batch.ids[batch.passage].tolist() == [
                s.ids[i] for s in sequences for i in s.passage
            ]
            seen += batch.examples
    assert Counter(seen) == Counter(examples)
