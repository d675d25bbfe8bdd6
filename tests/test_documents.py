"""A chapter as a teacher has it: its markup, its wrapped lines and its own exercises."""

import textwrap
import zipfile
from dataclasses import replace

import pytest
from conftest import ROOT, new_layout, read_jsonl, write_jsonl

from experiments import documents as experiment
from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.sets import documents
from nanomrc.text.exercises import without_exercises
from nanomrc.text.sentences import sentences

FAULTS = ROOT / "tests" / "faults" / "documents"
OPTIONS = ["The river dried up", "A fire destroyed it", "The tax was too high"]
WHY = Question(0, "", "Why did the people of Tarnwick move their mill?", OPTIONS)
FACT = "One hot summer the river dried up, so Tarnwick rebuilt its mill on the hill."


def read(*paths):
    return documents.give([WHY], [str(path) for path in paths], "utf-8")[0]


def words(*paths):
    return " ".join(read(*paths).passage.split())


@pytest.mark.parametrize(
    "name, expected",
    [
        ("notes.md", f"{FACT} Year Mills 1710 1"),
        ("page.html", "One hot summer the river dried up, so Tarnwick’s mill moved."),
        ("hyphens.txt", FACT),
        (
            "picture.md",
            "The people of Tarnwick had to move their mill, shown here. "
            "Their stream had run out of water.",
        ),
    ],
)
def test_the_reader_gets_the_words_that_a_person_sees(name, expected):
    assert words(FAULTS / name) == expected


@pytest.mark.parametrize(
    "name, source, expected",
    [
        ("a.md", "Tarn**wick** has 10<sup>3</sup> <i>figs</i>", "Tarnwick has 10^3 figs"),
        ("a.md", "A **mill**{: data-type='term'} turns.\n{: #p1}", "A mill turns."),
        ("a.md", '<div>\n<div markdown="1">\nIt is \\_, *so*.\n</div>\n</div>', "It is _, so."),
        ("a.md", "W: Hello\nM: If x < 3, go.", "W: Hello M: If x < 3, go."),
        ("a.html", "<ul><li>a<ul><li>b<ul><li>c</ul></ul></ul>", "- a - b - c"),
        ("a.txt", "a <i> b, well-known and well-\nknown", "a <i> b, well-known and well-known"),
    ],
)
def test_markup_goes_and_meaning_stays(tmp_path, name, source, expected):
    (tmp_path / name).write_text(source, "utf-8")
    assert words(tmp_path / name) == expected


def write_pdf(path, text):
    from matplotlib.figure import Figure

    figure = Figure()
    figure.text(0, 0.5, text, parse_math=False)
    figure.savefig(path)
    return path


def test_pdf_and_word_files_are_read_in_order(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as file:
        space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
        body = "<w:p><w:r><w:t>The mill </w:t></w:r><w:r><w:t>moved.</w:t></w:r></w:p>"
        file.writestr(
            "word/document.xml", f"<w:document {space}><w:body>{body}</w:body></w:document>"
        )
    pdf = write_pdf(tmp_path / "b.pdf", "The river dried up.")
    assert words(tmp_path / "a.docx", pdf) == "The mill moved. The river dried up."


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("talk.srt", b"1\n", "save its words as .txt"),
        ("lab.ipynb", b"{}", "export it as Markdown"),
        ("old.txt", b"caf\xe9", "line 1: not UTF-8 text; save it as UTF-8$"),
        ("bad.pdf", b"text", "damaged"),
        ("bad.docx", b"text", "damaged"),
        ("empty.html", b"<p><img src=a></p>", "holds no text"),
    ],
)
def test_what_cannot_be_read_says_what_to_do(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name)


def test_a_scan_is_refused(tmp_path):
    with pytest.raises(InputError, match="scan.pdf: holds no text"):
        read(write_pdf(tmp_path / "scan.pdf", ""))


def test_a_wrapped_line_is_not_a_sentence():
    plain = read(FAULTS / "plain.txt").passage + "\nThen Mr. Li met Anna Bell in New York City."
    assert sentences(read(FAULTS / "wrapped.txt").passage) == sentences(plain)[:-1]
    for width in range(36, 100):
        wrapped = "\n\n".join(textwrap.fill(part, width) for part in plain.split("\n"))
        assert sentences(wrapped) == sentences(plain)


def test_turns_titles_and_items_stay_apart():
    lines = [
        "The mill",
        "W: I missed the bus again and so I was late",
        "M: You should leave earlier",
    ]
    lines += ["- a list item that is about as long as the rest", "- another"]
    assert sentences("\n".join(lines)) == lines


