"""From questions to padded batches: the layouts, fitting a long passage, and task sampling."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
from numpy import ndarray

from nanomrc.device import Hardware
from nanomrc.errors import InputError
from nanomrc.index import Index, grams
from nanomrc.question import Question
from nanomrc.selector import Selector
from nanomrc.spelling import Spelling
from tokenizer import Tokenizer

Ids = list[int]
BLOCK = 16  # a long passage is searched in blocks of so many tokens
FOCUS = 224  # and of a very long one so many are read: a paragraph or two


@dataclass(eq=False)
class Example:
    """A question as token ids. Positions are noted as it is built, never searched for by id."""

    question: Question
    sequences: list[ndarray]  # the encoder's inputs: one for each option, or one for them all
    second_segment: int  # the position at which segment 1 begins
    passage: range  # the passage's positions
    options: Sequence[Sequence[int]]  # for each option, the positions that stand for it
    positions: Sequence[int] = ()  # in the one-pass layout, each token's position embedding,
    branches: Sequence[int] = ()  # and 1, 2, … if it is in an option, or else 0
    stretch: range | None = None  # if the passage was too long, which of its tokens these are

    @property
    def length(self) -> int:
        return max(map(len, self.sequences))

    @property
    def tokens(self) -> int:
        return sum(map(len, self.sequences))


def best_stretch(index: Index, asked: list[Ids], length: int, width: int) -> range:
    """The `width` neighbouring tokens, of a passage's `length`, that share most with `asked`.

    A shared word counts for more if it is rare in the passage, and if it is near the middle of
    the stretch, so that it comes with its context. The square root makes repeats count for less.
    """
    hump = np.sin(np.linspace(0, np.pi, max(1, width // BLOCK) + 2)[1:-1])
    score = np.zeros(len(index.sizes))  # for the stretch around each block
    for gram in set().union(*map(grams, asked)):
        score += index.rarity(gram) * np.convolve(index.marks(gram), hump, "same") ** 0.5
    middle = int(score.argmax()) * BLOCK + BLOCK // 2
    start = max(0, min(middle - width // 2, length - width))
    return range(start, start + width)


@dataclass
class Layout:
    """Turns a question into sequences of at most `max_len` tokens.

    The question and its options are never cut. The passage gets the room that is left, and if
    it needs more, the reader gets the stretch of it that bears most on the question.
    """

    tokenizer: Tokenizer
    max_len: int
    reads: str = "passage"  # or "evidence", for a teacher
    selector: Selector | None = None  # only with --recipe improved

    def __post_init__(self) -> None:
        self.spelling = Spelling(self.tokenizer.encode, self.tokenizer.unk_id)
        self.tokenize = self.spelling.tokenize  # `encode`, with ' for a ’ that the model lacks
        self.index = lru_cache(16)(self.index_blocks)  # a whole quiz may share one document

    def __call__(self, q: Question) -> Example:
        self.spelling.check(q, text := self.text(q))
        passage, question, *options = map(self.tokenize, [text, q.question, *q.options])
        room = self.max_len - self.arrange(q, [], question, options).length
        if len(passage) <= room:
            return self.arrange(q, passage, question, options)
        if room < 1:
            cause = f"the question and its options do not fit in {self.max_len} tokens"
            raise InputError(f"{q.where}: {cause} with room for a passage; shorten them")
        # If it nearly fits, read nearly all. In a long document, more text would only distract.
        width = min(room, max(FOCUS, 2 * room - len(passage)))
        stretch = best_stretch(self.index(text), [question, *options], len(passage), width)
        example = self.arrange(q, passage[stretch.start : stretch.stop], question, options)
        example.stretch = stretch
        return example

    def text(self, q: Question) -> str:
        if self.reads == "passage":
            return self.selector(q, self.tokenize) if self.selector else q.passage
        if not q.evidence:
            raise InputError(f"{q.where}: has no evidence, which the teacher reads")
        return q.evidence

    def index_blocks(self, text: str) -> Index:
        ids = self.tokenize(text)
        return Index(ids[i : i + BLOCK] for i in range(0, len(ids), BLOCK))

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        raise NotImplementedError


class OptionsApart(Layout):
    """Wan's layout, a sequence for each option: [CLS] passage [SEP] question option [SEP]"""

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        CLS, SEP = self.tokenizer.cls_id, self.tokenizer.sep_id
        queries = [question + option for option in options]
        sequences = [np.array([CLS, *passage, SEP, *query, SEP], np.int32) for query in queries]
        start = len(passage) + 2
        spans = [range(start, start + len(query)) for query in queries]
        return Example(q, sequences, start, range(1, start - 1), spans)


class OptionsTogether(Layout):
    """Yu et al.'s Figure 3: [CLS] [OPT] a1 [OPT] a2 … [SEP] question [SEP] passage [SEP]"""

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        CLS, SEP, OPT = self.tokenizer.cls_id, self.tokenizer.sep_id, self.tokenizer.opt_id
        ids, marks = [CLS], []
        for option in options:
            marks.append([len(ids)])
            ids += [OPT, *option]
        ids += [SEP, *question, SEP]
        start = len(ids)
        ids += [*passage, SEP]
        return Example(q, [np.array(ids, np.int32)], start, range(start, len(ids) - 1), marks)


