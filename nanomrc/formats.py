"""One file's bytes to checked questions. The format is recognised from the content."""

import csv
import io
import json
import random
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import PurePath
from string import ascii_lowercase
from typing import Any

from nanomrc.errors import InputError, warn
from nanomrc.questions import MAX_CHARACTERS, Question, by_letter, by_text_or_letter

MAX_NESTING = 50
UNKNOWN = (
    "unknown format; expected DREAM, RACE, MultiRC, ReCO, or your own questions as JSON Lines, "
    "a JSON array, or CSV or TSV with the columns passage, question, A, B, …"
)

RowReader = Callable[[Any, str, str], Iterator[Question]]
Rows = Iterable[tuple[int, Any]]  # each with its number in the file


def parse(content: bytes, file: str, encoding: str = "utf-8") -> list[Question]:
    read, unit, rows = recognise(decode(content, file, encoding), file)
    stem = PurePath(file).stem
    questions: list[Question] = []
    skipped = []
    for number, row in rows:
        where = f"{file}, {unit} {number}"
        if read is not dream and not isinstance(row, dict):
            raise InputError(f"{where}: expected a JSON object")
        try:
            found = list(read(row, where, f"{stem}-{number}"))
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"{where}: the field {error} is missing") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{where}: a field has the wrong type or shape ({error})") from error
        questions += found
        if read is reco and not found:
            skipped.append(where)
    if skipped:
        warn(f"{skipped[0]}: left out, as alternatives are missing ({len(skipped)} such rows)")
    return questions


def decode(content: bytes, file: str, encoding: str) -> str:
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(re.split("\r\n?|\n", content[: error.start].decode(encoding, "replace")))
        raise InputError(
            f"{file}, line {line}: not {encoding.upper()} text; save it as UTF-8, or name its "
            "encoding with --encoding (such as cp1252, gb18030 or utf-16)"
        ) from error
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise InputError(f"{file}: the file is empty")
    if (nul := text.find("\0")) >= 0:  # UTF-16 without a byte-order mark passes for UTF-8
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{file}, line {line}: holds a zero byte; is it text? See --encoding")
    return text


def recognise(text: str, file: str) -> tuple[RowReader, str, Rows]:
    """What reads the file's rows, what a row is called in messages, and the rows."""
    if not re.match(r'\s*(\{|\[\s*[\[\]{"])', text):  # "[Draft] Quiz" is a sheet's title
        if (cells := read_sheet(text, file)) is None:
            raise InputError(f"{file}: {UNKNOWN}")
        return own, "row", cells

    # JSON Lines: the first line ends an object, or the next begins one with no comma between.
    if re.match(r"\s*\{[^\n]*(\}[ \t]*\n\s*[^\s,\]}]|[^\s,:\[][ \t]*\n\s*\{)", text):
        lines = enumerate(text.split("\n"), 1)  # splitlines() would also cut at U+2028
        rows = [(n, from_json(line, file, n)) for n, line in lines if line.strip()]
        return reader_of(rows[0][1], file), "line", rows
    match whole := from_json(text, file):
        case []:
            raise InputError(f"{file}: holds no questions")
        case [[list(), list(), _], *_]:
            return dream, "dialogue", enumerate(whole, 1)
        case {"data": [{"paragraph": _}, *_]}:
            return multirc, "paragraph", enumerate(whole["data"], 1)
        case [first, *_]:
            return reader_of(first, file), "item", enumerate(whole, 1)
    return reader_of(whole, file), "line", [(1, whole)]


def reader_of(row: Any, file: str) -> RowReader:
    names = {name.strip().lower() for name in row} if isinstance(row, dict) else set()
    if "passage" in names and "question" in names:
        return own
    if "alternatives" in names:
        return reco
    if "article" in names:
        return race if "questions" in names else race_export
    if names & {"passage", "question", "options"}:
        return own  # which will say what is missing
    raise InputError(f"{file}: {UNKNOWN}")


