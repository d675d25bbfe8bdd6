"""From one file's bytes to its questions: JSON, CSV, TSV, Excel or Parquet."""

import io
import json
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from nanomrc.errors import InputError
from nanomrc.files import decode
from nanomrc.question import Question
from nanomrc.sets import public, sheets
from nanomrc.sets.columns import Hints
from nanomrc.sets.sheets import SAVE_AS
from nanomrc.sets.table import Table

MAX_NESTING = 50
LIBRARIES = {".xlsx": "openpyxl", ".parquet": "pyarrow"}


def parse(content: bytes, file: str, hints: Hints, settled: set) -> list[Question]:
    """`settled` gathers how the files of one set have been seen to write their answers."""
    records, above = read_records(content, file, hints)
    if not records:
        raise InputError(f"{file}: holds no questions")
    where, found, rows = file, list[Question](), []
    try:
        for unit, number, record in public.joined_answers(records):
            where, name = f"{file}, {unit} {number}", f"{PurePath(file).stem}-{number}"
            if layout := public.layout_of(record):
                found += (replace(q, public=True) for q in layout(record, where, name))
            elif isinstance(record, dict):
                rows.append((where, name, record))
            else:
                raise InputError(f"{where}: expected a JSON object")
        if rows:
            found += Table(rows, file, hints, above).questions(settled)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{where}: the field {error} is missing") from error
    except (AttributeError, LookupError, TypeError, ValueError, SyntaxError) as error:
        raise InputError(f"{where}: a field has the wrong type or shape ({error})") from error
    return found


def read_records(content: bytes, file: str, hints: Hints) -> tuple[list, list[str] | None]:
    """Each record, after its unit and number; and, for a sheet, the text outside its table."""
    suffix = PurePath(file).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".arrow", ".doc", ".docx", ".pdf", ".rtf"):
        raise InputError(f"{file}: a {suffix} file cannot be read; {SAVE_AS}")
    if suffix in LIBRARIES:
        if not find_spec(LIBRARIES[suffix]):
            raise InputError(f"{file}: to read this kind of file, pip install {LIBRARIES[suffix]}")
        try:
            if suffix == ".parquet":
                from pyarrow.parquet import read_table

                rows = read_table(io.BytesIO(content)).to_pylist()
                return [("row", n, row) for n, row in enumerate(rows, 1)], None
            from nanomrc.sets.workbook import read_sheets

            tables = read_sheets(content)
        except Exception as error:  # a damaged file can fail in any of these libraries' layers
            raise InputError(f"{file}: damaged, or not what its name says ({error})") from error
        return sheets.from_workbook(tables, file, hints)
    text = decode(content, file, hints.encoding)
    if re.match(r"\s*<[?!\w]", text):
        raise InputError(f"{file}: is XML or HTML, not a table; {SAVE_AS}")
    is_json = re.match(r'\s*(\{|\[\s*[\[\]{"])', text)  # "[Draft] Quiz" is a sheet's title
    if is_json or (".json" in suffix and not sheets.find_header(text, hints)):
        return json_records(text, file), None
    return sheets.from_text(text, file, hints)


def json_records(text: str, file: str) -> list:
    # JSON Lines: the first line ends an object, or the next begins one with no comma between.
    if re.match(r"\s*\{[^\n]*(\}[ \t]*\n\s*[^\s,\]}]|[^\s,:\[][ \t]*\n\s*\{)", text):
        lines = enumerate(io.StringIO(text), 1)  # splitlines() would also cut at U+2028
        return [("line", n, from_json(line.rstrip(), file, n)) for n, line in lines if line.strip()]
    match whole := from_json(text, file):
        case {"data": [dict(), *_] as items} | ([*_] as items):
            unit = "dialogue" if items and isinstance(items[0], list) else "item"
            return [(unit, n, item) for n, item in enumerate(items, 1)]
    return [("line", 1, whole)]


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
