"""Accuracy, the floors that it has to clear, and the table that shows them."""

import csv
import io
import json
import math
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase

from nanomrc import storage
from nanomrc.errors import InputError
from nanomrc.questions import Question

SHEET_HEADER = ["id", "question", "choice", "text", "right"]
NOT_TEXT = re.compile(r"(?i)\s*([-+=@]|[\d$.(][\d\s$.,/:%()e-]*([ap]m)?$|(true|false)$)")


@dataclass(frozen=True)
class Answers:
    """One system's probabilities for the options of some questions."""

    questions: list[Question]
    probabilities: list[list[float]]

    @property
    def predictions(self) -> list[int]:
        return [row.index(max(row)) for row in self.probabilities]

    @property
    def labelled(self) -> list[Question]:
        return [question for question in self.questions if question.answer is not None]

    @property
    def accuracy(self) -> float:
        pairs = zip(self.questions, self.predictions, strict=True)
        return sum(q.answer == prediction for q, prediction in pairs) / len(self.labelled)

    def only(self, group: str) -> "Answers":
        pairs = [(q, row) for q, row in zip(self.questions, self.probabilities) if q.group == group]
        return Answers([q for q, _ in pairs], [row for _, row in pairs])

    def json_lines(self) -> str:
        """Options are counted as the file gave them, even if they were shuffled for the model."""
        rows = (
            {"id": q.id, "prediction": q.place_in_file(best), "probabilities": q.in_file_order(row)}
            for q, best, row in zip(self.questions, self.predictions, self.probabilities)
        )
        return "".join(json.dumps(row) + "\n" for row in rows)

    def sheet(self) -> str:
        """CSV. An apostrophe keeps a spreadsheet from taking text for a formula, number or date."""
        most = max(map(len, self.probabilities))
        letters = [ascii_uppercase[i] if i < 26 else str(i + 1) for i in range(most)]
        rows = [[*SHEET_HEADER, *(f"probability {letter}" for letter in letters)]]
        for q, best, row in zip(self.questions, self.predictions, self.probabilities):
            right = "" if q.answer is None else "yes" if q.answer == best else "no"
            texts = [str(q.id), q.question, letters[q.place_in_file(best)], q.options[best], right]
            cells = ["'" * bool(NOT_TEXT.match(text)) + text for text in texts]
            rows.append(
                cells + [f"{p:.6f}" for p in q.in_file_order(row)] + [""] * (most - len(row))
            )
        csv.writer(text := io.StringIO()).writerows(rows)
        return "\ufeff" + text.getvalue()  # without this mark, Excel does not expect UTF-8

    def save(self, path: Path) -> None:
        text = self.sheet() if path.suffix.lower() == ".csv" else self.json_lines()
        if path.exists() and not path.is_file():  # such as /dev/stdout, which cannot be replaced
            path.write_bytes(text.encode())
        else:
            storage.write_bytes(path.resolve(), text.encode())


def by_group(systems: dict[str, Answers]) -> dict[str, dict[str, Answers]]:
    """The same answers for each part of the set, if it has parts: RACE's middle and high."""
    groups = {question.group for question in next(iter(systems.values())).labelled} - {""}
    return {
        group: {system: answers.only(group) for system, answers in systems.items()}
        for group in sorted(groups, reverse=True)
    }


def check_destination(path: Path, data: str | None) -> None:
    """Fail before the work is done if answers cannot go here, or would replace anything else."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()
    if path.is_dir() or (path.is_file() and path.stat().st_size):
        lines = path.read_bytes().decode("utf-8-sig", "replace").splitlines()
        is_sheet = re.fullmatch(",".join(SHEET_HEADER) + r"(,probability \w+)+", "".join(lines[:1]))
        row = r'\{"id": .*, "prediction": \d+, "probabilities": \[[^]]*\]\}'
        is_data = data and Path(data).exists() and path.samefile(data)
        if is_data or not (is_sheet or all(re.fullmatch(row, line) for line in lines)):
            raise InputError(f"{path}: exists and does not hold predictions; choose another file")


def floors(questions: list[Question]) -> dict[str, float]:
    """What can be scored on these very questions without reading the passage."""
    positions = Counter(question.answer for question in questions)
    return {
        "chance": fmean(1 / len(q.options) for q in questions),
        "commonest position": max(positions.values()) / len(questions),
        "longest option": fmean(
            q.options.index(max(q.options, key=len)) == q.answer for q in questions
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
    questions = next(iter(systems.values())).labelled
    rows = {system: answers.accuracy for system, answers in systems.items()}
    rows |= {f"floor: {name}": accuracy for name, accuracy in floors(questions).items()}
    width = max(map(len, [title, *rows])) + 2
    lines = [f"{title:<{width}}  accuracy    95% interval       n"]
    for name, accuracy in rows.items():
        n = len(questions)
        lines.append(f"  {name:<{width}}{accuracy:8.1%}{span(accuracy, n):>16}{n:8}")
    return "\n".join(lines)


def show(title: str, system: str, answers: Answers, saved: bool) -> None:
    """Tables for the labelled questions. If any is not, all the predictions, unless `saved`."""
    if not saved and len(answers.labelled) < len(answers.questions):
        print(answers.json_lines(), end="")
    if answers.labelled:
        print(table(title, {system: answers}))
        for group, part in by_group({system: answers}).items():
            print("\n" + table(f"{title}, {group}", part))


def show_answer(question: Question, probabilities: list[float]) -> None:
    choice = probabilities.index(max(probabilities))
    print(f"Answer: {question.options[choice]}")
    for i, (option, probability) in enumerate(zip(question.options, probabilities)):
        print(f"{'>' if i == choice else ' '} {probability:6.1%}  {option}")
