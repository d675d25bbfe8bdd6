"""How 0.5.0 and earlier chose a run's questions. Their unfinished runs resume on those."""

import random
from collections.abc import Callable
from dataclasses import replace

from nanomrc.question import folded
from nanomrc.sets.sources import Corpus
from nanomrc.sets.splits import Limits, sample


def choose(
    sets: list[Corpus], encode: Callable, limits: Limits, seed: int, trained: set[str]
) -> list[Corpus]:
    chosen = []
    for corpus in sets:
        splits = {k: [replace(q, public=True) for q in qs] for k, qs in corpus.splits.items()}
        if whole := splits.pop("all", None):  # dev got a random fifth of the passages
            keys = [folded(q.passage or q.question) for q in whole]
            keys = keys if len(set(keys)) > 1 else [q.digest() for q in whole]
            kinds = sorted(set(keys))
            held = set(random.Random(0).sample(kinds, max(1, round(len(kinds) / 5))))
            splits["train"] = [q for q, key in zip(whole, keys) if key not in held]
            splits["dev"] = [q for q, key in zip(whole, keys) if key in held]
        splits["train"] = [q.shuffled(seed) if q.order else q for q in splits.get("train", [])]
        kept = {}
        for split, questions in splits.items():  # every split was capped, shortest first
            most = (limits.max_train if split == "train" else limits.max_eval) or 0
            if found := sample(
                questions, encode, most, limits.max_passage or 0, limits.prefer_passage
            ):
                kept[split] = found
        chosen.append(replace(corpus, splits=kept, is_subset=kept != splits))
    return chosen
