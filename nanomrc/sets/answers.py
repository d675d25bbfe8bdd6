"""What a file's answers mean. A file is taken only if all the readings that fit it agree."""

import math
import re
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.sets.columns import plain
from nanomrc.sets.table import Table, agreed
from nanomrc.text.sentences import folded

LETTER = re.compile(r"(?i)(?:option |choice )?\(?([a-z])[).:]?")  # B, b, (B), B. and Option B
LETTERED = re.compile(r"(?is)\s*\(?([a-z])(?:\)|[.:]\s|、)\s*(\S.*)")  # B. park
NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")
TRUTHS = dict.fromkeys("ty1", ("true", "yes")) | dict.fromkeys("fn0", ("false", "no"))
WAYS: dict[str, list[Any]] = {"number": [0, 1, "text"], "letter": ["A", "text"]}


def without_letters(options: list[str]) -> list[str]:
    """["(A) red", "(B) green"] becomes ["red", "green"], if every option has its own letter."""
    found = [LETTERED.fullmatch(option) for option in options]
    texts = [m[2] for m, letter in zip(found, ascii_lowercase) if m and m[1].lower() == letter]
    return texts if len(texts) == len(options) else options


def loosely(text: str) -> object:
    return float(text) if NUMBER.fullmatch(text.strip()) else folded(text)  # pandas writes 3.0


def ways_to_read(answer: str, options: list[str], truths: dict = TRUTHS) -> dict[Any, int]:
    """The option that it names as a "text", as a letter from "A", or as a number from 0 or 1."""
    bare = without_letters(options)
    forms = list(enumerate(zip(options, bare)))
    exact = [i for i, texts in forms if answer in map(str.strip, texts)]
    alike = exact or [i for i, texts in forms if loosely(answer) in map(loosely, texts)]
    meant = truths.get(answer.lower().removesuffix(".0"), ())
    alike = alike or [i for i, text in enumerate(bare) if folded(text).rstrip(".") in meant]
    ways: dict[Any, int] = {"text": alike[0]} if exact or len(alike) == 1 else {}
    if NUMBER.fullmatch(answer) and float(answer).is_integer():
        ways |= {first: int(float(answer)) - first for first in (0, 1)}
    letter, lettered = LETTER.fullmatch(answer), LETTERED.fullmatch(answer)
    if letter and (len(answer) == 1 or not exact):
        ways["A"] = ascii_lowercase.find(letter[1].lower())
    if lettered and not ways:
        named = ascii_lowercase.find(lettered[1].lower())
        if named < len(options) and loosely(lettered[2]) == loosely(bare[named]):
            ways["A"] = named
    return {way: i for way, i in ways.items() if i in range(len(options))}


@dataclass(eq=False)
class Key:
    q: Question
    value: Any  # as the file has it
    ways: dict[Any, int]

    @property
    def kind(self) -> str:
        text = str(self.value).strip()
        if NUMBER.fullmatch(text) and self.ways.keys() != {"A"}:
            return "number"
        return "letter" if "A" in self.ways and len(text) == 1 else "word"

    @property
    def problem(self) -> str:
        cause = f"the answer {self.value!r:.40} is not an option's text, letter or number"
        return f"{self.q.where}: {cause}" + (", as the others are read" if self.ways else "")

    def answered(self, answer: int | None) -> Question:
        if answer is None:
            return replace(self.q, problem=self.problem)
        if not self.q.options[answer].strip():
            return replace(self.q, options=[], problem=f"{self.q.where}: the right option is empty")
        return replace(self.q, answer=answer)

    def option(self, way: Any) -> str | None:
        return self.q.options[self.ways[way]] if way in self.ways else None


def choose_way(keys: list[Key], ways: list, heading: str, writes_text: bool, settled: set) -> Any:
    """The way that fits best. One that fits but for a slip must agree with it."""
    misses = {way: sum(way not in key.ways for key in keys) for way in ways}
    fits = [way for way in ways if misses[way] == min(misses.values())]
    is_json = not any(isinstance(key.value, str) for key in keys)
    # Among few rows, just one 0 is no sign of a slip. Texts seldom match by chance.
    enough = len(keys[0].q.options) * (4 if is_json else 2)
    slips = [w for w in ways if misses[w] == 1 and len(keys) > (2 if w == "text" else enough)]
    # An integer beside a list counts from 0, unless it is unlikely that none would be 0.
    no_zero = math.prod(1 - 1 / len(key.q.options) for key in keys)
    from_zero = heading == "0" or (is_json and heading not in ("1", "a") and no_zero >= 0.3)
    if is_json and heading == "own":
        slips.append(0)
    is_exact = all(key.kind == "number" or key.value in key.q.options for key in keys)
    if writes_text and is_exact and "text" in fits:
        return "text"
    rivals = [way for way in ways if way in fits + slips]
    if from_zero and 0 in fits:
        rivals = [way for way in rivals if way != 1]
    rivals = [way for way in fits if way in settled] or rivals
    best = next(way for way in rivals if way in fits)
    readings = {}
    for way in rivals:
        spare = way if way in fits else best  # what the row with the slip is taken for
        readings[f"--answers-from {way}"] = [key.option(way) or key.option(spare) for key in keys]
    agreed(readings, [key.q.where for key in keys], "the answer")
    if rivals in ([0], [1]):
        settled.add(best)
    return best


