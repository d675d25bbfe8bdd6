import csv
import io
import json
from dataclasses import replace

import pytest
from conftest import parse

from nanomrc.errors import InputError

HEADER = ["id", "passage", "question", "A", "B", "C", "answer"]
ROWS = [
    ["007", 'Ben said "no, thanks"; and\nleft.', "Who left?", "Ben", "None", "N/A", "a"],
    ["008", "Zoë has 5\tcats.", "How many?", "2", "5", "", "5"],
    ["009", "=1+1", "What is missing?", "null", "None", "NaN", "None"],
    ["010", "天下雨了。", "什么？", "是", "不是", "", ""],
]


def sheet(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def read(text, encoding="utf-8"):
    return [replace(q, where="") for q in parse(text.encode(encoding), "quiz.csv", encoding)]


CLEAN = sheet([HEADER, *ROWS])


def test_every_cell_is_text():
    questions = read(CLEAN)
    assert [[q.id, q.passage, q.question] for q in questions] == [row[:3] for row in ROWS]
    assert [q.options for q in questions[:2]] == [["Ben", "None", "N/A"], ["2", "5"]]
    assert [q.answer for q in questions] == [0, 1, 1, None]


SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "semicolons": sheet([HEADER, *ROWS], delimiter=";"),
    "tabs": sheet([HEADER, *ROWS], delimiter="\t"),
    "all quoted": sheet([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "header's case and spaces": sheet([[f" {name.swapcase()} " for name in HEADER], *ROWS]),
    "title": sheet([["[Draft] Quiz; week 3, reading", "", ""], [], HEADER, *ROWS]),
    "Excel's sep line": "sep=;\n" + sheet([HEADER, *ROWS], delimiter=";"),
    "empty rows": sheet([HEADER, [""] * 7, ROWS[0], [], *ROWS[1:], [" "] * 7]),
    "other columns": sheet([["", *HEADER, "notes", ""], *(["", *r, "x", ""] for r in ROWS)]),
    "columns reversed": sheet([row[::-1] for row in [HEADER, *ROWS]]),
    "short last row": CLEAN.rstrip(",\n"),
    "JSON array": json.dumps([dict(zip(HEADER, row)) for row in ROWS], indent=1),
    "JSON Lines": "\n".join(json.dumps(dict(zip(HEADER, row))) for row in ROWS),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(way):
    assert read(SAVED[way]) == read(CLEAN)


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-16-le"])
def test_other_encodings_are_named_not_guessed(encoding):
    assert read(CLEAN, encoding) == read(CLEAN)
    with pytest.raises(InputError, match=r"^quiz.csv, line \d+: .*--encoding"):
        parse(CLEAN.encode(encoding), "quiz.csv")


def test_in_plain_tsv_a_quote_is_only_a_quote():
    [question] = read('passage\tquestion\tA\tB\n"No," he said.\tWho?\the\tshe\n')
    assert question.passage == '"No," he said.'


@pytest.mark.parametrize(
    "row, cause",
    [
        ("1,p,q,B,a,,a", "'B' with --answers-from A, but 'a' with --answers-from text"),
        ("1,p,q,x,y,,C", "the answer 'C' is not"),
        ("1,p,q,x,y,,1", "'y' with --answers-from 0, but 'x' with --answers-from 1"),
        ("1,p,q,x,,z,A", "option B is empty, but a later one is not"),
        ("1,p,q,x,,,A", "two or more"),
        ("1,p,,x,y,,A", "the question is empty"),
        ("1,p, with a comma,q,x,y,z,A", "more cells than the header"),
        ('1,"p,q,x,y,,A', "does not close"),
        pytest.param(f"1,{'p' * 1_000_001},q,x,y,,A", "limit of 1,000,000", id="long cell"),
    ],
)
def test_errors_name_the_row_as_the_spreadsheet_numbers_it(row, cause):
    with pytest.raises(InputError, match=f"^quiz.csv, row 5: .*{cause}"):
        read(sheet([["Title"], HEADER, [*ROWS[0][:-1], "(a)"], []]) + row + "\n")


@pytest.mark.parametrize(
    "header, cause",
    [("passage,question,A,B,D", "skip column C"), ("passage,question,A,B,b", "'b' twice")],
)
def test_a_faulty_header(header, cause):
    with pytest.raises(InputError, match=f"^quiz.csv, row 1: .*{cause}"):
        read(header + "\np,q,x,y\n")
