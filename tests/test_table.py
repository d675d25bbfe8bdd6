"""Tables as people have them: which column is which, and what an answer means."""

import csv
import io
import json
import random
import re
from dataclasses import replace
from datetime import date, time

import numpy as np
import pytest
from conftest import ROOT, parse, parse_all, read_jsonl, write_jsonl

from nanomrc.errors import InputError
from nanomrc.flags import column_names
from nanomrc.sets import sources
from nanomrc.text.sentences import TYPOGRAPHY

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
        ("letter-or-text.csv", "row 2: the answer is 'the' with --answers-from A, but 'a' with"),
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
    "text, flags, expected",
    [
        (
            AB + rows("x,y,(B)", "x,y,B.", "x,y,a)", "x,y,Option B", "x,y,Y"),
            {},
            [1, 1, 0, 1, 1],
        ),
        (AB + rows("x,y,0", "x,y,1.0"), {}, [0, 1]),
        (AB + rows("x,y,2", "x,y,1"), {}, [1, 0]),
        (AB + rows("x,y,1"), {"answers_from": 0}, [1]),
        (AB + rows("x,y,1"), {"answers_from": 1}, [0]),
        (AB + rows("2,1,1", "2,1,2"), {"answers_from": "text"}, [1, 0]),
        (AB + rows("2,1,1", "x,y,y"), {}, [1, 1]),
        (AB + rows("the,a,a", "x,y,x"), {}, [1, 0]),
        (AB + rows("the,a,A"), {"answers_from": "A"}, [0]),
        (AB + rows("3,7,3.0", "5,9,9.0"), {}, [0, 1]),
        ("question,answer0,answer1,label\nq,x,y,1", {}, [1]),
        ("question,A,B,answer,label\nq,x,y,y,1", {}, [1]),
        ("question,A,B,answer,label\nq,x,y,B,hard", {}, [1]),
        ('question,options\nq,"[2, 5.5]"', {}, [None]),
        (AB + rows("2,1,1", "2,1,2"), {"answers_from": 1}, [0, 1]),
        (AB + rows("2,1,1", "x,y,2"), {}, [0, 1]),
        (AB + rows("(A) x,(B) y,y", "A. x,B. y,B. y"), {}, [1, 1]),
        ("question,A,B,Saved,Question type\nq,x,y,2020-01-05 10:30:00,one of a few", {}, [None]),
        (AB + rows("the,a,(A)"), {}, [0]),
        (AB + rows("the,a,A", "x,y,B"), {}, [0, 1]),
        (AB + "The passage.,,,,\n,q,x,y,B\n,q,x,y,A", {}, [1, 0]),
        ("passage,question,A,B,Right one\n" + rows("x,y,B"), {}, [None]),
        (lines(1, 2, 1, 2), {"answers_from": 1}, [0, 1, 0, 1]),
        (lines(1, 2, 3, 2, key="label"), {}, [0, 1, 2, 1]),
        (lines(0, 1, options=["2", "0", "5"]), {}, [0, 1]),
        ("Question #," + AB + "7,p,q,x,y,B", {}, [1]),
        (lines(-1, key="label"), {}, [None]),
        (AB + rows("Yes,No,N", "No,Yes,y"), {}, [1, 1]),
        (AB + rows("True,False,1", "True,False,0"), {"answers_from": "text"}, [0, 1]),
        (lines(0, 1, options=["true", "false"]), {}, [0, 1]),
        ("passage,question,A,B\nBen _ and _.,,x,y\n,,z,w", {}, [None, None]),
        (lines("B", key="answerKey", options={"text": ["x", "y"], "label": "AB"}), {}, [1]),
        (lines("B", options={"B": "y", "A": "x"}), {}, [1]),
    ],
)
def test_what_an_answer_means(text, flags, expected, capsys):
    assert answers(text, **flags) == expected
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "text, message",
    [
        (AB + rows("x,y,1"), "row 2: .*--answers-from"),
        (AB + rows("x,y,0", "x,y,2"), "row 2: .* with --answers-from 0, but .* --answers-from 1"),
        (ABC + rows("x,y,z,0", *["x,y,z,1", "x,y,z,2"] * 4), "--answers-from 0, but .*from 1"),
        (ABC + rows("2,1,3,1", "3,1,2,3", "2,3,1,2", "5,6,7,1"), "but .* --answers-from text"),
        (
            AB + rows("2,1,1", "2,1,2"),
            "'2' with --answers-from 1, but '1' with --answers-from text",
        ),
        ("passage,question,1,2,3,key\n" + rows("x,y,z,2"), "'z' with --answers-from 0, but 'y'"),
        (lines(1, 2, 1, 2), "line 1: the answer is 'y' with --answers-from 0, but 'x'"),
        (lines(1, 2, 3, 2), "line 1: .*--answers-from 0, but .*--answers-from 1"),
        (lines(0, 2, options=["2", "0", "5"]), "--answers-from text"),
        (ABC + "p,q,x, or w,y,A\np,q,x,y,,B", "row 2: a comma .* may have shifted the cells"),
        (AB + "One.,,,,\nTwo.,q,x,y,A", "row 2: has text that no question uses"),
        ("Reading,question,A,B\nBen is at home.,q,x,y", '--columns "passage=Reading"'),
        ("Ben is at home today.\nquestion,A,B\nq,x,y", "may be the passage.*--document"),
        (lines(0) + '\n{"pasage": "Ben is at home.", "question": "q"}', "'pasage' may be the"),
        ("Tale,Ask,A,B,C,Gold\np,q,x,y,z,A", "found no column.*--columns"),
        ("Which one opens it?,key,lock,door,A", "no header row"),
        ("Passage,question,A,B\n1,q,x,y", "'Passage' may be the passage"),
        ("Who is it?\nA. Ben\nB. Anna\nANSWER: A", "is plain text, not a table; save it as CSV"),
        (ABC + rows("x,y,z,A", "x,y,y"), "row 3: lacks a cell"),
        (ABC + rows("x,y,z,A", "x,y,B,"), "row 3: lacks a cell"),
        ("passage,question,A,B,D,answer\n" + rows("x,y,z,A"), "skip column C"),
        ("passage,question,A,B,answer,C\n" + rows("x,y,A,hard"), "C stands apart.*--columns C="),
        ("context,text,question,A,B\nc," + rows("x,y"), "'c' with .*passage=context.*'p' with"),
        ("Tale;Ask;Left;Right\np;q;x;y", r"\['Tale', 'Ask', 'Left', 'Right'\].*--columns"),
    ],
)
def test_what_is_in_doubt_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        answers(text)


