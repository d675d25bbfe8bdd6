"""What a run takes from its data sets: the questions that it trains on and is scored on."""

import hashlib
import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from nanomrc.errors import BadRows, InputError
from nanomrc.question import Question, problems, stories
from nanomrc.sets.folders import SPLITS
from nanomrc.sets.sources import Corpus
from nanomrc.terminal import say, warn
from nanomrc.text.references import depends_on_order
from nanomrc.text.sentences import plainly

LEFT_OUT = "Left out of the score, because the reader is trained on them: {:,} questions."
DEV_SHARE = 0.2


class Caps(NamedTuple):
    """Zero means no cap, and None that none was given."""

    train: int | None = None  # questions
    scored: int | None = None  # questions of each other split
    passage: int | None = None  # tokens


def hold_out(
    source: str, questions: list[Question], too_common: float = 1 - DEV_SHARE
) -> dict[str, list[Question]]:
    """About a fifth become dev. A question's side follows from a hash of how its passage begins.

    So the side does not change as the file does, and dev never rewards remembering a passage.
    A passage with a `too_common` share of the questions fits neither side, so they are split.
    """
    keys = stories(questions)
    counts = Counter(keys)
    openings = {
        key: re.split("[.!?。！？]", key, maxsplit=1)[0].replace(" ", "")[:32] for key in counts
    }
    has_preamble = max(Counter(openings.values()).values()) >= max(2, len(openings) / 2)
    draws = []
    for q, key in zip(questions, keys):
        if counts[key] >= too_common * len(questions):
            key = q.digest(q.own_passage, plainly)
        elif not has_preamble:
            key = openings[key]
        draws.append(int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) / 2**64)

    ranked = sorted(set(draws))
    if len(ranked) < 2:
        raise InputError(f"{source}: needs two questions or more, to be split into train and dev")
    line = min(max(DEV_SHARE, ranked[1]), ranked[-1])  # neither side may be empty
    train = [q for q, draw in zip(questions, draws) if draw >= line]
    dev = [q for q, draw in zip(questions, draws) if draw < line]
    shared = {q.passage for q in train} & {q.passage for q in dev} - {""}
    how = "Both sides share a passage" if shared else "Passages that begin alike stay together"
    say(f"{source}: split into {len(train):,} train and {len(dev):,} dev questions. {how}.")
    return {"train": train, "dev": dev}


def is_crowded(questions: list[Question]) -> bool:
    """Whether one position is right far more often than chance, whatever text it holds."""
    if len({tuple(q.options) for q in questions}) < 2:
        return False
    commonest = max(Counter(q.answer for q in questions).values()) / len(questions)
    chance = fmean(1 / len(q.options) for q in questions)
    return commonest > chance + max(0.15, len(questions) ** -0.5)


def shuffled(train: list[Question], seed: int) -> list[Question]:
    """Where a reader could learn a position in place of reading, the options get a new order."""
    if is_crowded(train):
        return [q if depends_on_order(q) else q.shuffled(seed) for q in train]
    return [q.shuffled(seed) if q.order else q for q in train]  # ReCO's come shuffled


def untrained(corpus: Corpus, split: str, trained: set[str]) -> list[Question]:
    """What may be scored of a split. A public set's dev and test are scored as published."""
    if corpus.official and split != "train":
        return corpus.splits[split]
    return [q for q in corpus.splits[split] if q.digests.isdisjoint(trained)]


