import numpy as np
import pytest
from conftest import colour_rows, results, write_jsonl

import nanomrc
from nanomrc.question import Question
from nanomrc.runs import record
from nanomrc.show.compare import answer_key
from nanomrc.show.intervals import paired, t_975


def test_t_matches_the_printed_table():
    found = [t_975(freedom) for freedom in (1, 2, 4, 30, 1000)]
    assert found == pytest.approx([12.706, 4.303, 2.776, 2.042, 1.962], abs=2e-3)


def simulated(rng, seeds, passages, by_seed, by_passage):
    """Right and wrong answers of two systems, of which the first is truly 5 points better."""
    shared = rng.uniform(-0.1, 0.1, len(passages))  # hard questions are hard for both
    luck = rng.normal(0, by_seed / 3**0.5, (seeds, 1))
    taste = rng.uniform(-by_passage, by_passage, passages.max() + 1)[passages]
    a, b = rng.random((2, seeds, len(passages)))
    return (a < 0.5 + shared + luck + taste).astype(int) - (b < 0.45 + shared)


@pytest.mark.parametrize("seeds, per_passage", [(3, 1), (3, 8), (5, 8), (10, 8)])
@pytest.mark.parametrize("by_seed, by_passage", [(0, 0), (0.25, 0), (0, 0.4), (0.1, 0.3)])
def test_coverage_whether_seeds_or_passages_vary(seeds, per_passage, by_seed, by_passage):
    rng, passages = np.random.default_rng(0), np.arange(200) // per_passage
    draws = (simulated(rng, seeds, passages, by_seed, by_passage) for _ in range(600))
    found = [paired(differences, passages) for differences in draws]
    covered = np.mean([i.low <= 0.05 <= i.high for i in found])
    assert 0.92 < covered < (1 if seeds == 3 else 0.99)  # 95%, give or take the trials' noise
    # Nor is it covered by being absurdly wide. With three seeds, t alone is 2.2 times z.
    ideal = 2 * 1.96 * np.std([i.mean for i in found])
    assert np.mean([i.high - i.low for i in found]) < (2.5 if seeds == 3 else 1.7) * ideal


def test_identical_seeds_leave_the_questions_margin():
    interval = paired(np.tile([1, 0, 0, -1] * 25, (3, 1)), np.arange(100))
    assert interval.mean == 0
    assert interval.high == pytest.approx(1.984 * (50 / 99 / 100) ** 0.5, abs=1e-4)
    assert str(interval) == "+0.0 (-14.1 to +14.1)"


def test_no_interval_is_without_width():
    one_each = paired(np.eye(3, 100), np.arange(100))  # each seed wins another question
    assert one_each.low < 0 < one_each.mean and one_each.verdict() == "cannot tell"
    assert paired(np.zeros((3, 10)), np.arange(10)).verdict(claimed=0.02) == "cannot tell"
    assert paired(np.ones((3, 2)), np.arange(2)).verdict() == "cannot tell"


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize("rate", [0.005, 0.02])
def test_equal_systems_that_seldom_disagree_seldom_get_a_verdict(seeds, rate):
    rng = np.random.default_rng(0)
    draws = rng.choice([-1, 0, 1], (600, seeds, 100), p=[rate, 1 - 2 * rate, rate])
    verdicts = [paired(differences, np.arange(100)).verdict() for differences in draws]
    assert verdicts.count("cannot tell") >= (600 if seeds == 2 else 570)


def test_it_says_how_many_seeds_would_tell():
    by_seed, passages = np.array([0.01, 0.03, 0.05]), np.arange(5000)
    unsure = paired(np.tile(by_seed[:, None], 5000), passages)
    assert unsure.low < 0 and unsure.seeds_needed == 5  # 2.776 × 0.02 / √5 is just below 0.03
    assert paired(np.tile([1, 1, -1, 0, 0] + [0] * 4995, (3, 1)), passages).seeds_needed is None


def test_a_story_that_grows_is_one_passage():
    texts = ["A.", "A. B.", "A. B. C.", "D.", "E.", "D.", "", ""]
    questions = [Question(0, text, f"{i}?", ["x", "y"]) for i, text in enumerate(texts)]
    assert answer_key(questions)["passages"] == "0 0 0 1 2 1 3 4"