def test_columns_are_named_and_the_mapping_is_printed(capsys):
    columns = column_names("passage=My tale,question=ask,A=left,B=right,answer=gold,C=")
    text = "My tale,Ask,Left,Right,C,answer,Gold\np,q,x,y,3,A,B"
    assert meaning(parse(text.encode(), "quiz", columns=columns)) == [("p", "q", ["x", "y"], 1)]
    assert "A=Left, B=Right, passage=My tale, question=Ask, answer=Gold" in capsys.readouterr().out


def test_train_shows_how_a_small_dev_file_counts(tmp_path):
    (tmp_path / "train.csv").write_text(AB + rows("x,y,2"))
    (tmp_path / "dev.csv").write_text(AB + rows("x,y,1"))
    assert sources.load(str(tmp_path)).splits["dev"][0].answer == 0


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
    [first], [second] = sources.load(str(tmp_path)).splits.values()
    for q in (first, second):
        assert (q.passage, q.options[q.answer], len(q.options), q.evidence) == ("p", "yes", 3, None)


REFUSALS = {
    "passage-continues.csv": "row 3: has text that no question uses",
    "unquoted-comma.csv": "row 2: .*comma",
    "number-or-text.csv": "row 2: .*--answers-from 1, but .*--answers-from text",
    "float-answer.csv": "row 2: .*--answers-from 1, but .*--answers-from text",
    "from-1.jsonl": "line 1: .*--answers-from 0, but .*--answers-from 1",
    "numbered-keys.jsonl": "line 1: .*--answers-from 0, but .*--answers-from 1",
    "two-answer-columns.csv": 'row 2: .*answer=Answer", but .*answer=Correct answer"',
    "empty-right-option.jsonl": "line 1: the right option is empty",
    "no-header.csv": "row 1: .*no header row; save it as",
    "right-and-distractors.csv": "row 2: .*the right option itself",
    "not-a-table.xml": "is XML or HTML, not a table; save it as",
}


