from dataclasses import replace

import pytest
from conftest import CHINESE, MIXED, colour_rows, results, write_jsonl

import nanomrc
import tokenizer
from nanomrc import checks
from nanomrc.checkpoint import new_layout
from nanomrc.scores import Answers

QUESTION = MIXED[0]


@pytest.mark.parametrize("first, second, warns", [(90, 10, True), (55, 45, False), (3, 0, False)])
def test_crowded_answers(first, second, warns, capsys):
    checks.crowded_answers("quiz", [QUESTION] * first + [replace(QUESTION, answer=1)] * second)
    assert ("in one position, option 1" in capsys.readouterr().err) == warns


def test_chinese_is_unknown_to_an_english_model_only(tiny, tiny_bert, capsys):
    question = replace(QUESTION, passage=CHINESE * 3, question="什么？", options=["红", "绿"])
    for model, warns in [(tiny, True), (tiny_bert, False)]:
        layout = new_layout(tokenizer.load(model), "duma", 128)
        checks.unknown_tokens("quiz", [layout(question)], layout)
        assert ("unknown to this model" in capsys.readouterr().err) == warns


@pytest.mark.parametrize("head", ["duma", "opt", "one-pass"])
def test_cut_passages_and_lost_evidence_are_counted(tok, head, capsys):
    long = "It is red. " + "Ben is at the park. " * 30 + "It is green."
    evidence = ["It is red.", "It is green.", "It is red. It is green.", "Blue, in short."]
    questions = [QUESTION, *(replace(QUESTION, passage=long, evidence=e) for e in evidence)]
    layout = new_layout(tok, head, 64)
    counts = checks.cuts("quiz", [layout(q) for q in questions], layout, "passage")
    assert counts == {"questions": 5, "cut": 4, "evidence_lost": 2, "evidence_not_found": 1}
    assert "in 4 of 5 questions; 2 lost" in capsys.readouterr().err


@pytest.mark.parametrize("right, warns", [(55, True), (70, False)])
def test_staying_at_chance(right, warns, capsys):
    rows = [[1, 0]] * right + [[0, 1]] * (100 - right)
    checks.at_chance("student", Answers([QUESTION] * 100, rows))
    assert ("from chance (50.0%). Try" in capsys.readouterr().err) == warns


def test_a_run_makes_the_checks(run_train, tmp_path, capsys):
    text = "我 哦 " * 40
    for split in ("train", "dev"):
        rows = (r | {"passage": text, "evidence": text, "answer": 0} for r in colour_rows(20, 0))
        write_jsonl(tmp_path / f"{split}.jsonl", rows)
    run = run_train("--mode=mskdts", "--data", tmp_path, "--max-len=32")
    assert results(run)["cuts"]["passage"]["dev"]["evidence_lost"] == 20
    err = capsys.readouterr().err
    for words in ("one position", "unknown to this model", "was cut", "no advantage"):
        assert words in err


def test_a_run_that_learns_nothing_says_so(run_train, capsys):
    run_train("--lr=0")
    assert "cannot be told from chance" in capsys.readouterr().err


def test_a_cut_question_is_told_with_how_much(tok, capsys):
    layout = new_layout(tok, "opt", 64)
    checks.cuts(
        "quiz", [layout(replace(QUESTION, question="a " * 100, where="row 7"))], layout, "passage"
    )
    options = len(tok.encode(" ".join(QUESTION.options)))
    assert f"by up to {100 + options - 29} tokens (the first is row 7)" in capsys.readouterr().err


def test_shared_questions_and_absent_evidence_are_told(run_train, tmp_path, capsys):
    rows = [row | {"question": f"{i}?"} for i, row in enumerate(colour_rows(9, 0))]
    write_jsonl(tmp_path / "train.jsonl", [rows[0] | {"evidence": "Blue."}, *rows[1:6]])
    write_jsonl(tmp_path / "dev.jsonl", [r | {"options": r["options"][::-1]} for r in rows[4:]])
    run = run_train("--mode=mskdts", "--data", tmp_path)
    err = capsys.readouterr().err
    assert "dev: 2 of 5 questions are also in the training data" in err
    assert "in 1 of 6 questions the evidence is not in the passage" in err
    for asked, told in [(rows, "6 of 9 questions are also"), (rows[6:], "")]:
        nanomrc.eval_command([str(run / "control"), f"--data={write_jsonl(tmp_path / 'q', asked)}"])
        err = capsys.readouterr().err
        assert told in err and ("also in" in err) == bool(told)
