"""`--recipe improved` selects, and then reads. This is what selects a passage's sentences.

It is a logistic regression on a few clues, mostly the words that a sentence shares with the
question and the options. It learns from the evidence, and needs none afterwards.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import ndarray

from nanomrc.errors import InputError
from nanomrc.index import Index, grams
from nanomrc.question import Question, sentences

Tokenize = Callable[[str], list[int]]

FEWEST, RECALL = 3, 0.6  # keep so many sentences, or as many as hold this share of the evidence
CLUES, SAMPLE = 12, 5000  # so few weights need no more questions than that


@lru_cache(16)
def indexed(passage: str, tokenize: Tokenize) -> tuple[list[str], Index]:
    parts = sentences(passage)
    return parts, Index(map(tokenize, parts))


def clues(q: Question, tokenize: Tokenize) -> ndarray:
    """(sentences, CLUES). A shared word counts for more if few other sentences have it."""
    parts, index = indexed(q.passage, tokenize)

    def overlap(wanted: set[object]) -> ndarray:
        shared = sum((index.rarity(g) * index.marks(g) for g in wanted), np.zeros(len(parts)))
        return shared / (sum(map(index.rarity, wanted)) or 1)

    asked = grams(tokenize(q.question))
    options = [overlap(grams(tokenize(option)) - asked) for option in q.options]
    shared = np.column_stack([overlap(asked), np.max(options, 0)])
    relative = shared / (shared.max(0) + 1e-9)  # 1 for the sentence that shares the most
    around = np.pad(relative, ((1, 1), (0, 0)))  # "He" may go on from the sentence before
    place, length = np.arange(len(parts)), np.log1p(index.sizes)
    where = [place == 0, place / len(parts), length / 4, np.ones(len(parts))]
    return np.column_stack([shared**0.5, relative, around[:-2], around[2:], *where])


def is_evidence(q: Question, tokenize: Tokenize) -> ndarray:
    """The sentences most similar to the evidence's, which may be cut short or reworded."""
    evidence = [grams(tokenize(sentence)) for sentence in sentences(q.evidence or "")]
    parts = [grams(tokenize(sentence)) for sentence in sentences(q.passage)]
    alike = np.array([[len(a & b) / (len(a | b) or 1) for b in parts] for a in evidence])
    return ((alike == alike.max(1, keepdims=True)) & (alike > 0)).any(0)


@dataclass(frozen=True)
class Selector:
    weights: list[float]  # one for each clue
    keep: int  # sentences

    def __call__(self, q: Question, tokenize: Tokenize) -> str:
        """The likeliest sentences, the likeliest first: so the reader knows which to trust."""
        if not (parts := indexed(q.passage, tokenize)[0]):
            return q.passage
        best = np.argsort(-clues(q, tokenize) @ self.weights, kind="stable")[: self.keep]
        return "\n".join(parts[i] for i in best)

    @classmethod
    def learn(cls, questions: list[Question], tokenize: Tokenize) -> "Selector":
        """Where the clues are poor it keeps more sentences, up to the whole passage."""
        sample = questions[:: math.ceil(len(questions) / SAMPLE)]
        usable = [q for q in sample if sentences(q.passage) and sentences(q.evidence or "")]
        found = [(clues(q, tokenize), is_evidence(q, tokenize)) for q in usable]
        if not any(marked.any() for _, marked in found):
            raise InputError("--recipe improved: no passage shares a word with its evidence")
        x, y = (np.concatenate(column) for column in zip(*found))
        weights, decay = np.zeros(CLUES), 0.1 * np.eye(CLUES)
        for _ in range(20):  # Newton's method, on the cross-entropy with a little weight decay
            p = 1 / (1 + np.exp(-x @ weights))
            gradient, curvature = x.T @ (p - y) + decay @ weights, (x.T * p * (1 - p)) @ x + decay
            weights -= np.linalg.solve(curvature, gradient)
        ranks = [np.flatnonzero(marked[np.argsort(-rows @ weights)]) + 1 for rows, marked in found]
        enough = np.quantile(np.concatenate(ranks), RECALL, method="inverted_cdf")
        return cls(weights.round(6).tolist(), max(FEWEST, int(enough)))

    @classmethod
    def saved(cls, entry: Any, source: str) -> "Selector | None":
        """From its entry in a checkpoint's config."""
        match entry:
            case None:
                return None
            case {"weights": list(weights), "keep": int(keep)} if keep > 0:
                if len(weights) == CLUES and all(isinstance(w, int | float) for w in weights):
                    return cls(weights, keep)
        raise InputError(f"{source}: damaged; its selector needs {CLUES} weights, and keep above 0")
