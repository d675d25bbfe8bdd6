import hashlib
from collections import Counter, defaultdict
from statistics import fmean

import pytest

from nanomrc import scores, toy

every_set = pytest.mark.parametrize("name", toy.SETS)


@pytest.mark.parametrize("name", toy.OLDER)
def test_no_passage_is_used_twice_and_each_holds_its_evidence(name):
    questions = [q for split in toy.generate(name).values() for q in split]
    assert len({q.passage for q in questions}) == len(questions)
    for q in questions:
        assert q.options[q.answer] in q.evidence and q.evidence in q.passage != q.evidence


@every_set
def test_the_same_questions_are_generated_every_time(name):
    assert toy.generate.__wrapped__(name) == toy.generate(name)


@every_set
def test_nothing_but_the_passage_gives_the_answer_away(name):
    splits = toy.generate(name)
    held_out = splits["dev"] + splits["test"]
    wins = Counter(q.options[q.answer] for q in splits["train"])
    pairs = Counter((q.question, q.options[q.answer]) for q in splits["train"])
    guesses = [
        lambda q: min(q.options, key=len),
        lambda q: max(q.options, key=wins.__getitem__),
        lambda q: max(q.options, key=lambda option: pairs[q.question, option]),
    ]
    floors = scores.floors(held_out)
    guessed = [fmean(guess(q) == q.options[q.answer] for q in held_out) for guess in guesses]
    assert max(*guessed, *floors.values()) < floors["chance"] + 0.1


@pytest.mark.parametrize("name", toy.NEWER)
def test_every_option_is_right_for_one_question_on_its_passage(name):
    asked = defaultdict(list)
    splits = toy.generate(name)
    trained = {q.passage for q in splits["train"]}
    for q in splits["dev"] + splits["test"]:
        asked[q.passage].append(q)
        assert q.evidence in q.passage != q.evidence and q.passage not in trained
    for questions in asked.values():
        assert sorted(q.options[q.answer] for q in questions) == sorted(questions[0].options)


def test_the_older_sets_hold_what_release_0_3_1_generated():
    questions = [q for name in toy.OLDER for split in toy.generate(name).values() for q in split]
    rows = [(q.id, q.passage, q.question, q.options, q.answer, q.evidence) for q in questions]
    assert hashlib.sha256(repr(rows).encode()).hexdigest().startswith("2e3e0828510d87fe")