@pytest.mark.parametrize(
    "case", read_jsonl(FAULTS / "kinds/expected.jsonl"), ids=lambda c: c["file"]
)
def test_each_kind_of_awkward_file_is_read_as_meant_or_refused(case, capsys):
    path = FAULTS / "kinds" / case["file"]
    if path.name in REFUSALS:
        assert "refuse" in case["outcome"]
        with pytest.raises(InputError, match=f"^{path.name}.*{REFUSALS[path.name]}"):
            read(path)
    else:
        found = [
            (p.translate(TYPOGRAPHY), q.translate(TYPOGRAPHY), *rest) for p, q, *rest in read(path)
        ]
        assert found == [tuple(q.values()) for q in case["questions"]]
    assert not capsys.readouterr().err


def workbook(*rows, change=lambda sheet: None):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "value, form, text",
    [
        (2.5, '"$"#,##0.00', "$2.50"),
        (1234.5, "[$£-809]#,##0", "£1,235"),
        (0.125, "0.0%", "12.5%"),
        (1 / 3, "# ?/?", "1/3"),
        (-2, "0.00", "-2.00"),
        (0.1 + 0.2, "General", "0.3"),
        (time(9, 5), "h:mm", "9:05"),
        (date(2020, 3, 5), "yyyy-mm-dd", "2020-03-05"),
        (True, "General", "TRUE"),
        ("a_x000D_\nb", "General", "a\nb"),
        (date(2020, 3, 5), "mm-dd-yy", None),
        (12345, "0.00E+00", None),
        ("=1+1", "General", None),
    ],
)
def test_a_cell_is_read_as_it_is_shown_or_named(value, form, text):
    def dress(sheet):
        sheet["B2"].number_format = sheet["D2"].number_format = form

    content = workbook(["question", "A", "B", "notes"], ["q", value, "y", value], change=dress)
    if text:
        assert parse(content, "a.xlsx")[0].options == [text, "y"]
    else:
        with pytest.raises(InputError, match="row 2: cell B2 "):
            parse(content, "a.xlsx")


def test_a_merged_cell_may_hide_no_option():
    table = ABC.strip().split(","), ["The passage."], [None, "q", "x", "y", None, "A"]
    content = workbook(*table, change=lambda sheet: sheet.merge_cells("A2:F2"))
    assert meaning(parse(content, "a.xlsx")) == [("The passage.", "q", ["x", "y"], 0)]
    with pytest.raises(InputError, match="row 3: cell E3 is hidden in a merged cell"):
        parse(workbook(*table, change=lambda sheet: sheet.merge_cells("D3:E3")), "a.xlsx")


def test_a_workbook_with_no_answers_yet_may_have_numbers_as_options():
    content = workbook(ABC.strip().split(","), ["p", "q", 2, 5, 1])
    assert meaning(parse(content, "a.xlsx")) == [("p", "q", ["2", "5", "1"], None)]


def test_a_far_empty_cell_makes_no_rows():
    from nanomrc.sets.workbook import read_sheets

    [rows] = read_sheets((FAULTS / "kinds/far-cell.xlsx").read_bytes()).values()
    assert list(rows) == [1, 2]


