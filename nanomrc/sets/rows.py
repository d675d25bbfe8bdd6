"""From a table's rows to questions. A row that is wrong keeps its place, with its cause."""

import ast
import re
from dataclasses import replace
from string import ascii_lowercase
from typing import Any

from nanomrc.errors import InputError
from nanomrc.question import Question, as_text, unreadable
from nanomrc.sets.answers import read_keys, without_letters
from nanomrc.sets.columns import Unreadable, plain
from nanomrc.sets.public import race_level
from nanomrc.sets.table import Row, Table, agreed, is_prose
from nanomrc.terminal import note
from nanomrc.text.sentences import word_count

POINTER = re.compile(  # what stands in a passage's place
    r"(?i)[^\n]{1,80}\.(txt|md|html?|pdf|docx?)|https?://\S+|[\"”〃]|\(?(ditto|ibid|同上"
    r"|(see|as|same as) (the )?(above|before|previous)( passage)?|same( passage| text)?)\W*"
)
BLANK = re.compile(r"_|\(\d+\)")  # in the passage of a cloze test
LISTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|-?\d+(?:\.\d+)?(?![\d.])"""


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


def carry_passages_down(table: Table) -> list[Row]:
    """In a sheet, a passage may stand above its questions. Gives the other rows."""
    rows: list[Row] = []
    passage = ""
    stood_alone = False  # whether that passage had rows of its own
    unused = None  # the first of those, until a question takes the passage
    for row in table.rows:
        cell = table.cell(row, "passage")
        parts = [table.used["question"], *table.lettered.values(), *table.named_for("options")]
        asks = any(row.cells.get(name) for name in parts)
        if not asks and (is_prose(cell) or word_count(cell) > 5):
            passage = f"{passage}\n{cell}" if unused else cell
            unused = unused or row
            stood_alone = True
            continue
        rows.append(row)
        if not asks:
            continue
        if cell and unused:
            break
        if cell:
            passage, stood_alone = cell, False
        elif table.hints.document and passage and not stood_alone:
            cause = "its passage may be the one above, or --document; fill the cell in"
            passage = "" if table.cell(rows[0], "passage") else Unreadable("", cause)
        row.cells[table.used["passage"]] = passage
        unused = None
    if unused:
        remedy = "put it in one cell with the rest of its passage, or delete it"
        raise InputError(f"{unused.where}: has text that no question uses; {remedy}")
    return rows


def options_of(row: Row, table: Table) -> tuple[list, list[str]]:
    """Its options, and the labels by which a key may name them."""
    readings = {}
    lists = table.named_for("options")
    for name in lists:
        listed = as_list(row.cells.get(name))
        if listed:
            table.used["options"] = name
            readings[f"--columns options={name}"] = [listed]
        elif row.cells.get(name) and not table.lettered and len(lists) == 1:
            cause = f"{row.cells[name]!r:.60} is no list of two or more options"
            remedy = 'write a list, as in ["home", "park"], or use the columns A, B and so on'
            raise InputError(f"{row.where}: {cause}; {remedy}")
    cells = {label: row.cells.get(name) for label, name in table.lettered.items()}
    filled = [cell for cell in cells.values() if cell not in (None, "")]
    if not readings or (len(filled) > 1 and "options" not in table.named):
        for label in list(cells)[: len(filled)]:
            if cells[label] in (None, "") and len(filled) > 1:
                cause = f"option {label.upper()} is empty, but a later one is not"
                raise InputError(f"{row.where}: {cause}")
        readings["--columns options="] = [(filled, [])]
    [(options, labels)] = agreed(readings, [row.where], "the list of options")
    return [as_text(option) for option in options], labels


def question_of(row: Row, options: list[str], table: Table) -> Question:
    """It has no answer yet."""
    passage, text = table.cell(row, "passage"), table.cell(row, "question")
    for name in [*table.used.values(), *table.named_for("answer")]:
        cell = row.cells.get(name)
        if isinstance(cell, Unreadable) and name not in ("id", table.used.get("number")):
            raise InputError(f"{row.where}: {cell.cause}")
    turns = as_list(passage) if table.used.get("passage") == "dialogue" else None
    if turns:
        passage = " ".join(turns[0])
    if POINTER.fullmatch(str(passage)):
        remedy = "leave it empty to take the passage above, or give a file with --document"
        raise InputError(f"{row.where}: the passage {passage!r} only points to one; {remedy}")
    is_on_purpose = table.above is None and row.cells.get(table.used["question"]) == ""
    if text == "" and not (is_on_purpose or table.is_cloze or BLANK.search(str(passage))):
        raise InputError(f"{row.where}: the question is empty")
    own_id = table.cell(row, "id")
    return Question(
        id=row.name if own_id == "" else own_id,
        passage=passage,
        question=as_text(text),
        options=options,
        evidence=table.cell(row, "evidence") or None,
        where=row.where,
        group=race_level(row.cells.get("exampleid"), table.file) if "article" in row.cells else "",
    )


def is_multiple_choice(row: Row, options: list[str], table: Table) -> bool:
    has_key = any(row.cells.get(name) not in (None, "") for name in table.named_for("answer"))
    has_words = any(not re.fullmatch(":?--+:?", str(text)) for text in options)  # Markdown's rule
    return has_words and (len(options) > 1 or has_key)


def questions_of(table: Table, settled: set) -> list[Question]:
    if table.above is not None and "passage" in table.used:
        table.rows = carry_passages_down(table)
    found, labels = {}, {}  # by row
    for row in table.rows:
        try:
            options, labels[row.where] = options_of(row, table)
            if is_multiple_choice(row, options, table):
                found[row.where] = question_of(row, options, table)
            else:
                text = " ".join(str(cell) for cell in row.cells.values() if cell)
                note(f"{row.where}: passed over, since it lacks two or more options: {text!r:.60}")
        except InputError as error:
            found[row.where] = unreadable(row.name, row.where, error, table.cell(row, "question"))
    found |= read_keys(table, found, labels, settled)
    table.show_columns()

    questions = []
    for row in table.rows:
        if row.where in found:
            q = found[row.where]
            number = table.cell(row, "id") or table.cell(row, "number")
            questions.append(replace(q, options=without_letters(q.options), number=number))
    return questions
