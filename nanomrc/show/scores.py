"""Accuracy, the baselines that it has to clear, and the table that shows them."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from nanomrc.question import Question, draws
from nanomrc.terminal import one_line, say

NO_PASSAGE = "With no passage, and so answered from the question and options alone: {:,}."


def is_right(probabilities: list[float], right: Collection[int]) -> bool:
    """A tie with a wrong option earns nothing, wherever the right one stands."""
    if not probabilities:
        return False
    best = max(probabilities)
    return all(i in right for i, p in enumerate(probabilities) if not p < best)


@dataclass(frozen=True)
class Answers:
    """One system's probabilities for the options of some questions. One unanswered has none."""

    questions: list[Question]
    probabilities: list[list[float]]

    @property
    def predictions(self) -> list[int | None]:
        return [row.index(max(row)) if row else None for row in self.probabilities]

    @property
    def correct(self) -> list[bool]:
        pairs = zip(self.probabilities, self.questions, strict=True)
        return [is_right(row, q.right) for row, q in pairs]

    @property
    def accuracy(self) -> float:
        return fmean(self.correct)

    def only(self, wanted: list[bool]) -> "Answers":
        return Answers([*compress(self.questions, wanted)], [*compress(self.probabilities, wanted)])


def by_group(systems: dict[str, Answers]) -> dict[str, dict[str, Answers]]:
    """The same answers for each part of the set, if it has parts: RACE's middle and high."""
    groups = [question.group for question in next(iter(systems.values())).questions]
    parts = {}
    for group in sorted(set(groups) - {""}, reverse=True):
        is_in = [other == group for other in groups]
        parts[group] = {name: answers.only(is_in) for name, answers in systems.items()}
    return parts


def baseline_credits(questions: list[Question]) -> dict[str, list[float]]:
    """What each question earns under three rules that never read the passage."""
    positions = Counter(q.answer for q in questions if q.options)
    commonest = max(positions, key=lambda answer: positions[answer], default=None)
    credits: dict[str, list[float]] = {"chance": [], "commonest position": [], "longest option": []}
    for q in questions:
        longest = max(range(len(q.options)), key=lambda i: len(q.options[i]), default=None)
        credits["chance"].append(1 / len(q.options) if q.options else 0)
        credits["commonest position"].append(bool(q.options) and q.answer == commonest)
        credits["longest option"].append(longest in q.right)
    return credits


def baselines(questions: list[Question]) -> dict[str, float]:
    return {name: fmean(credits) for name, credits in baseline_credits(questions).items()}


def wilson(accuracy: float, n: float) -> tuple[float, float]:
    """A 95% interval, from n independent questions."""
    z = 1.96
    centre = accuracy + z**2 / (2 * n)
    half = z * math.sqrt(accuracy * (1 - accuracy) / n + z**2 / (4 * n**2))
    scale = 1 + z**2 / n
    return max(0.0, (centre - half) / scale), min(1.0, (centre + half) / scale)


class Score(NamedTuple):
    """An accuracy with its 95% interval, which covers the choice of passages and not the seed."""

    accuracy: float
    low: float
    high: float

    @property
    def span(self) -> str:
        return f"{100 * self.low:.1f} to {100 * self.high:.1f}"


def score(credits: Sequence[float], passages: Sequence[int]) -> Score:
    """Questions on one passage rise and fall together, so they count as fewer than they are."""
    accuracy = fmean(credits)
    residuals = np.array(credits) - accuracy
    apart = np.square(residuals).sum()
    together = np.square(np.bincount(passages, residuals)).sum()
    design_effect = together / apart if together > apart > 1e-9 else 1
    return Score(accuracy, *wilson(accuracy, len(credits) / design_effect))


def scores_of(systems: dict[str, Answers]) -> dict[str, Score]:
    """Every system that answered the same questions, and then the baselines."""
    questions = next(iter(systems.values())).questions
    credits: dict[str, Sequence[float]] = {name: got.correct for name, got in systems.items()}
    for name, earned in baseline_credits(questions).items():
        credits[f"baseline: {name}"] = earned
    passages = draws(questions)
    return {name: score(earned, passages) for name, earned in credits.items()}


def table(title: str, systems: dict[str, Answers]) -> str:
    questions = next(iter(systems.values())).questions
    rows = scores_of(systems)
    width = max(map(len, [title, *rows])) + 2
    lines = [f"{title:<{width}}  accuracy    95% interval       n"]
    for name, found in rows.items():
        lines.append(f"  {name:<{width}}{found.accuracy:8.1%}{found.span:>16}{len(questions):8}")
    alone = count_without_passage(questions)
    if alone:
        lines.append(NO_PASSAGE.format(alone))
    return "\n".join(lines)


def count_without_passage(questions: list[Question]) -> int:
    return sum(not q.passage or q.passage.isspace() for q in questions if q.options)


def show_answer(question: Question, probabilities: list[float], before: str = "") -> None:
    options = [one_line(option) for option in question.options]
    best = [text for text, p in zip(options, probabilities) if p == max(probabilities)]
    say(f"{before}Answer: {' or '.join(dict.fromkeys(best))}")
    for option, probability in zip(options, probabilities):
        say(f"{'>' if option in best else ' '} {probability:6.1%}  {option}")
