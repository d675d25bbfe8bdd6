"""Tables as people have them: which column is which, and what an answer means."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, parse, write_jsonl

from nanomrc import cli, datasets
from nanomrc.errors import InputError

FAULTS = ROOT / "tests" / "faults"


def meaning(questions):
    return [(q.passage, q.question, q.options, q.answer) for q in questions]


def read(path):
    return meaning(parse(path.read_bytes(), path.name))


def answers(text, **flags):
    return [q.answer for q in parse(text.encode(), "quiz", **flags)]


@pytest.mark.parametrize("path", sorted(FAULTS.glob("read/*")), ids=lambda path: path.name)
def test_these_read_like_the_clean_file(path, capsys):
    if path.suffix == ".xlsx":
        pytest.importorskip("openpyxl")
    assert read(path) == read(FAULTS / "clean.jsonl") and not capsys.readouterr().err


@pytest.mark.parametrize(
    "name, message",
    [
        ("short-row.csv", "row 3: lacks a cell"),
        ("letter-or-text.csv", "row 2: the answer 'A' is one option's letter and another's text"),
        ("unheaded-option.csv", "row 2: column 5, among the options, has no heading"),
    ],
)
def test_these_are_refused(name, message):
    with pytest.raises(InputError, match=f"^{name}, {message}"):
        read(FAULTS / "refuse" / name)


def test_a_stray_quote_swallows_no_row():
    path = FAULTS / "refuse" / "open-quote.tsv"
    assert [row[0] for row in read(path)] == [
        '"Wait, said the guard.',
        'The width of the pipe is 3"',
    ]
    with pytest.raises(InputError, match="row 2: a quote opens"):
        answers(path.read_text().replace(",", "").replace("\t", ","))


AB, ABC = "passage,question,A,B,answer\n", "passage,question,A,B,C,answer\n"


def rows(*cells):
    return "".join(f"p,q,{row}\n" for row in cells)


def lines(*labels, key="answer", options=("x", "y", "z")):
    row = {"passage": "p", "question": "q", "options": options}
    return "\n".join(json.dumps(row | {key: label}) for label in labels)


@pytest.mark.parametrize(
    "text, flags, expected, warning",
    [
        (
            AB + rows("x,y,(B)", "x,y,B.", "x,y,a)", "x,y,Option B", "x,y,Y"),
            {},
            [1, 1, 0, 1, 1],
            "",
        ),
        (AB + rows("x,y,0", "x,y,1.0"), {}, [0, 1], ""),
        (AB + rows("x,y,2", "x,y,1"), {}, [1, 0], ""),
        (AB + rows("x,y,1"), {"answers_from": 0}, [1], ""),
        (AB + rows("x,y,1"), {"answers_from": 1}, [0], ""),
        (AB + rows("2,1,1", "2,1,2"), {}, [1, 0], ""),  # text, as 0.3.1 read it
        (AB + rows("2,1,1", "2,1,2"), {"answers_from": 1}, [0, 1], ""),
        (AB + rows("2,1,1", "x,y,2"), {}, [0, 1], "also another option's text"),
        (AB + rows("(A) x,(B) y,y", "A. x,B. y,B. y"), {}, [1, 1], ""),
        (AB + rows("the,a,(A)"), {}, [0], ""),
        (AB + rows("the,a,A", "x,y,B"), {}, [0, 1], "taken as a letter"),
        (AB + "The passage.,,,,\n,q,x,y,B\n,q,x,y,A", {}, [1, 0], ""),
        ("passage,question,1,2,3,key\n" + rows("x,y,z,2"), {}, [1], "taken as from 1"),
        ("passage,question,A,B,Right one\n" + rows("x,y,B"), {}, [None], "answer=Right one"),
        (lines(1, 2, 1, 2), {}, [1, 2, 1, 2], "may count from 0 or from 1"),
        (lines(1, 2, 1, 2), {"answers_from": 1}, [0, 1, 0, 1], ""),
        (lines(1, 2, 3, 2), {}, [0, 1, 2, 1], "taken as from 1"),
        (lines(0, 2, options=["2", "0", "5"]), {}, [0, 2], "also another option's text"),
        ("Question #," + AB + "7,p,q,x,y,B", {}, [1], ""),
        (lines(-1, key="label"), {}, [None], ""),
        (lines("B", key="answerKey", options={"text": ["x", "y"], "label": "AB"}), {}, [1], ""),
        (lines("B", options={"B": "y", "A": "x"}), {}, [1], ""),
    ],
)
def test_what_an_answer_means(text, flags, expected, warning, capsys):
    assert answers(text, **flags) == expected
    said = capsys.readouterr().err
    assert warning in said and bool(said) == bool(warning)


@pytest.mark.parametrize(
    "text, message",
    [
        (AB + rows("x,y,1"), "row 2: .*--answers-from"),
        (AB + rows("x,y,0", "x,y,2"), r"row 3: the answer '2' is not .*\(0 to 1\)"),
        (ABC + rows("x,y,z,A", "x,y,y"), "row 3: lacks a cell"),
        (ABC + rows("x,y,z,A", "x,y,B,"), "row 3: lacks a cell"),
        (AB + ",q,x,y,A", "row 2: the passage is empty"),
        ("passage,question,A,B,D,answer\n" + rows("x,y,z,A"), "columns skip C"),
        ("passage,question,A,B,answer,C\n" + rows("x,y,A,hard"), "C stands apart.*--columns C="),
        ("context,text,question,A,B\nc," + rows("x,y"), "'context' and 'text' could be"),
        ("Tale;Ask;Left;Right\np;q;x;y", r"\['Tale', 'Ask', 'Left', 'Right'\].*--columns"),
    ],
)
def test_what_is_in_doubt_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        answers(text)


def test_columns_are_named_and_the_mapping_is_printed(capsys):
    columns = cli.column_names("passage=My tale,question=ask,A=left,B=right,answer=gold,C=")
    text = "My tale,Ask,Left,Right,C,answer,Gold\np,q,x,y,3,A,B"
    assert meaning(parse(text.encode(), "quiz", columns=columns)) == [("p", "q", ["x", "y"], 1)]
    assert "passage=My tale, question=Ask, answer=Gold, A=Left, B=Right" in capsys.readouterr().out


def test_train_shows_how_a_small_dev_file_counts(tmp_path):
    (tmp_path / "train.csv").write_text(AB + rows("x,y,2"))
    (tmp_path / "dev.csv").write_text(AB + rows("x,y,1"))
    assert datasets.load(str(tmp_path)).splits["dev"][0].answer == 0


def test_a_list_as_numpy_prints_it_and_the_same_in_parquet():
    options = ['it\'s "x"', "a long one, " * 9, "line\nbreak \\ 红"]
    row = dict(example_id="high1.txt", article="p", answer="C", question="q", options=options)
    cell = str(np.array(options, dtype=object)).replace('"', '""')
    [found] = parse(f'{",".join(row)}\nhigh1.txt,p,C,q,"{cell}"'.encode(), "a.csv")
    assert (found.options, found.answer, found.group) == (options, 2, "high")
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow.Table.from_pylist([row]), file := io.BytesIO())
    assert parse(file.getvalue(), "a.parquet") == [
        replace(found, id="a-1", where="a.parquet, row 1")
    ]


def test_a_workbook_is_read_as_it_is_shown():
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Quiz")
    for row in (["Week 3"], AB.strip().split(","), ["p", "q", 0.5, 7, 7]):
        sheet.append(row)
    sheet["C3"].number_format = "0%"
    book.save(file := io.BytesIO())
    assert meaning(parse(file.getvalue(), "a.xlsx")) == [("p", "q", ["50%", "7"], 1)]
    with pytest.raises(InputError, match="a.xlsx: damaged"):
        parse(file.getvalue()[:900], "a.xlsx")


def test_superglues_multirc_nested_and_flat(tmp_path):
    marked = [{"text": text, "label": int(text == "yes")} for text in ("no", "yes", "never")]
    nested = {
        "idx": 0,
        "passage": {"text": "p", "questions": [{"question": "q", "answers": marked}]},
    }
    flat = [
        dict(paragraph="p", question="q", answer=a["text"], idx={}, label=a["label"])
        for a in marked
    ]
    write_jsonl(tmp_path / "train.jsonl", [nested]), write_jsonl(tmp_path / "val.jsonl", flat)
    [first], [second] = datasets.load(str(tmp_path)).splits.values()
    for q in (first, second):
        assert (q.passage, q.options[q.answer], len(q.options), q.evidence) == ("p", "yes", 3, None)