def compare(ours, theirs, *flags):
    nanomrc.eval_command([*map(str, ["--compare", *ours, "--against", *theirs, *flags])])


def test_the_command_finds_a_gain_and_its_opposite(run_train, capsys):
    folder = run_train("--steps=200", "--seed", 1, 2, 3)
    trained = [folder / f"seed-{seed}" for seed in (1, 2, 3)]
    untrained = [run_train("--steps=1", "--lr=0", "--seed", seed) for seed in (3, 1, 2)]
    for split in ("dev", "test"):
        capsys.readouterr()
        compare([folder], untrained, "--split", split)
        a, b = (
            np.mean([results(run)["accuracy"]["multitask"][split] for run in side])
            for side in (trained, untrained)
        )
        out = capsys.readouterr().out
        assert f"interval: {100 * (a - b):+.1f} (" in out and out.endswith("gain holds.\n")
        assert f"seed 2: {results(trained[1])['accuracy']['multitask'][split]:.1%}" in out
        assert f"{max(results(trained[0])['floors'][split].values()):.1%}  the best baseline" in out
        assert "differs: steps: 200 against 1; lr: 0.003 against 0.0\n" in out
    compare(untrained, trained)
    assert capsys.readouterr().out.endswith("worse, so the gain does not hold.\n")
    compare([folder], trained)
    assert "cannot tell which is better.\nMore seeds won't tell" in capsys.readouterr().out
    compare(trained[:1], untrained[:1])
    assert "cannot tell which is better.\nOne seed is too few" in capsys.readouterr().out


def test_systems_are_named_and_unlike_runs_refused(run_train, capsys):
    run, fewer = run_train("--mode=mskdts"), run_train("--max-eval=9", "--no-test")
    compare([run], [run / "control"])
    assert (
        f"{results(run)['accuracy']['control']['test']:.1%}  {run / 'control'}"
        in capsys.readouterr().out
    )
    for ours, theirs, flags, message in [
        ([run], [fewer], [], "scored on different questions"),
        ([run], [fewer], ["--split=test"], "has no test answers"),
        ([run], [run / "nobody"], [], "its systems are teacher, student"),
        ([run, run], [run / "control"] * 2, [], "has --seed 0, like another"),
        ([run_train("--seed", 1, 2)], [run], [], "2 runs against 1"),
        ([run], [run.parent / "none"], [], "not a finished run"),
    ]:
        with pytest.raises(SystemExit, match=message):
            compare(ours, theirs, *flags)


def test_other_training_data_and_a_reused_controls_code_are_named(
    run_train, tmp_path, capsys, monkeypatch
):
    write_jsonl(tmp_path / "dev.jsonl", colour_rows(9, "dev"))
    runs = []
    for count, flip in [(100, 0), (20, 0), (20, 1)]:
        rows = [row | {"answer": row["answer"] ^ flip} for row in colour_rows(count, "train")]
        write_jsonl(tmp_path / "train.jsonl", rows)
        runs.append(run_train("--data", tmp_path, "--mode=mskdts", "--steps=1"))
    for other, count in [(runs[0], 100), (runs[2], 20)]:
        compare([other], [runs[1]])
        assert f"What differs: the training data: {count} questions" in capsys.readouterr().out

    code = record.code()
    monkeypatch.setattr(record, "code", lambda: code | {"digest": "edited"})
    reusing = run_train("--data", tmp_path, "--mode=mskdts", "--steps=1", "--reuse", runs[2])
    compare([reusing], [reusing / "control"])
    assert f"the code: edited against {code['digest']}" in capsys.readouterr().out


def test_test_is_the_default_and_a_comparison_on_dev_says_if_dev_chose(run_train, capsys):
    twice, once = run_train(), run_train("--no-test", "--eval-every=9")
    for ours, flags, said in [
        (twice, [], "On 24 test questions"),
        (twice, ["--split=dev"], "chose the checkpoints"),
        (once, [], "chose no checkpoint"),
    ]:
        compare([ours], [ours], *flags)
        assert said in capsys.readouterr().out
