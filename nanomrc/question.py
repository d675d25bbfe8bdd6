"""A question, checked as it is made."""

import hashlib
import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from nanomrc.errors import InputError
from nanomrc.terminal import one_line
from nanomrc.text.sentences import WORD, folded, plainly

MAX_CHARACTERS = 1_000_000  # in one field
MAX_OPTIONS = 100
MAX_NAMED = 200  # rows that share a fault. With more, the fault is the whole file's.


@lru_cache(64)  # this and the next are cached because a whole quiz may share one long document
def has_half_a_pair(text: str) -> bool:
    return bool(re.search("[\ud800-\udfff]", text))


@lru_cache(64)
def hash_so_far(passage: str) -> "hashlib._Hash":
    return hashlib.sha256(passage.encode())


@dataclass(frozen=True)
class Question:
    id: str | int
    passage: str  # empty if there is none
    question: str
    options: list[str]  # empty in a row that could not be read
    answer: int | None = None  # an index into the options; None if unlabelled
    evidence: str | None = None  # the part of the passage that settles the answer
    where: str = ""  # the file and row, for error messages
    group: str = ""  # a part of the set that is also scored apart: RACE's "middle" and "high"
    order: tuple[int, ...] = ()  # if the options were shuffled, each one's place in the file
    public: bool = False  # it is in a public set, and so is taken as it was published
    document: str | None = None  # if --document gave the passage: that file, markup and all
    number: str | int = ""  # what its own file calls it, if anything
    problem: str = ""  # what is wrong with its row, as an error message

    def __post_init__(self) -> None:
        if self.problem:
            return
        if not isinstance(self.options, list) or len(self.options) < 2:
            raise InputError(f"{self.where}: the options must be a list of two or more")
        if len(self.options) > MAX_OPTIONS:
            raise InputError(f"{self.where}: has more options than the limit of {MAX_OPTIONS}")
        self.check_text("the passage", self.passage)
        self.check_text("the question", self.question)
        for option in self.options:
            self.check_text("an option", option)
        if self.evidence is not None:
            self.check_text("the evidence", self.evidence)
        is_index = type(self.answer) is int and 0 <= self.answer < len(self.options)
        if self.answer is not None and not is_index:
            raise InputError(f"{self.where}: the answer {self.answer!r:.40} is not an option")

    def check_text(self, name: str, text: object) -> None:
        if not isinstance(text, str):
            raise InputError(f"{self.where}: {name} must be text in quotes, not {text!r:.40}")
        if len(text) > MAX_CHARACTERS:
            limit = f"the limit of {MAX_CHARACTERS:,} characters"
            raise InputError(f"{self.where}: {name} is over {limit}")
        if not text.isascii() and has_half_a_pair(text):
            raise InputError(f"{self.where}: {name} holds half of a Unicode surrogate pair")

    @property
    def right(self) -> list[int]:
        """The answer, and then any option that is a copy of it."""
        if self.answer is None:
            return []
        words = self.options[self.answer].split()
        copies = [i for i, option in enumerate(self.options) if option.split() == words]
        copies.remove(self.answer)
        return [self.answer, *copies]

    def around_blank(self) -> tuple[str, str]:
        """The question's words before its blank, and after. With no blank, all come before."""
        before, _, after = self.question.partition("_")
        return before, after.lstrip("_")

    # ---- Which question is it?

    @property
    def own_passage(self) -> str:
        """A quiz's question stays the same question, whatever its document says."""
        return self.passage if self.document is None else ""

    def digest(self, passage: str, fold: Callable[[str], str] = folded) -> str:
        """Twelve characters for this question on that passage, whatever its options' order."""
        texts = [fold(self.question), *sorted(fold(option) for option in self.options)]
        whole = hash_so_far(fold(passage)).copy()
        for text in texts:
            whole.update(f"\n{text}".encode())
        return whole.hexdigest()[:12]

    @cached_property
    def digests(self) -> set[str]:
        """Each digest under which a reader may have noted that it trained on this question."""
        passages = {self.own_passage, self.passage, self.document or self.passage}
        return {self.digest(passage, fold) for passage in passages for fold in (folded, plainly)}

    # ---- The order of its options

    def place_in_file(self, option: int) -> int:
        return self.order[option] if self.order else option

    def in_file_order(self, values: list[Any]) -> list[Any]:
        """Something for each option, put back in the order that the file gave them."""
        return [values[i] for i in sorted(range(len(values)), key=self.place_in_file)]

    def shuffled(self, seed: int) -> "Question":
        """The options in an order that depends only on the seed, the id and the question's text."""
        count = len(self.options)
        order = random.Random(f"{seed} {self.id!a} {self.question}").sample(range(count), count)
        in_file = self.in_file_order(self.options)
        options = [in_file[place] for place in order]
        answer = None if self.answer is None else order.index(self.place_in_file(self.answer))
        return replace(self, options=options, answer=answer, order=tuple(order))


def unreadable(name: str | int, where: str, error: object, text: object = "") -> Question:
    """Holds the place of a row that cannot be read. `text` is its question, if that is known."""
    shown = str(text)[:1000].encode(errors="replace").decode()
    return Question(name, "", shown, [], where=where, problem=str(error))


def problems(questions: list[Question]) -> str:
    """A line for each thing that is wrong with their rows, which names every row that has it."""
    by_cause: dict[str, list[Question]] = {}
    for q in questions:
        if q.problem:
            by_cause.setdefault(q.problem.removeprefix(q.where), []).append(q)
    lines = []
    for first, *others in by_cause.values():
        line = first.problem
        if others:
            file = first.where.rpartition(", ")[0]
            rows = [q.where.removeprefix(f"{file}, ") for q in others]
            line += f". The same goes for {', '.join(rows[:MAX_NAMED])}"
        if len(others) > MAX_NAMED:
            line += f" and {len(others) - MAX_NAMED:,} more"
        lines.append(one_line(line))
    return "\n".join(lines)


def stories(questions: list[Question]) -> list[str]:
    """For each question, the words of the shortest passage that its own begins with.

    In bAbI a story grows from one question to the next. One with no passage stands alone.
    """
    passages = {q.own_passage for q in questions}
    words = {passage: " ".join(WORD.findall(plainly(passage))) + " " for passage in passages}
    story_of, story = {}, ""
    for text in sorted(words.values()):  # a passage comes just before those that go on from it
        if not text.startswith(story + " "):
            story = text.strip()
        story_of[text] = story
    return [story_of[words[q.own_passage]] or q.digest(q.own_passage, plainly) for q in questions]


def draws(questions: list[Question]) -> list[int]:
    """A number for each question, from 0. Those on one story are one draw of luck, and share it."""
    keys = stories(questions)
    if len(set(keys)) == 1:  # a quiz on one passage
        keys = [q.digest(q.own_passage) for q in questions]
    numbers: dict[str, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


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
    passage, question, options = item
    if passage is None:
        passage = ""
    if hasattr(options, "tolist"):  # numpy, or pandas
        options = options.tolist()
    if isinstance(options, list | tuple):
        options = [as_text(option) for option in options]
    return Question(0, passage, question, options, evidence=evidence or passage, where=where)
