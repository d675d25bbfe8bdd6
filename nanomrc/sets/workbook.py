"""An Excel workbook's cells, as they are shown. Only this module needs openpyxl."""

import io
import re
import warnings
from bisect import bisect_left, bisect_right
from datetime import date, time
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape

from nanomrc.sets.columns import Unreadable

warnings.filterwarnings("ignore", module="openpyxl")  # of features that it would lose in saving

NUMBER = re.compile(r"([$£€¥]?)(#,##)?0(?:\.(0+))?(%?)")
RAISED = "\ue000"  # a character of private use
RAISED_NUMBER = re.compile(rb'"superscript"\s*/>(?:<[^>]*/>)*</rPr><t[^>]*>(?=[^<a-z]*\d)')
TIMES = {"h:mm": "%H:%M", "h:mm:ss": "%H:%M:%S", "yyyy-mm-dd": "%Y-%m-%d"}
TIMES |= {"h:mm am/pm": "%I:%M %p", "h:mm:ss am/pm": "%I:%M:%S %p"}


def shown(value: Any, form: str) -> str | None:
    """None unless the format is one of the few common ones."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", unescape(value))
    form = re.sub(r"\[\$(.?)-\w+\]", r"\1", form.lower())  # a currency, with its country
    bare = re.sub(r'["\\]|_.', "", form.partition(";")[0])  # after ; come negative numbers
    pattern = TIMES.get(bare.replace("hh", "h"))
    if pattern and isinstance(value, date | time):
        return value.strftime(pattern).removeprefix("" if "hh" in bare else "0")
    if not isinstance(value, int | float) or (value <= 0 and ";" in form):
        return None
    if bare in ("general", "@"):
        return str(value) if isinstance(value, int) else f"{value:.10g}"
    if bare in ("# ?/?", "# ??/??") and value > 0:
        whole, part = divmod(Fraction(value).limit_denominator(99 if "??" in bare else 9), 1)
        return " ".join(str(x) for x in (whole, part) if x) or "0"
    match = NUMBER.fullmatch(bare)
    if not match:
        return None
    currency, commas, decimals, percent = match.groups("")
    scale = 100 if percent and not re.search(r'["\\]%', form) else 1  # in quotes, % is only a sign
    size = (abs(Decimal(str(value))) * scale).quantize(Decimal(f"1.{decimals}"), ROUND_HALF_UP)
    digits = f"{size:,f}" if commas else f"{size:f}"
    return f"{'-' if value < 0 else ''}{currency}{digits}{percent}"


def text_of(cell: Any, formula: Any) -> str:
    if cell.value is None and formula.data_type == "f" and cell.data_type != "str":
        return Unreadable("=", f"cell {formula.coordinate} is a formula with no saved value")
    if RAISED in str(cell.value):
        cause = f"cell {cell.coordinate} has a raised number; write a power as in 10^3"
        return Unreadable(cell.value.replace(RAISED, "^"), cause)
    text = "" if cell.value is None else shown(cell.value, cell.number_format)
    if text is not None:
        return text.strip()
    cause = f"cell {cell.coordinate} has the format {cell.number_format!r}; save as CSV"
    return Unreadable(str(cell.value), cause)


def with_raised_marked(content: bytes) -> io.BytesIO:
    """As it streams, openpyxl drops a cell's formatting, so 10 with a raised 3 would be 103."""
    marked = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as source, ZipFile(marked, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, RAISED_NUMBER.sub(rb"\g<0>" + RAISED.encode(), source.read(name)))
    return marked


def read_sheets(content: bytes) -> dict[str, dict[int, dict[int, str]]]:
    """By sheet, row from 1 and column from 0. It streams, and keeps only cells that are filled."""
    with_values = load_workbook(with_raised_marked(content), True, data_only=True)
    with_formulas = load_workbook(io.BytesIO(content), True)
    tables: dict[str, dict[int, dict[int, str]]] = {}
    for values, formulas in zip(with_values.worksheets, with_formulas.worksheets):
        values.reset_dimensions()
        formulas.reset_dimensions()
        rows = tables[values.title] = {}
        for number, pair in enumerate(zip(values.rows, formulas.rows), 1):
            filled = {column: text for column, text in enumerate(map(text_of, *pair)) if text}
            if filled:
                rows[number] = filled
        numbers, width = list(rows), max((max(row) + 2 for row in rows.values()), default=0)
        for area in re.findall(rb'mergeCell ref="(\w+:\w+)"', values._get_source().read()):
            left, top, right, bottom = range_boundaries(area.decode())
            for number in numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]:
                for column in range(left + (number == top), min(right, width) + 1):
                    cause = f"cell {get_column_letter(column)}{number} is hidden in a merged cell"
                    rows[number][column - 1] = Unreadable("", cause)
    return tables
