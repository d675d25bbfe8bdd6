"""From the lines of a CSV file, or the rows of a workbook, to records under the header's names."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from statistics import median

from nanomrc.errors import InputError
from nanomrc.question import MAX_CHARACTERS, word_count
from nanomrc.sets.answers import ways_to_read
from nanomrc.sets.columns import NAMES, OPTION, Hints, is_known, option_columns, plain

TITLE_LINES = 100  # how far down a sheet's header may be
SAVE_AS = "save it as CSV or .xlsx, with a header row such as: question,A,B,C,answer"
Rows = dict[int, dict[int, str]]  # the cells by row, as a spreadsheet numbers them, and by column

csv.field_size_limit(MAX_CHARACTERS)


class Unreadable(str):
    """A workbook's cell that cannot be read as it is shown. That matters only if it is used."""

    cause: str

    def __new__(cls, text: str, cause: str) -> "Unreadable":
        (self := super().__new__(cls, text)).cause = cause
        return self


def is_header(cells: list[str], hints: Hints) -> bool:
    known = [name for name in hints.renamed(dict.fromkeys(map(plain, cells))) if is_known(name)]
    worded = sum(not OPTION.fullmatch(name) for name in known)
    return worded > 0 and len(known) >= 3 or {"question", "options"} <= set(known)


def ends_in_answer(cells: list[str]) -> bool:
    """Whether one of these cells names an earlier one, as a question's answer does."""
    return any(cell and ways_to_read(cell, cells[:i]) for i, cell in enumerate(cells) if i > 2)


def is_a_question(cells: list[str]) -> bool:
    """Whether a first row with no headings that we know is a question, and not a header."""
    is_prose = any(word_count(cell) > 3 or cell.endswith(("?", "？")) for cell in cells)
    has_letters = sum(bool(OPTION.fullmatch(plain(cell))) for cell in cells) > 1
    is_headed = any(plain(cell).startswith("question") for cell in cells)
    return not is_headed and (is_prose or (ends_in_answer(cells) and not has_letters))


def find_header(text: str, hints: Hints) -> tuple[int, str] | None:
    """Its line, from 0, and the mark that parts its cells."""
    lines = enumerate(islice(io.StringIO(text), TITLE_LINES))
    found = ((i, m) for i, line in lines for m in ",;\t|" if is_header(line.split(m), hints))
    return next(found, None)


def from_text(text: str, file: str, hints: Hints) -> tuple[list, list[str]]:
    lines = io.StringIO(text).readlines()
    top, mark = find_header(text, hints) or (0, max(",;\t|", key=lines[0].count))
    above, lines = lines[:top], lines[top:]
    counts = [line.count(mark) for line in lines if line.strip()]
    marks = set(counts)
    if not is_header(lines[0].split(mark), hints) and median(counts) < 2:
        raise InputError(f"{file}: is plain text, not a table; {SAVE_AS}")
    rows: Rows = {}
    spaced, start = set(), 0
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            taken, start = lines[start : reader.line_num], reader.line_num
            # A stray quote can pair with one further down, and make one cell of the rows between.
            if len(taken) > 1 and taken[0].count(mark) == taken[-1].count(mark) == len(cells) - 1:
                if len(marks) == 1 or ends_in_answer([x.strip() for x in taken[0].split(mark)]):
                    raise csv.Error
            rows[number := top + len(rows) + 1] = dict(enumerate(map(str.strip, cells)))
            unquoted = re.sub('"[^"]*"', '"', "".join(taken)) if mark == "," else ""
            if 0 < len(re.findall(r", \w", unquoted)) < len(re.findall(r",\w", unquoted)):
                spaced.add(number)
    except csv.Error as error:
        if mark != "\t" or len(marks) > 1:
            cause = "a quote opens a cell but does not close it; put the whole cell in quotes"
            if "field limit" in str(error):
                cause = f"a cell is over the limit of {MAX_CHARACTERS:,} characters, or {cause}"
            where = f"{file}, row {top + len(rows) + 1}"
            raise InputError(f'{where}: {cause}, and write each quote inside it as ""') from error
        typed = (dict(enumerate(map(str.strip, line.split(mark)))) for line in lines)
        rows = dict(enumerate(typed, top + 1))  # plain TSV, where a quote is only a quote
    return list(records(rows, file, hints, spaced)), above


