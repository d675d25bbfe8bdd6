"""From one file's bytes to rows: JSON, CSV, TSV, Excel or Parquet, and the public sets' layouts."""

import csv
import io
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import islice
from pathlib import PurePath
from typing import Any

from nanomrc import questions
from nanomrc.cli import FileFlags
from nanomrc.errors import InputError, warn
from nanomrc.questions import MAX_CHARACTERS, NAMES, Question, letter_of, plain

MAX_NESTING = 50
TITLE_LINES = 100  # how far down a sheet's header may be
Records = list[tuple[str, int, Any]]  # each with the word for it in messages, and its number
Renames = dict[str, str]  # --columns: from a role to the user's name for it

csv.field_size_limit(MAX_CHARACTERS)


def parse(
    content: bytes, file: str, flags: FileFlags, proven: set[int] | None = None
) -> list[Question]:
    """`proven` gathers what a set's files show: that their answers count from 0, or from 1."""
    stem, suffix = PurePath(file).stem, PurePath(file).suffix.lower()
    renames = {plain(role): plain(name) for role, name in flags.columns}
    if suffix in (".xls", ".ods", ".numbers", ".arrow"):
        raise InputError(f"{file}: unknown format; save it as .xlsx, CSV (UTF-8) or JSON Lines")
    if suffix in (".xlsx", ".parquet"):
        records = binary_records(content, file, renames)
    elif re.match(r'\s*(\{|\[\s*[\[\]{"])', text := decode(content, file, flags.encoding)):
        records = json_records(text, file)  # "[Draft] Quiz" is a sheet's title, and is not JSON
    else:
        records = csv_records(text, file, renames)
    if not records:
        raise InputError(f"{file}: holds no questions, or is in an unknown format")

    where, found, rows, headings = file, [], [], dict[str, str]()
    try:
        for unit, number, record in joined_answers(records):
            where, name = f"{file}, {unit} {number}", f"{stem}-{number}"
            if layout := public_layout(record):
                found += layout(record, where, name)
            elif not isinstance(record, dict):
                raise InputError(
                    f"{where}: expected a JSON object" if number > 1 else f"{file}: unknown format"
                )
            else:
                cells = {plain(key): value for key, value in record.items()}
                rows.append((where, name, renamed(cells, renames)))
                headings |= {plain(key): key.strip() for key in record}
        for role, name in renames.items():
            if rows and name and name not in headings:
                warn(f"{file}: has no column {name!r}, which --columns names for the {role}")
        if rows:
            proven = set() if proven is None else proven
            found += questions.from_rows(rows, renamed(headings, renames), file, flags, proven)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{where}: the field {error} is missing") from error
    except (AttributeError, LookupError, TypeError, ValueError, SyntaxError) as error:
        raise InputError(f"{where}: a field has the wrong type or shape ({error})") from error
    return found


def renamed(cells: dict[str, Any], renames: Renames) -> dict[str, Any]:
    """A role that --columns names takes that column, and no other."""
    replaced = {name for role in renames for name in NAMES.get(role, [role])} | {*renames.values()}
    kept = {name: cell for name, cell in cells.items() if name not in replaced}
    return kept | {role: cells[name] for role, name in renames.items() if name in cells}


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


def json_records(text: str, file: str) -> Records:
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


def binary_records(content: bytes, file: str, renames: Renames) -> Records:
    excel = file.lower().endswith(".xlsx")
    try:
        library = import_module("openpyxl" if excel else "pyarrow.parquet")
    except ImportError as error:
        raise InputError(f"{file}: to read this kind of file, pip install {error.name}") from error
    try:
        if not excel:
            rows = library.read_table(io.BytesIO(content)).to_pylist()
            return [("row", n, row) for n, row in enumerate(rows, 1)]
        sheets = library.load_workbook(io.BytesIO(content), data_only=True).worksheets
    except Exception as error:  # a damaged file can fail in any of these libraries' layers
        raise InputError(f"{file}: damaged, or not what its name says ({error})") from error
    tables = {s.title: [[*map(as_shown, row)] for row in s.iter_rows()] for s in sheets}
    headed = [t for t in tables if any(is_header(row, renames) for row in tables[t][:TITLE_LINES])]
    if len(headed) > 1:
        raise InputError(f"{file}: the sheets {headed} each hold questions; save them apart")
    table = tables[[*headed, *tables][0]]
    top = next((i for i, row in enumerate(table[:TITLE_LINES]) if is_header(row, renames)), 0)
    return sheet_records(table[top:] or [[]], file, top + 1, renames)


def as_shown(cell: Any) -> str:
    """Excel keeps 50% as 0.5, and a day as its midnight."""
    if type(cell.value) in (int, float) and "%" in cell.number_format:
        return f"{100 * cell.value:g}%"
    return "" if cell.value is None else str(cell.value).removesuffix(" 00:00:00")


