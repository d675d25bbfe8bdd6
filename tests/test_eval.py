import csv
import io
import json
import re

import numpy as np
import pytest
import torch
from conftest import CPU, MIXED, ROOT, colour_rows, new_layout, new_reader, read_jsonl, write_jsonl

import eval as eval_command
import nanomrc
from data import Batch


def run_eval(*flags):
    eval_command.main([str(flag) for flag in [*flags, "--device=cpu", "--precision=fp32"]])


@pytest.fixture(scope="module")
def run(run_train):
    return run_train("--mode", "mskdts")


@pytest.mark.parametrize(
    "folder, system",
    [("", "distilled"), ("teacher", "teacher"), ("student", "student"), ("control", "control")],
)
def test_a_saved_run_repeats_its_dev_predictions(run, colours, tmp_path, capsys, folder, system):
    run_eval(run / folder, "--data", colours, "--predictions", tmp_path / "out.jsonl")
    expected = read_jsonl(run / "predictions" / f"{system}-dev.jsonl")
    assert read_jsonl(tmp_path / "out.jsonl") == expected
    accuracy = json.loads((run / "results.json").read_text())["accuracy"][system]["dev"]
    assert [system, f"{accuracy:.1%}"] == capsys.readouterr().out.splitlines()[1].split()[:2]


def test_a_file_of_unlabelled_questions_is_answered_whole_and_in_order(run, tmp_path, capsys):
    counts = [5, 2, 3] * 90  # more than a training run would score
    rows = [
        dict(id=f"q{-i}", passage="", question="What?", options=list("abcde")[:count])
        for i, count in enumerate(counts)
    ]
    run_eval(run, "--data", write_jsonl(tmp_path / "new.jsonl", rows))
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["id"] for row in printed] == [row["id"] for row in rows]
    assert [len(row["probabilities"]) for row in printed] == counts
    for row in printed:
        assert sum(row["probabilities"]) == pytest.approx(1)
        assert row["probabilities"][row["prediction"]] == max(row["probabilities"])


def test_only_the_teacher_needs_evidence(run, tmp_path, capsys):
    file = write_jsonl(tmp_path / "q.jsonl", (r | {"evidence": None} for r in colour_rows(9, 1)))
    run_eval(run, "--data", file)
    assert "baseline: chance" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="q.jsonl, line 1: has no evidence"):
        run_eval(run / "teacher", "--data", file)


def test_predictions_replace_only_predictions(run, tmp_path):
    file = write_jsonl(tmp_path / "q.jsonl", colour_rows(3, 0))
    with pytest.raises(SystemExit, match="does not hold predictions"):
        run_eval(run, "--data", file, "--predictions", file)
    for _ in range(2):
        run_eval(run, "--data", file, "--predictions", tmp_path / "out.jsonl")
    assert len(read_jsonl(tmp_path / "out.jsonl")) == 3


@pytest.mark.parametrize("folder", ["", "best", "teacher"])
def test_the_library_gives_what_the_command_gives(run, tmp_path, folder):
    rows = [
        row | {"options": [*row["options"], *"abc"[: i % 3]]}
        for i, row in enumerate(colour_rows(9, 0))
    ]
    run_eval(
        run / folder,
        "--data",
        write_jsonl(tmp_path / "q.jsonl", rows),
        "--predictions",
        tmp_path / "out",
    )
    reader = nanomrc.load(str(run / folder), device="cpu", precision="fp32")
    answers = reader.answer(rows)
    for row, answer, expected in zip(rows, answers, read_jsonl(tmp_path / "out"), strict=True):
        assert (answer.index, answer.probabilities) == (
            expected["prediction"],
            expected["probabilities"],
        )
        assert answer.text == row["options"][answer.index]
        asked = (
            row["evidence" if folder == "teacher" else "passage"],
            row["question"],
            row["options"],
        )
        assert reader.answer(*asked).probabilities == pytest.approx(answer.probabilities, abs=1e-5)
        assert reader.answer([asked]) == [reader.answer(*asked)]
    assert reader.answer([]) == []


