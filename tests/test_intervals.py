import numpy as np
import pytest

from experiments.intervals import paired, t_975


def test_t_matches_the_printed_table():
    found = [t_975(freedom) for freedom in (1, 2, 4, 30, 1000)]
    assert found == pytest.approx([12.706, 4.303, 2.776, 2.042, 1.962], abs=2e-3)


def simulated(rng, seeds, passages, by_seed, by_passage):
    """Right and wrong answers of two systems, of which the first is truly 5 points better."""
    shared = rng.uniform(-0.1, 0.1, len(passages))  # hard questions are hard for both
    luck = rng.uniform(-by_seed, by_seed, (seeds, 1))
    taste = rng.uniform(-by_passage, by_passage, passages.max() + 1)[passages]
    a, b = rng.random((2, seeds, len(passages)))
    return (a < 0.5 + shared + luck + taste).astype(int) - (b < 0.45 + shared)


@pytest.mark.parametrize("seeds, per_passage", [(3, 1), (3, 8), (10, 8)])
@pytest.mark.parametrize("by_seed, by_passage", [(0, 0), (0.25, 0), (0, 0.4), (0.1, 0.3)])
def test_coverage_whether_seeds_or_passages_vary(seeds, per_passage, by_seed, by_passage):
    rng, passages = np.random.default_rng(0), np.arange(200) // per_passage
    draws = (simulated(rng, seeds, passages, by_seed, by_passage) for _ in range(600))
    found = [paired(differences, passages) for differences in draws]
    assert np.mean([i.low <= 0.05 <= i.high for i in found]) > 0.92  # 95%, less the trials' noise
    # Nor is it covered by being absurdly wide. With three seeds, t alone is 2.2 times z.
    ideal = 2 * 1.96 * np.std([i.mean for i in found])
    assert np.mean([i.high - i.low for i in found]) < (2.5 if seeds == 3 else 1.7) * ideal


def test_identical_seeds_leave_the_questions_margin():
    interval = paired(np.tile([1, 0, 0, -1] * 25, (3, 1)), np.arange(100))
    assert interval.mean == 0
    assert interval.high == pytest.approx(1.984 * (50 / 99 / 100) ** 0.5, abs=1e-4)
    assert str(interval) == "+0.0 (−14.1 to +14.1)"