def is_header(cells: list[str], renames: Renames) -> bool:
    names = renamed(dict.fromkeys(map(plain, cells)), renames)
    worded = any(name in usual for name in names for usual in NAMES.values())
    return worded and sum(map(questions.is_known, names)) >= 3


def csv_records(text: str, file: str, renames: Renames) -> Records:
    tries = [
        (i, line, mark)
        for i, line in enumerate(islice(io.StringIO(text), TITLE_LINES))
        for mark in ",;\t|"
    ]
    headers = (t for t in tries if is_header(t[1].split(t[2]), renames))
    found = next(headers, None)
    if not found and ".json" in PurePath(file).suffix.lower():
        return json_records(text, file)  # which will say what is wrong
    top, header, mark = found or max(tries[:4], key=lambda t: t[1].count(t[2]))
    number, taken = top + 1, list[str]()

    def lines() -> Iterator[str]:
        for line in islice(io.StringIO(text), top, None):
            taken.append(line)
            yield line

    def table() -> Iterator[list[str]]:
        nonlocal number
        for cells in csv.reader(lines(), delimiter=mark, skipinitialspace=True, strict=True):
            # A stray quote can pair with one further down, and make one cell of the rows between.
            if len(taken) > 1 and taken[0].count(mark) == taken[-1].count(mark) == len(cells) - 1:
                first = [cell.strip() for cell in taken[0].split(mark)]
                if mark == "\t" or any(is_an_answer(x, first[:i]) for i, x in enumerate(first)):
                    raise csv.Error
                warn(f"{file}, row {number}: a quote joins {len(taken)} lines; is it closed?")
            yield cells
            number, taken[:] = number + 1, []

    try:
        return sheet_records(table(), file, top + 1, renames)
    except csv.Error as error:
        if mark == "\t" and all(x.count(mark) == header.count(mark) for x in lines() if x.strip()):
            typed = (line.split(mark) for line in lines())  # plain TSV: a quote is only a quote
            return sheet_records(typed, file, top + 1, renames)
        cause = (
            f"a cell is over the limit of {MAX_CHARACTERS:,} characters, or a quote is never closed"
            if "field limit" in str(error)
            else "a quote opens a cell but does not close it; put the whole cell in quotes, and "
            'write each quote inside it as ""'
        )
        raise InputError(f"{file}, row {number}: {cause}") from error


def is_an_answer(cell: str, options: list[str]) -> bool:
    number = letter_of(cell) if letter_of(cell) is not None else questions.number_of(cell)
    return bool(cell) and (cell in options or (number is not None and number <= len(options)))


def sheet_records(table: Iterable[list[str]], file: str, first: int, renames: Renames) -> Records:
    """Rows are numbered as a spreadsheet shows them. The header is row `first`."""
    rows = iter(table)
    header = [*map(plain, headings := next(rows))]
    place = renamed({name: i for i, name in enumerate(header) if name}, renames)
    for name in header:
        if questions.is_known(name) and header.count(name) > 1:
            raise InputError(f"{file}, row {first}: the header has the column {name!r} twice")
    labels = questions.option_columns(list(place), f"{file}, row {first}")
    options = [place[name] for name in labels.values()]
    if len(options) > 2 and options[:-1] == [*range(options[0], options[-2] + 1)]:
        if options[-1] != options[-2] + 1:
            last = list(labels)[-1].upper()
            raise InputError(
                f"{file}, row {first}: the column {last} stands apart from the other options. "
                f"Move it beside them, or leave it out with --columns {last}="
            )
    passage, question, answer = (
        next((place[name] for name in NAMES[role] if name in place), None)
        for role in ("passage", "question", "answer")
    )
    width = max((i for i, name in enumerate(header, 1) if name), default=0)
    unheaded = [i for i in range(1, width) if not header[i] and {i - 1, i + 1} & set(options)]

    records, above = [], ""
    for number, typed in enumerate(rows, first + 1):
        where, cells = f"{file}, row {number}", [cell.strip() for cell in typed]
        if not any(cells) or [*map(plain, cells)] == header:
            continue
        cells += [""] * (width - len(cells))
        if passage is not None and question is not None:
            if any(cells[width:]):
                raise InputError(
                    f"{where}: has more cells than the header; name the extra column, or put a "
                    "cell that holds the separator in quotes"
                )
            if filled := [i + 1 for i in unheaded if cells[i]]:
                raise InputError(f"{where}: column {filled[0]}, among the options, has no heading")
            *others, last = ["", *(cells[i] for i in options if cells[i])]
            slipped = len(typed) < width or (
                last.isupper() and letter_of(last) in range(len(others) - 1)
            )
            if (
                answer is not None
                and not cells[answer]
                and slipped
                and is_an_answer(last, others[1:])
            ):
                raise InputError(
                    f"{where}: lacks a cell, so its answer {last!r:.40} would be an option"
                )
            alone = cells[passage] and sum(map(bool, cells)) == 1
            above = cells[passage] = cells[passage] or above  # a merged cell is saved only once
            if alone:
                continue
            if not above or not cells[question]:
                raise InputError(f"{where}: the {'question' if above else 'passage'} is empty")
        records.append(("row", number, {h: x for h, x in zip(headings, cells) if plain(h)}))
    return records


