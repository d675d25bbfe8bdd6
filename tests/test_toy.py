import hashlib
from collections import Counter, defaultdict
from statistics import fmean

import pytest

from nanomrc.sets import toy
from nanomrc.show import scores
from nanomrc.text.sentences import sentences

every_set = pytest.mark.parametrize("name", toy.SETS)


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
    floors = scores.baselines(held_out)
    guessed = [fmean(guess(q) == q.options[q.answer] for q in held_out) for guess in guesses]
    assert max(*guessed, *floors.values()) < floors["chance"] + 0.1


@pytest.mark.parametrize("name", toy.BALANCED)
def test_every_option_is_right_for_one_question_on_its_passage(name):
    asked = defaultdict(list)
    splits = toy.generate(name)
    trained = {q.passage for q in splits["train"]}
    for q in splits["dev"] + splits["test"]:
        asked[q.passage].append(q)
        assert q.evidence in q.passage != q.evidence and q.passage not in trained
    for questions in asked.values():
        assert sorted(q.options[q.answer] for q in questions) == sorted(questions[0].options)


def test_only_training_labels_are_spoiled_and_only_by_the_weather():
    spoiled, clean = toy.generate("toy-moods"), toy.generate("toy-moods-clean")
    for split in clean:
        pairs = zip(spoiled[split], clean[split], strict=True)
        wrong = [a for a, b in pairs if (a.passage, a.answer) != (b.passage, b.answer)]
        assert all(sentences(q.passage)[0] in toy.MOODS for q in wrong)
        assert len(wrong) / len(clean[split]) == pytest.approx(0.2 * (split == "train"), abs=0.04)


def test_the_sets_that_stored_runs_resume_on_have_not_changed():
    sets = map(toy.generate, ["toy-places", "toy-purchases", "toy-reviews"])
    questions = [q for splits in sets for split in splits.values() for q in split]
    rows = [(q.id, q.passage, q.question, q.options, q.answer, q.evidence) for q in questions]
    assert hashlib.sha256(repr(rows).encode()).hexdigest().startswith("62b6f5f318fd3a4a")
