import json
import random
import shutil

import pytest
from conftest import write_jsonl

from experiments import convert
from nanomrc.sets import sources


def test_babi_is_converted_with_its_supporting_fact(tmp_path):
    story = "1 Ann is in the hall.\r\n2 Bo is in the shed.\r\n3 Is Ann in the shed? \tno\t1\r\n"
    story += "4 Bo is in the hall or the loft.\r\n5 Is Bo in the loft? \tmaybe\t4\r\n"
    for name in ("train", "valid", "test"):
        (tmp_path / f"qa10_{name}.txt").write_text(story * 2, newline="")
    convert.main(["babi10", str(tmp_path), str(tmp_path / "out")])
    dev = sources.load(str(tmp_path / "out")).splits["dev"]
    assert [(q.answer, q.passage.count(".")) for q in dev] == [(1, 2), (2, 3)] * 2
    assert (dev[0].question, dev[0].evidence) == ("Is Ann in the shed?", "Ann is in the hall.")
    (tmp_path / "qa10_valid.txt").write_text(story.replace("\t4", "\t9"))
    with pytest.raises(SystemExit, match="qa10_valid.txt, line 5"):
        convert.main(["babi10", str(tmp_path), str(tmp_path / "other")])


def claim(number, **changes):
    spans = [{"start_sentence": i, "end_sentence": i + 1} for i in (2, 0)]
    return {
        "annotation_id": str(number),
        "query": f"Town {number} has a port.",
        "classification": ["SUPPORTS", "REFUTES"][number % 2],
        "docids": [f"Town_{number // 2}", "Another"],
        "evidences": [spans, [{"start_sentence": 1, "end_sentence": 2}]],
    } | changes


@pytest.fixture
def eraser(tmp_path, monkeypatch):
    """Converts an archive of six invented documents, given its val, and gives the splits."""
    monkeypatch.setattr(convert, "DEV", 2)
    monkeypatch.setattr(convert, "TEST", 3)
    (docs := tmp_path / "fever/docs").mkdir(parents=True)
    for i in range(6):
        text = f"Å {i} -LRB- old -RRB- .\r\n\r\nIt hosts -FBI- .\nNote -COLON- -LSB- a -RSB- .\n"
        (docs / f"Town_{i}").write_bytes(text.encode())
    write_jsonl(tmp_path / "fever/test.jsonl", map(claim, range(12)))

    def converted(val):
        (tmp_path / "fever/val.jsonl").write_text("\n".join(map(json.dumps, val)))
        archive = shutil.make_archive(tmp_path / "eraser", "gztar", tmp_path, "fever")
        convert.main(["fever", archive, str(tmp_path / "out")])
        return sources.load(str(tmp_path / "out")).splits

    return converted


def test_fever_is_converted_with_its_first_evidence_and_split_by_document(eraser):
    splits = eraser([claim(0), claim(1)])
    first = splits["train"][0]
    assert first.passage == "Å 0 ( old ) . It hosts -FBI- . Note : [ a ] ."
    assert first.evidence == "Å 0 ( old ) . Note : [ a ] ."
    assert [q.options[q.answer] for q in splits["train"]] == ["true", "false"]
    random.Random(0).shuffle(order := list(range(6)))
    for split, documents in {"dev": order[:2], "test": order[2:5]}.items():
        assert [int(q.id) // 2 for q in splits[split]] == sorted(documents * 2)
    with pytest.raises(SystemExit, match="out: is not empty"):
        eraser([claim(0)])


@pytest.mark.parametrize(
    "changes",
    [
        {"classification": "NOT ENOUGH INFO"},
        {"docids": ["Nowhere"]},
        {"evidences": []},
        {"evidences": [[{"start_sentence": 3, "end_sentence": 4}]]},
        {"evidences": [[{"start_sentence": -1, "end_sentence": 0}]]},
    ],
)
def test_a_bad_claim_is_named_and_nothing_is_written(eraser, changes, tmp_path):
    with pytest.raises(SystemExit, match="val.jsonl, line 2: not a claim"):
        eraser([claim(0), claim(1, **changes)])
    assert not (tmp_path / "out").exists()