OTHER = "2. Who mended the rope?\n"
PRINTED = {
    "lettered": f"1. {WHY.question}\n  a. {OPTIONS[0]}\n  b. {OPTIONS[1]}\n  c. {OPTIONS[2]}",
    "in one line": f"1) {WHY.question} (A) {OPTIONS[0]} (B) {OPTIONS[1]} (C) {OPTIONS[2]}",
    "options in a row": f"{WHY.question}\nA. {OPTIONS[0]}  B. {OPTIONS[1]}\nAnswer: A",
    "reworded": "\n".join(["Why did Tarnwick's people move the mill?", *OPTIONS]),
    "numbered options": "\n".join([WHY.question, *(f"{i}. {x}" for i, x in enumerate(OPTIONS, 1))]),
    "bulleted, with another": "\n".join(["Who?", "- a", "- b", "- c", WHY.question])
    + "".join(f"\n- {option}" for option in OPTIONS),
    "a stem": "\n".join(["1. The people of Tarnwick moved their mill because", *OPTIONS]),
    "in a table": " | ".join([WHY.question, *OPTIONS]),
    "with lines to fill": f"Q: {WHY.question}\nAnswer: _____\nQ: Who?\nAnswer: _____",
    "worksheet": f"1. {WHY.question}\n________\n{OTHER}",
    "under a heading": "Review Questions\n\n1. Explain why the people of Tarnwick moved.",
    "answer key": f"Answer key\n1. {OPTIONS[0]}\n2. The sailors",
    "key with letters": f"1. (a) {OPTIONS[0]}\n2. (c) The sailors",
    "key with questions": f"Answers\n\n1. {WHY.question}\n{OPTIONS[0]}.\n{OTHER}",
}


@pytest.mark.parametrize("kind", PRINTED)
@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_of_the_question_is_not_evidence(kind, order):
    text = f"It was a small town.\n\n{FACT}\n\nIt still stands."
    chapter = "\n\n".join([text, PRINTED[kind]][::order])
    rest = without_exercises(replace(WHY, passage=chapter))
    assert rest.split() == text.split() and len(rest) == len(chapter)


@pytest.mark.parametrize(
    "text",
    [
        f"Frequently asked questions\n\n{WHY.question}\n{FACT}\n\nWho runs it?\nThe council.",
        f"Questions and answers\n1. {WHY.question}\nDrought.\n2. Who runs it?\nThe council.",
        f"Q: {WHY.question}\nA: {OPTIONS[0]}.\nQ: Who runs it?\nA: The council.",
        "What should I bring?\n- a towel\n- a hat\n- a map",
        "W: Why did they move?\nM: Why do you ask?\nW: Can't I?",
        f"Causes\n1. Drought\na. {OPTIONS[0]}\nb. The wells failed",
        "44 B.C. was a dry year.\n\n9 a.m. is when it opens.",
        "Why? There were two reasons: a) the river and b) the tax.",
        "Exercise and health\n- It helps the heart\n- It lifts the mood",
    ],
)
def test_answered_questions_dialogues_and_lists_are_kept(text):
    assert without_exercises(replace(WHY, passage=text)) == text


def test_the_window_is_drawn_to_the_text_and_not_to_the_review_questions(tok):
    layout = new_layout(tok, "duma", 256)
    q = read(FAULTS / "review-questions.md")
    for asked in (q, replace(q, document=None)):  # from --document, and from Python
        found = "".join(map(chr, layout(asked).passage_ids))
        assert "".join(map(chr, tok.encode("One hot summer"))) in found


def test_a_passage_is_hidden_once_among_others():
    pool = [f"Passage {i}." for i in range(9)]
    for text in pool:
        parts = experiment.among_others(text, pool, 4).split("\n\n")
        assert len(set(parts)) == 5 and parts.count(text) == 1


def test_each_experiment_writes_its_rows(run_train, colours, tmp_path):
    rows = read_jsonl(colours / "dev.jsonl")
    rows = [row | {"options": [*row["options"], "Both A and B"]} for row in rows]
    data, run = write_jsonl(tmp_path / "set/dev.jsonl", rows).parent, run_train()
    for part in experiment.PARTS:
        experiment.main([str(run), part, str(data), "--questions=6", f"--rows={tmp_path / 'rows'}"])
    found = [(row["part"], row["n"]) for row in read_jsonl(tmp_path / "rows")]
    assert found == [("hidden", 6)] * 5 + [("printed", 30)] * 2 + [("support", 6)] * 2 + [
        ("references", 6)
    ]
