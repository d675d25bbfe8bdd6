"""From the lines of a CSV file, or the rows of a workbook, to records under the header's names."""

import csv
import io
import re
from itertools import islice
from statistics import median

from nanomrc.errors import InputError
from nanomrc.question import MAX_CHARACTERS
from nanomrc.sets.answers import ways_to_read
from nanomrc.sets.columns import OPTION, Hints, Unreadable, is_known, option_columns, plain, role_of

TITLE_LINES = 100  # how far down a sheet's header may be
SAVE_AS = "save it as CSV or .xlsx, with a header row such as: question,A,B,C,answer"
Rows = dict[int, dict[int, str]]  # the cells by row, as a spreadsheet numbers them, and by column

csv.field_size_limit(MAX_CHARACTERS)


def is_header(cells: list[str], hints: Hints) -> bool:
    known = [name for name in hints.renamed(dict.fromkeys(map(plain, cells))) if is_known(name)]
    roles = {role_of(name) for name in known} - {None}
    return bool(roles and len(known) >= 3) or {"question", "options"} <= roles


def ends_in_answer(cells: list[str]) -> bool:
    """Whether one of these cells names an earlier one, as a question's answer does."""
    return any(cell and ways_to_read(cell, cells[:i]) for i, cell in enumerate(cells) if i > 2)


def find_header(text: str, hints: Hints) -> tuple[int, str] | None:
    """Its line, from 0, and the mark that parts its cells."""
    for i, line in enumerate(islice(io.StringIO(text), TITLE_LINES)):
        for mark in ",;\t|":
            if is_header(line.split(mark), hints):
                return i, mark
    return None


def from_text(text: str, file: str, hints: Hints) -> tuple[dict, list[str]]:
    lines = io.StringIO(text).readlines()
    top, mark = find_header(text, hints) or (0, max(",;\t|", key=lines[0].count))
    above, lines = lines[:top], lines[top:]
    counts = [line.count(mark) for line in lines if line.strip()]
    is_even = len(set(counts)) == 1
    if not is_header(lines[0].split(mark), hints) and median(counts) < 2:
        raise InputError(f"{file}: is plain text, not a table; {SAVE_AS}")
    rows: Rows = {}
    spaced, start = set(), 0
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            taken = lines[start : reader.line_num]
            start = reader.line_num
            # A stray quote can pair with one further down, and make one cell of the rows between.
            if len(taken) > 1 and taken[0].count(mark) == taken[-1].count(mark) == len(cells) - 1:
                if is_even or ends_in_answer([x.strip() for x in taken[0].split(mark)]):
                    raise csv.Error
            number = top + len(rows) + 1
            rows[number] = dict(enumerate(map(str.strip, cells)))
            unquoted = re.sub('"[^"]*"', '"', "".join(taken)) if mark == "," else ""
            if 0 < len(re.findall(r", \w", unquoted)) < len(re.findall(r",\w", unquoted)):
                spaced.add(number)
    except csv.Error as error:
        if mark != "\t" or not is_even:
            cause = "a quote opens a cell but does not close it; put the whole cell in quotes"
            if "field limit" in str(error):
                cause = f"a cell is over the limit of {MAX_CHARACTERS:,} characters, or {cause}"
            where = f"{file}, row {top + len(rows) + 1}"
            raise InputError(f'{where}: {cause}, and write each quote inside it as ""') from error
        typed = (dict(enumerate(map(str.strip, line.split(mark)))) for line in lines)
        rows = dict(enumerate(typed, top + 1))  # plain TSV, where a quote is only a quote
    return records(rows, file, hints, spaced), above


def from_workbook(tables: dict[str, Rows], file: str, hints: Hints) -> tuple[dict, list[str]]:
    tables = {title: rows for title, rows in tables.items() if rows}
    if not tables:
        raise InputError(f"{file}: has no sheet with any text in it; {SAVE_AS}")
    tops: dict[str, int] = {}  # the row of each sheet's header, if it has one
    for title, rows in tables.items():
        for number in islice(rows, TITLE_LINES):
            if is_header(list(rows[number].values()), hints):
                tops.setdefault(title, number)
    if len(tops) > 1:
        raise InputError(f"{file}: the sheets {list(tops)} each hold questions; save them apart")
    title = next(iter(tops or tables))
    table = {n: tables[title].pop(n) for n in list(tables[title]) if n >= tops.get(title, 0)}
    last = max(max(row) for row in table.values())  # so that no row is taken for a short one
    table = {number: row | {last: row.get(last, "")} for number, row in table.items()}
    others = []
    for rows in tables.values():
        others += [text for row in rows.values() for text in row.values()]
    return records(table, file, hints, set()), others


