"""The trained reader that comes with a clone, on questions that were written for this file."""

import re
import shlex

import pytest
from conftest import ROOT

import nanomrc

READER = ROOT / "reader"
QUESTIONS = [  # the right option is first
    (
        "W: Shall we meet on Monday? M: I'm away until Thursday. Let's meet on Friday.",
        "When will they meet?",
        ["On Friday.", "On Monday.", "On Sunday."],
    ),
    (
        "Camels can go for days without drinking. Their humps store fat, which feeds them.",
        "What is in a camel's hump?",
        ["Fat.", "Sand.", "Bone.", "Air."],
    ),
    (
        "Tom wanted a dog, but his flat was too small, so he bought a goldfish.",
        "Why didn't Tom get a dog?",
        ["His flat was too small.", "He disliked dogs.", "Dogs cost too much."],
    ),
]


@pytest.fixture(scope="module")
def reader():
    return nanomrc.load(READER)


def test_it_is_small_enough_for_git():
    assert 0 < sum(file.stat().st_size for file in READER.iterdir()) <= 14_000_000


@pytest.mark.download
@pytest.mark.parametrize("passage, question, options", QUESTIONS)
def test_it_answers_in_either_order(reader, passage, question, options):
    answers = reader.answer([(passage, question, options), (passage, question, options[::-1])])
    assert [answer.text for answer in answers] == [options[0]] * 2


@pytest.mark.download
def test_it_finds_the_answer_in_a_long_document(reader):
    passage, question, options = QUESTIONS[1]
    filler = "The harbour was busy, and the ships came in one by one. " * 100
    assert reader.answer(f"{filler}{passage} {filler}", question, options[::-1]).text == options[0]


@pytest.mark.download
def test_the_readmes_first_question_gets_the_answer_that_it_shows(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    readme = (ROOT / "README.md").read_text("utf-8").replace("\\\n", "")
    flags, shown = re.search(r"\$ python eval.py (.*)\n(Answer: .*)", readme).groups()
    nanomrc.eval_command(shlex.split(flags))
    assert shown in capsys.readouterr().out


@pytest.mark.download
def test_the_readmes_quiz_gets_the_lines_that_it_shows(capsys, tmp_path):
    readme = (ROOT / "README.md").read_text("utf-8")
    quiz, chapter, number, shown = re.search(
        r"(?s)--data (\S+) --document (\S+) --explain\n…\n(\d+)\. (.*?)```", readme
    ).groups()
    lines = (ROOT / quiz).read_text("utf-8").splitlines(keepends=True)
    one = tmp_path / "quiz.csv"
    one.write_text(lines[0] + lines[int(number)], "utf-8")
    nanomrc.eval_command(
        [str(READER), f"--data={one}", f"--document={ROOT / chapter}", "--explain"]
    )
    printed = capsys.readouterr().out
    for part in re.split(r"\(\d+%\)", shown):  # the probability depends on the precision
        assert part in printed
