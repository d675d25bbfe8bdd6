"""A paired 95% interval for the difference of two systems, over both seeds and questions."""

from functools import cache
from typing import NamedTuple

import numpy as np

FEWEST_SEEDS = 3  # for a verdict


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    seeds: int = FEWEST_SEEDS
    seeds_needed: int | None = None  # for the interval to leave out zero, if up to 100 would do

    def __str__(self) -> str:
        return f"{100 * self.mean:+z.1f} ({100 * self.low:+z.1f} to {100 * self.high:+z.1f})"

    def verdict(self, claimed: float = 0.0) -> str:
        """On the claim that there is a gain, which its authors put at `claimed`."""
        if self.seeds < FEWEST_SEEDS:
            return "cannot tell"
        if self.low > 0:
            return "holds"
        return "does not hold" if self.high < claimed else "cannot tell"


@cache
def t_975(freedom: int) -> float:
    """Student's t at 97.5%. With t = √ν tan θ, the density of θ goes as cos θ to the ν - 1."""
    angles = np.linspace(0, np.pi / 2, 20_001)
    area = np.cumsum(np.cos((angles[:-1] + angles[1:]) / 2) ** (freedom - 1))
    return float(freedom**0.5 * np.tan(np.interp(0.95 * area[-1], area, angles[1:])))


def paired(differences: np.ndarray, passages: np.ndarray) -> Interval:
    """`differences` is (seeds, questions), and `passages` numbers each question's passage from 0.

    Other seeds would move the mean, and so would other passages. Each gets a t margin, and the
    two are added as the sides of a right triangle. Questions on one passage rise and fall
    together, so they count as one draw. With one seed, only the passages' margin is known.
    """
    S, N = differences.shape
    P = passages.max() + 1
    mean = float(differences.mean())
    by_seed = differences.mean(1, keepdims=True)
    residuals = (
        np.array([np.bincount(passages, row) for row in differences - by_seed]) / N
    )  # (S, P)

    variance = np.square(residuals.mean(0)).sum()  # of the mean, from the draw of passages
    spread = 0.0  # of one seed's mean
    if S > 1:
        spread = by_seed.std(ddof=1)
        # Noise that differs from seed to seed is in both. Count it once, but never less.
        noise = residuals.var(0, ddof=1).sum()
        variance -= min(noise, spread**2) / S
    variance = max(variance, 1 / N**2)  # one more question could always have gone the other way
    passages_margin = t_975(P - 1) * (P / (P - 1) * variance) ** 0.5 if P > 1 else 2

    def margin(seeds: int) -> float:
        seeds_margin = t_975(seeds - 1) * spread / seeds**0.5 if seeds > 1 else 0
        return float(np.hypot(seeds_margin, passages_margin))

    needed = next((n for n in range(S + 1, 101) if margin(n) < abs(mean)), None)
    return Interval(mean, max(-1.0, mean - margin(S)), min(1.0, mean + margin(S)), S, needed)
