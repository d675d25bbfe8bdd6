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
MOST_IN_A_ROW = 16  # questions. Attention's cost grows with the square of a row's length.


@dataclass
class Sequence:
    """Token ids for the encoder. Places are noted as it is built, never searched for by id."""

    ids: ndarray
    second_segment: int  # the place at which segment 1 begins
    passage: range  # the passage's places
    branches: list[range] = field(default_factory=list)  # options that stand side by side
    shared: int = 0  # so many tokens at its start can serve other questions too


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


# ---- Ours, which read fewer tokens


class OptionsSideBySide(Layout):
    """This encodes the passage in one pass, where Wan's layout encodes it for every option:

        tokens     [CLS] passage [SEP] question  a1 a1 [SEP]  a2 [SEP]
        positions    0      1      2      3      4  5    6    4    5

    Every option starts at the same position and is hidden from the others, so none comes first.
    """

    shares_passage = False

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
        shared = start if self.shares_passage else 0
        sequence = Sequence(np.array(ids, np.int32), start, range(1, start - 1), branches, shared)
        return Example(q, [sequence], queries)


class QuestionsSideBySide(OptionsSideBySide):
    """One step further: the passage reads only itself, so one pass serves all of its questions."""

    shares_passage = True


def who_reads_whom(questions: Tensor, options: Tensor) -> Tensor:
    """The mask (…, T, T) of a row, from each token's question and option (…, T), or 0 for none.

                        passage  q1  a1  a2  q2  b1  b2
        passage reads      ■     ·   ·   ·   ·   ·   ·
        q1                 ■     ■   ■   ■   ·   ·   ·
          a1               ■     ■   ■   ·   ·   ·   ·
          a2               ■     ■   ·   ■   ·   ·   ·
        q2                 ■     ·   ·   ·   ■   ■   ■
          b1               ■     ·   ·   ·   ■   ■   ·
          b2               ■     ·   ·   ·   ■   ·   ■

    A passage that is not shared counts as part of its one question, and so reads all of it.
    """
    my_question, its_question = questions[..., :, None], questions[..., None, :]
    my_option, its_option = options[..., :, None], options[..., None, :]
    other_question = (its_question > 0) & (its_question != my_question)
    other_option = (its_option > 0) & (my_option > 0) & (its_option != my_option)
    return ~(other_question | other_option)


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


def by_passage(examples: list[Example]) -> list[list[Example]]:
    """The examples, in groups that can share a passage. In the other layouts each is alone."""
    groups: dict[object, list[Example]] = {}
    for place, example in enumerate(examples):
        sequence = example.sequences[0]
        passage = sequence.ids[: sequence.shared].tobytes()
        key = (passage, len(example.options)) if passage else place
        groups.setdefault(key, []).append(example)
    return list(groups.values())


class Row:
    """What the encoder reads at once: a sequence, or several with their shared start only once."""

    def __init__(self, sequences: list[Sequence]) -> None:
        self.ids: list[int] = []
        self.segments: list[int] = []
        self.positions: list[int] = []
        self.questions: list[int] = []  # 1, 2, … for a question's tokens, and 0 for shared ones
        self.options: list[int] = []  # 1, 2, … for a branch's tokens, and 0 for the others
        self.places: list[ndarray] = []  # for each sequence, where its tokens are in this row
        shared = sequences[0].shared
        self.add(sequences[0], range(shared), 0)
        for question, sequence in enumerate(sequences, 1):
            start = len(self.ids)
            fork = sequence.branches[0].start if sequence.branches else len(sequence.ids)
            self.add(sequence, range(shared, fork), shared, question)
            for option, branch in enumerate(sequence.branches, 1):
                self.add(sequence, branch, fork, question, option)
            self.places.append(np.array([*range(shared), *range(start, len(self.ids))]))

    def add(
        self, sequence: Sequence, part: range, position: int, question: int = 0, option: int = 0
    ) -> None:
        self.ids += sequence.ids[part.start : part.stop].tolist()
        self.segments += [int(place >= sequence.second_segment) for place in part]
        self.positions += range(position, position + len(part))
        self.questions += [question] * len(part)
        self.options += [option] * len(part)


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

        rows: list[Row] = []
        found_at = {}  # for each sequence, its row and its places there
        for group in by_passage(examples):
            for s in range(S):
                row = Row([example.sequences[s] for example in group])
                for example, places in zip(group, row.places):
                    found_at[example, s] = len(rows), places
                rows.append(row)

        # For the encoder: R rows of L tokens. They are all 0 at the padding.
        self.ids = send(pad([row.ids for row in rows], multiple, 0))  # (R, L)
        self.segments = send(pad([row.segments for row in rows], multiple, 0))
        self.positions = send(pad([row.positions for row in rows], multiple, 0))
        questions = send(pad([row.questions for row in rows], multiple))
        options = send(pad([row.options for row in rows], multiple))
        self.mask = questions >= 0  # (R, L): which tokens are not padding
        if examples[0].sequences[0].branches:
            self.mask = self.mask[:, None] & who_reads_whom(questions, options)  # (R, L, L)

        # To give each question its own states back: where its tokens are among the R·L.
        L = self.ids.shape[1]
        found = [found_at[example, s] for example in examples for s in range(S)]
        tokens = pad([row * L + places for row, places in found], multiple)
        self.tokens = send(tokens.reshape(B, S, -1))  # (B, S, T)

        # For the head, places to read, padded with -1. [CLS] stands in for an empty text.
        passages = [sequence.passage or [0] for e in examples for sequence in e.sequences]
        queries = [places or [0] for e in examples for places in e.options]
        self.passage = send(pad(passages, multiple).reshape(B, S, -1))  # (B, S, P)
        self.options = send(pad(queries, multiple).reshape(B, U, -1))  # (B, U, Q)

        # For the loss. Only a question that is just to be answered may have no label.
        self.answers = send(np.array([e.question.answer or 0 for e in examples]))  # (B,)


