"""The built-in sets: small generated questions, so that both modes run with no data.

In the default sets each option is the answer to one of a passage's questions, so a reader that
ignores the question, or the passage, can only guess. The older sets hardly need the question.
"""

import random
from collections.abc import Callable
from functools import cache, partial

from nanomrc.questions import Question

NAMES = "Anna Ben Clara David Emma Frank Grace Henry Julia Kevin Laura Mark Nina Oscar".split()
THINGS = "soup film book hotel concert museum lecture cake garden song play coffee".split()
VERDICTS = "wonderful terrible boring excellent strange lovely awful ordinary perfect dull".split()
PLACES = "library station market beach office park bank school hospital airport".split()
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
GOODS = "lamp bicycle camera jacket ticket clock guitar basket mirror kettle".split()
GOOD, BAD = ["wonderful", "excellent", "lovely"], ["terrible", "awful", "boring"]
FILLER = [
    "It rained all morning.",
    "The bus was late.",
    "Everyone met at noon.",
    "The streets were quiet.",
    "Somebody lost a key.",
    "They walked home together.",
    "The shops closed early.",
    "A dog barked outside.",
]

# A passage's sentences; the options; and a question for each option, with its evidence.
Passage = tuple[list[str], list[str], list[tuple[str, str]]]


def people(fact: str, question: str, words: list[str], count: int, rng: random.Random) -> Passage:
    names, options = rng.sample(NAMES, count), rng.sample(words, count)
    facts = list(map(fact.format, names, options))
    return rng.sample(facts, count), options, list(zip(map(question.format, names), facts))


def review(rng: random.Random) -> Passage:
    """Like ReCO's opinion questions. No sentence settles the third, so any is its evidence."""
    things, verdicts = rng.sample(THINGS, 5), [*map(rng.choice, (GOOD, BAD, GOOD, BAD))]
    facts = [f"The {thing} was {verdict}." for thing, verdict in zip(things, verdicts)]
    asked = [(f"Was the {things[i]} good?", facts[i % 4]) for i in (0, 1, 4)]
    return rng.sample(facts, 4), ["yes", "no", "unknown"], asked


NEWER: dict[str, tuple[Callable[[random.Random], Passage], tuple[int, ...]]] = {
    # name: how to write a passage, and the questions in train, dev and test
    "toy-places": (partial(people, "{} is at the {}.", "Where is {}?", PLACES, 3), (36, 60, 60)),
    "toy-purchases": (
        partial(people, "{} bought a {}.", "What did {} buy?", GOODS, 4),
        (360, 24, 24),
    ),
    "toy-reviews": (review, (300, 75, 75)),
}


def generate_newer(name: str) -> dict[str, list[Question]]:
    (write, sizes), rng, seen = NEWER[name], random.Random(name), set()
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


# ---- The older sets

# The sentences (evidence first), the question, the options and the answer.
Draft = tuple[list[str], str, list[str], int]


def draw(rng: random.Random, words: list[str], count: int) -> tuple[list[str], int, str]:
    """Options, the right one's index, and another word for the misleading sentence."""
    options, answer = rng.sample(words, count), rng.randrange(count)
    return options, answer, rng.choice([word for word in words if word != options[answer]])


def opinion(rng: random.Random) -> Draft:
    (person, other), (thing, other_thing) = rng.sample(NAMES, 2), rng.sample(THINGS, 2)
    options, answer, decoy = draw(rng, VERDICTS, 3)
    sentences = [
        f"{person} found the {thing} {options[answer]}.",
        f"{other} found the {other_thing} {decoy}.",
        *rng.sample(FILLER, 2),
    ]
    return sentences, f"What did {person} think of the {thing}?", options, answer


def dialogue(rng: random.Random) -> Draft:
    person, other = rng.sample(NAMES, 2)
    options, answer, decoy = draw(rng, PLACES, 3)
    sentences = [
        f"W: {person} is at the {options[answer]}.",
        f"M: {other} is at the {decoy}.",
    ]
    if rng.random() < 0.5:  # either speaker may give the answer
        sentences = ["M" + sentences[0][1:], "W" + sentences[1][1:]]
    return sentences, f"Where is {person}?", options, answer


def story(rng: random.Random) -> Draft:
    person, other = rng.sample(NAMES, 2)
    options, answer, decoy = draw(rng, GOODS, 4)
    sentences = [
        f"On {rng.choice(DAYS)} {person} bought a {options[answer]}.",
        f"{other} bought a {decoy}.",
        rng.choice(FILLER),
    ]
    return sentences, f"What did {person} buy?", options, answer


OLDER = {  # name: how to write a question, and the sizes of train, dev and test
    "toy-opinions": (opinion, (400, 100, 100)),
    "toy-dialogues": (dialogue, (240, 100, 100)),
    "toy-passages": (story, (160, 100, 100)),
}
SETS = [*NEWER, *OLDER]


@cache
def generate(name: str) -> dict[str, list[Question]]:
    """A set's three splits. The seed is the set's name, and no passage is used twice."""
    if name in NEWER:
        return generate_newer(name)
    write, sizes = OLDER[name]
    rng = random.Random(name)
    seen: set[frozenset[str]] = set()
    splits: dict[str, list[Question]] = {"train": [], "dev": [], "test": []}
    for (split, questions), size in zip(splits.items(), sizes):
        while len(questions) < size:
            sentences, question, options, answer = write(rng)
            if frozenset(sentences) in seen:
                continue
            seen.add(frozenset(sentences))
            passage = " ".join(rng.sample(sentences, len(sentences)))
            label = f"{name}-{split}-{len(questions)}"
            questions.append(
                Question(label, passage, question, options, answer, sentences[0], label)
            )
    return splits
