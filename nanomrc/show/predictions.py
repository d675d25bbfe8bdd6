"""Answers as eval.py gives them: on the screen, as JSON Lines, or as a spreadsheet."""

import csv
import io
import json
import re
import sys
import tempfile
from pathlib import Path
from string import ascii_uppercase

from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.sets.splits import LEFT_OUT
from nanomrc.show import scores
from nanomrc.show.scores import Answers, is_right

SHEET_HEADER = ["id", "question", "choice", "text", "right"]
DATE_WORDS = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|[ap]\.?m?|[etz年月日时分秒]"


def as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking text for a formula, a number or a date."""
    is_formula = re.match(r"(?i)\s*([-+=@#'＝＋－＠]|(true|false)\s*$)", text)
    is_value = all(re.fullmatch(DATE_WORDS, word) for word in re.findall(r"[^\W\d]+", text.lower()))
    return "'" + text if is_formula or (is_value and re.search(r"\d", text)) else text


def json_lines(answers: Answers) -> str:
    """Options are counted as the file gave them, even if they were shuffled for the model."""
    rows = (
        {"id": q.id, "prediction": q.place_in_file(best), "probabilities": q.in_file_order(row)}
        for q, best, row in zip(answers.questions, answers.predictions, answers.probabilities)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def sheet(answers: Answers) -> str:
    most = max(map(len, answers.probabilities))
    letters = [ascii_uppercase[i] if i < 26 else str(i + 1) for i in range(most)]
    rows = [[*SHEET_HEADER, *(f"probability {letter}" for letter in letters)]]
    for q, best, row in zip(answers.questions, answers.predictions, answers.probabilities):
        right = "" if q.answer is None else "yes" if is_right(row, q.right) else "no"
        texts = [str(q.id), q.question, letters[q.place_in_file(best)], q.options[best], right]
        chances = [f"{p:.6f}" for p in q.in_file_order(row)] + [""] * (most - len(row))
        rows.append([*map(as_cell, texts), *chances])
    csv.writer(text := io.StringIO()).writerows(rows)
    return "\ufeff" + text.getvalue()  # without this mark, Excel does not expect UTF-8


def save(answers: Answers, path: Path) -> None:
    text = sheet(answers) if path.suffix.lower() == ".csv" else json_lines(answers)
    if path.exists() and not path.is_file():  # such as /dev/stdout, which cannot be replaced
        path.write_bytes(text.encode())
    else:
        files.write_bytes(path.resolve(), text.encode())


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


def show(title: str, system: str, answers: Answers, new: list[Question], saved: bool) -> None:
    """Tables for the labelled questions that are `new` to the reader, or else the answers."""
    labelled, kept = [q.answer is not None for q in answers.questions], set(map(id, new))
    scored = answers.only([x and id(q) in kept for x, q in zip(labelled, answers.questions)])
    if not saved and not (all(labelled) and scored.questions):
        if not sys.stdout.isatty():
            print(json_lines(answers), end="")
        for q, row in zip(answers.questions, answers.probabilities) if sys.stdout.isatty() else ():
            print(f"\n{q.question}")
            scores.show_answer(q, row)
    if scored.questions:
        print(scores.table(title, {system: scored}))
        for group, part in scores.by_group({system: scored}).items():
            print("\n" + scores.table(f"{title}, {group}", part))
    elif alone := sum(not q.passage.strip() for q in answers.questions):
        print(scores.NO_PASSAGE.format(alone), file=sys.stderr)
    if left_out := sum(labelled) - len(scored.questions):
        print(LEFT_OUT.format(left_out))