def find_options(headings: dict[int, str], where: str, hints: Hints) -> list[int]:
    """The columns of the options, once the header has been checked."""
    texts = list(headings.values())
    names = [plain(text) for text in texts]
    is_prose = any(len(text.split()) > 3 or text.endswith(("?", "？")) for text in texts)
    has_letters = sum(bool(OPTION.fullmatch(name)) for name in names) > 1
    is_headed = is_header(texts, hints) or any(name.startswith("question") for name in names)
    if not is_headed and (is_prose or (ends_in_answer(texts) and not has_letters)):
        raise InputError(f"{where}: holds text, so this table has no header row; {SAVE_AS}")
    for name in names:
        if is_known(name) and names.count(name) > 1:
            raise InputError(f"{where}: the header has the column {name!r} twice")
    place = hints.renamed(dict(zip(names, headings)))
    labels = option_columns(list(place), where)
    options = [place[name] for name in labels.values()]
    if len(options) > 2 and options[:-1] == [*range(options[0], options[-2] + 1)]:
        if options[-1] != options[-2] + 1:
            last = list(labels)[-1].upper()
            remedy = f"move it beside them, or leave it out with --columns {last}="
            raise InputError(f"{where}: the column {last} stands apart from the options; {remedy}")
    return options


def shift_in(row: dict[int, str], width: int, options: list[int], keys: list[int]) -> str:
    """What shows that a row's cells are not under their headings, if anything does."""
    if any(text and i >= width for i, text in row.items()):
        remedy = "name the extra column, or put a cell that holds the separator in quotes"
        return f"has more cells than the header; {remedy}"
    given = [row[i] for i in options if row.get(i)]
    if given and keys and not any(row.get(i) for i in keys):
        ways = ways_to_read(given[-1], given[:-1])
        if ways and (max(row) < width - 1 or ("A" in ways and given[-1].isupper())):
            return f"lacks a cell, so its answer {given[-1]!r:.40} would be an option"
    return ""


def records(rows: Rows, file: str, hints: Hints, spaced: set[int]) -> dict[int, dict[str, str]]:
    """The first row is the header. `spaced` rows have a comma that may belong to their text."""
    top = min(rows)
    headings = {i: heading for i, heading in rows.pop(top).items() if plain(heading)}
    names = [plain(heading) for heading in headings.values()]
    options = find_options(headings, f"{file}, row {top}", hints)
    roles = {i: role_of(name) for name, i in hints.renamed(dict(zip(names, headings))).items()}
    keys = [i for i in roles if roles[i] == "answer"]
    rows = {n: r for n, r in rows.items() if [plain(x) for x in r.values() if x] not in ([], names)}
    counts = {number: sum(bool(row.get(i)) for i in options) for number, row in rows.items()}
    may_have_shifted = len(rows) == 1 or any(0 < n < len(options) for n in counts.values())

    found: dict[int, dict[str, str]] = {}
    for number, row in rows.items():
        for i, cell in row.items():
            if isinstance(cell, Unreadable) and not cell and roles.get(i) == "passage":
                row[i] = rows.get(number - 1, {}).get(i, "")  # it is merged with the one above
        unheaded = [i for i, text in row.items() if text and i not in headings]
        cause = shift_in(row, max(headings) + 1, options, keys)
        for i in unheaded:
            if {i - 1, i + 1} & set(options) and i < max(headings):
                cause = f"column {i + 1}, among the options, has no heading"
        if number in spaced and counts[number] == len(options) > 0 and may_have_shifted:
            cause = (
                cause or "a comma and a space may have shifted the cells; put its cell in quotes"
            )
        cells = {heading: row.get(i, "") for i, heading in headings.items()}
        if cause:
            found[number] = {heading: Unreadable(cell, cause) for heading, cell in cells.items()}
        else:
            found[number] = cells | {f"column {i + 1}": row[i] for i in unheaded}
    return found
