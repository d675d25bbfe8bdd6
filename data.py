"""From questions to padded batches: the layouts, and sampling between tasks."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, count

import numpy as np
from numpy import ndarray
from torch import Tensor

from nanomrc.device import Hardware
from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.text.exercises import without_exercises
from nanomrc.text.references import options_in_words
from nanomrc.text.selector import Selector
from nanomrc.text.spelling import Spelling
from nanomrc.text.window import Search
from tokenizer import Tokenizer

Ids = list[int]
NARROWEST_WINDOW = 224  # tokens: a paragraph or two


@dataclass
class Sequence:
    """Token ids for the encoder. Places are noted as it is built, never searched for by id."""

    ids: ndarray
    second_segment: int  # the place at which segment 1 begins
    passage: range  # the passage's places
    branches: list[range] = field(default_factory=list)  # options that stand side by side

    def segments(self) -> ndarray:
        return np.arange(len(self.ids)) >= self.second_segment

    def positions(self) -> ndarray:
        """0, 1, 2, …, except that every branch begins where the first does."""
        positions = np.arange(len(self.ids))
        for branch in self.branches:
            positions[branch] = self.branches[0].start + np.arange(len(branch))
        return positions

    def branch_numbers(self) -> ndarray:
        """1, 2, … for the tokens of each branch, and 0 for the others."""
        numbers = np.zeros(len(self.ids), int)
        for number, branch in enumerate(self.branches, 1):
            numbers[branch] = number
        return numbers


@dataclass(eq=False)
class Example:
    """A question as token ids."""

    question: Question
    sequences: list[Sequence]  # one for each option, or one for them all
    options: list[list[int]]  # for each option, the places that stand for it
    window: range | None = None  # if the passage was too long, which of its tokens are here

    @property
    def length(self) -> int:
        return max(len(sequence.ids) for sequence in self.sequences)

    @property
    def tokens(self) -> int:
        return sum(len(sequence.ids) for sequence in self.sequences)

    @property
    def passage_ids(self) -> ndarray:
        first = self.sequences[0]
        return first.ids[first.passage]


@dataclass
class Layout:
    """Turns a question into sequences of at most `max_len` tokens. A subclass arranges them."""

    tokenizer: Tokenizer
    max_len: int
    reads: str = "passage"  # or "evidence", for a teacher
    selector: Selector | None = None  # only with --recipe improved
    window: int = NARROWEST_WINDOW  # how many tokens of a long document the reader gets

    def __post_init__(self) -> None:
        self.spelling = Spelling(self.tokenizer.encode, self.tokenizer.unk_id)
        self.tokenize = self.spelling.tokenize  # `encode`, with ' for a ’ that the model lacks
        self.search = lru_cache(16)(lambda text: Search(self.tokenize(text)))

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        raise NotImplementedError

    def __call__(self, q: Question) -> Example:
        text = self.text(q)
        passage = self.tokenize(text)
        question, options, room = self.asked(q, text)
        if len(passage) <= room:
            return self.arrange(q, passage, question, options)

        excess = len(passage) - room
        width = min(room, max(self.window, room - excess))  # if it nearly fits, read nearly all
        window = self.search(text).best_window([question, *options], width)
        example = self.arrange(q, passage[window.start : window.stop], question, options)
        return replace(example, window=window)

    def asked(self, q: Question, text: str) -> tuple[Ids, list[Ids], int]:
        """The question and its options, which are never cut, and the room left for `text`."""
        self.spelling.check(q, text)
        question = self.tokenize(q.question)
        options = [self.tokenize(option) for option in options_in_words(q)]
        room = self.max_len - self.arrange(q, [], question, options).length
        if room < min(1, len(text)):
            cause = f"the question and its options do not fit in {self.max_len} tokens"
            raise InputError(f"{q.where}: {cause} with room for a passage; shorten them")
        return question, options, room

    def widen_window(self, train: list[Question]) -> None:
        """A reader gets as much of a long document as it trains on. So training fills the room."""
        for q in train:
            if self.window < self.max_len:
                self.window = max(self.window, len(self.tokenize(q.passage)))
        self.window = min(self.window, self.max_len)

    def text(self, q: Question) -> str:
        """What this reader reads: the passage, sentences selected from it, or the evidence."""
        if self.reads == "evidence":
            if not q.evidence:
                raise InputError(f"{q.where}: has no evidence, which the teacher reads")
            return q.evidence
        is_chapter = q.document is not None or len(self.tokenize(q.passage)) > self.max_len
        if is_chapter and not q.public:
            q = replace(q, passage=without_exercises(q))
        return self.selector(q, self.tokenize) if self.selector else q.passage


# ---- The two papers' layouts


class OptionsApart(Layout):
    """Wan's layout, a sequence for each option: [CLS] passage [SEP] question option [SEP]"""

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        CLS, SEP = self.tokenizer.cls_id, self.tokenizer.sep_id
        start = len(passage) + 2  # of the question
        sequences, queries = [], []
        for option in options:
            ids = [CLS, *passage, SEP, *question, *option, SEP]
            sequences.append(Sequence(np.array(ids, np.int32), start, range(1, start - 1)))
            queries.append(list(range(start, len(ids) - 1)))
        return Example(q, sequences, queries)


