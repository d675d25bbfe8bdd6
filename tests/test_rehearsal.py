"""Each stage of a borrowed GPU's script, on the CPU, offline, with a tiny model."""

import pytest
import torch
from conftest import ROOT, colour_rows, write_jsonl

from experiments import gpu
from nanomrc import datasets, hub


@pytest.fixture
def command(tiny, colours, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    env = dict(OUT=tmp_path / "out", OMP_NUM_THREADS=1, TORCHDYNAMO_DISABLE=1, PYTEST_ADDOPTS="")
    for name, value in env.items():
        monkeypatch.setenv(name, str(value))
    rows = (
        row | {"passage": f"{i**9} {row['passage']}"} for i, row in enumerate(colour_rows(9999, 0))
    )
    race = write_jsonl(tmp_path / "race" / "train.jsonl", rows).parent

    def run(*words):
        gpu.main(
            [f"--pack={tmp_path / 'pack'}", f"--work={tmp_path / 'work'}", "--device=cpu", *words]
        )

    run(
        "pack",
        f"--model={tiny}",
        f"--dream={colours}",
        f"--multirc={colours}",
        f"--race={race}",
        "--mebibytes=0.35",
    )
    return run


def test_the_pack_fits_and_holds_half_precision_weights(command, tmp_path):
    assert sum(file.stat().st_size for file in (tmp_path / "pack").rglob("*.*")) <= 0.35 * 2**20
    assert 100 < len(datasets.load(str(tmp_path / "pack/race.zip")).splits["train"]) < 9999
    assert {t.dtype for t in hub.read_weights(tmp_path / "pack/model").values()} == {torch.float16}


@pytest.mark.parametrize(
    "stage, flags, shown",
    [
        ("tests", ["-k", "opt-fp32"], "passed"),
        ("bench", ["--questions=1", "--only", "transformers_best", "ours"], "× the peer"),
        ("dream", ["--steps=2"], "`multitask` test"),
        ("race", ["--steps=2"], "`multitask` test"),
        ("multirc", ["--steps=2"], "`control` dev"),
    ],
)
def test_each_stage_leaves_one_small_file_for_the_table(
    command, tmp_path, capsys, stage, flags, shown
):
    command(stage, *flags)
    [file] = (tmp_path / "out").iterdir()
    assert file.stat().st_size < 20_000
    command("table")
    [row] = [line for line in capsys.readouterr().out.splitlines() if line.startswith(f"| {stage}")]
    assert shown in row


def test_a_stage_that_runs_out_of_time_says_so(command, tmp_path):
    with pytest.raises(SystemExit, match="out of time"):
        command("dream", "--seconds=0.1")
    assert "| dream | out of time" in gpu.table(tmp_path / "out")
