"""What a file's answers mean. A file is taken only if all the readings that fit it agree."""

import math
import re
from string import ascii_lowercase
from typing import Any, NamedTuple

from nanomrc.errors import InputError
from nanomrc.question import Question, folded

LETTER = re.compile(r"(?i)(?:option |choice )?\(?([a-z])[).:]?")  # B, b, (B), B. and Option B
LETTERED = re.compile(r"(?is)\s*\(?([a-z])(?:\)|[.:]\s|、)\s*(\S.*)")  # B. park
WAYS: dict[str, list[Any]] = {"number": [0, 1, "text"], "letter": ["A", "text"]}
NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")


def agreed(readings: dict[str, list], places: list[str], what: str) -> list:
    """The one thing that these readings give. Each is named by the flag that chooses it."""
    for place, *found in zip(places, *readings.values()):
        if any(other != found[0] for other in found):
            both = ", but ".join(f"{x!r:.60} with {flag}" for flag, x in zip(readings, found))
            raise InputError(f"{place}: {what} is {both}; add the flag that is right")
    return next(iter(readings.values()))


def without_letters(options: list[str]) -> list[str]:
    """["(A) red", "(B) green"] becomes ["red", "green"], if every option has its own letter."""
    found = [LETTERED.fullmatch(option) for option in options]
    texts = [m[2] for m, letter in zip(found, ascii_lowercase) if m and m[1].lower() == letter]
    return texts if len(texts) == len(options) else options


def ways_to_read(answer: str, options: list[str]) -> dict[Any, int]:
    """The option that it names as a "text", as a letter from "A", or as a number from 0 or 1."""

    def loosely(text: str) -> object:  # pandas writes 3.0 for 3
        return float(text) if NUMBER.fullmatch(text.strip()) else folded(text)

    texts = list(enumerate(zip(options, without_letters(options))))
    exact = [i for i, forms in texts if answer in map(str.strip, forms)]
    alike = exact or [i for i, forms in texts if loosely(answer) in map(loosely, forms)]
    ways: dict[Any, int] = {"text": alike[0]} if exact or len(alike) == 1 else {}
    if NUMBER.fullmatch(answer) and (number := float(answer)).is_integer():
        ways |= {first: int(number) - first for first in (0, 1)}
    if (match := LETTER.fullmatch(answer)) and (len(answer) == 1 or not exact):
        ways["A"] = ascii_lowercase.find(match[1].lower())
    if (match := LETTERED.fullmatch(answer)) and not ways:
        named = ways_to_read(match[1], options).get("A")
        if named is not None and loosely(match[2]) == loosely(texts[named][1][1]):
            ways["A"] = named
    return {way: i for way, i in ways.items() if i in range(len(options))}


class Cell(NamedTuple):
    q: Question
    value: Any  # as the file has it
    ways: dict[Any, int]

    @property
    def kind(self) -> str:
        if NUMBER.fullmatch(text := str(self.value).strip()) and self.ways.keys() != {"A"}:
            return "number"
        return "letter" if "A" in self.ways and len(text) == 1 else "word"

    @property
    def may_be_an_option(self) -> bool:
        """A number, beside other numbers that may all be wrong options."""
        is_new = self.kind == "number" and "text" not in self.ways
        return is_new and any(map(NUMBER.fullmatch, self.q.options))

    def refuse(self, ways: str = "text, letter or number") -> InputError:
        cause = f"the answer {self.value!r:.40} is not an option's {ways}"
        return InputError(f"{self.q.where}: {cause}; see --answers-from")


def settle(cells: list[Cell], chosen: Any, first: str, own: bool, settled: set) -> list[int]:
    """Each cell's option. The numbers are all read in one way, and so are the bare letters."""
    if unknown := [cell for cell in cells if not cell.ways]:
        raise unknown[0].refuse()
    picks = {id(cell): cell.ways.get("A", cell.ways.get("text")) for cell in cells}
    writes_text = any(cell.kind == "word" and "A" not in cell.ways for cell in cells)
    for kind, ways in WAYS.items():
        if not (some := [cell for cell in cells if cell.kind == kind]):
            continue
        is_json = not any(isinstance(cell.value, str) for cell in some)
        ways = [chosen] if chosen in ways else ways
        fits = [way for way in ways if all(way in cell.ways for cell in some)]
        if len(ways) > 1:
            exact = kind == "number" or all(cell.value in cell.q.options for cell in some)
            # An integer beside a list counts from 0, unless it is unlikely that none would be 0.
            no_zero = math.prod([1 - 1 / len(cell.q.options) for cell in some])
            from_zero = first == "0" or (is_json and first not in ("1", "a") and no_zero >= 0.3)
            if own and is_json and 0 not in fits:
                ways, fits = [0], []
            elif writes_text and exact and "text" in fits:
                fits = ["text"]
            elif 0 in fits and from_zero:
                fits = [way for way in fits if way != 1]
            fits = [way for way in fits if way in settled] or fits
        if not fits:
            way = max(ways, key=lambda way: sum(way in cell.ways for cell in some))
            named = "text" if way == "text" else f"{kind}, counting from {way}"
            raise next(cell for cell in some if way not in cell.ways).refuse(named)
        readings = {f"--answers-from {w}": [c.q.options[c.ways[w]] for c in some] for w in fits}
        agreed(readings, [cell.q.where for cell in some], "the answer")
        picks |= {id(cell): cell.ways[fits[0]] for cell in some}
        settled.update(fits if len(fits) == 1 and kind == "number" and fits != ["text"] else ())
    return [picks[id(cell)] or 0 for cell in cells]


def read_columns(
    columns: dict[str, dict[int, Cell]], chosen: Any, heading: str, settled: set
) -> dict[str, dict[int, int]]:
    """For each column that holds answers, its rows' options.

    `chosen` is --answers-from, and `heading` that of the options, or of the first one.
    """
    readings, failed = {}, []
    for name, rows in columns.items():
        cells, own = list(rows.values()), (name, heading) == ("answer", "options")
        if heading.isdigit() and re.fullmatch("answer|correct(answer)?|solution", name):
            if chosen is None and cells and all(cell.may_be_an_option for cell in cells):
                raise InputError(
                    f"{cells[0].q.where}: the answer {cells[0].value!r} may be an option's number "
                    "(say so with --answers-from), or the right option itself, if "
                    f"{cells[0].q.options} are the wrong ones (then add it to them)"
                )
        try:
            readings[name] = dict(zip(rows, settle(cells, chosen, heading, own, settled)))
        except InputError as error:
            failed.append((error, rows))
    for failure, rows in failed:  # that column may hold something else, or only repeat another
        is_answers = 2 * sum(bool(cell.ways) for cell in rows.values()) > len(rows)
        repeats = [
            all(r.get(i) in c.ways.values() for i, c in rows.items()) for r in readings.values()
        ]
        if not readings or (is_answers and not any(repeats)):
            raise failure
    return readings
