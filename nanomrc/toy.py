"""The built-in sets: small generated questions, so that both modes run with no data.

In the default sets a passage tells one fact about each of a few people, and there is a question
on each of them. Every option is right for one person, so a reader that ignores the question, or
the passage, can only guess. The three older sets can mostly be solved without the question.
"""

import random
from functools import cache

from nanomrc.questions import Question

NAMES = "Anna Ben Clara David Emma Frank Grace Henry Julia Kevin Laura Mark Nina Oscar".split()
THINGS = "soup film book hotel concert museum lecture cake garden song play coffee".split()
VERDICTS = "wonderful terrible boring excellent strange lovely awful ordinary perfect dull".split()
PLACES = "library station market beach office park bank school hospital airport".split()
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
GOODS = "lamp bicycle camera jacket ticket clock guitar basket mirror kettle".split()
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

ABOUT_PEOPLE = {  # name: a fact, its question, its words, people a passage, and passages a split
    "toy-places": ("{} is at the {}.", "Where is {}?", PLACES, 3, (12, 20, 20)),
    "toy-purchases": ("{} bought a {}.", "What did {} buy?", GOODS, 4, (72, 6, 6)),
    "toy-reviews": ("{} found it {}.", "How did {} find it?", VERDICTS, 3, (100, 25, 25)),
}


def about_people(name: str) -> dict[str, list[Question]]:
    fact, question, words, count, sizes = ABOUT_PEOPLE[name]
    rng = random.Random(name)
    splits: dict[str, list[Question]] = {"train": [], "dev": [], "test": []}
    for (split, questions), size in zip(splits.items(), sizes):
        for _ in range(size):
            people, answers = rng.sample(NAMES, count), rng.sample(words, count)
            facts, options = list(map(fact.format, people, answers)), rng.sample(answers, count)
            for person, answer, evidence in zip(people, answers, facts):
                label = f"{name}-{split}-{len(questions)}"
                asked = question.format(person), options, options.index(answer)
                questions.append(Question(label, " ".join(facts), *asked, evidence, label))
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
SETS = [*ABOUT_PEOPLE, *OLDER]


@cache
def generate(name: str) -> dict[str, list[Question]]:
    """A set's three splits. The seed is the set's name, and no passage is used twice."""
    if name in ABOUT_PEOPLE:
        return about_people(name)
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
