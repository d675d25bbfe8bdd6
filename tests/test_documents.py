from conftest import read_jsonl, write_jsonl

from experiments import documents
from nanomrc.question import Question


def test_a_passage_is_hidden_once_among_others():
    pool = [f"Passage {i}." for i in range(9)]
    for q, text in zip(
        documents.hidden([Question(0, p, "?", ["a", "b"]) for p in pool], pool, 4), pool
    ):
        parts = q.passage.split("\n\n")
        assert len(set(parts)) == 5 and parts.count(text) == 1


def test_each_part_writes_its_rows(run_train, colours, tmp_path):
    rows = read_jsonl(colours / "dev.jsonl")
    long = write_jsonl(
        tmp_path / "long/dev.jsonl", [r | {"passage": r["passage"] * 20} for r in rows]
    ).parent
    flags, run = [f"--race={long}", f"--dream={long}", f"--rows={tmp_path / 'rows'}"], run_train()
    for part in ("hidden", "long"):
        documents.main([str(run), part, *flags, "--questions=6", "--others", "2"])
    found = [(row["part"], row["n"]) for row in read_jsonl(tmp_path / "rows")]
    assert found == [("hidden", 6), ("long", 6), ("long", 6)]