def test_a_valid_export_with_line_breaks_in_its_cells_is_read_in_silence(capsys):
    text = "example_id,article,answer,question,options\n"
    text += "high1.txt,\"One, two, three, four\nfive, six\",B,q,['x' 'y']\n"
    text += "high2.txt,\"One, two\",A,q,['x' 'y']\n"
    assert answers(text) == [1, 0] and not capsys.readouterr().err


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "json", "xlsx", "parquet"])
def test_any_file_reads_back_the_same_or_is_refused(form):
    rng, read_back = random.Random(form), 0
    words = [
        "0",
        "1",
        "2",
        "3",
        "2.0",
        "a",
        "A",
        "B",
        "c",
        "x, y",
        ",",
        'say "no"',
        "park",
        "1,000",
    ]
    for _ in range(40 if form in ("xlsx", "parquet") else 200):
        count, first = rng.randint(2, 4), rng.choice([0, 1, "A", "text"])
        heads = rng.choice(["ABCD", [f"Option {i}" for i in range(1, 5)], None])
        meant, table = [], []
        for i in range(rng.randint(1, 5)):
            options, answer = rng.sample(words, count), rng.randrange(count)
            cell = {"A": "ABCD"[answer], "text": options[answer], 0: answer, 1: answer + 1}[first]
            listed = json.dumps(options) if form in ("csv", "tsv", "xlsx") else options
            cells = dict(zip(heads, options)) if heads else {"options": listed}
            if not heads and first == 1:  # in our own layout an integer counts from 0
                cell = str(cell)
            table.append({"passage": f"Story, {i}.", "question": "Which?", **cells, "answer": cell})
            meant.append((f"Story, {i}.", "Which?", options, answer))
        try:
            found = meaning(parse(written(table, form), f"quiz.{form}"))
        except InputError:
            found = meaning(parse(written(table, form), f"quiz.{form}", answers_from=first))
        else:
            read_back += 1
        assert found == meant, table
    assert read_back > 15


def written(table, form):
    if form == "xlsx":
        return workbook(list(table[0]), *(list(row.values()) for row in table))
    if form == "parquet":
        arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        parquet.write_table(arrow.Table.from_pylist(table), file := io.BytesIO())
        return file.getvalue()
    if "json" in form:
        return (json.dumps(table) if form == "json" else "\n".join(map(json.dumps, table))).encode()
    writer = csv.DictWriter(
        text := io.StringIO(), table[0], delimiter="," if form == "csv" else "\t"
    )
    writer.writeheader()
    writer.writerows(table)
    return text.getvalue().encode()


SHEETS = {
    "one-is-true.csv": "--answers-from 0, but 'True' with --answers-from text",
    "points-elsewhere.csv": "(?s)'chapter1.txt' only points to one.*'same as above'",
    "superscript.xlsx": "B2 has a raised number",
    "other-headings.csv": "题目内容.*--columns",
    "options-in-a-cell.csv": r"'a. home.*is no list.*\[" + '"home", "park"',
}


@pytest.mark.parametrize(
    "case", read_jsonl(FAULTS / "sheets/expected.jsonl"), ids=lambda c: c["file"]
)
def test_each_teachers_sheet_is_read_as_meant_or_refused(case):
    path = FAULTS / "sheets" / case["file"]
    if path.name in SHEETS:
        assert "refuse" in case["outcome"]
        with pytest.raises(InputError, match=SHEETS[path.name]):
            read(path)
    else:
        assert read(path) == [tuple(q.values()) for q in case["questions"]]


def test_a_wrong_row_keeps_its_place_and_a_title_is_passed_over(capsys):
    text = "No.," + ABC + ",Part one,,,,,\n1,It rained.,q,x,y,z,A\n2,,q,x,,z,A\n3,,q,x,y,z,E\n"
    text += "4,Ben, at last,q,x,y,z,B\n5,,q,x,y,z,B\n6,p,An essay,,,,\n,,Total,,,,5\n7,,q,x,y,z,C"
    found = parse_all(text.encode(), "quiz")
    assert [(q.number, q.passage, q.answer, bool(q.problem)) for q in found] == [
        ("1", "It rained.", 0, False),
        ("2", "", None, True),
        ("3", "It rained.", None, True),
        ("4", "", None, True),
        ("5", "", None, True),  # it would take a passage that was cut short
        ("7", "p", 2, False),
    ]
    assert re.findall(r"row (\d+): passed over", capsys.readouterr().err) == ["2", "8", "9"]


def test_a_workbook_with_nothing_in_it_is_refused():
    with pytest.raises(InputError, match="a.xlsx: has no sheet with any text"):
        parse(workbook(), "a.xlsx")