class OptionsSideBySide(Layout):
    """Ours, which encodes the passage in one pass, where Wan's encodes it for every option:

        tokens     [CLS] passage [SEP] question  a1 a1 [SEP]  a2 [SEP]
        positions    0      1      2      3      4  5    6    4    5

    Every option starts at the same position and is hidden from the others, so none comes first.
    """

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        CLS, SEP = self.tokenizer.cls_id, self.tokenizer.sep_id
        ids = [CLS, *passage, SEP, *question]
        start, fork = len(passage) + 2, len(ids)
        positions, branches, queries = list(range(fork)), [0] * fork, []
        for number, option in enumerate(options, 1):
            queries.append([*range(start, fork), *range(len(ids), len(ids) + len(option))])
            ids += [*option, SEP]
            positions += range(fork, fork + len(option) + 1)
            branches += [number] * (len(option) + 1)
        sequences = [np.array(ids, np.int32)]
        return Example(q, sequences, start, range(1, start - 1), queries, positions, branches)


class Tasks:
    """A run's questions, laid out for one reader. The first set is the target."""

    def __init__(
        self, layout: Layout, train: list[list[Question]], scored: dict[str, list[Question]]
    ) -> None:
        self.layout = layout
        self.train = [[*map(layout, questions)] for questions in train]  # a list for each set
        self.all_train = [example for task in self.train for example in task]
        self.scored = {  # "dev" and "test" of the target; "race/dev" and so on
            split: [*map(layout, questions)]
            for split, questions in scored.items()
            if layout.reads == "passage" or all(q.evidence for q in questions)  # a test may lack it
        }


def pad(rows: Sequence[Sequence[int] | ndarray], multiple: int) -> ndarray:
    """Rows of different lengths as one array, padded with -1. The width is rounded up."""
    width = multiple * math.ceil(max(map(len, rows)) / multiple)
    padded = np.full((len(rows), width), -1, np.int64)
    for i, row in enumerate(rows):
        padded[i, : len(row)] = row
    return padded


class Batch:
    """B questions with U options each. Each has S sequences: U in Wan's layout, otherwise 1."""

    def __init__(self, examples: list[Example], hardware: Hardware) -> None:
        self.examples, self.hardware = examples, hardware
        B, multiple = len(examples), hardware.length_multiple
        send = hardware.send  # from an array to a tensor on the device
        ids = pad([ids for example in examples for ids in example.sequences], multiple)
        ids = ids.reshape(B, -1, ids.shape[1])  # (B, S, T)
        real, places = ids >= 0, np.arange(ids.shape[2])
        second = np.array([example.second_segment for example in examples])[:, None, None]

        # For the encoder, (B, S, T) each. They are all 0 at the padding.
        self.ids, self.mask = send(ids * real), send(real)
        self.segments = send((places >= second) & real).long()
        self.positions = send(places * real)
        if examples[0].branches:  # the one-pass layout. Its mask is (B, 1, T, T): who reads whom
            self.positions = send(pad([e.positions for e in examples], multiple).clip(0)[:, None])
            branches = send(pad([e.branches for e in examples], multiple)[:, None])
            reading, read = branches[..., :, None], branches[..., None, :]
            hidden = (reading > 0) & (read > 0) & (reading != read)
            self.mask = self.mask[..., None, :] & ~hidden

        # For the head, positions to read, padded with -1. [CLS] stands in for an empty text.
        passage = pad([e.passage or [0] for e in examples], multiple)
        options = pad([span or [0] for e in examples for span in e.options], multiple)
        self.passage = send(passage[:, None])  # (B, 1, P)
        self.options = send(options.reshape(B, -1, options.shape[1]))  # (B, U, Q)

        # For the loss. Only a question that is just to be answered may have no label.
        self.answers = send(np.array([e.question.answer or 0 for e in examples]))  # (B,)


def micro_batches(examples: list[Example], hardware: Hardware) -> Iterator[list[Example]]:
    """The examples in groups that fit the memory, sorted by length so that little is padding."""
    group: list[Example] = []
    tokens = 0
    for example in sorted(examples, key=lambda e: (len(e.options), e.length)):
        padded = (len(group) + 1) * len(example.sequences) * example.length  # with this one in
        padding = padded - tokens - example.tokens
        too_much = padded > hardware.micro_tokens or padding > hardware.micro_tokens / 16
        if group and (too_much or len(example.options) != len(group[0].options)):
            yield group
            group, tokens = [], 0
        group.append(example)
        tokens += example.tokens
    if group:
        yield group


def sample_batches(tasks: list[list[Example]], size: int, seed: str) -> Iterator[list[Example]]:
    """Endless batches, each from one task, tasks in proportion to their size (Wan, section 2.2).

    An epoch cuts every task into batches and shuffles all the batches together. That gives the
    proportions exactly, and shows each question once.
    """
    for epoch in count():
        rng = random.Random(f"{seed} {epoch}")
        batches = []
        for task in tasks:
            shuffled = rng.sample(task, len(task))
            batches += [shuffled[i : i + size] for i in range(0, len(task), size)]
        rng.shuffle(batches)
        yield from batches
