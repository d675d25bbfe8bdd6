"""Is one system better than another? A paired 95% interval, over both seeds and questions."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nanomrc import storage
from nanomrc.errors import InputError
from nanomrc.questions import Question, passage_numbers


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        mean, low, high = (f"{100 * x:+z.1f}" for x in self)
        return f"{mean} ({low} to {high})"

    def verdict(self, claimed: float = 0.0) -> str:
        """On the claim that there is a gain, which its authors put at `claimed`."""
        if self.low > 0:
            return "holds"
        return "does not hold" if self.high < claimed else "cannot tell"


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
    mean, by_seed = differences.mean(), differences.mean(1, keepdims=True)
    S, P = len(by_seed), passages.max() + 1
    pulls = np.array([np.bincount(passages, row) for row in differences - by_seed]) / len(passages)
    variance, seeds = (pulls.mean(0) ** 2).sum(), 0.0  # each passage pulls on a seed's mean
    if S > 1:
        seeds = t_975(S - 1) * by_seed.std(ddof=1) / S**0.5
        variance = max(0, variance - pulls.var(0, ddof=1).sum() / S)  # `seeds` has that noise
    margin = np.hypot(seeds, t_975(P - 1) * (P / (P - 1) * variance) ** 0.5) if P > 1 else 2
    return Interval(float(mean), float(max(-1, mean - margin)), float(min(1, mean + margin)))


def answer_key(questions: list[Question]) -> dict[str, str]:
    """What a run keeps of a split, so that it can be compared without the data."""
    answers = [q.place_in_file(q.answer or 0) for q in questions]
    return {
        "questions": hashlib.sha256("".join(q.digest for q in questions).encode()).hexdigest(),
        "answers": " ".join(map(str, answers)),
        "passages": " ".join(map(str, passage_numbers(questions))),
    }


def read_marks(path: Path, split: str) -> tuple[int, dict[str, Any], np.ndarray]:
    """The seed of RUN or RUN/SYSTEM, its answer key, and 1 or 0 for each of its answers."""
    run = path if (path / storage.RESULTS).is_file() else path.parent
    if "accuracy" not in (results := storage.read_plan(run)):
        raise InputError(f"{path}: not a finished run, nor a system in one")
    systems = results["accuracy"]
    result = "distilled" if "distilled" in systems else "multitask"
    system = result if path in (run, run / "best") else path.name
    if split not in systems.get(system, {}):
        raise InputError(
            f"{run}: has no {split} answers from {system}; its systems are {', '.join(systems)}"
        )
    if "answer_keys" not in results:
        raise InputError(
            f"{run}: was saved before nanoMRC 0.4, without the key that --compare needs"
        )
    key, file = results["answer_keys"][split], run / "predictions" / f"{system}-{split}.jsonl"
    try:
        rows = zip(
            map(json.loads, file.read_bytes().splitlines()), key["answers"].split(), strict=True
        )
        marks = [int(row["prediction"] == int(answer)) for row, answer in rows]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{file}: damaged, or not this run's predictions") from error
    return results["settings"]["seed"], key, np.array(marks)


def show(ours: list[Path], theirs: list[Path], split: str) -> None:
    """Runs are paired in the order of their seeds."""
    if len(ours) != len(theirs):
        raise InputError(
            f"{len(ours)} runs against {len(theirs)}; give each side one for each seed"
        )
    key, sides = read_marks(ours[0], split)[1], []
    for paths in (ours, theirs):
        side: dict[int, np.ndarray] = {}
        for path in paths:
            seed, its_key, marks = read_marks(path, split)
            if its_key != key:
                raise InputError(f"{path} and {ours[0]} were scored on different questions")
            if seed in side:
                raise InputError(f"{path}: has --seed {seed}, like another run on its side")
            side[seed] = marks
        sides.append(np.array([side[seed] for seed in sorted(side)]))
        print(f"{sides[-1].mean():6.1%}  {' '.join(map(str, paths))}")
    passages = np.array(key["passages"].split(), int)
    gain = paired(sides[0] - sides[1], passages)
    print(f"On {len(passages):,} {split} questions, from {passages.max() + 1:,} passages.")
    print(f"First minus second, in points, with its 95% interval: {gain}")
    print(f"The first is better: {gain.verdict() if len(ours) > 1 else 'cannot tell'}")
    if len(ours) == 1:
        print("One seed is too few: this interval leaves out the seed's luck. Run three or more.")
    elif len(ours) == 2:
        print("Two seeds make the interval very wide. Run three or more.")
