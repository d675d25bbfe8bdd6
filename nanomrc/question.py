"""A question, checked as it is made."""

import hashlib
import random
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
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
# What a word processor types, and what a keyboard does.
TYPOGRAPHY = str.maketrans("‘’‚‛ʼ′“”„‟«»‐‑‒–—―−⁄", "'" * 6 + '"' * 6 + "-" * 7 + "/")
WORD = re.compile(r"[\u3400-\u9fff.!?。！？]|[^\W\u3400-\u9fff]+")  # or a mark that ends a sentence


@lru_cache(64)  # a whole quiz may share one long document
def folded(text: str) -> str:
    return " ".join(text.casefold().split())


@lru_cache(64)
def plainly(text: str) -> str:
    return folded(unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY))


def word_count(text: str) -> int:
    return sum(map(str.isalpha, WORD.findall(text)))


def sentences(text: str) -> list[str]:
    return [part.strip() for part in SENTENCE_END.split(text) if part.strip()]


@dataclass(frozen=True)
class Question:
    id: str | int
    passage: str  # empty if there is none
    question: str
    options: list[str]
    answer: int | None = None  # an index into the options; None if unlabelled
    evidence: str | None = None  # the part of the passage that settles the answer
    where: str = ""  # the file and row, for error messages
    group: str = ""  # a part of the set that is also scored apart: RACE's "middle" and "high"
    order: tuple[int, ...] = ()  # if the options were shuffled, each one's place in the file
    public: bool = False  # it came in a public set's own layout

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
        is_index = type(self.answer) is int and 0 <= self.answer < len(self.options)
        if self.answer is not None and not is_index:
            raise InputError(f"{self.where}: the answer {self.answer!r:.40} is not an option")

    @property
    def right(self) -> list[int]:
        """The answer, and then any option that is a copy of it."""
        if self.answer is None:
            return []
        words = self.options[self.answer].split()
        copies = [i for i, option in enumerate(self.options) if option.split() == words]
        return sorted(copies, key=lambda i: i != self.answer)

    def digest(self, fold: Callable[[str], str] = folded) -> str:
        """Twelve characters that tell it from other questions, whatever its options' order."""
        texts = [fold(self.passage), fold(self.question), *sorted(map(fold, self.options))]
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]

    @cached_property
    def digests(self) -> set[str]:
        """As it is written, and with plain quotes and dashes: saving a file may change those."""
        return {self.digest(), self.digest(plainly)}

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


def stories(questions: list[Question]) -> list[str]:
    """For each question, the words of the shortest passage that its own begins with.

    In bAbI a story grows from one question to the next. One with no passage stands alone.
    """
    words = {p: " ".join(WORD.findall(plainly(p))) + " " for p in {q.passage for q in questions}}
    roots, root = {}, "?!"
    for text in sorted(words.values()):  # a passage comes just before those that go on from it
        roots[text] = root = root if text.startswith(root) else text
    return [roots[words[q.passage]].strip() or q.digest(plainly) for q in questions]


def as_text(value: Any) -> Any:
    """A number, where text is wanted, is the text of that number."""
    return str(value) if isinstance(value, int | float) else value


def typed(item: Any, where: str) -> Question:
    """From a passage, a question and options, in a dict or a tuple. A teacher reads the passage."""
    evidence = None
    if isinstance(item, Mapping):
        if "passage" not in item and item.keys() - {"question", "options", "id", "answer"}:
            raise InputError(f'{where}: has no key "passage"; for none, give an empty one')
        evidence = item.get("evidence")
        item = [item.get(key) for key in ("passage", "question", "options")]
    if not isinstance(item, list | tuple) or len(item) != 3:
        raise InputError(f"{where}: expected a passage, a question and a list of options")
    passage, question, options = ("" if item[0] is None else item[0]), item[1], item[2]
    options = options.tolist() if hasattr(options, "tolist") else options  # numpy, or pandas
    options = [*map(as_text, options)] if isinstance(options, list | tuple) else options
    return Question(0, passage, question, options, evidence=evidence or passage, where=where)
