"""What a table's headings say: which columns could hold what."""

import re
from functools import lru_cache
from string import ascii_lowercase
from typing import Any, NamedTuple

from nanomrc.errors import InputError

NAMES = {  # each role's headings, as `plain` gives them
    "passage": re.compile(r"(passage|paragraph)\d*|context|article|text|dialogue|story|document"),
    "question": re.compile("question(s|text|stem)?|query|prompt"),
    "options": re.compile("options|choices?|answers|alternatives"),
    "answer": re.compile("answer(key)?|label|correct(answer|option|choice)?|key|solution"),
    "evidence": re.compile("evidence"),
    "id": re.compile("id"),
    "number": re.compile("(question|q|item)?(no|num|number|#)"),
}
OPTION = re.compile(r"(?:option|choice|answer)?([a-z]|\d\d?)")


class Hints(NamedTuple):
    """What the user says of their files, by the flags of these names."""

    encoding: str = "utf-8"
    columns: tuple[tuple[str, str], ...] = ()
    answers_from: int | str | None = None
    document: list[str] | None = None

    def renamed(self, cells: dict[str, Any]) -> dict[str, Any]:
        """A role that --columns names takes that column, and no other."""
        given = {plain(role): plain(name) for role, name in self.columns}
        taken = {*given, *given.values()}
        kept = {name: x for name, x in cells.items() if taken.isdisjoint([name, role_of(name)])}
        return kept | {role: cells[name] for role, name in given.items() if name and name in cells}


class Unreadable(str):
    """A cell that cannot be read as it is shown. That matters only if a question uses it."""

    cause: str

    def __new__(cls, text: str, cause: str) -> "Unreadable":
        cell = super().__new__(cls, text)
        cell.cause = cause
        return cell


@lru_cache(1024)
def plain(name: str) -> str:
    """One name for Correct answer, correct_answer and CORRECT-ANSWER."""
    return re.sub(r"""(?<=.)_|[-\s.:()*?"']""", "", name.casefold())


@lru_cache(1024)
def role_of(name: str) -> str | None:
    return next((role for role, names in NAMES.items() if names.fullmatch(name)), None)


def is_known(name: str) -> bool:
    return bool(OPTION.fullmatch(name)) or role_of(name) not in (None, "number")


def option_columns(names: list[str], where: str) -> dict[str, str]:
    """From a, b, c (or 0, 1, 2, or 1, 2, 3) to the columns so headed. A stray letter is none."""
    longest_first = sorted(names, key=len, reverse=True)  # so that "a" wins over "answera"
    found = {match[1]: match[0] for match in map(OPTION.fullmatch, longest_first) if match}
    first = next((label for label in "a01" if label in found), "a")
    labels = list(ascii_lowercase) if first == "a" else [str(n) for n in range(int(first), 100)]
    count = next((i for i, label in enumerate(labels) if label not in found), len(labels))
    if count > 1 and found.keys() & labels[count : count + 3]:
        raise InputError(f"{where}: the options skip column {labels[count].upper()}; see --columns")
    if count == len(ascii_lowercase) and "aa" in names:
        raise InputError(f"{where}: has more options than the limit of columns A to Z")
    return {label: found[label] for label in labels[:count]} if count > 1 else {}
