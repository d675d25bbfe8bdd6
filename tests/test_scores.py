from dataclasses import replace

import pytest
from conftest import MIXED

from nanomrc.show import predictions, quiz, scores


def test_baselines_by_hand():
    questions = [*MIXED, replace(MIXED[0], answer=1)]  # answers 0, 2, 1, 1; the last is longest
    assert scores.baselines(questions) == pytest.approx(
        {
            "chance": (1 / 2 + 1 / 3 + 1 / 4 + 1 / 2) / 4,
            "commonest position": 2 / 4,
            "longest option": 1 / 4,
        }
    )


def test_wilson_intervals():
    assert scores.wilson(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert scores.wilson(1.0, 10) == pytest.approx((0.7225, 1.0), abs=1e-4)


@pytest.mark.parametrize(
    "options, answer, row, right",
    [
        (["a", "b"], 0, [0.5, 0.5], False),
        (["a", "b"], 1, [0.5, 0.5], False),
        (["a", "a ", "b"], 1, [0.4, 0.4, 0.2], True),
        (["a", "a", "b"], 1, [0.5, 0.3, 0.2], True),
    ],
)
def test_a_tie_earns_nothing_and_a_copy_is_right(options, answer, row, right):
    question = replace(MIXED[0], options=options, answer=answer)
    assert scores.Answers([question], [row]).correct == [right]


def test_what_a_spreadsheet_would_change_is_kept_as_text():
    changed = "Mar 5|5 March|March 2020|£5|5 €|#N/A|=1|-a|@b|007|1e5|2:30 PM|1/2|TRUE|'tis|3月5日"
    for text in changed.split("|"):
        assert predictions.as_cell(text) == f"'{text}"
    for text in ("q1", "May", "Nina has 5 cats.", "", "红"):
        assert predictions.as_cell(text) == text


def test_the_table_counts_only_labelled_questions(capsys):
    questions = [MIXED[0], MIXED[0], replace(MIXED[0], answer=None)]
    answers = scores.Answers(questions, [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
    quiz.show("set dev", "mine", answers, questions, None, saved=True)
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split() == ["mine", "50.0%", "9.5", "to", "90.5", "2"]
    assert len(lines) == 5


def test_questions_that_rise_and_fall_together_count_as_one():
    apart = scores.score([1, 0] * 50, range(100))
    together = scores.score([1] * 50 + [0] * 50, [i // 5 for i in range(100)])
    assert apart[1:] == pytest.approx(scores.wilson(0.5, 100))
    assert together[1:] == pytest.approx(scores.wilson(0.5, 20))
