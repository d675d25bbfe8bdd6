"""The public data sets' own formats.

Each reader takes a row, its place for error messages, and an id to use if the row has none.
"""

import random
import re
from collections.abc import Iterator
from typing import Any

from errors import InputError
from questions import Question, by_letter, by_text_or_letter


def dream(row: Any, where: str, default_id: str) -> Iterator[Question]:
    turns, questions, name = row
    passage = " ".join(turns)  # the turns keep their speaker tags
    for i, item in enumerate(questions):
        options, answer = item["choice"], item.get("answer")
        answer = options.index(answer) if answer in options else answer
        place = f"{where}, question {i + 1}"
        yield Question(f"{name}-{i}", passage, item["question"], options, answer, where=place)


def race_level(name: Any, where: str) -> str:
    """From an id like "high12.txt", or else from the folder."""
    found = re.match("(middle|high)", str(name)) or re.search("/(middle|high)/[^/]*$", where)
    return found[1] if found else ""


def race(row: Any, where: str, default_id: str) -> Iterator[Question]:
    name = row.get("id", default_id)
    answers = row.get("answers") or [None] * len(row["questions"])
    if not len(row["questions"]) == len(row["options"]) == len(answers):
        raise InputError(f"{where}: questions, options and answers differ in number")
    passage, level = row["article"], race_level(name, where)
    for i, (text, options, answer) in enumerate(zip(row["questions"], row["options"], answers)):
        place = f"{where}, question {i + 1}"
        yield Question(f"{name}-{i}", passage, text, options, by_letter(answer), None, place, level)


def race_export(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """Hugging Face's RACE has a row for each question; its `example_id` names only the article."""
    passage, text, answer = row["article"], row["question"], by_letter(row.get("answer"))
    level = race_level(row.get("example_id"), where)
    yield Question(default_id, passage, text, row["options"], answer, None, where, level)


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
        used = item["sentences_used"]  # from 0, though the markup counts from 1
        if not all(type(n) is int and 0 <= n < len(sentences) for n in used):
            raise InputError(
                f"{place}: sentences_used must hold numbers from 0 to {len(sentences) - 1}"
            )
        evidence = " ".join(sentences[n] for n in sorted(set(used)))
        yield Question(name, passage, item["question"], options, answer, evidence, place)


def reco(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """ReCO, and oqmrc, which is ReCO without `doc`. In both, `passage` is the evidence.

    The right alternative comes first, so unshuffled a model scores 100% by position. Only
    oqmrc's test file, which has neither `doc` nor `answer`, is unlabelled.
    """
    options = [text.strip() for text in row["alternatives"].strip().rstrip("|").split("|")]
    labelled = "doc" in row or "answer" in row
    if sum(map(bool, options)) < 2 or (labelled and not options[0]):
        return  # oqmrc has a few such rows; `formats.parse` says how many
    answer = 0 if labelled else None
    if row.get("answer") and row["answer"].strip() != options[0]:
        answer = by_text_or_letter(row["answer"], options, where)
    name, document = row.get("query_id", row.get("id", default_id)), row.get("doc", row["passage"])
    yield Question(name, document, row["query"], options, answer, row["passage"], where).shuffled(0)
