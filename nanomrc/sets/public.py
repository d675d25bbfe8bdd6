"""The public sets' own layouts. Each takes a record, its place, and an id if it has none."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from string import ascii_uppercase
from typing import Any

from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.terminal import warn

Published = partial(Question, public=True)  # sources.py says if the set is indeed a public one
LABELS = {"0": 0, "1": 1}  # SuperGLUE hides a test label as -1


def race_level(name: Any, file: str) -> str:
    """From an id like "high12.txt", or else from the path."""
    in_name = re.match("(middle|high)", str(name))
    found = in_name or re.search(r"/(middle|high)(/[^/]*|\.\w+)$", file)
    return found[1] if found else ""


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
        options = item["choice"]
        answer = position(item.get("answer"), options)
        place = f"{where}, question {i + 1}"
        yield Published(f"{name}-{i}", passage, item["question"], options, answer, where=place)


def race(row: Any, where: str, default_id: str) -> Iterator[Question]:
    name = row.get("id", default_id)
    answers = row.get("answers") or [None] * len(row["questions"])
    if not len(row["questions"]) == len(row["options"]) == len(answers):
        raise InputError(f"{where}: questions, options and answers differ in number")
    passage, level = row["article"], race_level(name, where)
    for i, (text, options, answer) in enumerate(zip(row["questions"], row["options"], answers)):
        place = f"{where}, question {i + 1}"
        index = position(answer, [*ascii_uppercase])
        yield Published(f"{name}-{i}", passage, text, options, index, where=place, group=level)


def joined_answers(records: dict[int, Any]) -> dict[int, Any]:
    """Hugging Face's MultiRC has a row for each answer. Gather them as SuperGLUE's files do."""
    columns = {"paragraph", "question", "answer", "label"}
    if not all(
        isinstance(row, dict) and row.keys() - {"idx"} == columns for row in records.values()
    ):
        return records
    joined, answers = {}, defaultdict[tuple[str, str], list](list)
    for number, row in records.items():
        key = str(row["paragraph"]), str(row["question"])
        if key not in answers:
            asked = {"question": row["question"], "answers": answers[key]}
            joined[number] = {"passage": {"text": row["paragraph"], "questions": [asked]}}
        answers[key].append({"text": row["answer"], "label": LABELS.get(str(row["label"]))})
    return joined


def multirc(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """MultiRC may have several true answers. One true and two false make a 3-way choice."""
    paragraph = row.get("paragraph") or row["passage"]  # the second is SuperGLUE's word
    marked = re.split(r"<b>Sent \d+: </b>", paragraph["text"])[1:] or [paragraph["text"]]
    sentences = [sentence.replace("<br>", " ").strip() for sentence in marked]
    passage = " ".join(sentences)
    for i, item in enumerate(paragraph["questions"]):
        labelled = [(a["text"], a.get("isAnswer", a.get("label"))) for a in item["answers"]]
        true = [text for text, label in labelled if label == 1]
        false = [text for text, label in labelled if label == 0]
        if not true or len(false) < 2:
            continue
        name = f"{row.get('id', default_id)}-{i}"
        place = f"{where}, question {i + 1}"
        rng = random.Random(name)  # not --seed: every run must get the same questions
        options = rng.sample(false, 2)
        answer = rng.randrange(3)
        options.insert(answer, rng.choice(true))
        used = item.get("sentences_used", [])  # from 0, though the markup counts from 1
        if not all(type(n) is int and 0 <= n < len(sentences) for n in used):
            raise InputError(f"{place}: sentences_used must be from 0 to {len(sentences) - 1}")
        evidence = " ".join(sentences[n] for n in sorted(set(used))) if "paragraph" in row else None
        yield Published(name, passage, item["question"], options, answer, evidence, place)


def reco(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """ReCO, and oqmrc, which is ReCO without `doc`. In both, `passage` is the evidence.

    The right alternative comes first, so unshuffled a model scores 100% by position. Only
    oqmrc's test file, which has neither `doc` nor `answer`, is unlabelled.
    """
    options = [text.strip() for text in row["alternatives"].strip().rstrip("|").split("|")]
    labelled = "doc" in row or "answer" in row
    if sum(map(bool, options)) < 2 or (labelled and not options[0]):
        warn(f"{where}: left out, as alternatives are missing")  # oqmrc has a few such
        return
    answer = 0 if labelled else None
    if row.get("answer") and row["answer"].strip() != options[0]:
        answer = position(row["answer"].strip(), options)
    name = row.get("query_id", row.get("id", default_id))
    evidence = row["passage"]
    document = row.get("doc", evidence)
    yield Published(name, document, row["query"], options, answer, evidence, where).shuffled(0)
