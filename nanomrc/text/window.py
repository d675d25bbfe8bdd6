"""The search of a passage that is too long: which window of it does the reader get?"""

from functools import cache

import numpy as np
from numpy import ndarray

from nanomrc.text.index import Index, grams

BLOCK = 16  # the passage is searched in blocks of so many tokens


@cache
def hump(blocks: int) -> ndarray:
    """A weight for each block of a window: the most in the middle, and the least at its ends."""
    return np.sin(np.linspace(0, np.pi, blocks + 2)[1:-1])


class Search:
    """One passage, indexed once for all the questions on it."""

    def __init__(self, passage: list[int]) -> None:
        self.length = len(passage)
        self.index = Index(passage[i : i + BLOCK] for i in range(0, len(passage), BLOCK))
        self.known_credits: dict[tuple[object, int], tuple[ndarray, ndarray]] = {}

    def credit(self, gram: object, blocks: int) -> tuple[ndarray, ndarray]:
        """The middle blocks of the windows that hold this gram, and what it adds to each.

        It counts for more if it is rare in the passage, and if it is near the middle of the
        window, so that it comes with its context. The square root makes repeats count for less.
        """
        if (gram, blocks) not in self.known_credits:
            nearby = np.convolve(self.index.held(gram), hump(blocks), "same")
            [middles] = nearby.nonzero()
            credit = self.index.rarity(gram) * nearby[middles] ** 0.5
            self.known_credits[gram, blocks] = middles, credit
        return self.known_credits[gram, blocks]

    def best_window(self, asked: list[list[int]], width: int) -> range:
        """The `width` neighbouring tokens that share most with the question and its options."""
        scores = np.zeros(len(self.index.sizes))  # of the window around each block
        for gram in set().union(*map(grams, asked)):
            if gram in self.index.holders:
                middles, credit = self.credit(gram, max(1, width // BLOCK))
                scores[middles] += credit
        middle = int(scores.argmax()) * BLOCK + BLOCK // 2
        start = max(0, min(middle - width // 2, self.length - width))
        return range(start, start + width)
