"""Answers in a file: as JSON Lines, or as a spreadsheet."""

import csv
import io
import json
import re
import tempfile
from pathlib import Path
from string import ascii_uppercase

from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.show.scores import Answers, is_right

SHEET_HEADER = ["id", "question", "choice", "text", "right"]
EXPLAINED = ["supporting sentence", "without passage"]  # the columns of --explain
DATE_WORDS = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|[ap]\.?m?|[etz年月日时分秒]"

Explanations = list[dict[str, str]]  # for each question, the columns of --explain


def in_run(run: Path, system: str, split: str) -> Path:
    return run / "predictions" / f"{system}-{split}.jsonl"


def letter_at(place: int) -> str:
    return ascii_uppercase[place] if place < len(ascii_uppercase) else str(place + 1)


def letter(q: Question, option: int | None) -> str:
    """Options are named as the file gave them, even if they were shuffled for the model."""
    return "" if option is None else letter_at(q.place_in_file(option))


def json_lines(answers: Answers, explanations: Explanations | None = None) -> str:
    lines = []
    for i, (q, best) in enumerate(zip(answers.questions, answers.predictions)):
        row = {
            "id": q.number or q.id,
            "prediction": None if best is None else q.place_in_file(best),
            "probabilities": q.in_file_order(answers.probabilities[i]),
        }
        if explanations:
            row |= explanations[i]
        lines.append(json.dumps(row) + "\n")
    return "".join(lines)


def as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking text for a formula, a number or a date."""
    is_formula = re.match(r"(?i)\s*([-+=@#'＝＋－＠]|(true|false)\s*$)", text)
    is_value = all(re.fullmatch(DATE_WORDS, word) for word in re.findall(r"[^\W\d]+", text.lower()))
    return "'" + text if is_formula or (is_value and re.search(r"\d", text)) else text


def sheet(answers: Answers, explanations: Explanations | None = None) -> str:
    most = max(map(len, answers.probabilities))
    header = [*SHEET_HEADER, *(f"probability {letter_at(i)}" for i in range(most)), "key"]
    text = io.StringIO()
    writer = csv.DictWriter(text, header + EXPLAINED if explanations else header)
    writer.writeheader()
    for i, (q, best) in enumerate(zip(answers.questions, answers.predictions)):
        row = {"id": str(q.number or q.id), "question": q.question, "choice": letter(q, best)}
        if best is not None:
            row["text"] = q.options[best]
        if q.answer is not None:
            row["right"] = "yes" if is_right(answers.probabilities[i], q.right) else "no"
            row["key"] = letter(q, q.answer)
        if explanations:
            row |= explanations[i]
        cells = {column: as_cell(cell) for column, cell in row.items()}
        if re.fullmatch(r"[1-9]\d{0,8}", row["id"]):  # a plain number stays as it is
            cells["id"] = row["id"]
        for place, probability in enumerate(q.in_file_order(answers.probabilities[i])):
            cells[f"probability {letter_at(place)}"] = f"{probability:.6f}"
        writer.writerow(cells)
    return "\ufeff" + text.getvalue()  # without this mark, Excel does not expect UTF-8


def save(answers: Answers, path: Path, explanations: Explanations | None = None) -> None:
    write = sheet if path.suffix.lower() == ".csv" else json_lines
    content = write(answers, explanations).encode()
    if path.exists() and not path.is_file():  # such as /dev/stdout, which cannot be replaced
        path.write_bytes(content)
    else:
        files.write_bytes(path.resolve(), content)


def holds_predictions(path: Path) -> bool:
    lines = path.read_bytes().decode("utf-8-sig", "replace").splitlines()
    header = rf"{','.join(SHEET_HEADER)}(,probability \w+)+(,key(,{','.join(EXPLAINED)})?)?"
    row = r'\{"id": .*, "prediction": (\d+|null), "probabilities": \[[^]]*\](, "supporting .*)?\}'
    is_sheet = re.fullmatch(header, "".join(lines[:1]))
    return bool(is_sheet) or all(re.fullmatch(row, line) for line in lines)


def check_destination(path: Path, data: str | None) -> None:
    """Fail before the work is done if answers cannot go here, or would replace anything else."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()
    if path.is_dir() or (path.is_file() and path.stat().st_size):
        is_data = data and Path(data).exists() and path.samefile(data)
        if path.is_dir() or is_data or not holds_predictions(path):
            raise InputError(f"{path}: exists and does not hold predictions; choose another file")
