"""Is one system better than another? This reads what their finished runs saved."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nanomrc.errors import InputError
from nanomrc.question import Question, draws
from nanomrc.runs import earlier, log
from nanomrc.runs.folder import BEST, LOG, RESULTS, is_finished, read_record, seed_runs
from nanomrc.show import predictions
from nanomrc.show.intervals import FEWEST_SEEDS, Interval, paired
from nanomrc.show.scores import is_right
from nanomrc.terminal import say


def answer_key(questions: list[Question]) -> dict[str, str]:
    """What a run keeps of a split, so that it can be compared without the data."""
    digests = "".join(q.digest(q.passage) for q in questions)
    answers = [",".join(str(q.place_in_file(i)) for i in q.right) for q in questions]
    return {
        "questions": hashlib.sha256(digests.encode()).hexdigest(),
        "answers": " ".join(answers),
        "passages": " ".join(map(str, draws(questions))),
    }


@dataclass(frozen=True)
class Trained:
    """One system of one finished run."""

    run: Path
    system: str
    results: dict[str, Any]

    @classmethod
    def at(cls, path: Path) -> "Trained":
        """`path` is RUN or RUN/SYSTEM."""
        run = path if (path / RESULTS).is_file() else path.parent
        results = read_record(run)
        if not is_finished(results):
            raise InputError(f"{path}: not a finished run, nor a system in one")
        if "answer_keys" not in results:
            raise InputError(f"{run}: was saved before 0.4, without the key that --compare needs")
        system = earlier.result_of(results) if path in (run, run / BEST) else path.name
        return cls(run, system, results)

    def has(self, split: str) -> bool:
        return split in self.results["accuracy"].get(self.system, {})

    def key(self, split: str) -> dict[str, str]:
        if not self.has(split):
            systems = ", ".join(self.results["accuracy"])
            cause = f"has no {split} answers from {self.system}; its systems are {systems}"
            raise InputError(f"{self.run}: {cause}")
        return self.results["answer_keys"][split]

    def questions(self, split: str) -> tuple[str, list[str]]:
        """Their digest, and their answers."""
        key = self.key(split)
        return key["questions"], [right.split(",")[0] for right in key["answers"].split()]

    def correct(self, split: str) -> list[int]:
        """1 or 0 for each question."""
        rights = self.key(split)["answers"].split()
        file = predictions.in_run(self.run, self.system, split)
        found = []
        try:
            for line, right in zip(file.read_bytes().splitlines(), rights, strict=True):
                options = [int(option) for option in right.split(",")]
                found.append(int(is_right(json.loads(line)["probabilities"], options)))
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{file}: damaged, or not this run's predictions") from error
        return found

    def facts(self) -> dict[str, Any]:
        """All that went into it, by the names that the comparison prints."""
        results = self.results
        facts = {"the system": self.system} | results["settings"]
        for name in ("seed", "out", "reuse"):
            facts.pop(name, None)
        code = results.get("code", {})
        if results["settings"].get("reuse") and self.system != earlier.result_of(results):
            code = results.get("reused", {}).get(self.system, {"digest": "that of the reused run"})
        facts["the code"] = code.get("digest")
        return facts

    def training_data(self, key: str) -> str:
        count = sum(found["train"] for found in self.results["data"])
        digest = hashlib.sha256(self.results.get(key, "").encode()).hexdigest()
        return f"{count:,} questions ({digest[:8]})"


Side = dict[int, Trained]  # by seed


def read_side(paths: list[Path]) -> Side:
    """A folder of several seeds stands for them all, and so does FOLDER/SYSTEM."""
    side: Side = {}
    for given in paths:
        places = list(seed_runs(given).values())
        if not places and not given.name.startswith("seed-"):
            places = [run / given.name for run in seed_runs(given.parent).values()]
        for path in places or [given]:
            trained = Trained.at(path)
            seed = trained.results["settings"]["seed"]
            if seed in side:
                raise InputError(f"{path}: has --seed {seed}, like another run on its side")
            side[seed] = trained
    return dict(sorted(side.items()))


def differences(first: Side, second: Side) -> list[str]:
    """Each thing that is not the same in all of the runs."""
    every = [*first.values(), *second.values()]
    # Before version 5, a run noted its training questions but not their labels.
    has_labels = all("training_data" in trained.results for trained in every)
    values: dict[str, tuple[set[str], set[str]]] = {}  # on each side
    for i, side in enumerate([first, second]):
        for trained in side.values():
            data = trained.training_data("training_data" if has_labels else "trained_on")
            weights = trained.results.get("fingerprints", {}).get("model", "unknown")[:8]
            facts = trained.facts() | {"the training data": data, "the model's files": weights}
            for name, value in facts.items():
                values.setdefault(name, (set(), set()))[i].add(str(value))
    found = []
    for name, sides in values.items():
        if len(sides[0] | sides[1]) > 1:
            found.append(f"{name}: " + " against ".join(" or ".join(sorted(x)) for x in sides))
    return found


def show(ours: list[Path], theirs: list[Path], split: str | None) -> None:
    """Runs are paired in the order of their seeds."""
    first, second = read_side(ours), read_side(theirs)
    if len(first) != len(second):
        counts = f"{len(first)} runs against {len(second)}"
        raise InputError(f"{counts}; give each side one for each seed")
    every = [*first.values(), *second.values()]
    if split is None:
        split = "test" if all(trained.has("test") for trained in every) else "dev"
    for trained in every:
        if trained.questions(split) != every[0].questions(split):
            raise InputError(f"{trained.run} and {every[0].run} were scored on different questions")

    correct = []  # for each side, (seeds, questions)
    for paths, side in [(ours, first), (theirs, second)]:
        found = np.array([trained.correct(split) for trained in side.values()])
        say(f"{found.mean():6.1%}  {' '.join(map(str, paths))}")
        say(" " * 8 + ", ".join(f"seed {seed}: {x:.1%}" for seed, x in zip(side, found.mean(1))))
        correct.append(found)
    baselines = every[0].results["floors"][split]
    best = max(baselines, key=baselines.get)
    say(f"{baselines[best]:6.1%}  the best baseline, {best}")
    say(f"What differs: {'; '.join(differences(first, second)) or 'no setting, data or code'}")
    passages = np.array(every[0].key(split)["passages"].split(), int)
    say(f"On {len(passages):,} {split} questions, from {passages.max() + 1:,} passages.")
    if split == "dev" and any(log.dev_chose(trained.run / LOG) for trained in every):
        say("These same questions chose the checkpoints, which flatters the scores.")
    elif split == "dev":
        say("These questions chose no checkpoint.")
    show_verdict(paired(correct[0] - correct[1], passages))


VERDICTS = {
    "holds": "The first is better, so the gain holds.",
    "does not hold": "The first is worse, so the gain does not hold.",
    "cannot tell": "We cannot tell which is better.",
}


def show_verdict(gain: Interval) -> None:
    say(f"First minus second, in points, with its 95% interval: {gain}")
    say(VERDICTS[gain.verdict()])
    if gain.seeds == 1:
        say("One seed is too few: this interval leaves out the seed's luck. Run three or more.")
    elif gain.seeds < FEWEST_SEEDS:
        say("Two seeds are too few for a verdict. Run three or more.")
    elif gain.verdict() == "cannot tell" and gain.seeds_needed:
        say(f"If the gap stayed as it is, about {gain.seeds_needed} seeds would tell.")
    elif gain.verdict() == "cannot tell":
        say("More seeds won't tell: the gap is too small for so few questions.")