# ---- The public sets' own layouts. Each takes a record, its place, and an id if it has none.


def public_layout(record: Any) -> Any:
    match record:
        case [list(), list(), _]:
            return dream
        case {"paragraph": {"text": _}} | {"passage": {"text": _}}:
            return multirc
        case {"alternatives": str(), "query": _}:
            return reco
        case {"article": _, "questions": _}:
            return race
    return None


def dream(row: Any, where: str, default_id: str) -> Iterator[Question]:
    turns, questions, name = row
    passage = " ".join(turns)  # the turns keep their speaker tags
    for i, item in enumerate(questions):
        options, answer = item["choice"], item.get("answer")
        answer = options.index(answer) if answer in options else answer
        place = f"{where}, question {i + 1}"
        yield Question(f"{name}-{i}", passage, item["question"], options, answer, where=place)


def race(row: Any, where: str, default_id: str) -> Iterator[Question]:
    name = row.get("id", default_id)
    answers = row.get("answers") or [None] * len(row["questions"])
    if not len(row["questions"]) == len(row["options"]) == len(answers):
        raise InputError(f"{where}: questions, options and answers differ in number")
    passage, level = row["article"], questions.race_level(name, where)
    for i, (text, options, answer) in enumerate(zip(row["questions"], row["options"], answers)):
        place = f"{where}, question {i + 1}"
        index = answer if letter_of(answer) is None else letter_of(answer)
        yield Question(f"{name}-{i}", passage, text, options, index, None, place, level)


def joined_answers(records: Records) -> Records:
    """Hugging Face's MultiRC has a row for each answer. Gather them as SuperGLUE's files do."""
    first = records[0][2]
    if not isinstance(first, dict) or first.keys() - {"idx"} != {
        "paragraph",
        "question",
        "answer",
        "label",
    }:
        return records
    answers = defaultdict(list)
    for unit, number, row in records:
        answers[row["paragraph"], row["question"]].append((unit, number, row))
    joined = []
    for (text, question), rows in answers.items():
        marked = [{"text": row["answer"], "label": int(row["label"])} for _, _, row in rows]
        asked = [{"question": question, "answers": marked}]
        joined.append((rows[0][0], rows[0][1], {"passage": {"text": text, "questions": asked}}))
    return joined


def multirc(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """MultiRC may have several true answers. One true and two false make a 3-way choice."""
    paragraph = row.get("paragraph") or row["passage"]  # the second is SuperGLUE's word
    marked = re.split(r"<b>Sent \d+: </b>", paragraph["text"])[1:] or [paragraph["text"]]
    sentences = [sentence.replace("<br>", " ").strip() for sentence in marked]
    passage = " ".join(sentences)
    for i, item in enumerate(paragraph["questions"]):
        marks = [(a["text"], a.get("isAnswer", a.get("label"))) for a in item["answers"]]
        true, false = ([text for text, mark in marks if mark == wanted] for wanted in (1, 0))
        if not true or len(false) < 2:
            continue
        name, place = f"{row.get('id', default_id)}-{i}", f"{where}, question {i + 1}"
        rng = random.Random(name)  # not --seed: every run must get the same questions
        options, answer = rng.sample(false, 2), rng.randrange(3)
        options.insert(answer, rng.choice(true))
        used = item.get("sentences_used", [])  # from 0, though the markup counts from 1
        if not all(type(n) is int and 0 <= n < len(sentences) for n in used):
            raise InputError(
                f"{place}: sentences_used must hold numbers from 0 to {len(sentences) - 1}"
            )
        evidence = " ".join(sentences[n] for n in sorted(set(used))) if "paragraph" in row else None
        yield Question(name, passage, item["question"], options, answer, evidence, place)


def reco(row: Any, where: str, default_id: str) -> Iterator[Question]:
    """ReCO, and oqmrc, which is ReCO without `doc`. In both, `passage` is the evidence.

    The right alternative comes first, so unshuffled a model scores 100% by position. Only
    oqmrc's test file, which has neither `doc` nor `answer`, is unlabelled.
    """
    options = [text.strip() for text in row["alternatives"].strip().rstrip("|").split("|")]
    labelled = "doc" in row or "answer" in row
    if sum(map(bool, options)) < 2 or (labelled and not options[0]):
        return warn(f"{where}: left out, as alternatives are missing")  # oqmrc has a few such
    answer = 0 if labelled else None
    if row.get("answer") and row["answer"].strip() != options[0]:
        answer = questions.by_text_or_letter(row["answer"], options, where)
    name, document = row.get("query_id", row.get("id", default_id)), row.get("doc", row["passage"])
    yield Question(name, document, row["query"], options, answer, row["passage"], where).shuffled(0)