def read_column(keys: list[Key], chosen: Any, heading: str, settled: set) -> list[Question]:
    """Each key's question, answered. All numbers are read in one way, and all bare letters.

    `chosen` is --answers-from, and `heading` that of the first option, or "own" in our own layout.
    """
    picks = {key: key.ways.get("A", key.ways.get("text")) for key in keys}
    writes_text = any(key.kind == "word" and key.ways.keys() == {"text"} for key in keys)
    for kind, ways in WAYS.items():
        some = [key for key in keys if key.kind == kind and key.ways]
        if some:
            way = (
                chosen if chosen in ways else choose_way(some, ways, heading, writes_text, settled)
            )
            picks |= {key: key.ways.get(way) for key in some}
    return [key.answered(pick) for key, pick in picks.items()]


def check_not_an_option(keys: list[Key]) -> None:
    """Beside columns 1, 2, 3, a number may be the right option, and they the wrong ones."""
    for key in keys:
        is_new = key.kind == "number" and "text" not in key.ways
        if not is_new or not any(map(NUMBER.fullmatch, key.q.options)):
            return
    q, value = keys[0].q, keys[0].value
    raise InputError(
        f"{q.where}: the answer {value!r} may be an option's number (say so with --answers-from), "
        f"or the right option itself, if {q.options} are the wrong ones (then add it to them)"
    )


def key_of(value: Any, q: Question, labels: list[str], table: Table) -> Key:
    text = str(value).strip()
    heading = re.fullmatch(r"(?:option|choice|answer)(\d\d?)", plain(text))  # Option 2
    if text in labels:
        return Key(q, value, {"A": labels.index(text)})
    if heading and text not in q.options:
        place = int(heading[1]) - (0 if "0" in table.lettered else 1)
        return Key(q, value, {"A": place} if place in range(len(q.options)) else {})
    if type(value) is int and not table.lettered:  # beside a list it is a position, never "true"
        return Key(q, value, ways_to_read(text, q.options, truths={}))
    return Key(q, value, ways_to_read(text, q.options))


def read_keys(table: Table, asked: dict, labels: dict, settled: set) -> dict[str, Question]:
    """Those `asked` that have a key, with their answers. All of these dicts are by row."""
    columns: dict[str, list[Key]] = {}
    for name in table.named_for("answer"):
        for row, value in zip(table.rows, table.column(name)):
            q = asked.get(row.where)
            is_hidden = (name, str(value)) == ("label", "-1")  # as in a public test split
            if q and q.options and str(value).strip() and not is_hidden:
                columns.setdefault(name, []).append(key_of(value, q, labels[row.where], table))
    answered: dict[str, Question] = {}
    texts = {}
    for name in sorted(columns, key=lambda name: columns[name][0].kind == "number"):
        keys = columns[name]
        holds_answers = 2 * sum(bool(key.ways) for key in keys) >= len(keys)
        so_far = [answered.get(key.q.where, key.q).answer for key in keys]
        if not holds_answers or all(i in key.ways.values() for i, key in zip(so_far, keys)):
            continue  # it holds something else, or only repeats another column
        heading = next(iter(table.lettered), "own" if name == "answer" else "")
        is_vague = name in ("answer", "correct", "correctanswer", "solution")
        if heading.isdigit() and is_vague and table.hints.answers_from is None:
            check_not_an_option(keys)
        read = read_column(keys, table.hints.answers_from, heading, settled)
        answered = {q.where: q for q in read}
        rights = {q.where: q.options[q.answer] for q in read if q.answer is not None}
        texts[name] = [rights.get(row.where, "") for row in table.rows]
    if columns and not texts:
        keys = next(iter(columns.values()))
        raise InputError(next(key.problem for key in keys if not key.ways))
    table.use("answer", texts)
    return answered
