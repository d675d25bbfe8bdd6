from dataclasses import replace

import pytest
from conftest import MIXED, colour_rows, write_jsonl

from nanomrc import datasets
from nanomrc.checkpoint import new_layout
from nanomrc.errors import InputError
from nanomrc.tasks import hold_out, subset

QUESTIONS = [replace(MIXED[0], id=n, passage="the " * n) for n in range(100, 0, -1)]


def lengths(tok, **limits):
    limits = dict(limit=0, max_passage=0, prefer=0) | limits
    return [q.id for q in subset(QUESTIONS, new_layout(tok, "duma", 16), **limits)]


def test_a_subset_is_a_fixed_random_draw_in_the_files_order(tok):
    drawn = lengths(tok, limit=20)
    assert drawn == sorted(drawn, reverse=True) and len(drawn) == 20 and drawn[-1] < 50
    assert set(lengths(tok, limit=10)) < set(drawn)


def test_max_passage_drops_questions_before_the_limit_counts_them(tok):
    assert lengths(tok, max_passage=3) == [3, 2, 1]
    drawn = lengths(tok, max_passage=30, limit=10)
    assert len(drawn) == 10 and 10 < max(drawn) <= 30


def test_preferring_short_passages_never_leaves_too_few(tok):
    assert 10 < max(lengths(tok, prefer=30, limit=10)) <= 30
    assert lengths(tok, prefer=2, limit=4) == [4, 3, 2, 1]
    assert len(lengths(tok, prefer=2)) == 100


def test_a_single_file_is_split_with_no_passage_on_both_sides(tmp_path, capsys):
    row = next(colour_rows(1, 0))
    typed = ["Story {}.", "story  {}. ", "Story {}."]
    rows = [row | {"passage": form.format(i), "id": i} for form in typed for i in range(20)]
    file = str(write_jsonl(tmp_path / "quiz.jsonl", rows))
    train, dev = hold_out(datasets.load(file), file).splits.values()
    assert not {q.id for q in train} & {q.id for q in dev}
    assert "split into 48 train and 12 dev" in capsys.readouterr().out
    write_jsonl(tmp_path / "quiz.jsonl", [row | {"question": f"{i}?"} for i in range(5)])
    assert [*map(len, hold_out(datasets.load(file), file).splits.values())] == [4, 1]
    assert "one passage for both" in capsys.readouterr().out
    write_jsonl(tmp_path / "quiz.jsonl", [row] * 5)
    with pytest.raises(InputError, match="needs two questions"):
        hold_out(datasets.load(file), file)