@pytest.mark.parametrize(
    "asked, message",
    [
        (("p", "q", "ab"), "question 1: the options must be a list"),
        (("p",), "question 1: the options must be a list"),
        (([("p", "q", ["a", "b"]), ("p", "q")],), "question 2: expected a passage"),
        (([{"context": "p", "question": "q", "options": ["a", "b"]}],), 'has no key "passage"'),
        ((None,), "question 1: the options must be a list"),
        ((7, "q", ["a", "b"]), "the passage must be text"),
        (("p", "q", ["Red", "red"]), "the options 'Red' and 'red' are the same to this model"),
        (
            ("它是红色的。", "q", ["a", "b"]),
            "cannot read the passage .*--model .*bert-base-chinese",
        ),
    ],
)
def test_the_library_says_what_is_wrong(run, asked, message):
    with pytest.raises(nanomrc.InputError, match=message):
        nanomrc.load(run).answer(*asked)


def test_data_that_mentions_probabilities_is_never_replaced(run, tmp_path):
    rows = [row | {"prediction": 0, "probabilities": [1, 0]} for row in colour_rows(3, 0)]
    file, other = (write_jsonl(tmp_path / name, rows) for name in ("q.jsonl", "other.jsonl"))
    for destination in (file, other):
        with pytest.raises(SystemExit, match="does not hold predictions"):
            run_eval(run, "--data", file, "--predictions", destination)
        assert read_jsonl(destination) == rows


def test_predictions_as_a_sheet_keep_text_as_text(run, tmp_path):
    rows = [
        dict(id="007", passage="p", question="=1+1", options=["-a", "@b"], answer=0),
        dict(id="q", passage="p", question='红, "x"\ny', options=["1/2", "3/4", "50%"]),
    ]
    for name in ("out.jsonl", "out.csv", "out.csv"):
        run_eval(run, "--data", write_jsonl(tmp_path / "q", rows), "--predictions", tmp_path / name)
    assert (content := (tmp_path / "out.csv").read_bytes()).startswith(b"\xef\xbb\xbf")
    first, second = sheet = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert (first["id"], first["question"], second["question"]) == (
        "'007",
        "'=1+1",
        rows[1]["question"],
    )
    for row, cells, found in zip(rows, sheet, read_jsonl(tmp_path / "out.jsonl")):
        choice = found["prediction"]
        assert (cells["choice"], cells["text"]) == ("ABC"[choice], f"'{row['options'][choice]}")
        assert cells["right"] == (["yes", "no"][choice] if "answer" in row else "")
        assert float(cells["probability B"]) == pytest.approx(found["probabilities"][1], abs=1e-6)


def test_the_library_takes_numpy_and_a_torch_device(run):
    reader = nanomrc.load(run, device=torch.device("cpu"))
    expected = reader.answer("p", "q", ["1", "5"])
    for options in (np.array(["1", "5"]), np.array([1, 5]), (1, 5)):
        assert reader.answer("p", "q", options) == expected


def test_a_word_processors_marks_and_unknown_symbols_are_read(run):
    answer = nanomrc.load(run).answer
    assert answer("It’s “red” — a", "q", ["a", "b"]) == answer('It\'s "red" - a', "q", ["a", "b"])
    assert len(set(answer("p", "q", ["≥", "≤", "≠", "="]).probabilities)) == 4


def test_a_document_is_the_passage_of_each_question_that_has_none(run, tmp_path, capsys):
    document, options = "# Notes\n" + "The bus was late. " * 200 + "It is green.", ["red", "green"]
    (tmp_path / "chapter.md").write_text(document)
    (quiz := tmp_path / "quiz.csv").write_text(
        "passage,question,A,B\nMine.,What?,red,green\n,What?,red,green"
    )
    run_eval(run, "--data", quiz, "--document", tmp_path / "chapter.md")
    found = [json.loads(line)["probabilities"] for line in capsys.readouterr().out.splitlines()]
    answer = nanomrc.load(run, device="cpu", precision="fp32").answer
    for passage, row in zip(["Mine.", document], found, strict=True):
        assert row == pytest.approx(answer(passage, "What?", options).probabilities, abs=1e-6)
    assert answer(document.replace("green", "red"), "What?", options) != answer(
        document, "What?", options
    )

    quiz.write_text("question,A,B,answer\nWhat?,red,green,A")
    run_eval(run, "--data", quiz)
    assert "from the question and options alone: 1." in capsys.readouterr().out
    (tmp_path / "chapter.md").write_text("a" * 1_000_001)
    with pytest.raises(SystemExit, match="chapter.md: is over the limit of 1,000,000"):
        run_eval(run, "--data", quiz, "--document", tmp_path / "chapter.md")


