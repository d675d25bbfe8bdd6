"""The record of the tables: a line of JSON for each run and split, in a file for each set."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np

from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.show.intervals import Interval, paired, t_975

Row = dict[str, Any]
FOLDS = 5


def read(path: Path) -> list[Row]:
    try:
        return (
            [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        )
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: has a line that is not JSON ({error})") from None


def write(path: Path, rows: list[Row]) -> None:
    files.write_bytes(path, "".join(json.dumps(row) + "\n" for row in rows).encode())


def by_passage(correct: list[int], passages: list[str]) -> str:
    """1 or 0 for each question, with a space between passages: "110 1 01". It quotes no data."""
    groups = dict.fromkeys(passages, "")
    for passage, is_right in zip(passages, correct, strict=True):
        groups[passage] += str(is_right)
    return " ".join(groups.values())


def fold_of(seed: int, passages: int) -> list[int]:
    """The passages that a seed scores. Seeds 1 to 5 are the folds of one split, and so on."""
    split, fold = divmod(seed - 1, FOLDS)
    return sorted(random.Random(split).sample(range(passages), passages)[fold::FOLDS])


def differences(a: list[Row], b: list[Row]) -> dict[int, list[np.ndarray]]:
    """For each seed that both have, and each passage of its splits: a's 1 or 0, less b's."""
    theirs = {(row["seed"], row["split"]): row for row in b}
    found: dict[int, list[np.ndarray]] = {}
    for row in sorted(a, key=lambda row: (row["seed"], row["split"])):
        other = theirs.get((row["seed"], row["split"]))
        if other and other["questions"] != row["questions"]:
            raise InputError(
                f"{row['system']} and {other['system']} were scored on other questions"
            )
        if other:
            for x, y in zip(row["correct"].split(), other["correct"].split()):
                found.setdefault(row["seed"], []).append(np.array([*x], int) - np.array([*y], int))
    return found


def compare(a: list[Row], b: list[Row]) -> Interval | None:
    """`a` minus `b`, over the seeds that both have. None if they share none."""
    runs = differences(a, b)
    if not runs:
        return None
    if "fold" in a[0]:
        return out_of_fold(runs)
    sizes = [len(passage) for passage in next(iter(runs.values()))]
    by_seed = np.array([np.concatenate(passages) for passages in runs.values()])
    return paired(by_seed, np.repeat(range(len(sizes)), sizes))


def mean_and_variance(passages: list[np.ndarray]) -> tuple[float, float]:
    """Of the mean over questions, if each passage is one draw."""
    sums = np.array([passage.sum() for passage in passages])
    sizes = np.array([len(passage) for passage in passages])
    mean = sums.sum() / sizes.sum()
    return mean, np.square(sums - mean * sizes).sum() / sizes.sum() ** 2


def out_of_fold(runs: dict[int, list[np.ndarray]]) -> Interval | None:
    """A margin for the passages, and one for what the runs differ by beyond their passages."""
    seeds = range(1, len(runs) // FOLDS * FOLDS + 1)  # of whole splits
    if not seeds or not runs.keys() >= set(seeds):
        return None
    count = sum(len(runs[seed]) for seed in seeds[:FOLDS])
    scored: dict[int, list[np.ndarray]] = {}  # each passage, once for each split
    for seed in seeds:
        for number, passage in zip(fold_of(seed, count), runs[seed], strict=True):
            scored.setdefault(number, []).append(passage)
    mean, variance = mean_and_variance([np.mean(times, axis=0) for times in scored.values()])
    means, variances = zip(*(mean_and_variance(runs[seed]) for seed in seeds))
    beyond = max(0, np.var(means, ddof=1) - np.mean(variances)) / len(seeds)
    margin = np.hypot(t_975(count - 1) * variance**0.5, t_975(len(seeds) - 1) * beyond**0.5)
    return Interval(mean, mean - margin, mean + margin, len(seeds))
