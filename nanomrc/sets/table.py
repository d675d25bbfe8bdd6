"""A table's rows, and which of its columns hold the passage, the question and so on."""

import re
from dataclasses import dataclass
from typing import Any

from nanomrc.errors import InputError
from nanomrc.sets.columns import Hints, is_known, option_columns, plain, role_of
from nanomrc.terminal import say
from nanomrc.text.sentences import word_count

# Columns of prose that quiz tools export, and that are no passage.
ASIDES = "explanation|feedback|hint|note|comment|rationale"
ASIDES += "|fact1|concept|topic|title|source|categor|type|subject"


@dataclass
class Row:
    where: str
    name: str  # its id, if it has none of its own
    cells: dict[str, Any]


def agreed(readings: dict[str, list], places: list[str], what: str) -> list:
    """The one thing that these readings give. Each is named by the flag that chooses it."""
    for place, *found in zip(places, *readings.values()):
        if any(other != found[0] for other in found):
            both = ", but ".join(f"{x!r:.60} with {flag}" for flag, x in zip(readings, found))
            raise InputError(f"{place}: {what} is {both}; add the flag that is right")
    return next(iter(readings.values()))


def is_prose(text: str) -> bool:
    """Whether it is more than a title."""
    return word_count(text) > (0 if re.search(r"(?<!\d)[.!。]|[.!。]$", text) else 11)


class Table:
    """A sheet also has the text `above` its header. A file of records has None."""

    def __init__(self, rows: list[Row], file: str, hints: Hints, above: list[str] | None) -> None:
        self.rows, self.file, self.hints, self.above = rows, file, hints, above
        headings: dict[str, str] = {}
        for row in rows:
            nested = row.cells.get("question")
            if isinstance(nested, dict) and "stem" in nested:  # as in ARC
                row.cells |= {"question": nested["stem"], "choices": nested.get("choices")}
            headings |= {plain(key): key.strip() for key in row.cells}
            row.cells = hints.renamed({plain(key): cell for key, cell in row.cells.items()})
        for _, name in hints.columns:
            if plain(name) and plain(name) not in headings:
                found = f"it has {list(headings.values())!r:.300}"
                raise InputError(f"{file}: has no column {name!r}, which --columns names; {found}")
        self.headings = hints.renamed(headings)
        self.named = {plain(role) for role, _ in hints.columns}
        self.lettered = option_columns(list(self.headings), file)
        self.used = {label.upper(): name for label, name in self.lettered.items()}
        self.choose_columns()

    def named_for(self, role: str) -> list[str]:
        return [name for name in self.headings if role_of(name) == role]

    def column(self, name: str) -> list[Any]:
        return ["" if row.cells.get(name) is None else row.cells[name] for row in self.rows]

    def cell(self, row: Row, role: str) -> Any:
        value = row.cells.get(self.used.get(role, ""))
        return "" if value is None else value

    def use(self, role: str, readings: dict[str, list]) -> None:
        """Columns that could have one role must say the same."""
        if readings:
            flags = {f'--columns "{role}={self.headings[n]}"': x for n, x in readings.items()}
            agreed(flags, [row.where for row in self.rows], f"the {role}")
            self.used[role] = next(iter(readings))

    def choose_columns(self) -> None:
        numbers = []  # a column of numbers is no passage, and a question only in a cloze test
        for role in ("passage", "question", "evidence", "id"):
            is_text = role in ("passage", "question") and role not in self.named
            readings = {}
            for name in self.named_for(role):
                cells = self.column(name)
                if any(re.search(r"[^\d.]" if is_text else ".", str(cell)) for cell in cells):
                    readings[name] = cells
                elif role == "question":
                    numbers.append(name)
            self.use(role, readings)
        self.is_cloze = "question" not in self.used and bool(numbers)
        if self.is_cloze:
            self.used["question"] = numbers.pop(0)
        numbers = self.named_for("number") + numbers
        if numbers and "id" not in self.used and "id" not in self.named:
            self.used["number"] = numbers[0]
        if "question" not in self.used or not (self.lettered or self.named_for("options")):
            raise InputError(
                f"{self.file}: found no column for the question, or none for its options, among "
                f"{list(self.headings.values())!r:.300}. Name yours, as in --columns "
                "passage=story,question=ask,A=left,B=right,answer=gold"
            )
        if self.is_cloze:
            self.check_unused("question", self.rows)
        bare = [row for row in self.rows if self.used.get("passage") not in row.cells]
        if bare and not self.hints.document:
            self.check_unused("passage", bare)

    def check_unused(self, role: str, rows: list[Row]) -> None:
        """These rows lack a passage, or a question. Refuse to go on if other text may be it."""
        if role in self.named:
            return
        otherwise = "passage=" if role == "passage" else f"question={self.used['question']}"
        otherwise = f"If not, say --columns {otherwise}"
        for name, heading in self.headings.items():
            texts = [str(row.cells.get(name) or "") for row in rows]
            is_text = any(word_count(x) > 3 and not re.search("://|^{", x) for x in texts)
            is_unknown = not is_known(name) and not re.search(ASIDES, name)
            if (is_text and is_unknown) or (role_of(name) == role == "passage" and any(texts)):
                remedy = f'if it is, say --columns "{role}={heading}". {otherwise}'
                raise InputError(f"{self.file}: the column {heading!r} may be the {role}; {remedy}")
        for text in self.above or []:
            if role == "passage" and word_count(text) > 3 and is_prose(text):
                remedy = f"if it is, save it as a text file for --document. {otherwise}"
                raise InputError(f"{self.file}: {text!r:.60} may be the passage; {remedy}")

    def show_columns(self) -> None:
        """Unless every column is used, under its usual name."""
        unused = [typed for name, typed in self.headings.items() if name not in self.used.values()]
        shown = {role: self.headings[name] for role, name in self.used.items()}
        if unused or any(role.lower() != plain(typed) for role, typed in shown.items()):
            pairs = ", ".join(f"{role}={typed}" for role, typed in shown.items())
            say(f"{self.file}: columns {pairs}; not used: {', '.join(unused) or 'none'}")
