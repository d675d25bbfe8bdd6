import json

import pytest
import torch
from conftest import read_jsonl, write_jsonl

from experiments import speedrun


@pytest.fixture
def flags(tiny, colours, tmp_path):
    settings = {"micro_tokens": 999, "attention": "eager", "pad_to_multiple": 1, "compile": False}
    (tmp_path / "tuning").write_text(json.dumps({"settings": settings}))
    paths = [f"--{name}={tmp_path / name}" for name in ("tuning", "rows", "picture", "work")]
    return [*paths, f"--model={tiny}", f"--data={colours}", "--seeds=1", "--device=cpu"]


def test_each_system_gets_one_row_and_then_its_seconds(flags, tmp_path):
    for more in ([], [], ["--time=0"]):
        speedrun.main([*flags, *more])
    rows = read_jsonl(tmp_path / "rows")
    assert [row["system"] for row in rows] == list(speedrun.SYSTEMS)
    for row in rows:
        assert (
            row.keys() >= {"seed", "seconds", "accuracy", "command", "hardware"} and row["n"] == 30
        )
        assert abs(row["seconds"] - row["tokens"] / row["tokens_per_second"]) < 0.1
    assert rows[0]["tokens"] < rows[1]["tokens"] == rows[2]["tokens"]  # one pass, against two
    assert b"minutes of training" in (tmp_path / "picture").read_bytes()


def test_a_stopped_run_of_transformers_ends_as_an_unbroken_one(flags, tmp_path, monkeypatch):
    for name, value in dict(FIRST_SCORE=16, SCORE_EVERY=16, SAVE_EVERY=2, GOAL=2).items():
        monkeypatch.setattr(speedrun, name, value)
    weights, step, stop = [], speedrun.contenders.Best.step, None

    def watched(self, batch):
        if len(weights) == stop:
            raise ZeroDivisionError
        step(self, batch)
        weights.append(self.model.classifier.weight.detach().clone())

    monkeypatch.setattr(speedrun.contenders.Best, "step", watched)
    flags = [*flags, "--systems=transformers"]
    speedrun.main([*flags, f"--rows={tmp_path / 'unbroken'}"])
    unbroken, weights, stop = weights, [], 3
    with pytest.raises(ZeroDivisionError):
        speedrun.main(flags)
    weights, stop = [], None
    speedrun.main(flags)
    assert torch.equal(torch.stack(weights), torch.stack(unbroken[2:]))
    assert speedrun.read(tmp_path / "rows") == speedrun.read(tmp_path / "unbroken")
    assert not list((tmp_path / "work").iterdir())


def test_timing_on_another_machine_keeps_the_first_machines_seconds(flags, tmp_path):
    point = {"tokens": 900, "accuracy": 0.5}
    row = {"system": "ours", "seed": 1, "seconds": 7.0, "hardware": "an abacus", "curve": [point]}
    write_jsonl(tmp_path / "rows", [row | point])
    for _ in range(2):
        speedrun.main([*flags, "--time=0"])
    [row] = read_jsonl(tmp_path / "rows")
    assert row["seconds_elsewhere"] == {"an abacus": 7.0}
    assert row["hardware"].startswith("cpu")
    assert row["hardware"] in (tmp_path / "picture").read_text(encoding="utf-8")

    row |= {"seconds_elsewhere": {row["hardware"]: 5.0}, "hardware": "a slide rule", "seconds": 6.0}
    write_jsonl(tmp_path / "rows", [row])  # back on a machine that had been timed before
    speedrun.main([*flags, "--time=0"])
    assert read_jsonl(tmp_path / "rows")[0]["seconds_elsewhere"] == {"a slide rule": 6.0}


def test_a_trial_of_a_learning_rate_is_scored_on_training_questions_that_it_left_out(
    flags, tmp_path, monkeypatch
):
    trained, scored, peer = [], [], speedrun.contenders.Best
    monkeypatch.setattr(peer, "step", lambda _, batch: trained.extend(batch))
    monkeypatch.setattr(peer, "accuracy", lambda self, dev: scored.extend(dev) or self.s.lr)
    speedrun.main([*flags, "--rates", "0.25"])
    [row] = read_jsonl(tmp_path / "rows-rates")
    assert (row["lr"], row["accuracy"], row["n"]) == (0.25, 0.25, len(scored))
    assert trained and scored and not {*trained} & {*scored}


def test_transformers_races_at_the_learning_rate_that_did_best_in_its_trials():
    best = max(read_jsonl(speedrun.RESULTS / "speedrun-rates.jsonl"), key=lambda r: r["accuracy"])
    assert speedrun.contenders.parse(speedrun.SYSTEMS["transformers"]).lr == best["lr"]


def test_timing_needs_rows(tmp_path):
    with pytest.raises(SystemExit, match="rows: has no rows to time"):
        speedrun.main([f"--rows={tmp_path / 'rows'}", "--time=0"])
