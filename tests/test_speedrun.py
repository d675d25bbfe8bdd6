import json

import pytest
from conftest import read_jsonl, write_jsonl

from experiments import speedrun


def test_each_system_gets_one_row_and_then_its_seconds(tiny, colours, tmp_path):
    settings = {"micro_tokens": 999, "attention": "eager", "pad_to_multiple": 1, "compile": False}
    (tmp_path / "tuning").write_text(json.dumps({"settings": settings}))
    flags = [f"--{name}={tmp_path / name}" for name in ("tuning", "rows", "picture")]
    flags += [f"--model={tiny}", f"--data={colours}", "--seeds=1", "--device=cpu"]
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


def test_timing_on_another_machine_keeps_the_first_machines_seconds(tiny, colours, tmp_path):
    point = {"tokens": 900, "accuracy": 0.5}
    row = {"system": "ours", "seed": 1, "seconds": 7.0, "hardware": "an abacus", "curve": [point]}
    write_jsonl(tmp_path / "rows", [row | point])
    flags = [f"--{name}={tmp_path / name}" for name in ("rows", "picture")]
    for _ in range(2):
        speedrun.main([*flags, f"--model={tiny}", f"--data={colours}", "--device=cpu", "--time=0"])
    [row] = read_jsonl(tmp_path / "rows")
    assert row["seconds_elsewhere"] == {"an abacus": 7.0}
    assert row["hardware"].startswith("cpu")
    assert row["hardware"] in (tmp_path / "picture").read_text(encoding="utf-8")

    row |= {"seconds_elsewhere": {row["hardware"]: 5.0}, "hardware": "a slide rule", "seconds": 6.0}
    write_jsonl(tmp_path / "rows", [row])  # back on a machine that had been timed before
    speedrun.main([*flags, f"--model={tiny}", f"--data={colours}", "--device=cpu", "--time=0"])
    assert read_jsonl(tmp_path / "rows")[0]["seconds_elsewhere"] == {"a slide rule": 6.0}


def test_a_trial_of_a_learning_rate_is_scored_on_training_questions_that_it_left_out(
    tiny, colours, tmp_path, monkeypatch
):
    settings = {"micro_tokens": 999, "attention": "eager", "pad_to_multiple": 1, "compile": False}
    (tmp_path / "tuning").write_text(json.dumps({"settings": settings}))
    trained, scored, peer = [], [], speedrun.contenders.Best
    monkeypatch.setattr(peer, "step", lambda _, batch: trained.extend(batch))
    monkeypatch.setattr(peer, "accuracy", lambda self, dev: scored.extend(dev) or self.s.lr)
    flags = [f"--{name}={tmp_path / name}" for name in ("tuning", "rows")]
    speedrun.main([*flags, f"--model={tiny}", f"--data={colours}", "--rates", "0.25"])
    [row] = read_jsonl(tmp_path / "rows-rates")
    assert (row["lr"], row["accuracy"], row["n"]) == (0.25, 0.25, len(scored))
    assert trained and scored and not {*trained} & {*scored}


def test_timing_needs_rows(tmp_path):
    with pytest.raises(SystemExit, match="rows: has no rows to time"):
        speedrun.main([f"--rows={tmp_path / 'rows'}", "--time=0"])
