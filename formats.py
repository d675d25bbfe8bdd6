"""One file's bytes to checked questions. The format is recognised from the content."""

import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from string import ascii_uppercase
from typing import Any

from errors import InputError


@dataclass(frozen=True)
class Question:
    id: str | int
    passage: str
    question: str
    options: list[str]
    answer: int | None = None  # an index into the options; None if unlabelled
    evidence: str | None = None  # the part of the passage that settles the answer
    where: str = ""  # the file and row, for error messages

    def __post_init__(self) -> None:
        if not isinstance(self.options, list) or len(self.options) < 2:
            raise InputError(f"{self.where}: the options must be a list of two or more")
        texts = [("the passage", self.passage), ("the question", self.question)]
        texts += [("an option", option) for option in self.options]
        texts += [("the evidence", self.evidence)] if self.evidence is not None else []
        for name, text in texts:
            if not isinstance(text, str):
                raise InputError(f"{self.where}: {name} must be text in quotes, not {text!r:.40}")
            if not text.isascii() and re.search("[\ud800-\udfff]", text):
                raise InputError(f"{self.where}: {name} holds half of a Unicode surrogate pair")
        if self.answer is not None and (
            type(self.answer) is not int or not 0 <= self.answer < len(self.options)
        ):
            raise InputError(
                f"{self.where}: the answer {self.answer!r:.40} is not an option's text, "
                f"letter or index (0 to {len(self.options) - 1})"
            )


def parse(content: bytes, file: str) -> list[Question]:
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: not UTF-8 text; save it as UTF-8") from error
    unknown = InputError(f"{file}: unknown format; expected DREAM, RACE, MultiRC or JSON Lines")
    if not text.strip():
        raise InputError(f"{file}: the file is empty")
    if not text.lstrip().startswith(("[", "{")):
        raise unknown

    try:
        whole = json.loads(text)
    except json.JSONDecodeError as error:
        if re.match(r"\s*(\[|\{\s*\n)", text):  # one value over many lines, so not JSON Lines
            raise InputError(f"{file}, line {error.lineno}: not JSON ({error.msg})") from error
        whole = None
    read: Callable[[Any, str, str], Iterator[Question]]
    rows: list[tuple[int, Any]]
    match whole:
        case [[list(), list(), _], *_]:
            read, unit, rows = dream, "dialogue", list(enumerate(whole, 1))
        case {"article": _, "questions": _}:
            read, unit, rows = race, "article", [(1, whole)]
        case {"data": [{"paragraph": _}, *_]}:
            read, unit, rows = multirc, "paragraph", list(enumerate(whole["data"], 1))
        case None | {"question": _} | {"passage": _}:
            lines = enumerate(text.split("\n"), 1)  # splitlines() would also cut at U+2028
            read, unit, rows = json_line, "line", [(n, s) for n, s in lines if s.strip()]
        case _:
            raise unknown

    questions: list[Question] = []
    for number, row in rows:
        where = f"{file}, {unit} {number}"
        try:
            questions += read(row, where, f"{PurePath(file).stem}-{number}")
        except InputError:
            raise
        except json.JSONDecodeError as error:
            raise InputError(f"{where}: not JSON ({error.msg})") from error
        except KeyError as error:
            raise InputError(f"{where}: the field {error} is missing") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{where}: malformed ({error})") from error
    return questions


# Each reader takes a row, its place for error messages, and an id to use if the row has none.


def json_line(line: str, where: str, default_id: str) -> Iterator[Question]:
    row = json.loads(line)
    if not isinstance(row, dict):
        raise InputError(f"{where}: expected a JSON object")
    passage, question, options = row["passage"], row["question"], row["options"]
    answer = row.get("answer")
    if isinstance(answer, str) and isinstance(options, list):
        letter = by_letter(answer)
        texts = [i for i, option in enumerate(options) if str(option).strip() == answer.strip()]
        if letter in range(len(options)):
            if texts and letter not in texts:
                raise InputError(
                    f"{where}: the answer {answer!r} is one option's letter and another's text; "
                    "give its index, counting from 0"
                )
            answer = letter
        elif texts:
            answer = texts[0]
    name = default_id if row.get("id") is None else row["id"]
    yield Question(name, passage, question, options, answer, row.get("evidence"), where)


def by_letter(answer: Any) -> Any:
    """0 for "A" or "a", and so on. Anything else is left for `Question` to judge."""
    letter = str(answer).strip().upper()
    return ascii_uppercase.index(letter) if re.fullmatch("[A-Z]", letter) else answer


def dream(row: Any, where: str, default_id: str) -> Iterator[Question]:
    turns, questions, name = row
    passage = " ".join(turns)  # the turns keep their speaker tags
    for i, item in enumerate(questions):
        options, answer = item["choice"], item.get("answer")
        answer = options.index(answer) if answer in options else answer
        place = f"{where}, question {i + 1}"
        yield Question(f"{name}-{i}", passage, item["question"], options, answer, where=place)


def race(row: Any, where: str, default_id: str) -> Iterator[Question]:
    name = row.get("id", default_id)
    answers = row.get("answers") or [None] * len(row["questions"])
    if not len(row["questions"]) == len(row["options"]) == len(answers):
        raise InputError(f"{where}: questions, options and answers differ in number")
    for i, (text, options, answer) in enumerate(zip(row["questions"], row["options"], answers)):
        place = f"{where}, question {i + 1}"
        yield Question(f"{name}-{i}", row["article"], text, options, by_letter(answer), where=place)


def multirc(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """MultiRC may have several true answers. One true and two false make a 3-way choice."""
    marked = re.split(r"<b>Sent \d+: </b>", row["paragraph"]["text"])[1:]
    sentences = [sentence.replace("<br>", " ").strip() for sentence in marked]
    passage = " ".join(sentences)
    for i, item in enumerate(row["paragraph"]["questions"]):
        true = [answer["text"] for answer in item["answers"] if answer["isAnswer"]]
        false = [answer["text"] for answer in item["answers"] if not answer["isAnswer"]]
        if not true or len(false) < 2:
            continue
        name, place = f"{row.get('id', default_id)}-{i}", f"{where}, question {i + 1}"
        rng = random.Random(name)  # not --seed: every run must get the same questions
        options, answer = rng.sample(false, 2), rng.randrange(3)
        options.insert(answer, rng.choice(true))
        used = sorted(set(item["sentences_used"]))  # from 0, though the markup counts from 1
        if not all(0 <= n < len(sentences) for n in used):
            raise InputError(f"{place}: sentences_used {used} points outside the paragraph")
        evidence = " ".join(sentences[n] for n in used)
        yield Question(name, passage, item["question"], options, answer, evidence, place)