def test_one_row_never_blocks_the_rest(run, tmp_path, capsys):
    quiz = ROOT / "tests/faults/spelling.csv"
    for name in ("out.csv", "out.jsonl", "out.jsonl"):
        run_eval(run, "--data", quiz, "--predictions", tmp_path / name)
    output = capsys.readouterr()
    assert "spelling.csv, row 5: the options 'TT' and 'Tt'" in output.err
    rows = read_jsonl(tmp_path / "out.jsonl")
    assert [row["prediction"] is None for row in rows] == [False, False, False, True, False]
    right = sum(row["prediction"] == key for row, key in zip(rows, [1, 0, 2, 2, 0]))
    assert re.search(rf"distilled +{right / 5:.1%} .* 5\n", output.out)
    sheet = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert [row["key"] for row in sheet] == list("BACCA")
    assert (sheet[3]["choice"], sheet[3]["right"]) == ("", "no")


@pytest.mark.parametrize("column, numbers", [("No.", ["7", "8"]), ("Set", ["1", "2"])])
def test_a_terminal_gets_each_answer_with_its_key(
    run, tmp_path, capsys, monkeypatch, column, numbers
):
    quiz = tmp_path / "quiz.csv"
    quiz.write_text(f"{column},question,A,B,answer\n7,What\x1b[2J?,red,green,A\n8,Who?,red,green,B")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    run_eval(run, "--data", quiz)
    out = capsys.readouterr().out
    shown = re.findall(r"(?m)^(\d)\. W.*\n +[AB]\. (?:red|green) \(\d+%\) +key: (\w)", out)
    assert shown == list(zip(numbers, "AB")) and out.index("key:") < out.index("accuracy")
    assert "\x1b" not in out and "What\\x1b[2J?" in out


def test_no_escape_code_reaches_the_terminal(run, tmp_path, capsys):
    run_eval(
        run,
        "--passage=a\x1b]0;b\x07. It is.",
        "--question=q",
        "--options",
        "a\x1b[1m",
        "b\x9b",
        "--explain",
    )
    with pytest.raises(SystemExit) as stop:
        run_eval(run, "--data", tmp_path / "no\x1b[2J.csv")
    assert not re.search("[\x1b\x07\x9b]", capsys.readouterr().out + stop.value.code)


def test_explain_adds_a_sentence_and_the_answer_without_the_passage(run, tmp_path, capsys):
    facts = ["Ben is at the park.", "Anna bought a lamp."]
    for name, fact in zip(("one.txt", "two.md"), facts):
        (tmp_path / name).write_text("The bus was late. " * 100 + fact + " It rained." * 100)
    (tmp_path / "quiz.csv").write_text(
        "question,A,B\nWhere is Ben?,park,bank\nWhat has Anna bought?,lamp,clock"
    )
    flags = ["--document", tmp_path / "one.txt", "--document", tmp_path / "two.md", "--explain"]
    for _ in range(2):
        run_eval(
            run, "--data", tmp_path / "quiz.csv", *flags, "--predictions", tmp_path / "out.csv"
        )
    assert re.search(
        r"For 2 of 2 questions.* \d+% of the document.*beyond", capsys.readouterr().err
    )
    sheet = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert [row["supporting sentence"] for row in sheet] == facts
    run_eval(run, "--data", tmp_path / "quiz.csv")
    blind = ["AB"[json.loads(line)["prediction"]] for line in capsys.readouterr().out.splitlines()]
    assert [row["without passage"] for row in sheet] == blind


def test_the_probabilities_are_the_softmax_of_the_logits(tiny, tok):
    reader = new_reader(tiny, "opt")
    example = new_layout(tok, "opt", 128)(MIXED[1])
    odds = reader(Batch([example], CPU))[0][0].exp()
    [found] = eval_command.predict(reader, [example], CPU).probabilities
    assert found == pytest.approx((odds / odds.sum()).tolist())
