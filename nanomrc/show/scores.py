"""Accuracy, the floors that it has to clear, and the table that shows them."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress
from statistics import fmean

from nanomrc.question import Question

NO_PASSAGE = "With no passage, and so answered from the question and options alone: {:,}."


def is_right(probabilities: list[float], right: Collection[int]) -> bool:
    """A tie with a wrong option earns nothing, wherever the right one stands."""
    best = max(probabilities)
    return all(i in right for i, p in enumerate(probabilities) if not p < best)


@dataclass(frozen=True)
class Answers:
    """One system's probabilities for the options of some questions."""

    questions: list[Question]
    probabilities: list[list[float]]

    @property
    def predictions(self) -> list[int]:
        return [row.index(max(row)) for row in self.probabilities]

    @property
    def marks(self) -> list[bool]:
        pairs = zip(self.probabilities, self.questions, strict=True)
        return [is_right(row, q.right) for row, q in pairs]

    @property
    def accuracy(self) -> float:
        return fmean(self.marks)

    def only(self, wanted: list[bool]) -> "Answers":
        return Answers([*compress(self.questions, wanted)], [*compress(self.probabilities, wanted)])


def by_group(systems: dict[str, Answers]) -> dict[str, dict[str, Answers]]:
    """The same answers for each part of the set, if it has parts: RACE's middle and high."""
    groups = [question.group for question in next(iter(systems.values())).questions]
    return {
        group: {name: got.only([g == group for g in groups]) for name, got in systems.items()}
        for group in sorted(set(groups) - {""}, reverse=True)
    }


def floors(questions: list[Question]) -> dict[str, float]:
    """What can be scored on these very questions without reading the passage."""
    positions = Counter(question.answer for question in questions)
    return {
        "chance": fmean(1 / len(q.options) for q in questions),
        "commonest position": max(positions.values()) / len(questions),
        "longest option": fmean(
            q.options.index(max(q.options, key=len)) in q.right for q in questions
        ),
    }


def interval(accuracy: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval. It covers the choice of questions, not the luck of the seed."""
    z = 1.96
    centre = accuracy + z**2 / (2 * n)
    half = z * math.sqrt(accuracy * (1 - accuracy) / n + z**2 / (4 * n**2))
    scale = 1 + z**2 / n
    return max(0.0, (centre - half) / scale), min(1.0, (centre + half) / scale)


def span(accuracy: float, n: int) -> str:
    low, high = interval(accuracy, n)
    return f"{100 * low:.1f} to {100 * high:.1f}"


def table(title: str, systems: dict[str, Answers]) -> str:
    """Every system that answered the same questions, then the floors."""
    questions = next(iter(systems.values())).questions
    rows = {system: answers.accuracy for system, answers in systems.items()}
    rows |= {f"floor: {name}": accuracy for name, accuracy in floors(questions).items()}
    width = max(map(len, [title, *rows])) + 2
    lines = [f"{title:<{width}}  accuracy    95% interval       n"]
    for name, accuracy in rows.items():
        n = len(questions)
        lines.append(f"  {name:<{width}}{accuracy:8.1%}{span(accuracy, n):>16}{n:8}")
    if alone := sum(not question.passage.strip() for question in questions):
        lines.append(NO_PASSAGE.format(alone))
    return "\n".join(lines)


def show_answer(question: Question, probabilities: list[float]) -> None:
    best = [text for text, p in zip(question.options, probabilities) if p == max(probabilities)]
    print("Answer:", " or ".join(dict.fromkeys(best)))
    for option, probability in zip(question.options, probabilities):
        print(f"{'>' if option in best else ' '} {probability:6.1%}  {option}")
