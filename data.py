"""From questions to padded batches: the papers' two layouts, truncation, and task sampling."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

import numpy as np
from numpy import ndarray

from nanomrc.device import Hardware
from nanomrc.errors import InputError
from nanomrc.questions import Question
from nanomrc.selector import Selector
from tokenizer import Tokenizer


@dataclass(eq=False)
class Example:
    """A question as token ids. Positions are noted as it is built, never searched for by id."""

    question: Question
    sequences: list[ndarray]  # the encoder's inputs: one for each option, or one for them all
    second_segment: int  # the position at which segment 1 begins
    passage: range  # the passage's positions
    options: Sequence[Sequence[int]]  # for each option, the positions that stand for it
    dropped: int  # tokens cut from the question and options

    @property
    def length(self) -> int:
        return max(map(len, self.sequences))

    @property
    def tokens(self) -> int:
        return sum(map(len, self.sequences))


def shorten(parts: list[list[int]], budget: int) -> list[list[int]]:
    """Cut the longest parts to one length, so that all fit the budget and the short stay whole."""
    for i, length in enumerate(sorted(map(len, parts))):
        share = budget // (len(parts) - i)
        if length > share:
            return [part[:share] for part in parts]
        budget -= length
    return parts


class Layout:
    """Turns a question into sequences of at most `max_len` tokens.

    The question and its options may take up to half of the room. The passage gets the rest,
    and loses its end if it is too long.
    """

    def __init__(
        self, tokenizer: Tokenizer, max_len: int, selector: Selector | None = None
    ) -> None:
        self.tokenizer, self.max_len, self.selector = tokenizer, max_len, selector
        self.tokenize = cache(tokenizer.encode)  # several questions share each passage

    def __call__(self, q: Question, reads: str = "passage") -> Example:
        """`reads` is "passage", or "evidence" for a teacher."""
        if reads == "evidence" and not q.evidence:
            raise InputError(f"{q.where}: has no evidence, which the teacher reads")
        return self.arrange(q, self.tokenize(self.text(q, reads)))

    def text(self, q: Question, reads: str) -> str:
        if self.selector and reads == "passage":  # only with --recipe improved
            return self.selector(q, self.tokenize)
        return getattr(q, reads)

    def arrange(self, q: Question, passage: list[int]) -> Example:
        raise NotImplementedError

    def fitted(self, q: Question, options: list[str], special: int) -> tuple[list[list[int]], int]:
        """The ids of the question and `options`, cut to their half; and how many were dropped."""
        whole = [self.tokenize(text) for text in [q.question, *options]]
        half = (self.max_len - special) // 2  # `special` counts [CLS], [SEP] and [OPT]
        if half < len(whole):
            raise InputError(f"{q.where}: its options do not fit in {self.max_len} tokens")
        parts = shorten(whole, half)
        return parts, sum(map(len, whole)) - sum(map(len, parts))


class OptionsApart(Layout):
    """Wan's layout, a sequence for each option: [CLS] passage [SEP] question option [SEP]"""

    def arrange(self, q: Question, passage: list[int]) -> Example:
        CLS, SEP = self.tokenizer.cls_id, self.tokenizer.sep_id
        longest = max(q.options, key=lambda option: len(self.tokenize(option)))
        (question, most), dropped = self.fitted(q, [longest], special=3)
        queries = [question + self.tokenize(option)[: len(most)] for option in q.options]
        passage = passage[: self.max_len - 3 - len(question + most)]  # the same for every option
        sequences = [np.array([CLS, *passage, SEP, *query, SEP], np.int32) for query in queries]
        start = len(passage) + 2
        spans = [range(start, start + len(query)) for query in queries]
        return Example(q, sequences, start, range(1, start - 1), spans, dropped)


class OptionsTogether(Layout):
    """Yu et al.'s Figure 3: [CLS] [OPT] a1 [OPT] a2 … [SEP] question [SEP] passage [SEP]"""

    def arrange(self, q: Question, passage: list[int]) -> Example:
        CLS, SEP, OPT = self.tokenizer.cls_id, self.tokenizer.sep_id, self.tokenizer.opt_id
        (question, *options), dropped = self.fitted(q, q.options, special=4 + len(q.options))
        ids, marks = [CLS], []
        for option in options:
            marks.append([len(ids)])
            ids += [OPT, *option]
        ids += [SEP, *question, SEP]
        start = len(ids)
        ids += [*passage[: self.max_len - start - 1], SEP]
        return Example(
            q, [np.array(ids, np.int32)], start, range(start, len(ids) - 1), marks, dropped
        )


def pad(rows: Sequence[Sequence[int] | ndarray], multiple: int) -> ndarray:
    """Rows of different lengths as one array, padded with -1. The width is rounded up."""
    width = multiple * math.ceil(max(1, *map(len, rows)) / multiple)
    padded = np.full((len(rows), width), -1, np.int64)
    for i, row in enumerate(rows):
        padded[i, : len(row)] = row
    return padded


class Batch:
    """B questions with U options each. Each has S sequences: U in Wan's layout, 1 in Yu's."""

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

        # For the head, positions to read, padded with -1.
        passage = pad([example.passage for example in examples], multiple)
        options = pad([span for example in examples for span in example.options], multiple)
        self.passage = send(passage[:, None])  # (B, 1, P)
        self.options = send(options.reshape(B, -1, options.shape[1]))  # (B, U, Q)

        # For the loss. Only a question that is just to be answered may have no label.
        self.answers = send(
            np.array([example.question.answer or 0 for example in examples])
        )  # (B,)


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
