"""What runs of earlier format versions did in another way, so that they open and resume."""

import hashlib
import json
import random
from dataclasses import replace
from itertools import product
from typing import Any

from nanomrc.question import Question
from nanomrc.sets.sources import Corpus, joined
from nanomrc.sets.splits import Chooser, hold_out, is_crowded
from nanomrc.text.sentences import folded


def result_of(results: dict[str, Any]) -> str:
    """The system in best/. Before version 5, a run did not name it."""
    return results.get("result") or (
        "distilled" if "distilled" in results["accuracy"] else "multitask"
    )


def data_fingerprint(sets: list[Corpus], seed: int) -> str:
    """Version 4's. It took the training options as that seed had shuffled them."""
    digest = hashlib.sha256()
    for corpus in sets:
        for split, questions in corpus.splits.items():
            for q in questions:
                if split == "train" and q.order:
                    q = q.shuffled(seed)
                row = [split, q.passage, q.question, q.options, q.answer, q.evidence]
                digest.update(json.dumps(row).encode())
    return digest.hexdigest()


def choose(
    sets: list[Corpus], chooser: Chooser, seed: int, trained: set[str], record: dict[str, Any]
) -> list[Corpus]:
    """The questions that the run of this record began with."""
    sets = [as_read_then(corpus) for corpus in sets]
    if record.get("rules", record["format_version"]) < 4:
        return [before_version_4(corpus, chooser, seed) for corpus in sets]
    # Version 4 took any set in a public layout for a public one. Its fingerprint tells which.
    sets = joined(sets)
    guesses = [[c.official] if c.official or "all" in c.splits else [True, False] for c in sets]
    for officials in product(*guesses):
        guessed = [replace(corpus, official=x) for corpus, x in zip(sets, officials)]
        chosen = version_4(guessed, chooser, seed, trained, record["settings"].get("other_eval"))
        if data_fingerprint(chosen, record["settings"]["seed"]) == record["fingerprints"]["data"]:
            break
    return chosen


def as_read_then(corpus: Corpus) -> Corpus:
    """A document was read with its markup, and was each question's own passage."""

    def old(q: Question) -> Question:
        return replace(q, passage=q.document or q.passage, document=None, public=True)

    splits = {split: [old(q) for q in questions] for split, questions in corpus.splits.items()}
    return replace(corpus, splits=splits)


def version_4(
    sets: list[Corpus], chooser: Chooser, seed: int, trained: set[str], other_eval: int | None
) -> list[Corpus]:
    whole = []
    for i, corpus in enumerate(sets):
        splits = dict(corpus.splits)
        if "all" in splits or (i == 0 and "train" in splits and "dev" not in splits):
            questions = splits.pop("all", None) or splits["train"]
            splits |= hold_out(corpus.source, questions, too_common=1.0)
        whole.append(replace(corpus, splits=splits))
    chosen = chooser.choose(whole, seed, trained)
    for i, corpus in enumerate(chosen):
        for split, questions in corpus.splits.items():
            if split == "train" and (any(q.order for q in questions) or is_crowded(questions)):
                # It shuffled "Both A and B" too.
                corpus.splits[split] = [q.shuffled(seed) for q in questions]
            elif split != "train" and i > 0 and corpus.official and chooser.given.scored is None:
                corpus.splits[split] = chooser.sample(questions, other_eval)
    return chosen


def before_version_4(corpus: Corpus, chooser: Chooser, seed: int) -> Corpus:
    splits = dict(corpus.splits)
    if "all" in splits:  # dev got a random fifth of the passages
        whole = splits.pop("all")
        keys = [folded(q.passage or q.question) for q in whole]
        if len(set(keys)) == 1:
            keys = [q.digest(q.passage) for q in whole]
        kinds = sorted(set(keys))
        held = set(random.Random(0).sample(kinds, max(1, round(len(kinds) / 5))))
        splits["train"] = [q for q, key in zip(whole, keys) if key not in held]
        splits["dev"] = [q for q, key in zip(whole, keys) if key in held]
    splits["train"] = [q.shuffled(seed) if q.order else q for q in splits.get("train", [])]
    kept = {}
    for split, questions in splits.items():  # every split was capped, shortest first
        most = chooser.given.train if split == "train" else chooser.given.scored
        taken = chooser.sample(questions, most, chooser.short)
        if taken:
            kept[split] = taken
    return replace(corpus, splits=kept, is_subset=kept != splits)
