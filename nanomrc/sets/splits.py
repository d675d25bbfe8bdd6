"""What a run takes from its data sets: the questions that it trains on and is scored on."""

import hashlib
import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from nanomrc.errors import InputError, warn
from nanomrc.question import Question, plainly, stories
from nanomrc.sets.sources import SPLIT_OF, SPLITS, Corpus

SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|dev|test|val|valid|validation)(ing)?(set)?(?![a-z])")
LEFT_OUT = "Left out of the score, because the reader is trained on them: {:,} questions."


class Limits(NamedTuple):
    """The settings of these names. Zero means no limit, and None that the user gave none."""

    max_train: int | None
    max_eval: int | None
    max_passage: int | None
    prefer_passage: int
    public_train: int
    public_eval: int
    other_eval: int
    no_test: bool


def joined(sets: list[Corpus]) -> list[Corpus]:
    """`--data train.csv dev.csv` is one set, and so is quiz_train.csv with quiz_dev.csv."""
    named = {}  # for each file that is named as a split: that split, and the rest of its path
    for i, path in enumerate(Path(corpus.source) for corpus in sets):
        if "all" in sets[i].splits and (match := SPLIT_IN_NAME.search(stem := path.stem.lower())):
            named[i] = SPLIT_OF.get(match[1], match[1]), path.parent / stem.replace(match[0], "")
    trains, result = [i for i in named if named[i][0] == "train"], dict(enumerate(sets))
    for i, (split, rest) in named.items() if len(sets) > 1 else ():
        if split != "train":
            owners = [j for j in trains if named[j][1] == rest] or trains
            if len(owners) != 1 or split in result[owners[0]].splits:
                cause = f"is named as a {split} split, but no one training file goes with it"
                raise InputError(f"{sets[i].source}: {cause}; give train.csv and {split}.csv, say")
            owner, questions = result[owners[0]], result.pop(i).splits["all"]
            splits = {"train" if k == "all" else k: found for k, found in owner.splits.items()}
            name = named[owners[0]][1].resolve().name.strip("_-. ")
            official = questions[0].public and splits["train"][0].public
            result[owners[0]] = Corpus(name, owner.source, splits | {split: questions}, official)
            print(f"{name} {split} is {sets[i].source}")
    return list(result.values())


def hold_out(source: str, questions: list[Question]) -> dict[str, list[Question]]:
    """About a fifth become dev. A question's side follows from a hash of how its passage begins.

    So the side does not change as the file does, and dev never rewards remembering a passage.
    """
    keys, shared = stories(questions), "Passages that begin alike stay together"
    openings = {key: re.split("[.!?。！？]", key)[0].replace(" ", "")[:32] for key in keys}
    if len(openings) == 1:
        keys, shared = [q.digest(plainly) for q in questions], "They share the only passage"
    elif max(Counter(openings.values()).values()) < max(2, len(openings) / 2):  # no preamble
        keys = [openings[key] for key in keys]
    draws = [int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) / 2**64 for key in keys]
    if len(ranked := sorted(set(draws))) < 2:
        raise InputError(f"{source}: needs two questions or more, to be split into train and dev")
    line = min(max(0.2, ranked[1]), ranked[-1])  # neither side may be empty
    train = [q for q, draw in zip(questions, draws) if draw >= line]
    dev = [q for q, draw in zip(questions, draws) if draw < line]
    print(f"{source}: split into {len(train):,} train and {len(dev):,} dev questions. {shared}.")
    return {"train": train, "dev": dev}


def sample(
    questions: list[Question], encode: Callable, limit: int, max_passage: int, prefer: int
) -> list[Question]:
    """Up to `limit` labelled questions, in the file's order. Zero switches each number off.

    Passages over `max_passage` tokens are dropped. Those over `prefer` are taken only to make up
    the number, shortest first. The draw ignores --seed, so runs are compared on the same questions.
    """
    questions = [q for q in questions if q.answer is not None]
    order = random.Random(0).sample(range(len(questions)), len(questions))
    if max_passage or (prefer and 0 < limit < len(order)):
        lengths = {text: len(encode(text)) for text in {q.passage for q in questions}}
        order = [i for i in order if not 0 < max_passage < lengths[questions[i].passage]]
        order.sort(key=lambda i: prefer and max(lengths[questions[i].passage], prefer))
    return [questions[i] for i in sorted(order[: limit or None])]