class OptionsTogether(Layout):
    """Yu et al.'s Figure 3: [CLS] [OPT] a1 [OPT] a2 … [SEP] question [SEP] passage [SEP]"""

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        CLS, SEP, OPT = self.tokenizer.cls_id, self.tokenizer.sep_id, self.tokenizer.opt_id
        ids, opt_places = [CLS], []
        for option in options:
            opt_places.append([len(ids)])
            ids += [OPT, *option]
        ids += [SEP, *question, SEP]
        start = len(ids)  # of the passage
        ids += [*passage, SEP]
        sequence = Sequence(np.array(ids, np.int32), start, range(start, len(ids) - 1))
        return Example(q, [sequence], opt_places)


# ---- Ours, which reads fewer tokens


class OptionsSideBySide(Layout):
    """This encodes the passage in one pass, where Wan's layout encodes it for every option:

        tokens     [CLS] passage [SEP] question  a1 a1 [SEP]  a2 [SEP]
        positions    0      1      2      3      4  5    6    4    5

    Every option starts at the same position and is hidden from the others, so none comes first.
    """

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        CLS, SEP = self.tokenizer.cls_id, self.tokenizer.sep_id
        ids = [CLS, *passage, SEP, *question]
        start = len(passage) + 2  # of the question
        question_places = range(start, len(ids))
        branches, queries = [], []
        for option in options:
            branch = range(len(ids), len(ids) + len(option) + 1)
            ids += [*option, SEP]
            branches.append(branch)
            queries.append([*question_places, *branch[:-1]])
        sequence = Sequence(np.array(ids, np.int32), start, range(1, start - 1), branches)
        return Example(q, [sequence], queries)


def who_reads_whom(branches: Tensor) -> Tensor:
    """The mask (…, T, T), from each token's branch number (…, T). With the options a1 and a2:

                        passage  question  a1  a2
        passage reads      ■        ■      ■   ■
        question reads     ■        ■      ■   ■
        a1 reads           ■        ■      ■   ·
        a2 reads           ■        ■      ·   ■

    So the only thing that a token cannot read is a rival option.
    """
    mine, its = branches[..., :, None], branches[..., None, :]
    is_rival = (mine > 0) & (its > 0) & (mine != its)
    return ~is_rival


# ---- For readers that `transformers` trained


class NoSegments(OptionsApart):
    """Wan's layout, with every token in segment 0."""

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        example = super().arrange(q, passage, question, options)
        for sequence in example.sequences:
            sequence.second_segment = len(sequence.ids)
        return example


