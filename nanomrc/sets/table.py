"""From the rows of any table to questions. A row that is wrong keeps its place, with its cause."""

import ast
import re
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

from nanomrc.errors import InputError
from nanomrc.question import Question, as_text, unreadable
from nanomrc.sets import answers
from nanomrc.sets.answers import Key, agreed, ways_to_read, without_letters
from nanomrc.sets.columns import Hints, Unreadable, is_known, option_columns, plain, role_of
from nanomrc.sets.public import race_level
from nanomrc.terminal import note, say
from nanomrc.text.sentences import word_count

# Columns of prose that quiz tools export, and that are no passage.
ASIDES = "explanation|feedback|hint|note|comment|rationale"
ASIDES += "|fact1|concept|topic|title|source|categor|type|subject"
POINTER = re.compile(  # what stands in a passage's place
    r"(?i)[^\n]{1,80}\.(txt|md|html?|pdf|docx?)|https?://\S+|[\"”〃]|\(?(ditto|ibid|同上"
    r"|(see|as|same as) (the )?(above|before|previous)( passage)?|same( passage| text)?)\W*"
)
LISTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|-?\d+(?:\.\d+)?(?![\d.])"""


@dataclass
class Row:
    where: str
    name: str  # its id, if it has none of its own
    cells: dict[str, Any]


def as_list(cell: Any) -> tuple[list, list[str]] | None:
    """Its items, and their labels if they carry any. Text may hold a list as Python prints it."""
    match cell:
        case {"text": list(texts)}:
            return texts, [str(label) for label in cell.get("label", [])]
        case [{"text": _}, *_]:
            return [x["text"] for x in cell], [str(x.get("label")) for x in cell]
        case dict() if "".join(map(plain, sorted(cell))) == ascii_lowercase[: len(cell)]:
            return [cell[key] for key in sorted(cell)], []
        case str() if re.fullmatch(rf"\[\s*(?:(?:{LISTED})[\s,]*)+\]", cell):
            texts = [ast.literal_eval(x) if x[0] in "'\"" else x for x in re.findall(LISTED, cell)]
            return [text.encode("utf-16", "surrogatepass").decode("utf-16") for text in texts], []
    return (cell, []) if isinstance(cell, list) else None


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
        self.lists = [name for name in self.headings if role_of(name) == "options"]
        self.used = {label.upper(): name for label, name in self.lettered.items()}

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
        found = {name: self.column(name) for name in self.headings}
        worded = {n for n in found if any(re.search(r"[^\d.]", str(x)) for x in found[n])}
        for role in ("passage", "question", "evidence", "id"):
            is_text = role in ("passage", "question") and role not in self.named
            names = [n for n in found if role_of(n) == role and (n in worded or not is_text)]
            self.use(
                role, {name: found[name] for name in names if any(x != "" for x in found[name])}
            )
        numbers = [n for n in found if role_of(n) == "question" and n not in worded]
        is_cloze = "question" not in self.used and numbers  # its questions are numbers, or empty
        if is_cloze:
            self.used["question"] = numbers.pop(0)
        numbers = [name for name in found if role_of(name) == "number"] + numbers
        if numbers and "id" not in self.used and "id" not in self.named:
            self.used["number"] = numbers[0]
        if "question" not in self.used or not (self.lettered or self.lists):
            raise InputError(
                f"{self.file}: found no column for the question, or none for its options, among "
                f"{list(self.headings.values())!r:.300}. Name yours, as in --columns "
                "passage=story,question=ask,A=left,B=right,answer=gold"
            )
        if is_cloze:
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

    def carry_passages_down(self) -> list[Row]:
        """In a sheet, a passage may stand above its questions. Gives the other rows."""
        rows, text, unused, stood_alone = list[Row](), "", None, False
        for row in self.rows:
            cell = self.cell(row, "passage")
            parts = [self.used["question"], *self.lettered.values(), *self.lists]
            is_alone = not any(row.cells.get(name) for name in parts)
            if is_alone and cell and (is_prose(cell) or word_count(cell) > 5):
                text = f"{text}\n{cell}" if unused else cell
                unused, stood_alone = unused or row, True
                continue
            rows.append(row)
            if is_alone:
                continue
            if cell and unused:
                break
            if cell:
                text, stood_alone = cell, False
            elif self.hints.document and text and not stood_alone:
                cause = "its passage may be the one above, or --document; fill the cell in"
                is_in_doubt = not self.cell(rows[0], "passage")
                text = Unreadable("", cause) if is_in_doubt else ""
            row.cells[self.used["passage"]] = text
            unused = None
        if unused:
            remedy = "put it in one cell with the rest of its passage, or delete it"
            raise InputError(f"{unused.where}: has text that no question uses; {remedy}")
        return rows

    def options(self, row: Row) -> tuple[list, list[str]]:
        """Its options, and the labels by which a key may name them."""
        readings = {}
        for name in self.lists:
            listed = as_list(row.cells.get(name))
            if listed:
                self.used["options"] = name
                readings[f"--columns options={name}"] = [listed]
            elif row.cells.get(name) and not self.lettered and len(self.lists) == 1:
                forms = 'write a list, as in ["home", "park"], or use the columns A, B and so on'
                cell = f"{row.cells[name]!r:.60}"
                raise InputError(f"{row.where}: {cell} is no list of two or more options; {forms}")
        cells = [row.cells.get(name) for name in self.lettered.values()]
        while cells and cells[-1] in (None, ""):
            cells.pop()
        if not readings or (len(cells) > 1 and "options" not in self.named):
            filled = [cell for cell in cells if cell not in (None, "")]
            for label, option in zip(self.lettered, cells):
                if option in (None, "") and len(filled) > 1:
                    cause = f"option {label.upper()} is empty, but a later one is not"
                    raise InputError(f"{row.where}: {cause}")
            readings["--columns options="] = [(filled, [])]
        [(options, labels)] = agreed(readings, [row.where], "the list of options")
        return [as_text(option) for option in options], labels

    def question(self, row: Row) -> tuple[Question, list[str]] | None:
        """With its options' labels, and no answer yet. None if it is not multiple-choice."""
        options, labels = self.options(row)
        keys = [cell for name, cell in row.cells.items() if role_of(name) == "answer"]
        has_key = any(key not in (None, "") for key in keys)
        is_rule = all(re.fullmatch(":?--+:?", str(option)) for option in options)  # Markdown's
        if is_rule or (len(options) == 1 and not has_key):
            return None
        passage, text = self.cell(row, "passage"), self.cell(row, "question")
        for cell in [passage, text, *map(row.cells.get, self.lettered.values()), *keys]:
            if isinstance(cell, Unreadable):
                raise InputError(f"{row.where}: {cell.cause}")
        turns = as_list(passage) if self.used.get("passage") == "dialogue" else None
        passage = " ".join(turns[0]) if turns else passage
        if isinstance(passage, str) and POINTER.fullmatch(passage):
            remedy = "leave it empty to take the passage above, or give a file with --document"
            raise InputError(f"{row.where}: the passage {passage!r} only points to one; {remedy}")
        is_typed = self.above is None and row.cells.get(self.used["question"]) is not None
        if text == "" and not is_typed and not re.search(r"_|\(\d+\)", str(passage)):
            if any(self.column(self.used["question"])):  # or it is a cloze test
                raise InputError(f"{row.where}: the question is empty")
        own_id = self.cell(row, "id")
        level = race_level(row.cells.get("exampleid"), self.file) if "article" in row.cells else ""
        q = Question(
            id=row.name if own_id == "" else own_id,
            passage=passage,
            question=as_text(text),
            options=options,
            evidence=self.cell(row, "evidence") or None,
            where=row.where,
            group=level,
        )
        return q, labels

    def key(self, value: Any, q: Question, labels: list[str]) -> Key:
        text = str(value).strip()
        heading = re.fullmatch(r"(?:option|choice|answer)(\d\d?)", plain(text))  # Option 2
        if text in labels:
            return Key(q, value, {"A": labels.index(text)})
        if heading and text not in q.options:
            place = int(heading[1]) - (0 if "0" in self.lettered else 1)
            return Key(q, value, {"A": place} if place in range(len(q.options)) else {})
        if type(value) is int and not self.lettered:  # beside a list it is a position, never "true"
            return Key(q, value, ways_to_read(text, q.options, truths={}))
        return Key(q, value, ways_to_read(text, q.options))

    def read_keys(self, drafts: dict[str, tuple], settled: set) -> dict[str, Question]:
        """The drafts that have a key, by their row, with their answers."""
        columns: dict[str, list[Key]] = {}
        for name in filter(lambda name: role_of(name) == "answer", self.headings):
            for row, value in zip(self.rows, self.column(name)):
                is_hidden = (name, str(value)) == ("label", "-1")  # as in a public test split
                if row.where in drafts and str(value).strip() and not is_hidden:
                    columns.setdefault(name, []).append(self.key(value, *drafts[row.where]))
        found: dict[str, Question] = {}
        texts = {}
        for name in sorted(columns, key=lambda name: columns[name][0].kind == "number"):
            keys = columns[name]
            holds_answers = 2 * sum(bool(key.ways) for key in keys) >= len(keys)
            earlier = [found.get(key.q.where, key.q).answer for key in keys]
            if not holds_answers or all(i in key.ways.values() for i, key in zip(earlier, keys)):
                continue  # it holds something else, or only repeats another column
            heading = next(iter(self.lettered), "own" if name == "answer" else "")
            is_vague = re.fullmatch("answer|correct(answer)?|solution", name)
            if heading.isdigit() and is_vague and self.hints.answers_from is None:
                answers.check_not_an_option(keys)
            read = answers.read_column(keys, self.hints.answers_from, heading, settled)
            found = {q.where: q for q in read}
            rights = {q.where: q.options[q.answer] for q in read if q.answer is not None}
            texts[name] = [rights.get(row.where, "") for row in self.rows]
        if columns and not texts:
            keys = next(iter(columns.values()))
            raise InputError(next(key.problem for key in keys if not key.ways))
        self.use("answer", texts)
        return found

    def questions(self, settled: set) -> list[Question]:
        self.choose_columns()
        if self.above is not None and "passage" in self.used:
            self.rows = self.carry_passages_down()
        found, drafts = {}, {}
        for row in self.rows:
            try:
                draft = self.question(row)
            except InputError as error:
                name = self.cell(row, "id") or row.name
                found[row.where] = unreadable(name, row.where, error, self.cell(row, "question"))
                continue
            if draft:
                found[row.where], drafts[row.where] = draft[0], draft
            else:
                text = " ".join(str(cell) for cell in row.cells.values() if cell)
                note(f"{row.where}: passed over, since it lacks two or more options: {text!r:.60}")
        found |= self.read_keys(drafts, settled)

        unused = [typed for name, typed in self.headings.items() if name not in self.used.values()]
        if unused or any(role.lower() != plain(self.headings[n]) for role, n in self.used.items()):
            shown = ", ".join(f"{role}={self.headings[name]}" for role, name in self.used.items())
            say(f"{self.file}: columns {shown}; not used: {', '.join(unused) or 'none'}")
        numbers = {row.where: self.cell(row, "id") or self.cell(row, "number") for row in self.rows}
        return [
            replace(q, options=without_letters(q.options), number=numbers[where])
            for where, q in found.items()
        ]
