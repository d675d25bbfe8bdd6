"""A question, checked as it is made, whatever file it came from."""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from nanomrc.errors import InputError

MAX_CHARACTERS = 1_000_000  # in one field
MAX_OPTIONS = 100

SENTENCE_END = re.compile(
    r"""(?<=[.!?]) (?<!\bMr\.) (?<!\bMrs\.) (?<!\bMs\.) (?<!\bDr\.) \s
      | (?<=[.!?]["'”)]) \s
      | (?<=[。！？]) (?![。！？”]) | (?<=[。！？]”)  # Chinese leaves no space
      | \n""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Question:
    id: str | int
    passage: str
    question: str
    options: list[str]
    answer: int | None = None  # an index into the options; None if unlabelled
    evidence: str | None = None  # the part of the passage that settles the answer
    where: str = ""  # the file and row, for error messages
    group: str = ""  # a part of the set that is also scored apart: RACE's "middle" and "high"
    order: tuple[int, ...] = ()  # if the options were shuffled, each one's place in the file

    def __post_init__(self) -> None:
        if not isinstance(self.options, list) or len(self.options) < 2:
            raise InputError(f"{self.where}: the options must be a list of two or more")
        if len(self.options) > MAX_OPTIONS:
            raise InputError(f"{self.where}: has more options than the limit of {MAX_OPTIONS}")
        texts = [("the passage", self.passage), ("the question", self.question)]
        texts += [("an option", option) for option in self.options]
        texts += [("the evidence", self.evidence)] if self.evidence is not None else []
        for name, text in texts:
            if not isinstance(text, str):
                raise InputError(f"{self.where}: {name} must be text in quotes, not {text!r:.40}")
            if len(text) > MAX_CHARACTERS:
                raise InputError(
                    f"{self.where}: {name} is over the limit of {MAX_CHARACTERS:,} characters"
                )
            if not text.isascii() and re.search("[\ud800-\udfff]", text):
                raise InputError(f"{self.where}: {name} holds half of a Unicode surrogate pair")
        if self.answer is not None and (
            type(self.answer) is not int or not 0 <= self.answer < len(self.options)
        ):
            raise InputError(
                f"{self.where}: the answer {self.answer!r:.40} is not an option's text, "
                f"letter or index (0 to {len(self.options) - 1})"
            )

    def place_in_file(self, option: int) -> int:
        return self.order[option] if self.order else option

    def in_file_order(self, values: list[Any]) -> list[Any]:
        """Something for each option, put back in the order that the file gave them."""
        return [values[i] for i in sorted(range(len(values)), key=self.place_in_file)]

    def shuffled(self, seed: int) -> "Question":
        """The options in an order that depends only on the seed, the id and the question's text."""
        count = len(self.options)
        order = random.Random(f"{seed} {self.id!a} {self.question}").sample(range(count), count)
        return replace(
            self,
            options=[self.in_file_order(self.options)[place] for place in order],
            answer=None if self.answer is None else order.index(self.place_in_file(self.answer)),
            order=tuple(order),
        )


def typed(item: Any, where: str) -> Question:
    """From a passage, a question and options, in a dict or a tuple. A teacher reads the passage."""
    parts = (
        [item.get(k) for k in ("passage", "question", "options")]
        if isinstance(item, Mapping)
        else item
    )
    if not isinstance(parts, list | tuple) or len(parts) != 3:
        raise InputError(f"{where}: expected a passage, a question and a list of options")
    passage, question, options = parts
    evidence = (item.get("evidence") if isinstance(item, Mapping) else None) or passage
    options = list(options) if isinstance(options, tuple) else options
    return Question(0, passage, question, options, evidence=evidence, where=where)


def sentences(text: str) -> list[str]:
    return [part.strip() for part in SENTENCE_END.split(text) if part.strip()]


def by_letter(answer: Any) -> Any:
    """0 for "A" or "a", and so on. Anything else is left for `Question` to judge."""
    letter = str(answer).strip().upper()
    return ascii_uppercase.index(letter) if re.fullmatch("[A-Z]", letter) else answer


def by_text_or_letter(answer: str, options: list[str], where: str) -> int:
    answer, options = answer.strip(), [option.strip() for option in options]
    letter = by_letter(answer)
    texts = [i for i, option in enumerate(options) if option == answer]
    if letter in range(len(options)):
        if texts and letter not in texts:
            raise InputError(
                f"{where}: the answer {answer!r} is one option's letter and another's text; "
                "reorder or reword the options (or, in JSON, give its index, counting from 0)"
            )
        return letter
    if texts:
        return texts[0]
    folded = [option.casefold() for option in options]
    if folded.count(answer.casefold()) == 1:
        return folded.index(answer.casefold())
    raise InputError(f"{where}: the answer {answer!r:.40} is not an option's text or letter")
