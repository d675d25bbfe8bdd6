"""From questions to batches: the input layouts, truncation, and sampling between tasks."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, count

import numpy as np
import torch
from torch import Tensor

from errors import InputError
from packing import Packing, send
from questions import Question
from tokenizer import Tokenizer


@dataclass(frozen=True, slots=True)
class Sequence:
    """One input to the encoder. Positions are noted as it is built, never searched for by id."""

    ids: np.ndarray
    second_segment: int  # where segment 1 begins
    marks: list[int]  # for each option in it, the token that stands for it, such as [OPT]
    passage: range
    query: range  # the question and the option; DUMA reads it against the passage
    branches: tuple[range, ...] = ()  # in one pass: the options, each of which goes on from `query`


@dataclass(frozen=True, eq=False)
class Example:
    question: Question
    sequences: list[Sequence]

    @property
    def tokens(self) -> int:
        return sum(len(sequence.ids) for sequence in self.sequences)


def longest_allowed(parts: list[list[int]], budget: int) -> int:
    """The length at which to cut the longest parts, so that all fit and the short stay whole."""
    lengths = sorted(map(len, parts))
    for i, length in enumerate(lengths):
        share = budget // (len(lengths) - i)
        if length > share:
            return share
        budget -= length
    return lengths[-1]


class Layout:
    """Turns questions into sequences of at most `max_len` tokens.

    The question and its options may take up to half of the room. The passage gets the rest,
    and loses its end if it is too long.
    """

    def __init__(self, tokenizer: Tokenizer, head: str, max_len: int) -> None:
        self.tokenizer, self.max_len = tokenizer, max_len
        layouts = {"opt": self.options_together, "one-pass": self.options_side_by_side}
        self.arrange = layouts.get(head, self.options_apart)
        self.tokenize = cache(tokenizer.encode)  # several questions share each passage

    def __call__(self, question: Question, reads: str = "passage") -> Example:
        """`reads` is "passage", or "evidence" for a teacher."""
        reference = question.evidence if reads == "evidence" else question.passage
        if reads == "evidence" and not reference:
            raise InputError(f"{question.where}: has no evidence, which the teacher reads")
        options = [self.tokenize(option) for option in question.options]
        sequences = self.arrange(
            self.tokenize(reference), self.tokenize(question.question), options
        )
        if not sequences:
            raise InputError(f"{question.where}: its options do not fit in {self.max_len} tokens")
        return Example(question, sequences)

    def options_apart(
        self, passage: list[int], question: list[int], options: list[list[int]]
    ) -> list[Sequence]:
        """Wan's layout, a sequence for each option: [CLS] passage [SEP] question option [SEP]"""
        cls, sep = self.tokenizer.cls_id, self.tokenizer.sep_id
        room = self.max_len - 3
        cut = longest_allowed([question, max(options, key=len)], room // 2)
        queries = [question[:cut] + option[:cut] for option in options]
        passage = passage[: room - max(map(len, queries))]  # every option sees the same passage
        start = len(passage) + 2
        return [
            Sequence(
                ids=np.array([cls, *passage, sep, *query, sep], np.int32),
                second_segment=start,
                marks=[0],
                passage=range(1, start - 1),
                query=range(start, start + len(query)),
            )
            for query in queries
        ]

    def options_together(
        self, passage: list[int], question: list[int], options: list[list[int]]
    ) -> list[Sequence]:
        """Yu et al.'s Figure 3: [CLS] [OPT] a1 [OPT] a2 … [SEP] question [SEP] passage [SEP]"""
        cls, sep, opt = self.tokenizer.cls_id, self.tokenizer.sep_id, self.tokenizer.opt_id
        room = self.max_len - 4 - len(options)
        if room // 2 <= len(options):  # not even a token for each
            return []
        cut = longest_allowed([question, *options], room // 2)
        ids, marks = [cls], []
        for option in options:
            marks.append(len(ids))
            ids += [opt, *option[:cut]]
        ids += [sep, *question[:cut], sep]
        start = len(ids)
        ids += [*passage[: self.max_len - start - 1], sep]
        passage_span = range(start, len(ids) - 1)
        return [Sequence(np.array(ids, np.int32), start, marks, passage_span, query=range(0))]

    def options_side_by_side(
        self, passage: list[int], question: list[int], options: list[list[int]]
    ) -> list[Sequence]:
        """Ours, to read the passage once: [CLS] passage [SEP] question a1 [SEP] a2 [SEP] …"""
        cls, sep = self.tokenizer.cls_id, self.tokenizer.sep_id
        room = self.max_len - 2 - len(options)
        if room // 2 <= len(options):
            return []
        cut = longest_allowed([question, *options], room // 2)
        passage = passage[: room - sum(len(part[:cut]) for part in [question, *options])]
        ids, branches = [cls, *passage, sep, *question[:cut]], []
        query = range(len(passage) + 2, len(ids))
        for option in options:
            branches.append(range(len(ids), len(ids) + len(option[:cut])))
            ids += [*option[:cut], sep]
        marks, span = [branch.stop for branch in branches], range(1, query.start - 1)
        return [Sequence(np.array(ids, np.int32), query.start, marks, span, query, (*branches,))]


class Batch:
    """B examples as packed tensors: N tokens in S sequences, with M options in all."""

    def __init__(self, examples: list[Example], device: torch.device) -> None:
        sequences = [sequence for example in examples for sequence in example.sequences]
        lengths = [len(sequence.ids) for sequence in sequences]
        starts = list(accumulate(lengths, initial=0))

        def packed(places: list[list[int]]) -> tuple[Tensor, Packing]:
            """Groups of positions among the N tokens, end to end, and where each group lies."""
            flat = np.array([place for group in places for place in group], np.int64)
            return send(flat, device), Packing([len(group) for group in places], device)

        marks, passages, queries = [], [], []
        for start, s in zip(starts, sequences):
            marks.append([start + i for i in s.marks])
            for branch in s.branches or [range(0)]:  # DUMA gets a passage for each option
                passages.append([start + i for i in s.passage])
                queries.append([start + i for i in [*s.query, *branch]])

        self.examples = examples
        self.sequences = Packing(lengths, device)
        self.ids = send(np.concatenate([s.ids for s in sequences]), device)  # (N,)
        self.positions = self.sequences.position  # (N,)
        second = send([s.second_segment for s in sequences], device)
        self.segments = (self.positions >= second[self.sequences.sequence]).long()  # (N,)
        self.marks, self.marked = packed(marks)  # (M,)
        self.passage, self.passages = packed(passages)
        self.query, self.queries = packed(queries)
        self.options = Packing([len(e.question.options) for e in examples], device)  # M into B
        if sequences[0].branches:
            self.hide_order(sequences, starts, device)

    def hide_order(
        self, sequences: list[Sequence], starts: list[int], device: torch.device
    ) -> None:
        """Every option starts at the same position and sees no other, so none comes first."""
        moved, owner = np.zeros((2, starts[-1]), np.int64)  # owner 0 is the passage and question
        for start, s in zip(starts, sequences):
            for number, branch in enumerate(s.branches, 1):
                tokens = slice(start + branch.start, start + branch.stop + 1)  # with its [SEP]
                moved[tokens], owner[tokens] = branch.start - s.query.stop, number
        self.positions = self.positions - send(moved, device)
        owners = self.sequences.pad(send(owner, device))  # (S, T)
        reader, read = owners[:, :, None], owners[:, None, :]
        self.sequences.unseen = (reader != read) & (reader > 0) & (read > 0)


def micro_batches(examples: list[Example], tokens: int, device: torch.device) -> Iterator[Batch]:
    """The examples in order, in batches of at most so many tokens (or of one long question)."""
    start, size = 0, 0
    for i, example in enumerate(examples):
        if i > start and size + example.tokens > tokens:
            yield Batch(examples[start:i], device)
            start, size = i, 0
        size += example.tokens
    yield Batch(examples[start:], device)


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
