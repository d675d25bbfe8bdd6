"""The record of the tables: a line of JSON for each run and split, in a file for each set."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.runs.folder import check_version
from nanomrc.show.intervals import Interval, paired

Row = dict[str, Any]
KEYS: dict[str, Any] = dict(system=str, seed=int, data=str, accuracy=int | float, grid=str, n=int)
KEYS |= dict(split=str, questions=str, correct=str, floors=dict, train=dict, settings=dict)


def read(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        if line.strip():
            try:
                row = dict(json.loads(line))
            except (ValueError, TypeError):
                raise InputError(f"{path}, line {number}: not a JSON object") from None
            check_version(f"{path}, line {number}", row)
            for key, kind in KEYS.items():
                if not isinstance(row.get(key), kind):
                    raise InputError(f"{path}, line {number}: {key} is missing, or of a wrong type")
            rows.append(row)
    return rows


def write(path: Path, rows: list[Row]) -> None:
    files.write_bytes(path, "".join(json.dumps(row) + "\n" for row in rows).encode())


def append(path: Path, row: Row) -> None:
    """One write for the row, so that runs side by side may share the file."""
    print(line := json.dumps(row), flush=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(line + "\n")


def write_set(folder: Path, splits: dict[str, list[Row]]) -> None:
    """A converted data set, in a folder that must be new or empty."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty")
    for split, questions in splits.items():
        write(folder / f"{split}.jsonl", questions)
        print(f"{split}: {len(questions):,} questions")


def by_passage(marks: list[int], passages: list[str]) -> str:
    """1 or 0 for each question, with a space between passages: "110 1 01". It quotes no data."""
    groups: dict[str, str] = defaultdict(str)
    for passage, mark in zip(passages, marks, strict=True):
        groups[passage] += str(mark)
    return " ".join(groups.values())


def joined(parts: list[Row]) -> Row:
    """One run's rows for dev and test, as one row on the questions of both."""
    n = sum(row["n"] for row in parts)

    def mean(values: list[float]) -> float:
        return sum(x * row["n"] for x, row in zip(values, parts)) / n

    return parts[0] | {
        "n": n,
        "accuracy": mean([row["accuracy"] for row in parts]),
        "by_split": [row["accuracy"] for row in parts],
        "floors": {k: mean([row["floors"][k] for row in parts]) for k in parts[0]["floors"]},
        "split": " and ".join(row["split"] for row in parts),
        **{key: " ".join(row[key] for row in parts) for key in ("questions", "correct")},
    }


def run_key(row: Row) -> tuple[str, float, int]:
    return row["grid"], row.get("wrong_labels", 0.0), row["seed"]


def runs(path: Path) -> list[Row]:
    """A row for each run in the file, whatever splits it was scored on."""
    parts: dict[tuple, list[Row]] = defaultdict(list)
    for row in read(path):
        parts[row["system"], run_key(row)].append(row)
    return [joined(sorted(some, key=lambda row: row["split"])) for some in parts.values()]


def by_seed(a: list[Row], b: list[Row]) -> list[tuple[Row, Row]]:
    return [(x, y) for x in a for y in b if x["seed"] == y["seed"]]


def compare(a: list[Row], b: list[Row]) -> Interval | None:
    """`a` minus `b`, over the seeds that both have. None if they share none."""
    pairs = by_seed(a, b)
    if len({row["questions"] for pair in pairs for row in pair}) > 1:
        names = f"{a[0]['system']} and {b[0]['system']} on {a[0]['data']}"
        raise InputError(f"{names} were not all scored on the same questions")
    sizes = [len(group) for group in pairs[0][0]["correct"].split()] if pairs else []
    if len(sizes) < 2:
        return None
    good = np.array(
        [[list(row["correct"].replace(" ", "")) for row in pair] for pair in pairs], int
    )
    return paired(good[:, 0] - good[:, 1], np.repeat(range(len(sizes)), sizes))
