"""The built-in sets: small generated questions, so that both modes run with no data.

The options are drawn first and the right one is picked among them at random, so neither an
option's words, its length nor its position gives it away. Often a wrong option appears in the
passage too, said of somebody else, so spotting a word is not always enough.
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


SETS = {  # name: how to write a question, and the sizes of train, dev and test
    "toy-opinions": (opinion, (400, 100, 100)),
    "toy-dialogues": (dialogue, (240, 100, 100)),
    "toy-passages": (story, (160, 100, 100)),
}


@cache
def generate(name: str) -> dict[str, list[Question]]:
    """A set's three splits. The seed is the set's name, and no passage is used twice."""
    write, sizes = SETS[name]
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
