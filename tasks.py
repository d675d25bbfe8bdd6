"""Choose the questions that a run trains on and is scored on, and say what was left out."""

import argparse
import math
import random
from dataclasses import dataclass, replace

import checks
import corpora
from corpora import Corpus
from data import Example, Layout
from errors import InputError
from questions import Question


@dataclass(frozen=True)
class Tasks:
    """A run's examples, as one reader sees them. The first set is the target."""

    reads: str  # "passage" or "evidence"
    train: list[list[Example]]  # a list for each set
    scored: dict[str, list[Example]]  # "dev" and "test" of the target; "race/dev" and so on
    cuts: dict[str, dict[str, int]]  # for each split, what did not fit

    @property
    def all_train(self) -> list[Example]:
        return [example for task in self.train for example in task]


def phase_steps(args: argparse.Namespace, tasks: Tasks) -> int:
    per_epoch = sum(math.ceil(len(task) / args.batch_size) for task in tasks.train)
    return args.steps or math.ceil(args.epochs * per_epoch)


def refresh_interval(args: argparse.Namespace, tasks: Tasks) -> int:
    """The paper's k: the steps between two trainings of the discriminator."""
    return args.refresh_every or math.ceil(phase_steps(args, tasks) / 4)


def load(args: argparse.Namespace) -> list[Corpus]:
    """Read every set and check that it can be trained on, before any model is loaded."""
    sets: list[Corpus] = []
    for source in args.data:
        wanted = ("train", "dev") if args.no_test else corpora.SPLITS
        corpus = corpora.load(source, wanted, args.encoding)
        for question in (q for s in ("all", "train", "dev") for q in corpus.splits.get(s, [])):
            if question.answer is None:
                raise InputError(f"{question.where}: has no answer, which training needs")
            if args.mode == "mskdts" and not question.evidence:
                raise InputError(f"{question.where}: has no evidence, which --mode mskdts needs")
        if "all" in corpus.splits:
            corpus = corpora.hold_out(corpus, source)
        for split in ("train",) if sets else ("train", "dev"):
            if split not in corpus.splits:
                raise InputError(f"{source}: has no {split} questions")
        # Options that the reader had to shuffle follow --seed. Dev and test keep one order.
        train = [q.shuffled(args.seed) if q.order else q for q in corpus.splits["train"]]
        corpus = replace(corpus, splits=corpus.splits | {"train": train})
        for split, questions in corpus.splits.items():
            checks.crowded_answers(corpus.title(split), questions)
        if args.mode == "mskdts":
            checks.evidence_is_the_passage(corpus.title("train"), train)
        if any(other.name == corpus.name for other in sets):
            corpus = replace(corpus, name=f"{corpus.name}-{len(sets) + 1}")
        sets.append(corpus)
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


def select(corpus: Corpus, layout: Layout, args: argparse.Namespace, target: bool) -> Corpus:
    """The part of a set that the flags ask for."""
    splits = {}
    for split, questions in corpus.splits.items():
        labelled = [question for question in questions if question.answer is not None]
        limit = args.max_train if split == "train" else args.max_eval
        kept = subset(labelled, layout, limit, args.max_passage, args.prefer_passage)
        note = f"{corpus.title(split)}: {len(kept):,} of {len(questions):,} questions"
        if kept:
            splits[split] = kept
            longest = max(len(layout.tokenize(question.passage)) for question in kept)
            note += f", passages of up to {longest} tokens"
        elif split == "train" or (split == "dev" and target):
            raise InputError(
                f"{corpus.title(split)}: --max-passage {args.max_passage} leaves nothing"
            )
        if len(labelled) < len(questions):
            note += f"; {len(questions) - len(labelled):,} have no answer"
        print(note)
    return replace(corpus, splits=splits)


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
    return Tasks(reads, train, scored, cuts)
