"""What a table's headings say: which columns could hold what."""

import re
from functools import lru_cache
from string import ascii_lowercase
from typing import Any, NamedTuple

from nanomrc.errors import InputError

NAMES = {  # as `plain` gives them
    "passage": "passage context article text paragraph dialogue story document".split(),
    "question": "question questiontext questionstem query prompt".split(),
    "options": "options choices choice answers alternatives".split(),
    "answer": "answer label correct correctanswer correctoption key answerkey solution".split(),
    "evidence": ["evidence"],
    "id": ["id"],
}
OPTION = re.compile(r"(?:option|choice|answer)?([a-z]|\d\d?)")


class Hints(NamedTuple):
    """What the user says of their files, by the flags of these names."""

    encoding: str = "utf-8"
    columns: tuple[tuple[str, str], ...] = ()
    answers_from: int | str | None = None
    document: str | None = None

    def renamed(self, cells: dict[str, Any]) -> dict[str, Any]:
        """A role that --columns names takes that column, and no other."""
        given = {plain(role): plain(name) for role, name in self.columns}
        replaced = {name for role in given for name in NAMES.get(role, [role])} | {*given.values()}
        kept = {name: cell for name, cell in cells.items() if name not in replaced}
        return kept | {role: cells[name] for role, name in given.items() if name and name in cells}


@lru_cache(1024)
def plain(name: str) -> str:
    """One name for Correct answer, correct_answer and CORRECT-ANSWER."""
    return re.sub(r"""(?<=.)_|[-\s.:()*?"']""", "", name.casefold())


def is_known(name: str) -> bool:
    return bool(OPTION.fullmatch(name)) or any(name in names for names in NAMES.values())


def option_columns(names: list[str], where: str) -> dict[str, str]:
    """From a, b, c (or 0, 1, 2, or 1, 2, 3) to the columns so headed. A stray letter is none."""
    longest_first = sorted(names, key=len, reverse=True)  # so that "a" wins over "answera"
    found = {match[1]: name for name in longest_first if (match := OPTION.fullmatch(name))}
    first = next((label for label in "a01" if label in found), "a")
    labels = list(ascii_lowercase) if first == "a" else [*map(str, range(int(first), 100))]
    count = next((i for i, label in enumerate(labels) if label not in found), len(labels))
    if count > 1 and found.keys() & labels[count : count + 3]:
        raise InputError(f"{where}: the options skip column {labels[count].upper()}; see --columns")
    if count == len(ascii_lowercase) and "aa" in names:
        raise InputError(f"{where}: has more options than the limit of columns A to Z")
    return {label: found[label] for label in labels[:count]} if count > 1 else {}
