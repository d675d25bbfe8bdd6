"""Is one system better than another? This reads what their finished runs saved."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nanomrc.errors import InputError
from nanomrc.question import Question, stories
from nanomrc.runs.folder import RESULTS, read_record, seed_runs
from nanomrc.show.intervals import paired
from nanomrc.show.scores import is_right


def answer_key(questions: list[Question]) -> dict[str, str]:
    """What a run keeps of a split, so that it can be compared without the data."""
    digests, passages = [q.digest() for q in questions], stories(questions)
    passages = passages if len(set(passages)) > 1 else digests  # a quiz on one document
    numbers = {text: i for i, text in enumerate(dict.fromkeys(passages))}
    return {
        "questions": hashlib.sha256("".join(digests).encode()).hexdigest(),
        "answers": " ".join(",".join(str(q.place_in_file(i)) for i in q.right) for q in questions),
        "passages": " ".join(str(numbers[text]) for text in passages),
    }


class Marked(NamedTuple):
    path: Path
    results: dict[str, Any]
    questions: tuple  # their digest, and their answers
    marks: np.ndarray  # 1 or 0 for each


def read_marks(path: Path, split: str) -> Marked:
    """`path` is RUN or RUN/SYSTEM."""
    run = path if (path / RESULTS).is_file() else path.parent
    if "accuracy" not in (results := read_record(run)):
        raise InputError(f"{path}: not a finished run, nor a system in one")
    systems = results["accuracy"]
    result = "distilled" if "distilled" in systems else "multitask"
    system = result if path in (run, run / "best") else path.name
    if split not in systems.get(system, {}):
        cause = f"has no {split} answers from {system}"
        raise InputError(f"{run}: {cause}; its systems are {', '.join(systems)}")
    if "answer_keys" not in results:
        raise InputError(f"{run}: was saved before 0.4, without the key that --compare needs")
    key, file = results["answer_keys"][split], run / "predictions" / f"{system}-{split}.jsonl"
    try:
        rights = [[*map(int, answer.split(","))] for answer in key["answers"].split()]
        rows = zip(map(json.loads, file.read_bytes().splitlines()), rights, strict=True)
        marks = np.array([is_right(row["probabilities"], right) for row, right in rows], int)
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{file}: damaged, or not this run's predictions") from error
    return Marked(path, results, (key["questions"], [right[0] for right in rights]), marks)


def read_side(paths: list[Path], split: str) -> dict[int, Marked]:
    """By seed. A folder of several seeds stands for them all, and so does FOLDER/SYSTEM."""
    side: dict[int, Marked] = {}
    for given in paths:
        runs, within = seed_runs(given).values(), seed_runs(given.parent).values()
        systems = [run / given.name for run in within if not given.name.startswith("seed-")]
        for path in runs or systems or [given]:
            seed = (found := read_marks(path, split)).results["settings"]["seed"]
            if side.setdefault(seed, found) is not found:
                raise InputError(f"{path}: has --seed {seed}, like another run on its side")
    return dict(sorted(side.items()))


def differences(sides: list[dict[int, Marked]]) -> list[str]:
    """Each setting that is not the same in all of the runs; and the code, if that is not."""
    values: dict[str, list[set[str]]] = {}
    for i, side in enumerate(sides):
        for results in (run.results for run in side.values()):
            code = {"the code": results.get("code", {}).get("digest")}
            for name, value in (results["settings"] | code).items():
                values.setdefault(name, [set(), set()])[i].add(str(value))
    return [
        f"{name}: " + " against ".join(" or ".join(sorted(x)) or "none" for x in (first, second))
        for name, (first, second) in values.items()
        if name not in ("seed", "out", "reuse") and (first != second or len(first) > 1)
    ]


def show(ours: list[Path], theirs: list[Path], split: str) -> None:
    """Runs are paired in the order of their seeds."""
    sides = [read_side(paths, split) for paths in (ours, theirs)]
    if (count := len(sides[0])) != len(sides[1]):
        raise InputError(f"{count} runs against {len(sides[1])}; give each side one for each seed")
    first, *others = (run for side in sides for run in side.values())
    for run in others:
        if run.questions != first.questions:
            raise InputError(f"{run.path} and {first.path} were scored on different questions")
    marks = [np.array([run.marks for run in side.values()]) for side in sides]
    for paths, side, found in zip((ours, theirs), sides, marks):
        print(f"{found.mean():6.1%}  {' '.join(map(str, paths))}")
        print(" " * 7, ", ".join(f"seed {seed}: {x:.1%}" for seed, x in zip(side, found.mean(1))))
    name, floor = max(first.results["floors"][split].items(), key=lambda pair: pair[1])
    print(f"{floor:6.1%}  the best floor, {name}")
    print("What differs:", "; ".join(differences(sides)) or "no setting, and no code")
    passages = np.array(first.results["answer_keys"][split]["passages"].split(), int)
    gain = paired(marks[0] - marks[1], passages)
    print(f"On {len(passages):,} {split} questions, from {passages.max() + 1:,} passages.")
    print(f"First minus second, in points, with its 95% interval: {gain}")
    print(f"The first is better: {gain.verdict() if count > 1 else 'cannot tell'}")
    if count == 1:
        print("One seed is too few: this interval leaves out the seed's luck. Run three or more.")
    elif gain.verdict() == "cannot tell" and gain.seeds_needed:
        print(f"If the gap stayed as it is, about {gain.seeds_needed} seeds would tell.")
    elif gain.verdict() == "cannot tell":
        print("More seeds won't tell: the gap is too small for so few questions.")
