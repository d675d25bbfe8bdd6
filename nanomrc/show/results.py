"""The end of a run: results.json, and what is printed."""

import platform
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from torch import Tensor

from nanomrc import __version__, files, parallel
from nanomrc.errors import warn
from nanomrc.question import folded, sentences
from nanomrc.runs.folder import RESULTS
from nanomrc.runs.run import Run, program
from nanomrc.sets.sources import Corpus
from nanomrc.sets.splits import LEFT_OUT, scored
from nanomrc.sets.toy import SPOILED
from nanomrc.show import compare, predictions, scores
from nanomrc.show.scores import Answers

NEXT = {  # after a run on generated questions. The README gives the same commands.
    "multitask": "--preset fast --out runs/dream",
    "mskdts": "--mode mskdts --preset tiny --out runs/multirc",
}


@dataclass
class Outcome:
    sets: list[Corpus]
    answers: dict[str, dict[str, Answers]] = field(default_factory=dict)  # by system, then split
    features: dict[str, Tensor] = field(default_factory=dict)  # of a few dev questions, by system
    cuts: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)

    @property
    def main(self) -> str:
        return "distilled" if "distilled" in self.answers else "multitask"

    def add(self, system: str, layout: Any, train: list[list], scored: dict[str, list]) -> None:
        """Make room for a system, and count the passages that it read only in part."""
        names = ["train", *(f"{corpus.name}/train" for corpus in self.sets[1:])]
        reads = "selection" if layout.selector and layout.reads == "passage" else layout.reads
        self.answers[system] = {}
        self.cuts[reads] = {
            split: cuts(examples, layout.tokenize, whole=reads == "passage")
            for split, examples in (dict(zip(names, train)) | scored).items()
        }

    def tables(self) -> Iterator[tuple[str, str, dict[str, Answers]]]:
        """The key, the title and each system's answers, for every split and every group in it."""
        for key, (corpus, split) in scored(self.sets).items():
            systems = {name: got[key] for name, got in self.answers.items() if key in got}
            yield key, corpus.title(split), systems
            for group, part in scores.by_group(systems).items():
                yield f"{key}/{group}", f"{corpus.title(split)}, {group}", part

    def notes(self) -> Iterator[str]:
        yield "Checkpoints were chosen on the first table's questions, which flatters them."
        if any(corpus.is_subset for corpus in self.sets):
            yield "This run used only part of the data; eval.py scores a whole split."
        if left_out := sum(sum(corpus.left_out.values()) for corpus in self.sets):
            yield LEFT_OUT.format(left_out)
        if self.sets[0].generated:
            yield "These questions are generated, and say nothing about real text."
        yield from (SPOILED[corpus.source] for corpus in self.sets if corpus.source in SPOILED)


def cuts(examples: list[Any], tokenize: Callable[[str], list[int]], whole: bool) -> dict[str, int]:
    """Count the passages that were read in part. In a `whole` one, look for the evidence too."""
    counts = {"questions": len(examples), "cut": 0, "evidence_lost": 0, "evidence_not_found": 0}
    for example in (e for e in examples if e.stretch):
        q, kept = example.question, "".join(map(chr, example.sequences[0][example.passage]))
        quoted = sentences(q.evidence or "") if whole else []  # its sentences may lie apart
        found = [text for text in quoted if folded(text) in folded(q.passage)]
        lost = any("".join(map(chr, tokenize(text))) not in kept for text in found)
        counts["cut"] += 1
        counts["evidence_lost"] += lost
        counts["evidence_not_found"] += not lost and found != quoted
    return counts


def save_answers(run: Run, system: str, split: str, answers: Answers) -> None:
    if parallel.rank() == 0:
        predictions.save(answers, run.folder / "predictions" / f"{system}-{split}.jsonl")


@parallel.once
def write(run: Run, outcome: Outcome) -> None:
    libraries = {name: version(name) for name in ("torch", "sentencepiece", "numpy")}
    results: dict[str, Any] = run.record | {
        "versions": {"nanomrc": __version__, "python": platform.python_version(), **libraries},
        "hardware": str(run.hardware),
        "time": round(time.time() - run.started, 1),
        "data": [
            {"name": s.name, "generated": s.generated, "train": len(s.splits["train"])}
            for s in outcome.sets
        ],
        "cuts": outcome.cuts,
        **{key: {} for key in ("n", "floors", "accuracy", "answer_keys")},
    }
    for key, _, systems in outcome.tables():
        questions = next(iter(systems.values())).questions
        results["n"][key], results["floors"][key] = len(questions), scores.floors(questions)
        for system, answers in systems.items():
            results["accuracy"].setdefault(system, {})[key] = answers.accuracy
            if key in outcome.sets[0].splits:
                results["answer_keys"][key] = compare.answer_key(questions)
                save_answers(run, system, key, answers)
    files.write_json(run.folder / RESULTS, results)


def show(run: Run, outcome: Outcome) -> None:
    generated, dev = outcome.sets[0].generated, outcome.answers[outcome.main]["dev"]
    for key, title, systems in outcome.tables():
        if not generated or key in outcome.sets[0].splits:
            print("\n" + scores.table(title, systems))
    print("", *outcome.notes(), sep="\n")
    chance = scores.floors(dev.questions)["chance"]
    if scores.interval(dev.accuracy, len(dev.questions))[0] <= chance:
        remedy = "Try more questions or --epochs, a higher or a lower --lr, or another --seed"
        warn(f"{outcome.main}: its dev score cannot be told from chance ({chance:.1%}). {remedy}")
    i = 0  # the question to show: the first on which the control differs, if there is one
    if "control" in outcome.answers:
        control = outcome.answers["control"]["dev"]
        gain = 100 * (dev.accuracy - control.accuracy)
        print(f"Distilled minus control, on dev and for this seed: {gain:+.1f} points.")
        i = next((i for i, (a, b) in enumerate(zip(dev.marks, control.marks)) if a != b), 0)
    print(f"Saved in {run.folder}, after {(time.time() - run.started) / 60:.1f} minutes.")
    print(f"To see what happened, open {run.folder / 'report.html'} in a browser.")
    if generated:
        q = dev.questions[i]
        print(f"\n{q.passage}\n{q.question} (The right answer is {q.options[q.right[0]]}.)")
        for system in [outcome.main, *(outcome.answers.keys() & {"control"})]:
            print(f"{system}. " if len(outcome.answers) > 1 else "", end="")
            scores.show_answer(q, outcome.answers[system]["dev"].probabilities[i])
        print(f"\nNext, on real text: {program()} {NEXT[run.record['settings']['mode']]}")