def is_crowded(questions: list[Question]) -> bool:
    """Whether one position is right far more often than chance, whatever text it holds."""
    [(_, count)], n = Counter(q.answer for q in questions).most_common(1), len(questions)
    chance = fmean(1 / len(q.options) for q in questions)
    varied = len({tuple(q.options) for q in questions}) > 1
    return varied and count / n > chance + max(0.15, n**-0.5)


def untrained(corpus: Corpus, split: str, trained: set[str]) -> list[Question]:
    """What may be scored of a split. A public set's is scored whole, as it was published."""
    return [q for q in corpus.splits[split] if corpus.official or not q.digests & trained]


def cap(corpus: Corpus, given: int | None, preset: int) -> int:
    """A preset caps only the public sets. A user's own questions are all used, unless they ask."""
    return preset * corpus.official if given is None else given


def choose(
    sets: list[Corpus], encode: Callable, limits: Limits, seed: int, trained: set[str]
) -> list[Corpus]:
    """Each set's train, then its other splits less all that is, or was before, `trained` on."""
    chosen, max_passage = list[Corpus](), limits.max_passage or 0
    for corpus in joined(sets):
        splits = dict(corpus.splits)
        for q in (q for split in ("all", "train", "dev") for q in splits.get(split, [])):
            if q.answer is None:
                raise InputError(f"{q.where}: has no answer, which training needs")
        if not splits.keys() & {"all", "train"}:
            raise InputError(f"{corpus.source}: has no train questions")
        if "all" in splits or not (chosen or "dev" in splits):
            splits |= hold_out(corpus.source, splits.pop("all", []) or splits["train"])
        most = cap(corpus, limits.max_train, limits.public_train)
        train = sample(splits["train"], encode, most, max_passage, limits.prefer_passage)
        crowded = bool(train) and is_crowded(train)  # a reader could learn that position instead
        train = [q.shuffled(seed) if q.order or crowded else q for q in train]
        print(f"{corpus.title('train')}: {len(train):,} of {len(splits['train']):,} questions")
        trained = trained.union(*(q.digests for q in train))
        is_subset = len(train) < len(splits["train"])
        chosen.append(replace(corpus, splits=splits | {"train": train}, is_subset=is_subset))
    return [with_scored(corpus, corpus is chosen[0], encode, limits, trained) for corpus in chosen]


def with_scored(
    corpus: Corpus, is_target: bool, encode: Callable, limits: Limits, trained: set[str]
) -> Corpus:
    splits, left_out, is_subset = {"train": corpus.splits["train"]}, {}, corpus.is_subset
    preset = limits.public_eval if is_target else limits.other_eval or limits.public_eval
    most = cap(corpus, limits.max_eval, preset)
    for split in filter(corpus.splits.get, ["dev"] if limits.no_test else SPLITS[1:]):
        new, size = untrained(corpus, split, trained), len(corpus.splits[split])
        splits[split] = sample(new, encode, most, limits.max_passage or 0, prefer=0)
        is_subset |= len(splits[split]) < sum(q.answer is not None for q in new)
        print(f"{corpus.title(split)}: {len(splits[split]):,} of {size:,} questions")
        if len(new) < size:
            left_out[split] = size - len(new)
            print(LEFT_OUT.format(left_out[split]))
    for split in ("train", "dev") if is_target else ("train",):
        if not splits[split]:
            cause = f"--max-passage {limits.max_passage} leaves nothing"
            if split in left_out:
                cause = "its questions were trained on, so none is left to score; add new ones"
            raise InputError(f"{corpus.title(split)}: {cause}")
    splits = {split: questions for split, questions in splits.items() if questions}
    return replace(corpus, splits=splits, left_out=left_out, is_subset=is_subset)


def check_evidence(corpus: Corpus) -> None:
    for q in (q for split in ("train", "dev") for q in corpus.splits.get(split, [])):
        if not q.evidence:
            raise InputError(f"{q.where}: has no evidence, which --mode mskdts needs")
    title, train = corpus.title("train"), corpus.splits["train"]
    if all(q.evidence == q.passage for q in train):
        warn(f"{title}: the evidence is the whole passage, so the teacher has no advantage")


def scored(sets: list[Corpus]) -> dict[str, tuple[Corpus, str]]:
    """Each scored split by its key: "dev" and "test" for the target, and then like "race/dev"."""
    found: dict[str, tuple[Corpus, str]] = {}
    for i, corpus in enumerate(sets):
        is_taken = any(other.name == corpus.name for other in sets[:i])
        corpus = replace(corpus, name=f"{corpus.name}-{i + 1}") if is_taken else corpus
        prefix = f"{corpus.name}/" if i else ""
        found |= {prefix + split: (corpus, split) for split in corpus.splits if split != "train"}
    return found
