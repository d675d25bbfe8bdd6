import re
import shutil
from pathlib import Path

import pytest
from conftest import REAL_DATA, colour_rows, needs_real_data, results, write_jsonl

import eval as eval_command
from nanomrc.errors import InputError
from nanomrc.sets import downloads, folders, sources


def sizes(source):
    return {split: len(found) for split, found in sources.load(str(source)).splits.items()}


@pytest.fixture
def race(tmp_path):
    row = {"article": "p", "questions": ["q"], "options": [list("wxyz")], "answers": ["C"]}
    for name in ("train/middle/1", "train/high/2", "train/high/3", "dev/high/4"):
        write_jsonl(tmp_path / "unpacked" / "RACE" / f"{name}.txt", [row | {"id": name}])
    (tmp_path / "unpacked/RACE/train/high/._2.txt").write_bytes(b"\0\5")  # left by macOS
    return tmp_path / "unpacked"


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_race_reads_alike_as_a_folder_and_as_an_archive(race, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "download" / "RACE", kind, race)
    for source in (race, race / "RACE", archive, tmp_path / "download"):
        assert sizes(source) == {"train": 3, "dev": 1}
        ids = [q.id for q in sources.load(str(source)).splits["train"]]
        assert ids == ["train/high/2-0", "train/high/3-0", "train/middle/1-0"]


def test_a_half_downloaded_archive_is_an_error(race, tmp_path):
    shutil.make_archive(tmp_path / "RACE", "gztar", race)
    archive = tmp_path / "RACE.tar.gz"
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(InputError, match="RACE.tar.gz: cannot be read as an archive"):
        sizes(archive)


def test_stray_files_are_never_merged_into_a_split(tmp_path):
    for name, count in {"train": 2, "train-old": 3, "backup/train": 4, "dev-1": 5}.items():
        write_jsonl(tmp_path / f"{name}.jsonl", colour_rows(count, 0))
    assert sizes(tmp_path) == {"train": 2, "dev": 5}
    write_jsonl(tmp_path / "dev-2.jsonl", colour_rows(1, 0))
    with pytest.raises(InputError, match="both dev-1.jsonl and dev-2.jsonl"):
        sizes(tmp_path)


def test_race_knows_its_levels(race):
    assert [q.group for q in sources.load(str(race)).splits["train"]] == ["high", "high", "middle"]


def test_the_size_limit_holds_for_files_folders_and_archives(race, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "MAX_BYTES", 50)
    archives = [shutil.make_archive(tmp_path / "RACE", kind, race) for kind in ("gztar", "zip")]
    for source in (race, race / "RACE/dev/high/4.txt", *archives):
        with pytest.raises(InputError, match="more than the limit"):
            sizes(source)


def test_both_commands_take_a_spreadsheet(run_train, tmp_path, capsys):
    rows = "".join(f"Café {i}.;What?;red;green;{'AB'[i % 2]}\r\n" for i in range(10))
    (file := tmp_path / "my quiz.csv").write_bytes(
        f"Passage;Question;A;B;Answer\r\n{rows}".encode("cp1252")
    )
    with pytest.raises(SystemExit, match="my quiz.csv, line 2: .*--encoding"):
        run_train("--data", file, "--model", tmp_path)  # the data is checked before the model
    run = run_train("--data", file, "--encoding=cp1252")
    held_out = results(run)["n"]["dev"]
    eval_command.main([str(run), f"--data={file}", "--encoding=cp1252"])
    assert capsys.readouterr().out.endswith(f"trained on them: {10 - held_out} questions.\n")


@needs_real_data
@pytest.mark.parametrize(
    "name, expected",
    [
        ("dream", [6116, 2040, 2041]),
        ("race/RACE.tar.gz", [87866, 4887, 4934]),
        ("multirc", [4255, 776]),
        ("babi10", [9000, 1000, 1000]),
    ],
)
def test_the_public_sets_are_read_whole(name, expected):
    corpus = sources.load(str(REAL_DATA / name))
    assert [*map(len, corpus.splits.values())] == expected
    assert corpus.official == (name != "babi10")
    for split, questions in corpus.splits.items():
        assert downloads.published_as(questions) == (
            (corpus.name, split) if corpus.official else None
        )


def test_each_splits_file_is_named_and_a_tie_refused(tmp_path, capsys):
    (tmp_path / "train.csv").write_text("passage,question,A,B,answer\np,q,x,y,A")
    strays = [
        "old/train_backup.jsonl",
        "old/test_1.jsonl",
        "trainer_state.json",
        "test_results.json",
    ]
    for name in strays:
        write_jsonl(tmp_path / name, colour_rows(3, 0))
    assert sizes(tmp_path) == {"train": 1} and "train is train.csv" in capsys.readouterr().out
    write_jsonl(tmp_path / "train.jsonl", colour_rows(3, 0))
    with pytest.raises(InputError, match="both train.csv and train.jsonl could be the train split"):
        sizes(tmp_path)


def test_the_parts_of_an_export_make_one_split(tmp_path):
    row = {"article": "p", "question": "q", "options": list("wxyz"), "answer": "A"}
    parts = ["validation/middle", "validation/high", "train-00000-of-00002", "train-00001-of-00002"]
    for name in parts:
        write_jsonl(tmp_path / f"{name}.jsonl", [row])
    assert sizes(tmp_path) == {"train": 2, "dev": 2}
    assert [q.group for q in sources.load(str(tmp_path)).splits["dev"]] == ["high", "middle"]


def test_a_zip_in_deflate64_is_one_line(race, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "RACE", "zip", race))
    content = archive.read_bytes()
    archive.write_bytes(re.sub(rb"(?s)(PK\x01\x02.{6})\x08", b"\\1\x09", content))
    with pytest.raises(InputError, match="RACE.zip: cannot be read as an archive.*unpack it"):
        sizes(archive)


@pytest.mark.parametrize("levels", [["all", "middle", "high"], ["middle", "high"], ["all"]])
def test_race_as_the_hub_lays_it_out_counts_nothing_twice(tmp_path, levels):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    row = {"article": "p", "answer": "A", "question": "q", "options": list("wxyz")}
    for folder in levels:
        (tmp_path / folder).mkdir()
        rows = [
            row | {"example_id": f"{x}1.txt"} for x in ("middle", "high") if folder in (x, "all")
        ]
        for split in ("train", "validation", "test"):
            file = tmp_path / folder / f"{split}-00000-of-00001.parquet"
            parquet.write_table(arrow.Table.from_pylist(rows), file)
    corpus = sources.load(str(tmp_path))
    assert sizes(tmp_path) == {"train": 2, "dev": 2, "test": 2}
    assert {q.group for q in corpus.splits["dev"]} == {"middle", "high"}
