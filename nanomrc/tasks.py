"""What a run takes from its data sets: the questions that it trains on and is scored on."""

import math
import random
from dataclasses import dataclass, replace

from data import Example, Layout
from nanomrc import checks
from nanomrc.cli import SPLITS, Settings
from nanomrc.datasets import Corpus, load
from nanomrc.errors import InputError
from nanomrc.questions import Question, folded
from nanomrc.selector import Selector


@dataclass(frozen=True)
class Tasks:
    """A run's examples, as one reader sees them. The first set is the target."""

    reads: str  # "passage" or "evidence"
    train: list[list[Example]]  # a list for each set
    scored: dict[str, list[Example]]  # "dev" and "test" of the target; "race/dev" and so on
    cuts: dict[str, dict[str, int]]  # for each split, what did not fit
    selector: Selector | None = None  # what shortened the passages, if anything did

    @property
    def all_train(self) -> list[Example]:
        return [example for task in self.train for example in task]

    def steps(self, s: Settings) -> int:
        """In one phase of training."""
        in_epoch = sum(math.ceil(len(task) / s.batch_size) for task in self.train)
        return s.steps or math.ceil((s.epochs or 1) * in_epoch)


def hold_out(corpus: Corpus, source: str) -> Corpus:
    """Part a single file into train and dev. Dev gets a fifth of the passages, whatever --seed is.

    Questions on one passage stay together, or dev would reward remembering it.
    """
    questions = corpus.splits["all"]
    keys, shared = [folded(q.passage or q.question) for q in questions], "no passage in both"
    if len(set(keys)) == 1:
        keys = [q.digest for q in questions]
        shared = "one passage for both, since there is no other. That flatters dev"
    if len(kinds := sorted(set(keys))) < 2:
        raise InputError(f"{source}: needs two questions or more, to be split into train and dev")
    held = set(random.Random(0).sample(kinds, max(1, round(len(kinds) / 5))))
    train = [q for q, key in zip(questions, keys) if key not in held]
    dev = [q for q, key in zip(questions, keys) if key in held]
    sizes = f"{len(train):,} train and {len(dev):,} dev questions"
    print(f"{source}: one file, so it is split into {sizes}, with {shared}")
    return replace(corpus, splits={"train": train, "dev": dev})


def load_for_training(s: Settings) -> list[Corpus]:
    """Read every set and check that it can be trained on, before any model is loaded."""
    sets: list[Corpus] = []
    for source in s.data:
        wanted = ("train", "dev") if s.no_test else SPLITS
        corpus = load(source, wanted, s)
        for question in (q for k in ("all", "train", "dev") for q in corpus.splits.get(k, [])):
            if question.answer is None:
                raise InputError(f"{question.where}: has no answer, which training needs")
            if s.mode == "mskdts" and not question.evidence:
                raise InputError(f"{question.where}: has no evidence, which --mode mskdts needs")
        if "all" in corpus.splits:
            corpus = hold_out(corpus, source)
        for split in ("train",) if sets else ("train", "dev"):
            if split not in corpus.splits:
                raise InputError(f"{source}: has no {split} questions")
        # Options that the reader had to shuffle follow --seed. Dev and test keep one order.
        train = [q.shuffled(s.seed) if q.order else q for q in corpus.splits["train"]]
        corpus = replace(corpus, splits=corpus.splits | {"train": train})
        for split, questions in corpus.splits.items():
            checks.crowded_answers(corpus.title(split), questions)
        if s.mode == "mskdts":
            checks.evidence(corpus.title("train"), train)
        if any(other.name == corpus.name for other in sets):
            corpus = replace(corpus, name=f"{corpus.name}-{len(sets) + 1}")
        sets.append(corpus)
    trained = {q.digest for corpus in sets for q in corpus.splits["train"]}
    for corpus in sets:
        for split in corpus.splits.keys() - {"train"}:
            checks.seen(corpus.title(split), corpus.splits[split], trained)
    return sets


def subset(
    questions: list[Question], layout: Layout, limit: int, max_passage: int, prefer: int
) -> list[Question]:
    """Up to `limit` questions, in the file's order. Zero switches each of the three numbers off.

    Passages over `max_passage` tokens are dropped. Those over `prefer` are taken only to make up
    the number, shortest first. The draw ignores --seed, so runs are compared on the same questions.
    """

    def length(i: int) -> int:
        return len(layout.tokenize(questions[i].passage))

    order = random.Random(0).sample(range(len(questions)), len(questions))
    if max_passage:
        order = [i for i in order if length(i) <= max_passage]
    if prefer:
        order.sort(key=lambda i: max(length(i), prefer))
    return [questions[i] for i in sorted(order[: limit or None])]


def select(sets: list[Corpus], layout: Layout, s: Settings) -> list[Corpus]:
    return [select_from(corpus, layout, s, target=corpus is sets[0]) for corpus in sets]


def select_from(corpus: Corpus, layout: Layout, s: Settings, target: bool) -> Corpus:
    """The part of a set that the flags ask for."""
    splits = {}
    for split, questions in corpus.splits.items():
        labelled = [question for question in questions if question.answer is not None]
        limit = s.max_train if split == "train" else s.max_eval
        kept = subset(labelled, layout, limit, s.max_passage or 0, s.prefer_passage)
        note = f"{corpus.title(split)}: {len(kept):,} of {len(questions):,} questions"
        if kept:
            splits[split] = kept
            longest = max(len(layout.tokenize(question.passage)) for question in kept)
            note += f", passages of up to {longest} tokens"
        elif split == "train" or (split == "dev" and target):
            raise InputError(f"{corpus.title(split)}: --max-passage {s.max_passage} leaves nothing")
        if len(labelled) < len(questions):
            note += f"; {len(questions) - len(labelled):,} have no answer"
        print(note)
    return replace(corpus, splits=splits, is_subset=splits != corpus.splits)


def split_key(sets: list[Corpus], corpus: Corpus, split: str) -> str:
    return split if corpus is sets[0] else f"{corpus.name}/{split}"


def lay_out(sets: list[Corpus], layout: Layout, reads: str) -> Tasks:
    train, scored, cuts = [], {}, {}
    for corpus in sets:
        for split, questions in corpus.splits.items():
            if reads == "evidence" and not all(question.evidence for question in questions):
                continue  # a test split without evidence: only the students can be scored on it
            examples = [layout(question, reads) for question in questions]
            key, title = split_key(sets, corpus, split), corpus.title(split)
            cuts[key] = checks.cuts(title, examples, layout, reads)
            if split != "train":
                scored[key] = examples
                continue
            train.append(examples)
            if reads == "passage":
                checks.unknown_tokens(title, examples, layout)
    return Tasks(reads, train, scored, cuts, layout.selector if reads == "passage" else None)
