import json
from collections import Counter
from dataclasses import replace

import pytest
from conftest import REAL_DATA, needs_real_data, parse, read_jsonl, results, settings, write_jsonl

import eval as eval_command
import train
from nanomrc.sets import sources
from nanomrc.show.predictions import json_lines
from nanomrc.show.scores import Answers

OPTIONS = ["是", "下雨", "什么天"]


def reco_rows(count):
    row = {
        "alternatives": "是|下雨| 什么天",
        "passage": "天下雨了。",
        "doc": "它是红色的。天下雨了。",
    }
    return [row | {"query": f"什么{i}？"} for i in range(count)]


@pytest.fixture
def reco(tmp_path):
    (folder := tmp_path / "reco").mkdir()
    for name in ("trainingset", "validationset", "testa", "testb"):
        (folder / f"ReCO.{name}.json").write_text(json.dumps(reco_rows(300)))
    return folder


def test_reco_passage_is_the_evidence_and_doc_the_document(reco):
    splits = sources.load(str(reco)).splits
    assert list(splits) == ["train", "dev", "test", "testb"]
    question = splits["dev"][0]
    assert (question.evidence, question.passage) == ("天下雨了。", "它是红色的。天下雨了。")


def test_options_are_shuffled_by_seed_and_alike_for_teacher_and_student(reco, tiny_bert):
    orders = []
    for seed in (0, 1, 1):
        flags = ["--data", reco, f"--seed={seed}", "--model", tiny_bert, "--max-eval=0"]
        sets, layout = train.prepare(settings(*flags))
        for questions in sets[0].splits.values():
            assert all(q.options[q.answer] == OPTIONS[0] for q in questions)
            assert all(q.in_file_order(q.options) == OPTIONS for q in questions)
            assert max(Counter(q.answer for q in questions).values()) < 125
        views = (train.lay_out(sets, replace(layout, reads=r)) for r in ("evidence", "passage"))
        teacher, student = ([e.question.options for e in view.all_train] for view in views)
        assert teacher == student
        orders.append(student)
    assert orders[0] != orders[1] == orders[2]


def test_predictions_are_in_the_files_order(reco):
    questions = sources.load(str(reco)).splits["dev"]
    liking = dict(zip(OPTIONS, [0.3, 0.1, 0.6]))
    answers = Answers(questions, [[liking[option] for option in q.options] for q in questions])
    for line in map(json.loads, json_lines(answers).splitlines()):
        assert (line["prediction"], line["probabilities"]) == (2, [0.3, 0.1, 0.6])


def test_mskdts_on_reco_with_bert(reco, tiny_bert, run_train, tmp_path):
    run = run_train("--mode=mskdts", "--data", reco, "--model", tiny_bert, "--max-eval=0")
    accuracy = results(run)["accuracy"]["distilled"]
    assert list(accuracy) == ["dev", "test", "testb"]
    out = tmp_path / "out.jsonl"
    flags = ["--split=testb", "--device=cpu", "--precision=fp32"]
    eval_command.main([str(run), f"--data={reco}", f"--predictions={out}", *flags])
    first = [row["prediction"] == 0 for row in read_jsonl(out)]
    assert sum(first) / 300 == pytest.approx(accuracy["testb"], abs=1e-9)


def test_oqmrc_test_rows_are_unlabelled_and_broken_rows_are_counted(capsys):
    row = {"query_id": 7, "query": "q", "passage": "p", "alternatives": "x|y| z"}
    rows = [row | {"answer": "x"}, row | {"answer": "x", "alternatives": "x||"}, row]
    labelled, unlabelled = parse("\n".join(map(json.dumps, rows)).encode(), "f.json")
    assert (labelled.id, labelled.options[labelled.answer], unlabelled.answer) == (7, "x", None)
    assert "f.json, line 2: left out" in capsys.readouterr().err


@needs_real_data
def test_the_oqmrc_sample():
    splits = sources.load(str(REAL_DATA / "oqmrc")).splits
    assert [len(questions) for questions in splits.values()] == [100, 100, 100]
    assert all(q.place_in_file(q.answer) == 0 for q in splits["train"] + splits["dev"])
    assert all(q.answer is None for q in splits["test"])


def test_the_race_export_is_reported_for_middle_and_high(run_train, tmp_path, capsys, monkeypatch):
    row = {"article": "p", "question": "q", "options": list("wxyz")}
    rows = [row | {"example_id": "middle1.txt", "answer": "A"}] * 2
    rows += [row | {"example_id": "high1.txt", "answer": "B"}] * 6
    for name in ("train", "validation"):
        write_jsonl(tmp_path / f"{name}.jsonl", [row | {"question": name} for row in rows])
    monkeypatch.setattr(
        train,
        "predict",
        lambda _, examples, __: Answers([e.question for e in examples], [[1, 0, 0, 0]] * 8),
    )
    run = run_train("--data", tmp_path)
    assert results(run)["accuracy"]["multitask"] == {"dev": 0.25, "dev/middle": 1, "dev/high": 0}
    assert results(run)["n"] == {"dev": 8, "dev/middle": 2, "dev/high": 6}
    eval_command.main([str(run), "--data", str(tmp_path)])
    out = capsys.readouterr().out
    assert out.count("dev, middle") == out.count("dev, high") == 2
