"""A paired 95% interval for the difference between two systems, over seeds and questions."""

from typing import NamedTuple

import numpy as np


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        mean, low, high = (f"{100 * x:+.1f}".replace("-", "−") for x in self)
        return f"{mean} ({low} to {high})"


def t_975(freedom: int) -> float:
    """Student's t at 97.5%. With t = √ν tan θ, the density of θ goes as cos θ to the ν - 1."""
    angles = np.linspace(0, np.pi / 2, 20_001)
    area = np.cumsum(np.cos((angles[:-1] + angles[1:]) / 2) ** (freedom - 1))
    return float(freedom**0.5 * np.tan(np.interp(0.95 * area[-1], area, angles[1:])))


def paired(differences: np.ndarray, passages: np.ndarray) -> Interval:
    """`differences` is (seeds, questions), and `passages` numbers each question's passage from 0.

    Other seeds would move the mean, and so would other questions. Each gets a t margin of its
    own, and the two are added as the sides of a right triangle. Noise that belongs to neither
    alone is in both margins, so the interval errs on the wide side. Questions on one passage
    rise and fall together, so they count as one draw. It takes two seeds and two passages.
    """
    mean, by_seed = differences.mean(), differences.mean(1)
    S, P = len(by_seed), passages.max() + 1
    seeds = t_975(S - 1) * by_seed.std(ddof=1) / S**0.5

    pull = np.bincount(passages, differences.mean(0) - mean) / len(passages)  # each on the mean
    questions = t_975(P - 1) * (P / (P - 1) * (pull**2).sum()) ** 0.5

    margin = np.hypot(seeds, questions)
    return Interval(float(mean), float(max(-1, mean - margin)), float(min(1, mean + margin)))
