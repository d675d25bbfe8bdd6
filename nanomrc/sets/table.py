"""From the rows of any table to questions."""

import ast
import re
from dataclasses import replace
from string import ascii_lowercase
from typing import Any

from nanomrc.errors import InputError
from nanomrc.question import Question, as_text, word_count
from nanomrc.sets.answers import Cell, agreed, read_columns, ways_to_read, without_letters
from nanomrc.sets.columns import NAMES, Hints, is_known, option_columns, plain
from nanomrc.sets.public import race_level

# Columns of prose that quiz tools export, and that are no passage.
ASIDES = "explanation|feedback|hint|note|comment|rationale"
ASIDES += "|fact1|concept|topic|title|source|categor|type|subject"


def as_list(cell: Any) -> tuple[list, list[str]] | None:
    """Its items, and their labels if they carry any. Text may hold a list as Python prints it."""
    item = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|-?\d+(?:\.\d+)?(?![\d.])"""
    match cell:
        case {"text": list(texts)}:
            return texts, [*map(str, cell.get("label", []))]
        case [{"text": _}, *_]:
            return [x["text"] for x in cell], [str(x.get("label")) for x in cell]
        case dict() if "".join(map(plain, sorted(cell))) == ascii_lowercase[: len(cell)]:
            return [cell[key] for key in sorted(cell)], []
        case str() if re.fullmatch(rf"\[\s*(?:(?:{item})[\s,]*)+\]", cell):
            texts = [ast.literal_eval(x) if x[0] in "'\"" else x for x in re.findall(item, cell)]
            return [text.encode("utf-16", "surrogatepass").decode("utf-16") for text in texts], []
    return (cell, []) if isinstance(cell, list) else None


def carried_down(cells: list, asks: list[bool], places: list[str], document: bool) -> list:
    """In a sheet, a passage may stand above its questions, on one row or on several."""
    passages, text, unused, stood_alone = list[str](), "", "", False
    for cell, is_question, place in zip(cells, asks, places):
        if cell and is_question and unused:
            break
        if cell:
            text, stood_alone = f"{text}\n{cell}" if unused else cell, not is_question
        elif document and text and not stood_alone:
            if not passages[0]:
                cause = "its passage may be the one above, or --document"
                raise InputError(f"{place}: {cause}; fill the cell in, or move the row to the top")
            text = ""  # or no question would read the document
        passages.append(text)
        unused = "" if is_question else unused or place
    if unused:
        remedy = "put it in one cell with the rest of its passage, or delete it"
        raise InputError(f"{unused}: has text that no question uses; {remedy}")
    return passages


def unnested(record: dict[str, Any]) -> dict[str, Any]:
    """ARC keeps the stem and the choices inside the question."""
    match record:
        case {"question": {"stem": stem, "choices": choices}}:
            return record | {"question": stem, "choices": choices}
    return record


class Table:
    """Each row comes with its place and its default id. A sheet also has the text `above` it."""

    def __init__(self, rows: list[tuple], file: str, hints: Hints, above: list[str] | None) -> None:
        self.file, self.hints, self.above = file, hints, above
        self.places, self.default_ids = [row[0] for row in rows], [row[1] for row in rows]
        records = [unnested(row[2]) for row in rows]
        self.rows = [hints.renamed({plain(key): x for key, x in r.items()}) for r in records]
        headings = {plain(key): key.strip() for record in records for key in record}
        for role, name in hints.columns:
            if plain(name) and plain(name) not in headings:
                raise InputError(f"{file}: has no column {name!r}, which --columns gives as {role}")
        self.headings, self.named = hints.renamed(headings), {plain(r) for r, _ in hints.columns}
        self.lettered = option_columns(list(self.headings), file)
        self.used = {label.upper(): name for label, name in self.lettered.items()}

    def column(self, name: str) -> list[Any]:
        return ["" if row.get(name) is None else row[name] for row in self.rows]

    def candidates(self, role: str) -> list[str]:
        """The filled columns that could have this role. Row numbers are no passage or question."""
        is_text = role in ("passage", "question") and role not in self.named
        return [
            name
            for name in self.headings
            if re.sub(r"^(passage|paragraph)\d+", r"\1", name) in NAMES[role]
            and not all(re.fullmatch(r"[\d.]*" * is_text, str(x)) for x in self.column(name))
        ]

    def one_of(self, role: str, readings: dict[str, list] | None = None) -> list[Any]:
        readings = readings or {name: self.column(name) for name in self.candidates(role)}
        if not readings:
            return [""] * len(self.rows)
        self.used[role] = next(iter(readings))
        flags = {f'--columns "{role}={self.headings[name]}"': x for name, x in readings.items()}
        return agreed(flags, self.places, f"the {role}")

    def options(self, row: dict[str, Any], place: str) -> tuple[list, list[str]]:
        lists = {name: found for name in NAMES["options"] if (found := as_list(row.get(name)))}
        self.used |= {"options": min(lists)} if lists else {}
        readings = {f"--columns options={name}": [found] for name, found in lists.items()}
        cells = [] if lists and "options" in self.named else [*map(row.get, self.lettered.values())]
        filled = [cell not in (None, "") for cell in cells] + [False]
        if any(filled[(count := filled.index(False)) :]):
            label = list(self.lettered)[count].upper()
            raise InputError(f"{place}: option {label} is empty, but a later one is not")
        if count > 1:
            readings["--columns options="] = [(cells[:count], [])]
        [(options, labels)] = agreed(readings or {"": [([], [])]}, [place], "the list of options")
        return [*map(as_text, options)], labels

    def answers(self, drafts: dict[int, tuple[Question, list[str]]], settled: set) -> dict:
        columns: dict[str, dict[int, Cell]] = {name: {} for name in self.candidates("answer")}
        for name, cells in columns.items():
            for i, value in enumerate(self.column(name)):
                if (text := str(value).strip()) and (name, text) != ("label", "-1"):  # -1 hides it
                    q, labels = drafts[i]
                    ways = {"A": labels.index(text)} if text in labels else None
                    cells[i] = Cell(q, value, ways or ways_to_read(text, q.options))
        heading = next(iter(self.lettered), self.used.get("options", ""))
        readings = read_columns(columns, self.hints.answers_from, heading, settled)
        rows = range(len(self.rows))
        texts = {
            name: [drafts[i][0].options[found[i]] if i in found else "" for i in rows]
            for name, found in readings.items()
        }
        self.one_of("answer", texts)
        return next(iter(readings.values()), {})

    def check_columns(self) -> None:
        """Refuse to go on without a question or options, or without what may be the passage."""
        if not self.candidates("question") or not (self.lettered or self.candidates("options")):
            raise InputError(
                f"{self.file}: found no column for the question, or none for its options, among "
                f"{[*self.headings.values()]!r:.300}. Name yours, as in --columns "
                "passage=story,question=ask,A=left,B=right,answer=gold"
            )
        passages = self.candidates("passage")
        bare = [row for row in self.rows if row.keys().isdisjoint(passages)]
        if not bare or "passage" in self.named or self.hints.document:
            return
        none = "If there is no passage, say --columns passage="
        for name, heading in self.headings.items():
            texts = [x for row in bare if not re.search("://|^{", x := str(row.get(name) or ""))]
            is_prose = not is_known(name) and any(word_count(x) > 3 for x in texts)
            if (is_prose and not re.search(ASIDES, name)) or (
                name in NAMES["passage"] and any(texts)
            ):
                remedy = f'if it is, say --columns "passage={heading}". {none}'
                raise InputError(
                    f"{self.file}: the column {heading!r} may be the passage; {remedy}"
                )
        for text in self.above or []:
            if word_count(text) > (3 if re.search(r"[.。](?!\d)", text) else 11):
                remedy = f"if it is, save it as a text file for --document. {none}"
                raise InputError(f"{self.file}: {text!r:.60} may be the passage; {remedy}")

    def questions(self, settled: set) -> list[Question]:
        self.check_columns()
        passages, asked, evidence, ids = map(self.one_of, ["passage", "question", "evidence", "id"])
        if self.used.get("passage") == "dialogue":
            passages = [" ".join(turns[0]) if (turns := as_list(x)) else x for x in passages]
        asks = [True] * len(self.rows)
        if self.above is not None:
            parts = [self.used["question"], *self.lettered.values(), *NAMES["options"]]
            parts += NAMES["answer"]
            asks = [not text or any(map(row.get, parts)) for text, row in zip(passages, self.rows)]
            passages = carried_down(passages, asks, self.places, bool(self.hints.document))
        public = bool({"exampleid", "dialogueid"} & self.headings.keys())  # RACE or DREAM
        drafts = {}
        for i in (i for i, is_question in enumerate(asks) if is_question):
            row, place, name = self.rows[i], self.places[i], ids[i]
            if asked[i] == "" and (
                self.above is not None or row.get(self.used["question"]) is None
            ):
                raise InputError(f"{place}: the question is empty")
            options, labels = self.options(row, place)
            level = race_level(row.get("exampleid"), self.file) if "article" in row else ""
            texts = passages[i], asked[i], options, None, evidence[i] or None
            q = Question(
                self.default_ids[i] if name == "" else name, *texts, place, level, (), public
            )
            is_asked = [bool(re.search(r"\w \w.*\?$", text)) for text in [q.question, *q.options]]
            if self.lettered and is_asked[1] and sum(is_asked) == 1 and q.question[-1:].isalpha():
                cause = f"its first option, {options[0]!r:.40}, looks like the question"
                raise InputError(f"{place}: {cause}; did a comma outside quotes shift the cells?")
            drafts[i] = q, labels
        answers, found = self.answers(drafts, settled), []
        for i, (q, _) in drafts.items():
            if i in answers and not q.options[answers[i]].strip():
                raise InputError(f"{q.where}: the right option is empty")
            found.append(replace(q, answer=answers.get(i), options=without_letters(q.options)))
        unused = [typed for name, typed in self.headings.items() if name not in self.used.values()]
        if unused or any(role.lower() != plain(self.headings[n]) for role, n in self.used.items()):
            shown = ", ".join(f"{role}={self.headings[name]}" for role, name in self.used.items())
            print(
                f"{self.file}: columns {shown}" + f"; not used: {', '.join(unused)}" * bool(unused)
            )
        return found