@dataclass(frozen=True)
class Chooser:
    encode: Callable[[str], list[int]]
    given: Caps  # by the user's flags
    preset: Caps  # for the public sets alone: a user's own questions are all used, unless they ask
    short: int = 0  # under a cap, train on passages of up to so many tokens, and then the shortest
    no_test: bool = False

    def caps(self, corpus: Corpus) -> Caps:
        defaults = self.preset if corpus.official else Caps()
        return Caps(*(usual if own is None else own for own, usual in zip(self.given, defaults)))

    def sample(self, questions: list[Question], most: int | None, short: int = 0) -> list[Question]:
        """Up to `most` labelled questions, in the file's order.

        The draw ignores --seed, so that runs are compared on the same questions.
        """
        questions = [q for q in questions if q.answer is not None]
        order = random.Random(0).sample(range(len(questions)), len(questions))
        shortest_first = short and most and most < len(questions) and self.given.passage is None
        if self.given.passage or shortest_first:
            lengths = {text: len(self.encode(text)) for text in {q.passage for q in questions}}
        if self.given.passage:
            order = [i for i in order if lengths[questions[i].passage] <= self.given.passage]
        if shortest_first:
            order.sort(key=lambda i: max(lengths[questions[i].passage], short))
        return [questions[i] for i in sorted(order[: most or None])]

    def with_train(self, corpus: Corpus, is_target: bool, seed: int) -> Corpus:
        splits = dict(corpus.splits)
        if "all" in splits:
            splits = hold_out(corpus.source, splits["all"])
        elif "train" not in splits:
            raise InputError(f"{corpus.source}: has no train questions")
        elif is_target and "dev" not in splits:
            splits |= hold_out(corpus.source, splits["train"])
        whole = splits["train"]
        train = self.sample(whole, self.caps(corpus).train, self.short)
        if not train:
            cause = f"--max-passage {self.given.passage} leaves nothing"
            raise InputError(f"{corpus.title('train')}: {cause}")
        say(f"{corpus.title('train')}: {len(train):,} of {len(whole):,} questions")
        splits["train"] = shuffled(train, seed)
        return replace(corpus, splits=splits, is_subset=len(train) < len(whole))

    def with_scored(self, corpus: Corpus, is_target: bool, trained: set[str]) -> Corpus:
        splits = {"train": corpus.splits["train"]}
        left_out = {}
        is_subset = corpus.is_subset
        for split in sorted(corpus.only(["dev"] if self.no_test else SPLITS[1:]).splits):
            size = len(corpus.splits[split])
            new = untrained(corpus, split, trained)
            taken = self.sample(new, self.caps(corpus).scored)
            say(f"{corpus.title(split)}: {len(taken):,} of {size:,} questions")
            if len(new) < size:
                left_out[split] = size - len(new)
                say(LEFT_OUT.format(left_out[split]))
            if len(taken) < sum(q.answer is not None for q in new):
                is_subset = True
            if taken:
                splits[split] = taken
        if is_target and "dev" not in splits:
            cause = f"--max-passage {self.given.passage} leaves nothing"
            if "dev" in left_out:
                cause = "its questions were trained on, so none is left to score; add new ones"
            raise InputError(f"{corpus.title('dev')}: {cause}")
        return replace(corpus, splits=splits, left_out=left_out, is_subset=is_subset)

    def choose(self, sets: list[Corpus], seed: int, trained_before: set[str]) -> list[Corpus]:
        """Each set's train, then its other splits less all that is, or was, trained on."""
        sets = [self.with_train(corpus, i == 0, seed) for i, corpus in enumerate(sets)]
        trained = trained_before | trained_on(sets)
        return [self.with_scored(corpus, i == 0, trained) for i, corpus in enumerate(sets)]


def trained_on(sets: list[Corpus]) -> set[str]:
    digests: set[str] = set()
    for corpus in sets:
        for q in corpus.splits["train"]:
            digests |= q.digests
    return digests


# ---- Refusing what cannot be trained on


def with_answers_checked(sets: list[Corpus]) -> list[Question]:
    """Every question. One that needs an answer and has none gets that as its problem."""
    questions = []
    for corpus in sets:
        for split, found in corpus.splits.items():
            for q in found:
                if split in ("all", "train", "dev") and q.answer is None and not q.problem:
                    q = replace(q, problem=f"{q.where}: has no answer, which training needs")
                questions.append(q)
    return questions


def has_bad_rows(sets: list[Corpus]) -> bool:
    return any(q.problem for q in with_answers_checked(sets))


def refuse_bad_rows(sets: list[Corpus], check: Callable[[Question, str], object]) -> None:
    """Name them all at once. `check` raises the error for a question that a reader cannot take."""
    bad = []
    for q in with_answers_checked(sets):
        if q.problem:
            bad.append(q)
        elif not q.public:
            try:
                check(q, q.passage)
            except InputError as error:
                bad.append(replace(q, problem=str(error)))
    if bad:
        raise BadRows(problems(bad))


def check_evidence(corpus: Corpus) -> None:
    train = corpus.splits["train"]
    lacking = [
        replace(q, problem=f"{q.where}: has no evidence, which --mode mskdts needs")
        for q in train + corpus.splits.get("dev", [])
        if not q.evidence
    ]
    if lacking:
        raise BadRows(problems(lacking))
    if all(q.evidence == q.passage for q in train):
        cause = "the evidence is the whole passage, so the teacher has no advantage"
        warn(f"{corpus.title('train')}: {cause}")


def scored(sets: list[Corpus]) -> dict[str, tuple[Corpus, str]]:
    """Each scored split by its key: "dev" and "test" for the target, and then like "race/dev"."""
    found = {}
    for i, corpus in enumerate(sets):
        if any(other.name == corpus.name for other in sets[:i]):
            corpus = replace(corpus, name=f"{corpus.name}-{i + 1}")
        prefix = f"{corpus.name}/" if i else ""
        for split in corpus.only(SPLITS[1:]).splits:
            found[prefix + split] = corpus, split
    return found
