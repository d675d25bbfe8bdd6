"""From one file's bytes to its questions: JSON, CSV, TSV, Excel or Parquet."""

import io
import json
import re
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from nanomrc.errors import BadRows, InputError
from nanomrc.files import decode
from nanomrc.question import Question, problems, unreadable
from nanomrc.sets import public, sheets
from nanomrc.sets.columns import Hints
from nanomrc.sets.rows import questions_of
from nanomrc.sets.sheets import SAVE_AS
from nanomrc.sets.table import Row, Table

MAX_NESTING = 50
LIBRARIES = {".xlsx": "openpyxl", ".parquet": "pyarrow"}
ENCODING = "save it as UTF-8, or name its encoding with --encoding (such as cp1252 or utf-16)"
MISSHAPEN = AttributeError, LookupError, TypeError, ValueError, SyntaxError


def parse(content: bytes, file: str, hints: Hints, settled: set) -> list[Question]:
    """`settled` gathers how the files of one set have been seen to write their answers."""
    unit, records, above = read_records(content, file, hints)
    found: dict[str, list[Question]] = {}  # by row, so that they stay in the file's order
    rows = []
    for number, record in public.joined_answers(records).items():
        where, name = f"{file}, {unit} {number}", f"{PurePath(file).stem}-{number}"
        found[where] = []
        if isinstance(record, dict) and not public.layout_of(record):
            rows.append(Row(where, name, record))
        else:
            found[where] = from_public_layout(record, where, name)
    if rows:
        try:
            found |= {q.where: [q] for q in questions_of(Table(rows, file, hints, above), settled)}
        except MISSHAPEN as error:
            raise explained(error, file) from error
    questions = [q for some in found.values() for q in some]
    if not records or (rows and not questions):
        raise InputError(f"{file}: holds no questions with two or more options")
    if questions and not any(q.options for q in questions):
        raise BadRows(problems(questions))
    return questions


def from_public_layout(record: Any, where: str, name: str) -> list[Question]:
    layout = public.layout_of(record)
    if not layout:
        is_error = isinstance(record, InputError)  # a line that is not JSON
        return [unreadable(name, where, record if is_error else f"{where}: expected a JSON object")]
    try:
        return list(layout(record, where, name))
    except MISSHAPEN as error:
        return [unreadable(name, where, explained(error, where))]


def explained(error: Exception, where: str) -> InputError:
    if isinstance(error, InputError):
        return error
    if isinstance(error, KeyError):
        return InputError(f"{where}: the field {error} is missing")
    return InputError(f"{where}: a field has the wrong type or shape ({error})")


def read_records(content: bytes, file: str, hints: Hints) -> tuple[str, dict, list[str] | None]:
    """What a record is called; each by its number; and, for a sheet, the text outside its table."""
    suffix = PurePath(file).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".arrow", ".doc", ".docx", ".pdf", ".rtf"):
        raise InputError(f"{file}: a {suffix} file cannot be read; {SAVE_AS}")
    if suffix in LIBRARIES:
        if not find_spec(LIBRARIES[suffix]):
            raise InputError(f"{file}: to read this kind of file, pip install {LIBRARIES[suffix]}")
        try:
            if suffix == ".parquet":
                from pyarrow.parquet import read_table

                return "row", dict(enumerate(read_table(io.BytesIO(content)).to_pylist(), 1)), None
            from nanomrc.sets.workbook import read_sheets

            tables = read_sheets(content)
        except Exception as error:  # a damaged file can fail in any of these libraries' layers
            raise InputError(f"{file}: damaged, or not what its name says ({error})") from error
        return "row", *sheets.from_workbook(tables, file, hints)
    text = decode(content, file, hints.encoding, ENCODING)
    if re.match(r"\s*<[?!\w]", text):
        raise InputError(f"{file}: is XML or HTML, not a table; {SAVE_AS}")
    is_json = re.match(r'\s*(\{|\[\s*[\[\]{"])', text)  # "[Draft] Quiz" is a sheet's title
    if is_json or (".json" in suffix and not sheets.find_header(text, hints)):
        return *json_records(text, file), None
    return "row", *sheets.from_text(text, file, hints)


def is_json_lines(text: str) -> bool:
    """Whether the first line ends an object, or the next begins one with no comma between."""
    first, _, rest = text.strip().partition("\n")
    first = first.rstrip()
    if not first.startswith("{") or first == "{" or not rest:
        return False
    ending = first[-1]
    beginning = rest.lstrip()[0]
    if ending == "}":
        return beginning not in ",]}"
    return beginning == "{" and ending not in ",:["


def json_records(text: str, file: str) -> tuple[str, dict[int, Any]]:
    if is_json_lines(text):
        lines = enumerate(io.StringIO(text), 1)  # splitlines() would also cut at U+2028
        return "line", {n: from_json(line.rstrip(), file, n) for n, line in lines if line.strip()}
    match from_json(text, file):
        case InputError() as error:
            raise error
        case {"data": [dict(), *_] as items} | ([*_] as items):
            unit = "dialogue" if items and isinstance(items[0], list) else "item"
            return unit, dict(enumerate(items, 1))
        case whole:
            return "line", {1: whole}


def depth_of(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list) else 0


def from_json(text: str, file: str, line: int = 1) -> Any:
    """The value in `text`, which begins at that line of the file; or else the error."""
    too_deep = f"{file}, line {line}: JSON nested beyond the limit of {MAX_NESTING} levels"
    try:
        value = json.loads(text)
        return value if depth_of(value) <= MAX_NESTING else InputError(too_deep)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}: not JSON ({error.msg}, column {error.colno})"
        return InputError(f"{file}, {place}")
    except ValueError:
        return InputError(f"{file}, line {line}: holds a number with too many digits")
    except RecursionError:
        return InputError(too_deep)
