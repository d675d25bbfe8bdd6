import json
import shlex
import shutil
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import MIXED, colour_rows, read_jsonl, results, write_jsonl

import model
import train
from experiments import claims, grids, rows, systems, tables
from nanomrc.errors import InputError
from nanomrc.pretrained import weights as stored
from nanomrc.show.intervals import Interval

SMALL = ["--steps=4", "--batch-size=4", "--max-train=16", "--max-eval=12", "--lr=3e-3"]
SMALL += ["--disc-samples=4", "--max-len=128", "--device=cpu", "--precision=fp32"]


@pytest.fixture
def run_tables(tiny, tiny_bert, colours, tmp_path, monkeypatch):
    """The grids, with tiny models and every set replaced by colours. Gives a grid's rows."""
    for name in ("babi10", "multirc", "fever", "dream", "race", "reco"):
        shutil.copytree(colours, tmp_path / "data" / name)
    for preset, some in grids.PRESETS.items():
        small = [replace(grid, bert=str(tiny_bert), lstm_epochs=1) for grid in some]
        monkeypatch.setitem(grids.PRESETS, preset, small)
    monkeypatch.setattr(claims, "labels_picture", lambda groups: b"")  # it is slow
    monkeypatch.chdir(tmp_path)

    def run(grid, *flags):
        tables.main([f"--model={tiny}", *SMALL, "--results=out", f"--grids={grid}", *flags])
        return read_jsonl(tmp_path / "out" / f"{grid}.jsonl")

    return run


def weights(system):
    [folder] = Path("runs/tables").glob(f"*/seed-1/{system}")
    return stored.read(folder)


def test_the_distillation_grid_is_train_py_and_runs_only_what_is_missing(run_tables, run_train):
    found = {row["system"]: row for row in run_tables("multirc", "--seeds=1")}
    assert list(found) == list(grids.YU + grids.OURS)
    assert len({row["questions"] for row in found.values()}) == 1
    for row in found.values():
        assert row["accuracy"] == row["correct"].count("1") / row["n"]
        assert "/data/" not in json.dumps(row)
    logs = [
        next(Path("runs/tables").glob(f"*/*/{s}/log.jsonl"))
        for s in ("paper", "k-larger", "k-largest")
    ]
    assert [log.read_text().count('"discriminator"') for log in logs] == [4, 2, 1]

    run = run_train(*found["student"]["grid"].split(), *SMALL, "--seed=1")
    for system, place in {"control": "control", "distilled": "best"}.items():
        torch.testing.assert_close(weights(f"paper/{place}"), stored.read(run / place))
        assert found[system]["accuracy"] == results(run)["accuracy"][system]["dev"]

    assert run_tables("multirc", "--seeds=1") == list(found.values())  # times and all
    [bert] = run_tables("reco", "--preset=paper", "--systems=bert", "--seeds=1")
    assert bert["settings"]["head"] == "opt"


def test_each_share_of_wrong_labels_has_its_own_runs_rows_and_table(run_tables, monkeypatch):
    wrong, fit = [], train.fit

    def spy(s, reader, tasks, *rest, **more):
        for examples in (tasks.all_train, tasks.scored["dev"]):
            asked = [example.question for example in examples]
            wrong.append(sum(q.options[q.answer] not in q.evidence for q in asked))
        return fit(s, reader, tasks, *rest, **more)

    monkeypatch.setattr(train, "fit", spy)
    found = run_tables("babi10", "--seeds=1", "--systems=control", "--max-train=20")
    assert wrong == [0, 0] * 4 + [3, 0] * 4 + [6, 0] * 4
    assert [row["wrong_labels"] for row in found if row["split"] == "dev"] == [0, 0.15, 0.3]
    assert ", 30% wrong labels\n" in claims.page(Path("out"))


def test_a_larger_share_of_wrong_labels_adds_to_a_smaller():
    questions = MIXED * 20
    few, many = (systems.spoil(questions, share, seed=1) for share in (0.15, 0.3))
    assert sum(a.answer != b.answer for a, b in zip(many, questions)) == 18
    assert all(a.answer in (b.answer, q.answer) for a, b, q in zip(few, many, questions))
    assert many != systems.spoil(questions, 0.3, seed=2)


