"""Rows from a spreadsheet saved as CSV or TSV."""

import csv
import io
from itertools import zip_longest

from errors import InputError
from questions import MAX_CHARACTERS

TITLE_LINES = 100  # how far down the header may be

csv.field_size_limit(MAX_CHARACTERS)


def read(text: str, file: str) -> list[tuple[int, dict[str, str]]] | None:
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
