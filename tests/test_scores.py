from dataclasses import replace

import pytest
from conftest import MIXED

from nanomrc import scores


def test_floors_by_hand():
    questions = [*MIXED, replace(MIXED[0], answer=1)]  # answers 0, 2, 1, 1; the last is longest
    assert scores.floors(questions) == pytest.approx(
        {
            "chance": (1 / 2 + 1 / 3 + 1 / 4 + 1 / 2) / 4,
            "commonest position": 2 / 4,
            "longest option": 1 / 4,
        }
    )


def test_wilson_intervals():
    assert scores.interval(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert scores.interval(1.0, 10) == pytest.approx((0.7225, 1.0), abs=1e-4)


def test_the_table_counts_only_labelled_questions():
    questions = [MIXED[0], MIXED[0], replace(MIXED[0], answer=None)]
    answers = scores.Answers(questions, [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
    lines = scores.table("set dev", {"mine": answers}).splitlines()
    assert lines[1].split() == ["mine", "50.0%", "9.5", "to", "90.5", "2"]
    assert len(lines) == 5
