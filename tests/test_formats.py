import json

import pytest
from conftest import parse

from nanomrc.errors import InputError

ROW = {"passage": "p", "question": "q", "options": ["x", "y", "z"], "answer": 1}


def lines(*rows):
    return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode()


def test_dream_answers_are_text_even_when_they_look_like_letters():
    item = {"question": "Which seat?", "choice": ["B", "C", "A"], "answer": "A"}
    [q] = parse(json.dumps([[["M: Hi.", "W: Bye."], [item], "1-2"]], indent=2).encode(), "f")
    assert (q.id, q.passage, q.answer) == ("1-2-0", "M: Hi. W: Bye.", 2)


def test_race_answers_are_letters_even_when_options_are_too():
    row = {"article": "p", "questions": ["a _ b"], "options": [["B", "A", "C", "D"]], "id": "m1"}
    [q] = parse(lines(row | {"answers": ["A"]}), "f")
    assert (q.id, q.question, q.answer) == ("m1-0", "a _ b", 0)
    assert parse(lines(row), "f")[0].answer is None
    assert parse(lines(row | {"questions": [], "options": [], "answers": []}), "f") == []


def test_multirc_becomes_three_way_choice():
    def item(true, false):
        answers = [{"text": t, "isAnswer": t in true} for t in [*true, *false]]
        return {"question": "q", "sentences_used": [2, 0], "answers": answers}

    text = "<b>Sent 1: </b>One.<br><b>Sent 2: </b>Two.<br><b>Sent 3: </b>Three.<br>"
    items = [item("a", "x"), item("", "xyz"), *[item("ab", "xyz")] * 30]
    content = lines({"data": [{"id": "p", "paragraph": {"text": text, "questions": items}}]})
    questions = parse(content, "f")
    assert len(questions) == 30 and questions == parse(content, "f")
    assert {q.answer for q in questions} == {0, 1, 2}
    for q in questions:
        assert (q.passage, q.evidence) == ("One. Two. Three.", "One. Three.")
        assert [option in "ab" for option in q.options] == [i == q.answer for i in range(3)]


@pytest.mark.parametrize(
    "answer, index", [(1, 1), (1.0, 1), ("z", 2), ("B", 1), (" c ", 2), (None, None)]
)
def test_json_lines_answers(answer, index):
    assert parse(lines(ROW | {"answer": answer}), "f")[0].answer == index


@pytest.mark.parametrize("end", [b"\r\n", b"\r"])
def test_a_byte_order_mark_and_other_line_ends_read_like_a_clean_file(end):
    clean = lines(ROW | {"passage": "a\u2028b"}, ROW | {"id": 0})
    saved = b"\xef\xbb\xbf" + clean.replace(b"\n", end) + end * 2
    assert parse(saved, "dev.jsonl") == parse(clean, "dev.jsonl")
    assert [q.id for q in parse(saved, "dev.jsonl")] == ["dev-1", 0]


@pytest.mark.parametrize(
    "second_line, cause",
    [
        (lines(ROW | {"answer": 4}), "the answer 4 is not"),
        (lines(ROW | {"answer": -1}), "the answer -1 is not"),
        (lines(ROW | {"answer": True}), "the answer True is not"),
        (lines(ROW | {"answer": "w"}), "the answer 'w' is not"),
        (lines(ROW | {"answer": "A", "options": ["B", "A"]}), "'B' with --answers-from A, but 'A'"),
        (lines(ROW | {"options": ["x"]}), "two or more"),
        (lines(ROW | {"options": "xyz"}), "two or more"),
        (lines(ROW | {"options": [1, None]}), "an option must be text"),
        (lines(ROW | {"passage": ["p"]}), "the passage must be text"),
        (lines({"passage": "p", "options": ["x", "y"]}), "the question is empty"),
        (json.dumps(ROW | {"question": "\ud83d"}).encode(), "surrogate"),
        (lines(ROW | {"options": ["x"] * 101}), "limit of 100"),
        pytest.param(lines(ROW | {"passage": "p" * 1_000_001}), "limit of 1,000,000", id="long"),
        (b'{"notes": ' + b"[" * 50 + b"]" * 50 + b"}", "limit of 50"),
        pytest.param(b"[" * 1_000_000, "limit of 50", id="deep"),
        (b"[1]", "expected a JSON object"),
        (b'{"passage": ', "not JSON"),
        (b'{"passage": "caf\xe9"}', "not UTF-8"),
    ],
)
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_errors_name_the_file_the_line_and_the_cause(second_line, cause, end):
    with pytest.raises(InputError, match=f"^my.jsonl, line 2: .*{cause}"):
        parse(lines(ROW) + end + second_line, "my.jsonl")


@pytest.mark.parametrize("content", [b"ask,l,r\n1,2,3", b'{"ask": 1, "l": 2, "r": 3}'])
def test_an_unknown_format_lists_its_columns(content):
    with pytest.raises(InputError, match=r"found no column .*\['ask', 'l', 'r'\].*--columns"):
        parse(content, "f")


def test_rows_between_braces_are_refused_whole():
    row = '{"question": "Which?", "options": ["red", "green"], "answer": 0}'
    with pytest.raises(InputError, match="q.json, line 2: not JSON"):
        parse(f"{{\n{row},\n{row}\n}}\n".encode(), "q.json")