def test_the_document_teacher_is_the_student_and_sees_no_evidence(run_tables, monkeypatch):
    seen, cache = [], systems.FrozenTeacher

    def spy(teacher, read, *rest):
        seen.append((deepcopy(model.named_weights(teacher)), read, rest[0]))
        return cache(teacher, read, *rest)

    monkeypatch.setattr(systems, "FrozenTeacher", spy)
    run_tables("babi10", "--seeds=1", "--systems=document-teacher", "--wrong-labels=0")
    [(teacher, read, documents)] = seen
    torch.testing.assert_close(teacher, weights("paper/student"))
    assert read is documents


def test_wans_grid_matches_steps_or_questions(run_tables):
    found = {row["system"]: row for row in run_tables("dream", "--epochs=1", "--seeds=1")}
    assert [found[s]["steps"] for s in ("duma", "duma-equal-steps", "multitask")] == [4, 8, 8]
    assert found["multitask"]["train"] == {"dream": 16, "race": 16}
    bert = run_tables("dream", "--preset=paper", "--systems=bert", "--seeds=1")[-1]
    assert (bert["system"], bert["settings"]["head"]) == ("bert", "cls")


def test_five_folds_score_every_question_once_and_never_train_on_its_passage(
    run_tables, monkeypatch
):
    for split, numbers in {"train": range(40), "dev": range(40, 50)}.items():
        asked = zip(numbers, colour_rows(50, 0))
        write_jsonl(
            Path(f"data/multirc/{split}.jsonl"),
            (r | {"passage": f"{i // 2} a.", "id": i} for i, r in asked),
        )
    scored, fit = [], train.fit

    def spy(s, reader, tasks, hardware, watcher, **more):
        trained, dev = (
            {e.question.id // 2 for e in x} for x in (tasks.all_train, tasks.scored["dev"])
        )
        assert len(trained) == 20 and len(trained | dev) == 25
        if watcher.system == "teacher":
            scored.extend(dev)
        return fit(s, reader, tasks, hardware, watcher, **more)

    monkeypatch.setattr(train, "fit", spy)
    flags = ["--preset=minilm", "--wrong-labels=0", "--max-train=0", "--steps=1"]
    found = run_tables("multirc", *flags, "--systems", "distilled", "control")
    assert sorted(scored) == list(range(25)) and [row["fold"] for row in found[::2]] == [
        1,
        2,
        3,
        4,
        5,
    ]
    assert "| Distillation beats the control |" in claims.page(Path("out"))


@pytest.mark.parametrize("splits", [1, 2])
@pytest.mark.parametrize("luck", [0, 0.05])
def test_the_out_of_fold_interval_covers_the_truth(splits, luck):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        taste = rng.normal(0, 0.2, (100, 4)) + rng.normal(0, 0.1, (100, 1))
        runs = {
            seed: list(
                taste[rows.fold_of(seed, 100)] + rng.normal(0, 0.2, (20, 4)) + rng.normal(0, luck)
            )
            for seed in range(1, 5 * splits + 1)
        }
        gain = rows.out_of_fold(runs)
        covered.append(gain.low < 0 < gain.high and gain.high - gain.low < 0.3)
    assert np.mean(covered) > 0.89


def test_dream_has_rows_for_dev_and_test_and_another_head_has_its_own_table(run_tables, run_train):
    run_tables("dream", "--systems", "cls", "duma", "--seeds=1")
    found = run_tables("dream", "--head=one-pass", "--systems=duma", "--seeds=1")
    assert [(row["settings"]["head"], row["split"]) for row in found] == [
        (head, split) for head in ("cls", "duma", "one-pass") for split in ("dev", "test")
    ]
    run = run_train(*found[-1]["grid"].split(), *SMALL, "--seed=1")
    for row in found[-2:]:
        assert row["accuracy"] == results(run)["accuracy"]["multitask"][row["split"]]
    assert len(claims.read_groups(Path("out/dream.jsonl"))) == 2
    assert [row["split"] for row in run_tables("fever", "--systems=student", "--seeds=1")] == [
        "test"
    ]


def test_dev_and_test_are_joined_in_proportion_to_their_sizes():
    dev = dict(seed=1, split="dev", n=3, accuracy=1 / 3, correct="10 0", questions="a")
    test = dict(seed=1, split="test", n=1, accuracy=1, correct="1", questions="b")
    wrong = [test | {"correct": "0"}, dev | {"correct": "00 0"}]
    assert claims.accuracy([dev, test]) == "50.0" and rows.compare([dev, test], wrong).mean == 0.5


def test_the_improved_system_is_train_pys_and_its_command_makes_it_again(run_tables, run_train):
    flags = ["--systems", "improved", "control-equal-compute", "--seeds=1"]
    improved, equal = run_tables("multirc", *flags)
    run = run_train(*improved["grid"].split(), *SMALL, "--seed=1", "--recipe=improved")
    assert improved["accuracy"] == results(run)["accuracy"]["distilled"]["dev"]
    assert improved["steps"] < equal["steps"]  # these passages are short
    tables.main([*shlex.split(improved["command"])[3:], "--results=again"])
    assert read_jsonl(Path("again/multirc.jsonl"))[0]["correct"] == improved["correct"]


@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_a_control_that_trains_alone_has_the_students_settings(preset, run_tables):
    names = ["student", "no-passage", "control-equal-compute"]
    found = run_tables("multirc", f"--preset={preset}", "--seeds=1", "--systems", *names)
    student, *controls = (row["settings"] | {"mode": ""} for row in found)
    assert controls == [student, student]


def test_three_seeds_give_a_verdict_and_other_flags_other_rows(run_tables):
    run_tables("multirc", "--systems", "teacher", "student", "--seeds", "1", "2", "3")
    assert len(run_tables("multirc", "--systems=student", "--seeds=1", "--steps=2")) == 7
    lines = Path("out/tables.md").read_text(encoding="utf-8").splitlines()
    [found] = [line for line in lines if line.startswith("| The teacher beats the student |")]
    assert " to " in found and sum(line.startswith("## ") for line in lines) == 2


def test_a_stopped_grid_goes_on_where_it_was(run_tables, signal_at_step):
    flags = ["multirc", "--systems=distilled", "--seeds=1", "--eval-every=1"]
    run_tables(*flags)
    unbroken = {name: tensor.clone() for name, tensor in weights("paper/best").items()}
    shutil.rmtree("runs"), shutil.rmtree("out")
    steps = signal_at_step(11)  # the distilled student's third
    with pytest.raises(SystemExit, match="130"):
        run_tables(*flags)
    assert [row["system"] for row in run_tables(*flags)] == ["distilled"]
    assert len(steps) == 16
    torch.testing.assert_close(weights("paper/best"), unbroken, rtol=0, atol=0)


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--preset=paper", "--grids=reco"], "reco: no such folder; download ReCO"),
        (["--results=bad"], "multirc.jsonl: has a line that is not JSON"),
    ],
)
def test_bad_input_is_one_line(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bad").mkdir()
    Path("bad/multirc.jsonl").write_text('{"system": ')
    with pytest.raises(SystemExit, match=message):
        tables.main(["--results=out", *flags])


def test_a_passage_is_one_draw_even_if_its_questions_lie_apart():
    assert rows.by_passage([1, 0, 0, 0, 1], list("01010")) == "101 00"


def test_rows_are_paired_by_seed_and_only_on_the_same_questions():
    def runs(marks, seeds, questions="q"):
        return [
            dict(system="s", split="d", seed=s, questions=questions, correct=marks) for s in seeds
        ]

    assert rows.compare(runs("11 1 0", [1, 2, 3, 4]), runs("01 1 0", [4, 3, 2])).mean == 0.25
    assert rows.compare(runs("11 1 0", [1, 2, 3]), runs("01 1 0", [4])) is None
    with pytest.raises(InputError, match="other questions"):
        rows.compare(runs("1 0", [1, 2, 3]), runs("1 0", [1, 2, 3], "other"))


@pytest.mark.parametrize(
    "seeds, low, high, verdict",
    [
        (3, 0.01, 0.2, "holds"),
        (2, 0.01, 0.2, "cannot tell"),
        (3, -0.01, 0.2, "cannot tell"),
        (3, -0.02, 0.02, "does not hold"),
        (3, -0.2, -0.01, "does not hold"),
    ],
)
def test_verdicts_on_a_published_gain(seeds, low, high, verdict):
    assert Interval((low + high) / 2, low, high, seeds).verdict(claimed=0.026) == verdict


def test_the_committed_tables_are_those_of_the_committed_rows():
    folder = Path(tables.__file__).parent / "results"
    assert (folder / "tables.md").read_text(encoding="utf-8") == claims.page(folder)


def test_the_picture_has_every_share_of_wrong_labels():
    groups = claims.read_groups(Path(tables.__file__).parent / "results/babi10.jsonl")
    assert all(share in claims.labels_picture(groups) for share in (b"15%", b"30%"))
