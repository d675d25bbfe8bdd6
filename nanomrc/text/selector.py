"""`--recipe improved` selects, and then reads. This is what selects a passage's sentences.

It is a logistic regression on a few features, mostly the words that a sentence shares with the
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
from nanomrc.question import Question
from nanomrc.text.index import Index, grams
from nanomrc.text.sentences import sentences

Tokenize = Callable[[str], list[int]]

FEATURES = 12
SAMPLE = 5000  # so few weights need no more questions than that
FEWEST = 3  # keep so many sentences,
RECALL = 0.6  # or as many as hold this share of the evidence


@lru_cache(16)
def indexed(passage: str, tokenize: Tokenize) -> tuple[list[str], Index]:
    parts = sentences(passage)
    return parts, Index(map(tokenize, parts))


def features(q: Question, tokenize: Tokenize) -> ndarray:
    """(sentences, FEATURES)"""
    parts, index = indexed(q.passage, tokenize)
    asked = grams(tokenize(q.question))
    with_options = [index.overlap(grams(tokenize(option)) - asked) for option in q.options]
    shared = np.column_stack([index.overlap(asked), np.max(with_options, 0)])
    relative = shared / (shared.max(0) + 1e-9)  # 1 for the sentence that shares the most
    padded = np.pad(relative, ((1, 1), (0, 0)))
    before, after = padded[:-2], padded[2:]  # "He" may go on from the sentence before
    place = np.arange(len(parts))
    length = np.log1p(index.sizes) / 4
    bias = np.ones(len(parts))
    columns = [shared**0.5, relative, before, after, place == 0, place / len(parts), length, bias]
    return np.column_stack(columns)


def is_evidence(q: Question, tokenize: Tokenize) -> ndarray:
    """The sentences most similar to the evidence's, which may be cut short or reworded."""
    parts = [grams(tokenize(sentence)) for sentence in sentences(q.passage)]
    found = np.zeros(len(parts), bool)
    for sentence in sentences(q.evidence or ""):
        quoted = grams(tokenize(sentence))
        alike = np.array([len(quoted & part) / (len(quoted | part) or 1) for part in parts])
        found |= (alike == alike.max()) & (alike > 0)
    return found


def logistic_regression(x: ndarray, y: ndarray) -> ndarray:
    """By Newton's method, on the cross-entropy with a little weight decay."""
    weights = np.zeros(FEATURES)
    decay = 0.1 * np.eye(FEATURES)
    for _ in range(20):
        p = 1 / (1 + np.exp(-x @ weights))
        gradient = x.T @ (p - y) + decay @ weights
        curvature = (x.T * p * (1 - p)) @ x + decay
        weights -= np.linalg.solve(curvature, gradient)
    return weights


@dataclass(frozen=True)
class Selector:
    weights: list[float]  # one for each feature
    keep: int  # sentences

    def __call__(self, q: Question, tokenize: Tokenize) -> str:
        """The likeliest sentences, the likeliest first: so the reader knows which to trust."""
        parts, _ = indexed(q.passage, tokenize)
        if not parts:
            return q.passage
        best = np.argsort(-features(q, tokenize) @ self.weights, kind="stable")[: self.keep]
        return "\n\n".join(parts[i] for i in best)

    @classmethod
    def learn(cls, questions: list[Question], tokenize: Tokenize) -> "Selector":
        """Where the features are poor it keeps more sentences, up to the whole passage."""
        inputs, labels = [], []  # for each question
        for q in questions[:: math.ceil(len(questions) / SAMPLE)]:
            if sentences(q.passage) and sentences(q.evidence or ""):
                inputs.append(features(q, tokenize))
                labels.append(is_evidence(q, tokenize))
        if not any(y.any() for y in labels):
            raise InputError("--recipe improved: no passage shares a word with its evidence")
        weights = logistic_regression(np.concatenate(inputs), np.concatenate(labels))

        ranks = []  # of the evidence sentences, from 1
        for x, y in zip(inputs, labels):
            best_first = np.argsort(-x @ weights)
            ranks.append(np.flatnonzero(y[best_first]) + 1)
        enough = np.quantile(np.concatenate(ranks), RECALL, method="inverted_cdf")
        return cls(weights.round(6).tolist(), max(FEWEST, int(enough)))

    @classmethod
    def saved(cls, entry: Any, source: str) -> "Selector | None":
        """From its entry in a checkpoint's config."""
        match entry:
            case None:
                return None
            case {"weights": list(weights), "keep": int(keep)} if keep > 0:
                if len(weights) == FEATURES and all(isinstance(w, int | float) for w in weights):
                    return cls(weights, keep)
        cause = f"its selector needs {FEATURES} weights, and keep above 0"
        raise InputError(f"{source}: damaged; {cause}")