def from_json(text: str, file: str, line: int = 1) -> Any:
    """The value in `text`, which begins at that line of the file."""
    too_deep = f"{file}, line {line}: JSON nested beyond the limit of {MAX_NESTING} levels"
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}: not JSON ({error.msg}, column {error.colno})"
        raise InputError(f"{file}, {place}") from error
    except ValueError as error:
        raise InputError(f"{file}, line {line}: holds a number with too many digits") from error
    except RecursionError as error:
        raise InputError(too_deep) from error
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, list | dict)]:
        if (depth := depth + 1) > MAX_NESTING:
            raise InputError(too_deep)
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return value


def own(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """A user's question, from JSON or a spreadsheet. The options are a list, or columns A, B, …"""
    row = {name.strip().lower(): value for name, value in row.items()} | row
    listed = isinstance(row.get("options"), list) or "a" not in row
    passage, text = row["passage"], row["question"]
    options = row["options"] if listed else lettered_options(row, where)
    name = default_id if row.get("id") in (None, "") else row["id"]
    question = Question(name, passage, text, options, None, row.get("evidence"), where)
    answer = row.get("answer")
    if isinstance(answer, str):
        answer = by_text_or_letter(answer, options, where) if answer.strip() else None
    elif isinstance(answer, float) and answer.is_integer():  # pandas writes 1.0
        answer = int(answer)
    yield replace(question, answer=answer)


def lettered_options(row: dict[str, Any], where: str) -> list[Any]:
    options = [row.get(letter) for letter in ascii_lowercase]
    filled = [option not in (None, "") for option in options]
    count = filled.index(False) if False in filled else len(filled)
    if any(filled[count:]) or count < 2:
        cause = "a later one is not" if any(filled[count:]) else "a question needs two or more"
        raise InputError(f"{where}: option {ascii_lowercase[count].upper()} is empty, but {cause}")
    if all(filled) and row.get("aa"):
        raise InputError(f"{where}: has more options than the limit of columns A to Z")
    return options[:count]


# ---- Spreadsheets

TITLE_LINES = 100  # how far down the header may be

csv.field_size_limit(MAX_CHARACTERS)


def read_sheet(text: str, file: str) -> list[tuple[int, dict[str, str]]] | None:
    """Each row's number, as a spreadsheet shows it, and its cells by column. None if no header."""
    lines = io.StringIO(text).readlines()
    for top, line in enumerate(lines[:TITLE_LINES]):
        for separator in ",;\t|":
            names = {cell.strip().strip('" ').lower() for cell in line.split(separator)}
            if len(names & {"passage", "question", "a", "b", "answer"}) >= 3:
                table = split_cells(lines[top:], separator, file, first=top + 1)
                return by_column(table, file, first=top + 1)
    return None


def split_cells(lines: list[str], separator: str, file: str, first: int) -> list[list[str]]:
    table: list[list[str]] = []
    try:
        table.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        where = f"{file}, row {first + len(table)}"
        if separator == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1:
            return [line.split("\t") for line in lines]  # plain TSV, where a quote is only a quote
        if "field limit" in str(error):
            raise InputError(
                f"{where}: a cell is over the limit of {MAX_CHARACTERS:,} characters, "
                "or a quote is never closed"
            ) from error
        raise InputError(
            f"{where}: a quote opens a cell but does not close it; put the whole cell in quotes, "
            'and write each quote inside it as ""'
        ) from error
    return table


def by_column(table: list[list[str]], file: str, first: int) -> list[tuple[int, dict[str, str]]]:
    header = [cell.strip().lower() for cell in table[0]]
    for name in ("passage", "question", "a", "b"):
        if name not in header:
            shown = name.upper() if len(name) == 1 else name
            raise InputError(f"{file}, row {first}: the header has no column {shown!r}")
    for name in set(header):
        used = len(name) == 1 or name in ("passage", "question", "answer", "evidence", "id")
        if used and header.count(name) > 1:
            raise InputError(f"{file}, row {first}: the header has the column {name!r} twice")
    width = max(i for i, name in enumerate(header, 1) if name)

    rows = []
    for number, cells in enumerate(table[1:], first + 1):
        where, cells = f"{file}, row {number}", [cell.strip() for cell in cells]
        if not any(cells) or [cell.lower() for cell in cells] == header:
            continue
        if any(cells[width:]):
            raise InputError(
                f"{where}: has more cells than the header; name the extra column, or put a cell "
                "that holds the separator in quotes"
            )
        row = {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name}
        for name in ("passage", "question"):
            if not row[name]:  # a merged cell is saved in its first row only
                raise InputError(f"{where}: the {name} is empty; every row needs its own")
        rows.append((number, row))
    return rows


# ---- The public sets


def dream(row: Any, where: str, default_id: str) -> Iterator[Question]:
    turns, questions, name = row
    passage = " ".join(turns)  # the turns keep their speaker tags
    for i, item in enumerate(questions):
        options, answer = item["choice"], item.get("answer")
        answer = options.index(answer) if answer in options else answer
        place = f"{where}, question {i + 1}"
        yield Question(f"{name}-{i}", passage, item["question"], options, answer, where=place)


def race_level(name: Any, where: str) -> str:
    """From an id like "high12.txt", or else from the folder."""
    found = re.match("(middle|high)", str(name)) or re.search("/(middle|high)/[^/]*$", where)
    return found[1] if found else ""


def race(row: Any, where: str, default_id: str) -> Iterator[Question]:
    name = row.get("id", default_id)
    answers = row.get("answers") or [None] * len(row["questions"])
    if not len(row["questions"]) == len(row["options"]) == len(answers):
        raise InputError(f"{where}: questions, options and answers differ in number")
    passage, level = row["article"], race_level(name, where)
    for i, (text, options, answer) in enumerate(zip(row["questions"], row["options"], answers)):
        place = f"{where}, question {i + 1}"
        yield Question(f"{name}-{i}", passage, text, options, by_letter(answer), None, place, level)


def race_export(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """Hugging Face's RACE has a row for each question; its `example_id` names only the article."""
    passage, text, answer = row["article"], row["question"], by_letter(row.get("answer"))
    level = race_level(row.get("example_id"), where)
    yield Question(default_id, passage, text, row["options"], answer, None, where, level)


def multirc(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """MultiRC may have several true answers. One true and two false make a 3-way choice."""
    marked = re.split(r"<b>Sent \d+: </b>", row["paragraph"]["text"])[1:]
    sentences = [sentence.replace("<br>", " ").strip() for sentence in marked]
    passage = " ".join(sentences)
    for i, item in enumerate(row["paragraph"]["questions"]):
        true = [answer["text"] for answer in item["answers"] if answer["isAnswer"]]
        false = [answer["text"] for answer in item["answers"] if not answer["isAnswer"]]
        if not true or len(false) < 2:
            continue
        name, place = f"{row.get('id', default_id)}-{i}", f"{where}, question {i + 1}"
        rng = random.Random(name)  # not --seed: every run must get the same questions
        options, answer = rng.sample(false, 2), rng.randrange(3)
        options.insert(answer, rng.choice(true))
        used = item["sentences_used"]  # from 0, though the markup counts from 1
        if not all(type(n) is int and 0 <= n < len(sentences) for n in used):
            raise InputError(
                f"{place}: sentences_used must hold numbers from 0 to {len(sentences) - 1}"
            )
        evidence = " ".join(sentences[n] for n in sorted(set(used)))
        yield Question(name, passage, item["question"], options, answer, evidence, place)


def reco(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """ReCO, and oqmrc, which is ReCO without `doc`. In both, `passage` is the evidence.

    The right alternative comes first, so unshuffled a model scores 100% by position. Only
    oqmrc's test file, which has neither `doc` nor `answer`, is unlabelled.
    """
    options = [text.strip() for text in row["alternatives"].strip().rstrip("|").split("|")]
    labelled = "doc" in row or "answer" in row
    if sum(map(bool, options)) < 2 or (labelled and not options[0]):
        return  # oqmrc has a few such rows; `formats.parse` says how many
    answer = 0 if labelled else None
    if row.get("answer") and row["answer"].strip() != options[0]:
        answer = by_text_or_letter(row["answer"], options, where)
    name, document = row.get("query_id", row.get("id", default_id)), row.get("doc", row["passage"])
    yield Question(name, document, row["query"], options, answer, row["passage"], where).shuffled(0)
