"""One file's bytes to checked questions. The format is recognised from the content."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from string import ascii_lowercase
from typing import Any

import published
import sheets
from errors import InputError, warn
from questions import Question, by_text_or_letter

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
        if read is not published.dream and not isinstance(row, dict):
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
        if read is published.reco and not found:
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
        if (cells := sheets.read(text, file)) is None:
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
            return published.dream, "dialogue", enumerate(whole, 1)
        case {"data": [{"paragraph": _}, *_]}:
            return published.multirc, "paragraph", enumerate(whole["data"], 1)
        case [first, *_]:
            return reader_of(first, file), "item", enumerate(whole, 1)
    return reader_of(whole, file), "line", [(1, whole)]


def reader_of(row: Any, file: str) -> RowReader:
    names = {name.strip().lower() for name in row} if isinstance(row, dict) else set()
    if "passage" in names and "question" in names:
        return own
    if "alternatives" in names:
        return published.reco
    if "article" in names:
        return published.race if "questions" in names else published.race_export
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
