"""Where a text's words are. Both the search of a long passage and the selector look here."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy import ndarray


def grams(ids: list[int]) -> set[object]:
    """The tokens, and the pairs of neighbours. In Chinese, most words are such a pair."""
    return {*ids, *pairwise(ids)}


class Index:
    """For each gram, the parts of a text that hold it."""

    def __init__(self, parts: Iterable[list[int]]) -> None:
        self.holders: dict[object, list[int]] = defaultdict(list)
        self.sizes: list[int] = []  # each part's number of grams
        for i, part in enumerate(parts):
            found = grams(part)
            self.sizes.append(len(found))
            for gram in found:
                self.holders[gram].append(i)

    def held(self, gram: object) -> ndarray:
        """1 for each part that holds it, and 0 for the others."""
        return np.bincount(self.holders.get(gram, []), minlength=len(self.sizes))

    def rarity(self, gram: object) -> float:
        """Its inverse document frequency: near zero if every part holds it."""
        return math.log((len(self.sizes) + 1) / (len(self.holders.get(gram, [])) + 0.5))

    def overlap(self, wanted: set[object]) -> ndarray:
        """The share of these grams that each part holds. The rarer a gram, the more it counts."""
        shared = np.zeros(len(self.sizes))
        for gram in wanted:
            shared[self.holders.get(gram, [])] += self.rarity(gram)
        return shared / (sum(self.rarity(gram) for gram in wanted) or 1)