def count_tokens(examples: list[Example]) -> int:
    """How many tokens the encoder reads for them, if each shared passage is read once."""
    tokens = 0
    for group in by_passage(examples):
        tokens += group[0].sequences[0].shared
        for example in group:
            tokens += sum(len(sequence.ids) - sequence.shared for sequence in example.sequences)
    return tokens


def row_length(group: list[Example]) -> int:
    shared = group[0].sequences[0].shared
    return shared + sum(example.length - shared for example in group)


def micro_batches(examples: list[Example], hardware: Hardware) -> Iterator[list[Example]]:
    """The examples in groups that fit the memory, sorted by length so that little is padding."""
    limit = hardware.micro_tokens
    groups = []  # of questions that share their rows
    for sharing in by_passage(examples):
        group: list[Example] = []
        for example in sharing:
            if group and (len(group) == MOST_IN_A_ROW or row_length([*group, example]) > limit):
                yield group  # its row is full, and the next will hold the passage again
                group = []
            group.append(example)
        groups.append(group)
    groups.sort(key=lambda group: (len(group[0].options), row_length(group)))

    micro_batch: list[Example] = []
    rows = tokens = 0
    for group in groups:
        padded = (rows + len(group[0].sequences)) * row_length(group)  # with this group in
        padding = padded - tokens - count_tokens(group)
        too_much = padded > limit or padding > limit / 16
        if micro_batch and (too_much or len(group[0].options) != len(micro_batch[0].options)):
            yield micro_batch
            micro_batch = []
            rows = tokens = 0
        micro_batch += group
        rows += len(group[0].sequences)
        tokens += count_tokens(group)
    if micro_batch:
        yield micro_batch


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
            if layout.reads == "passage" or all(
                q.evidence for q in questions
            ):  # a test may lack it
                self.scored[split] = list(map(layout, questions))


def cut_into_batches(task: list[Example], size: int, rng: random.Random) -> list[list[Example]]:
    """In a random order. Questions that share a passage join the batch of the first of them."""
    groups = []
    for group in by_passage(task):
        if len(group) > size:
            rng.shuffle(group)
        groups += [group[i : i + size] for i in range(0, len(group), size)]
    batches: dict[int, list[Example]] = {}
    taken = 0
    for group in rng.sample(groups, len(groups)):
        batches.setdefault(taken // size, []).extend(group)
        taken += len(group)
    return list(batches.values())


def sample_batches(tasks: list[list[Example]], size: int, seed: str) -> Iterator[list[Example]]:
    """Endless batches, each from one task, tasks in proportion to their size (Wan, section 2.2).

    An epoch cuts every task into batches and shuffles all the batches together. That gives the
    proportions exactly, and shows each question once.
    """
    for epoch in count():
        rng = random.Random(f"{seed} {epoch}")
        batches = []
        for task in tasks:
            batches += cut_into_batches(task, size, rng)
        rng.shuffle(batches)
        yield from batches