class OneText(Layout):
    """[CLS] passage question option [SEP]. If the question has a blank, the option fills it."""

    def arrange(self, q: Question, passage: Ids, question: Ids, options: list[Ids]) -> Example:
        CLS, SEP = self.tokenizer.cls_id, self.tokenizer.sep_id
        before, after = map(self.tokenize, q.around_blank())
        start = len(passage) + 1  # of the question
        sequences, queries = [], []
        for option in options:
            ids = [CLS, *passage, *before, *option, *after, SEP]
            sequences.append(Sequence(np.array(ids, np.int32), len(ids), range(1, start)))
            queries.append(list(range(start, len(ids) - 1)))
        return Example(q, sequences, queries)


# ---- Batches


def pad(rows: list, multiple: int, filler: int = -1) -> ndarray:
    """Rows of different lengths as one array, whose width is rounded up to a multiple."""
    width = multiple * math.ceil(max(map(len, rows)) / multiple)
    padded = np.full((len(rows), width), filler, np.int64)
    for i, row in enumerate(rows):
        padded[i, : len(row)] = row
    return padded


class Batch:
    """B questions with U options each. Each has S sequences: U in Wan's layout, otherwise 1."""

    def __init__(self, examples: list[Example], hardware: Hardware) -> None:
        self.examples = examples
        self.hardware = hardware
        send, multiple = hardware.send, hardware.length_multiple
        B, S, U = len(examples), len(examples[0].sequences), len(examples[0].options)
        sequences = [sequence for example in examples for sequence in example.sequences]

        # For the encoder, which takes the B·S sequences as one batch. All are 0 at the padding.
        self.ids = send(pad([s.ids for s in sequences], multiple, 0))  # (B·S, T)
        self.segments = send(pad([s.segments() for s in sequences], multiple, 0))
        self.positions = send(pad([s.positions() for s in sequences], multiple, 0))
        branches = send(pad([s.branch_numbers() for s in sequences], multiple))
        self.mask = branches >= 0  # (B·S, T): which tokens are not padding
        if sequences[0].branches:
            self.mask = self.mask[:, None] & who_reads_whom(branches)  # (B·S, T, T)

        # For the head, places to read, padded with -1. [CLS] stands in for an empty text.
        passages = [sequence.passage or [0] for sequence in sequences]
        queries = [places or [0] for e in examples for places in e.options]
        self.passage = send(pad(passages, multiple).reshape(B, S, -1))  # (B, S, P)
        self.options = send(pad(queries, multiple).reshape(B, U, -1))  # (B, U, Q)

        # For the loss. Only a question that is just to be answered may have no label.
        self.answers = send(np.array([e.question.answer or 0 for e in examples]))  # (B,)


def count_tokens(examples: list[Example]) -> int:
    return sum(example.tokens for example in examples)


def fit_together(group: list[Example], limit: int) -> bool:
    """Whether they make one tensor of at most `limit` tokens, of which little is padding."""
    if len(group[0].options) != len(group[-1].options):
        return False
    padded = len(group) * len(group[0].sequences) * group[-1].length  # the last is the longest
    padding = padded - count_tokens(group)
    return padded <= limit and padding <= limit / 16


def micro_batches(examples: list[Example], hardware: Hardware) -> Iterator[list[Example]]:
    """The examples in groups that fit the memory, sorted by length so that little is padding."""
    group: list[Example] = []
    for example in sorted(examples, key=lambda e: (len(e.options), e.length)):
        if group and not fit_together([*group, example], hardware.micro_tokens):
            yield group
            group = []
        group.append(example)
    if group:
        yield group


# ---- Sampling between tasks


class Tasks:
    """A run's questions, laid out for one reader. The first set is the target."""

    def __init__(
        self, layout: Layout, train: list[list[Question]], scored: dict[str, list[Question]]
    ) -> None:
        self.layout = layout
        self.train = [list(map(layout, questions)) for questions in train]  # a list for each set
        self.all_train = list(chain.from_iterable(self.train))
        self.scored = {}  # "dev" and "test" of the target; "race/dev" and so on
        for split, questions in scored.items():
            has_evidence = all(q.evidence for q in questions)  # a test split may lack it
            if layout.reads == "passage" or has_evidence:
                self.scored[split] = list(map(layout, questions))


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
