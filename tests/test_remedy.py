import re
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from conftest import REAL_DATA, REAL_MODEL, needs_real_data, read_jsonl, write_jsonl

import corpora
import flags
import tasks
import tokenizer
from data import Layout
from experiments import gap, heldout, remedy, rows, systems, tables

ROOT = Path(remedy.__file__).parents[1]


@pytest.fixture
def small(tiny, colours, tmp_path, monkeypatch):
    """Flags for a tiny model. In MultiRC's place are colours, each with a passage of its own."""
    for split in ("train", "dev"):
        found = read_jsonl(colours / f"{split}.jsonl")[:24]
        own = [row | {"passage": f"{row['passage']} {split} {i}"} for i, row in enumerate(found)]
        write_jsonl(tmp_path / "data" / "multirc" / f"{split}.jsonl", own)
    monkeypatch.setattr(heldout, "USED", {"train": 16, "dev": 8})
    monkeypatch.chdir(tmp_path)
    sizes = ["--max-train=16", "--max-eval=8", "--lr=3e-3"]
    return [f"--model={tiny}", *sizes, "--device=cpu", "--precision=fp32", "--results=out"]


def test_the_systems_differ_in_their_start_and_only_the_last_see_the_held_out_set(
    small, monkeypatch
):
    start, end, given, real_fit = {}, {}, {}, systems.fit

    def fit(run, system, reader, laid_out, **more):
        start[system], given[system] = deepcopy(reader.state_dict()), (laid_out, more)
        end[system] = deepcopy(real_fit(run, system, reader, laid_out, **more).state_dict())
        return reader

    def passages(system, split):
        laid_out = given[system][0]
        return {e.question.passage for e in laid_out.scored.get(split, laid_out.all_train)}

    monkeypatch.setattr(systems, "fit", fit)
    remedy.main([*small, "--seeds=1"])
    parents = {"improved": "teacher", "control": "student", "control-equal-compute": "control"}
    for system, parent in parents.items():
        torch.testing.assert_close(start[system], end[parent], rtol=0, atol=0)
        assert given[system][0].reads == "passage"
        assert passages(system, "train") == passages("teacher", "train")
        assert not passages(system, "dev") & (
            passages(parent, "train") | passages("teacher", "dev")
        )
    assert given["improved"][1] == given["control"][1] == {"phase": 2}  # so, the same batches

    first = read_jsonl(Path("out/remedies/multirc.jsonl"))
    assert [(r["system"], r["steps"], r["split"], r["n"]) for r in first] == [
        ("teacher", 4, "dev", 8),
        ("student", 4, "dev", 8),
    ]
    final = read_jsonl(Path("out/multirc-heldout.jsonl"))
    assert [(r["system"], r["steps"]) for r in final] == list(zip(parents, [4, 4, 2]))
    assert {(r["data"], r["split"], r["n"]) for r in final} == {("multirc-heldout", "heldout", 24)}


def test_a_confirmation_runs_only_the_missing_seeds(small, capsys):
    remedy.main([*small, "--seeds", "1", "2"])
    before = read_jsonl(Path("out/multirc-heldout.jsonl"))
    assert capsys.readouterr().out.endswith("| too few seeds |\n")
    remedy.main([*small, "--seeds", "1", "2", "3"])
    after = read_jsonl(Path("out/multirc-heldout.jsonl"))
    assert after[:6] == before and len(after) == 9  # times and all
    assert " to " in capsys.readouterr().out.splitlines()[-1]


def test_flags_that_reach_the_held_out_set_are_refused(small):
    with pytest.raises(SystemExit, match="held-out paragraphs; use at most --max-train 16 and"):
        remedy.main([*small, "--max-train=17"])
    assert not Path("out").exists()


def test_gap_gives_each_reader_both_texts(small, capsys):
    command = [*small, "--grids=multirc", "--seeds=1", "--disc-samples=4"]
    with pytest.raises(SystemExit, match="run tables.py first"):
        gap.main(command)
    tables.main([*command, "--systems=distilled"])
    gap.main(command)
    printed = re.findall(r"seed 1, (.*): (.*) right", capsys.readouterr().out)
    assert len(printed) == 7
    for row in read_jsonl(Path("out/multirc.jsonl")):
        reads = "evidence" if row["system"] == "teacher" else "passage"
        assert (f"{row['system']} on dev {reads}", f"{row['accuracy']:.1%}") in printed


@needs_real_data
@pytest.mark.download
def test_no_held_out_paragraph_is_trained_on_or_chosen_on():
    source, layout = str(REAL_DATA / "multirc"), Layout(tokenizer.load(REAL_MODEL), "opt", 512)
    held = heldout.questions(source, layout)
    paragraphs = {question.passage for question in held}
    assert (len(held), len(paragraphs)) == (454, 48)
    for command in ("--mode mskdts", remedy.FLAGS):
        args = flags.parse_flags([*command.split(), "--data", source])
        used = tasks.select(corpora.load(source, ("train", "dev")), layout, args, True).splits
        assert not paragraphs & {q.passage for split in used.values() for q in split}


def test_the_page_has_the_table_of_the_committed_rows():
    found = rows.read(ROOT / "experiments" / "results" / "multirc-heldout.jsonl")
    assert sorted({row["seed"] for row in found}) == remedy.SEEDS
    assert remedy.table(found) in (ROOT / "docs" / "remedy.md").read_text(encoding="utf-8")
