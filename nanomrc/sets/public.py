"""The public sets' own layouts. Each takes a record, its place, and an id if it has none."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any

from nanomrc.errors import InputError, warn
from nanomrc.question import Question


def race_level(name: Any, file: str) -> str:
    """From an id like "high12.txt", or else from the path."""
    in_path = re.search(r"/(middle|high)(/[^/]*|\.\w+)$", file)
    return found[1] if (found := re.match("(middle|high)", str(name)) or in_path) else ""


def layout_of(record: Any) -> Any:
    match record:
        case [list(), list(), _]:
            return dream
        case {"paragraph": {"text": _}} | {"passage": {"text": _}}:
            return multirc
        case {"alternatives": str(), "query": _}:
            return reco
        case {"article": _, "questions": _}:
            return race
    return None


def position(answer: Any, options: list[str]) -> Any:
    return options.index(answer) if answer in options else answer


def dream(row: Any, where: str, default_id: str) -> Iterator[Question]:
    turns, questions, name = row
    passage = " ".join(turns)  # the turns keep their speaker tags
    for i, item in enumerate(questions):
        options, answer = item["choice"], position(item.get("answer"), item["choice"])
        place = f"{where}, question {i + 1}"
        yield Question(f"{name}-{i}", passage, item["question"], options, answer, where=place)


def race(row: Any, where: str, default_id: str) -> Iterator[Question]:
    name = row.get("id", default_id)
    answers = row.get("answers") or [None] * len(row["questions"])
    if not len(row["questions"]) == len(row["options"]) == len(answers):
        raise InputError(f"{where}: questions, options and answers differ in number")
    passage, level = row["article"], race_level(name, where)
    for i, (text, options, answer) in enumerate(zip(row["questions"], row["options"], answers)):
        place = f"{where}, question {i + 1}"
        index = position(answer, [*ascii_uppercase])
        yield Question(f"{name}-{i}", passage, text, options, index, None, place, level)


def joined_answers(records: list) -> list:
    """Hugging Face's MultiRC has a row for each answer. Gather them as SuperGLUE's files do."""
    keys = set(records[0][2]) if isinstance(records[0][2], dict) else set()
    if keys - {"idx"} != {"paragraph", "question", "answer", "label"}:
        return records
    answers = defaultdict(list)
    for unit, number, row in records:
        answers[row["paragraph"], row["question"]].append((unit, number, row))
    joined = []
    for (text, question), rows in answers.items():
        marked = [{"text": row["answer"], "label": int(row["label"])} for _, _, row in rows]
        asked = [{"question": question, "answers": marked}]
        joined.append((rows[0][0], rows[0][1], {"passage": {"text": text, "questions": asked}}))
    return joined


def multirc(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """MultiRC may have several true answers. One true and two false make a 3-way choice."""
    paragraph = row.get("paragraph") or row["passage"]  # the second is SuperGLUE's word
    marked = re.split(r"<b>Sent \d+: </b>", paragraph["text"])[1:] or [paragraph["text"]]
    sentences = [sentence.replace("<br>", " ").strip() for sentence in marked]
    passage = " ".join(sentences)
    for i, item in enumerate(paragraph["questions"]):
        marks = [(a["text"], a.get("isAnswer", a.get("label"))) for a in item["answers"]]
        true, false = ([text for text, mark in marks if mark == wanted] for wanted in (1, 0))
        if not true or len(false) < 2:
            continue
        name, place = f"{row.get('id', default_id)}-{i}", f"{where}, question {i + 1}"
        rng = random.Random(name)  # not --seed: every run must get the same questions
        options, answer = rng.sample(false, 2), rng.randrange(3)
        options.insert(answer, rng.choice(true))
        used = item.get("sentences_used", [])  # from 0, though the markup counts from 1
        if not all(type(n) is int and 0 <= n < len(sentences) for n in used):
            raise InputError(f"{place}: sentences_used must be from 0 to {len(sentences) - 1}")
        evidence = " ".join(sentences[n] for n in sorted(set(used))) if "paragraph" in row else None
        yield Question(name, passage, item["question"], options, answer, evidence, place)


def reco(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """ReCO, and oqmrc, which is ReCO without `doc`. In both, `passage` is the evidence.

    The right alternative comes first, so unshuffled a model scores 100% by position. Only
    oqmrc's test file, which has neither `doc` nor `answer`, is unlabelled.
    """
    options = [text.strip() for text in row["alternatives"].strip().rstrip("|").split("|")]
    labelled = "doc" in row or "answer" in row
    if sum(map(bool, options)) < 2 or (labelled and not options[0]):
        return warn(f"{where}: left out, as alternatives are missing")  # oqmrc has a few such
    answer = 0 if labelled else None
    if row.get("answer") and row["answer"].strip() != options[0]:
        answer = position(row["answer"].strip(), options)
    name, document = row.get("query_id", row.get("id", default_id)), row.get("doc", row["passage"])
    yield Question(name, document, row["query"], options, answer, row["passage"], where).shuffled(0)