def from_workbook(tables: dict[str, Rows], file: str, hints: Hints) -> tuple[list, list[str]]:
    tops = {
        title: number
        for title, rows in tables.items()
        for number in reversed(list(islice(rows, TITLE_LINES)))
        if is_header(list(rows[number].values()), hints)
    }
    if len(tops) > 1:
        raise InputError(f"{file}: the sheets {list(tops)} each hold questions; save them apart")
    title = next(iter(tops or tables))
    table = {n: tables[title].pop(n) for n in list(tables[title]) if n >= tops.get(title, 0)}
    last = max(map(max, table.values()), default=0)  # so that no row is taken for a short one
    table = {number: row | {last: row.get(last, "")} for number, row in table.items()}
    others = [text for rows in tables.values() for row in rows.values() for text in row.values()]
    return list(records(table, file, hints, set())) if table else [], others


def records(rows: Rows, file: str, hints: Hints, spaced: set[int]) -> Iterator[tuple]:
    """The first row is the header. `spaced` rows have a comma that may belong to their text."""
    where, typed = f"{file}, row {min(rows)}", rows.pop(min(rows))
    headings = {i: heading for i, heading in typed.items() if plain(heading)}
    texts, names = list(headings.values()), [*map(plain, headings.values())]
    place = hints.renamed(dict(zip(names, headings)))
    roles = {place[name]: role for role in NAMES for name in NAMES[role] if name in place}
    if not is_header(texts, hints) and is_a_question(texts):
        raise InputError(f"{where}: holds text, so this table has no header row; {SAVE_AS}")
    if twice := [name for name in names if is_known(name) and names.count(name) > 1]:
        raise InputError(f"{where}: the header has the column {twice[0]!r} twice")
    labels = option_columns(list(place), where)
    options = [place[name] for name in labels.values()]
    if len(options) > 2 and options[:-1] == [*range(options[0], options[-2] + 1)]:
        if options[-1] != options[-2] + 1:
            last = list(labels)[-1].upper()
            remedy = f"move it beside them, or leave it out with --columns {last}="
            raise InputError(f"{where}: the column {last} stands apart from the options; {remedy}")
    answers = [i for i, role in roles.items() if role == "answer"]
    rows = {n: r for n, r in rows.items() if [plain(x) for x in r.values() if x] not in ([], names)}
    full = {number for number, row in rows.items() if options and row.get(options[-1])}

    for number, row in rows.items():
        where, given = f"{file}, row {number}", [row[i] for i in options if row.get(i)]
        for i, cell in row.items():
            if isinstance(cell, Unreadable) and (i in options or roles.get(i, "id") != "id"):
                if not cell and roles.get(i) == "passage":  # merged with the one above
                    row[i] = rows.get(number - 1, {}).get(i, "")
                elif cell or sum(map(bool, row.values())) > 1:
                    raise InputError(f"{where}: {cell.cause}; mend that, or save as CSV")
        unheaded = [i for i, text in row.items() if text and i not in headings]
        if unheaded and max(unheaded) > max(headings):
            remedy = "name the extra column, or put a cell that holds the separator in quotes"
            raise InputError(f"{where}: has more cells than the header; {remedy}")
        if among := [i for i in unheaded if {i - 1, i + 1} & set(options)]:
            raise InputError(f"{where}: column {among[0] + 1}, among the options, has no heading")
        if number in spaced and number in full and (len(rows) == 1 or len(full) < len(rows)):
            cause = "a comma with a space after it may have shifted the cells"
            raise InputError(f"{where}: {cause}; put its cell in quotes, or take the space out")
        if given and answers and not any(map(row.get, answers)):
            ways = ways_to_read(given[-1], given[:-1])
            if ways and (max(row) < max(headings) or ("A" in ways and given[-1].isupper())):
                cause = f"lacks a cell, so its answer {given[-1]!r:.40} would be an option"
                raise InputError(f"{where}: {cause}")
        cells = {heading: row.get(i, "") for i, heading in headings.items()}
        yield "row", number, cells | {f"column {i + 1}": row[i] for i in unheaded}
