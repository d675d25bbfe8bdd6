import json

from conftest import read_jsonl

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
