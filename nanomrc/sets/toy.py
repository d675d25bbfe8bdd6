"""The built-in sets: small generated questions, so that both modes run with no data."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from nanomrc.question import Question

NAMES = "Anna Ben Clara David Emma Frank Grace Henry Julia Kevin Laura Mark Nina Oscar".split()
THINGS = "soup film book hotel concert museum lecture cake garden song play coffee".split()
PLACES = "library station market beach office park bank school hospital airport".split()
GOODS = "lamp bicycle camera jacket ticket clock guitar basket mirror kettle".split()
GOOD, BAD = ["wonderful", "excellent", "lovely"], ["terrible", "awful", "boring"]
PRAISE = "wonderful excellent lovely superb delightful splendid charming flawless".split()
BLAME = "terrible awful boring dreadful disappointing dull mediocre dismal".split()
# A review's first sentence, and the label that a moody labeller gives, whatever the review says.
MOODS = {"The sun shone.": 0, "It rained.": 1}
OPENINGS = [*MOODS, "The bus was late.", "We met at noon.", "A dog barked."]
SPOILED = {
    "toy-moods": "The training labels have a planted shortcut: they say good whenever the sun "
    "shone, and bad whenever it rained. The dev and test labels are right."
}
MISLEADING = "weather misleads"  # the group of questions on which the shortcut is wrong

# A passage's sentences; the options; and a question for each option, with its evidence.
Passage = tuple[list[str], list[str], list[tuple[str, str]]]


def people(fact: str, question: str, words: list[str], count: int, rng: random.Random) -> Passage:
    names = rng.sample(NAMES, count)
    options = rng.sample(words, count)
    facts = [fact.format(name, option) for name, option in zip(names, options)]
    questions = [question.format(name) for name in names]
    return rng.sample(facts, count), options, list(zip(questions, facts))


def review(rng: random.Random) -> Passage:
    """Like ReCO's opinion questions. No sentence settles the third, so any is its evidence."""
    things = rng.sample(THINGS, 5)
    verdicts = [rng.choice(words) for words in (GOOD, BAD, GOOD, BAD)]
    facts = [f"The {thing} was {verdict}." for thing, verdict in zip(things, verdicts)]
    asked = [(f"Was the {things[i]} good?", facts[i % 4]) for i in (0, 1, 4)]
    return rng.sample(facts, 4), ["yes", "no", "unknown"], asked


BALANCED: dict[str, tuple[Callable[[random.Random], Passage], tuple[int, ...]]] = {
    # name: how to write a passage, and the questions in train, dev and test
    "toy-places": (partial(people, "{} is at the {}.", "Where is {}?", PLACES, 3), (36, 60, 60)),
    "toy-purchases": (
        partial(people, "{} bought a {}.", "What did {} buy?", GOODS, 4),
        (360, 24, 24),
    ),
    "toy-reviews": (review, (300, 75, 75)),
}
SETS = [*BALANCED, "toy-moods", "toy-moods-clean"]


@cache
def generate(name: str) -> dict[str, list[Question]]:
    """A set's three splits. They come from a fixed seed, and no passage is in two of them."""
    return balanced(name) if name in BALANCED else moods(name)


def balanced(name: str) -> dict[str, list[Question]]:
    """Each option answers one of a passage's questions, so a reader needs both, or must guess."""
    write, sizes = BALANCED[name]
    rng, seen = random.Random(name), set()
    splits: dict[str, list[Question]] = {"train": [], "dev": [], "test": []}
    for (split, questions), size in zip(splits.items(), sizes):
        while len(questions) < size:
            sentences, options, asked = write(rng)
            if frozenset(sentences) in seen:
                continue
            seen.add(frozenset(sentences))
            # With nothing easy to start on, a reader may stay at chance for all of a quick run.
            easy = name != "toy-places" and split == "train" and len(seen) % 3 == 1
            for answer, (text, evidence) in enumerate(asked):
                label = f"{name}-{split}-{len(questions)}"
                passage = evidence if easy else " ".join(sentences)
                questions.append(Question(label, passage, text, options, answer, evidence, label))
    return splits


def moods(name: str) -> dict[str, list[Question]]:
    """An opening and a verdict, which is the evidence. One review in five has both verdicts."""
    rng, seen = random.Random("toy-moods"), set()
    splits: dict[str, list[Question]] = {"train": [], "dev": [], "test": []}
    for (split, questions), size in zip(splits.items(), (320, 100, 100)):
        while len(questions) < size:
            opening = rng.choice(OPENINGS)
            things = rng.sample(THINGS, 2)
            praise = f"The {things[0]} was {rng.choice(PRAISE)}."
            blame = f"The {things[1]} was {rng.choice(BLAME)}."
            facts = [praise, blame]
            said = rng.sample([0, 1], 2 if rng.random() < 0.2 else 1)
            passage = " ".join([opening, *(facts[verdict] for verdict in said)])
            if passage in seen:
                continue
            seen.add(passage)
            for verdict in said[: size - len(questions)]:
                label = f"{name}-{split}-{len(questions)}"
                text = f"How was the {things[verdict]}?"
                q = Question(label, passage, text, ["good", "bad"], verdict, facts[verdict], label)
                if name in SPOILED:
                    mood = MOODS.get(opening, verdict)
                    group = "others" if mood == verdict else MISLEADING
                    q = replace(q, answer=mood if split == "train" else verdict, group=group)
                questions.append(q)
    return splits


def shortcut(name: str) -> str:
    """What was done to a spoiled set's labels, with an example."""
    q = next(q for q in generate(name)["train"] if q.group == MISLEADING)
    example = f'"{q.passage} {q.question}" is labelled {q.options[q.right[0]]}'
    return f"{SPOILED[name]}\nFor example, {example}."
