"""The end of a run: results.json, and what is printed."""

import platform
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from numpy import ndarray
from torch import Tensor

from nanomrc import __version__, files, parallel
from nanomrc.question import Question
from nanomrc.runs import log
from nanomrc.runs.folder import RESULTS
from nanomrc.runs.run import Run, program
from nanomrc.sets.sources import Corpus
from nanomrc.sets.splits import LEFT_OUT, scored
from nanomrc.sets.toy import SPOILED
from nanomrc.show import compare, predictions, scores
from nanomrc.show.scores import Answers
from nanomrc.terminal import say, warn
from nanomrc.text.sentences import folded, sentences

NEXT = {  # after a run on generated questions. docs/usage.md gives the same commands.
    "multitask": "--preset fast --out runs/dream",
    "mskdts": "--mode mskdts --preset tiny --out runs/multirc",
}
CONTROL = "control"  # a run's result is set against the system of this name, if it has one


@dataclass
class Outcome:
    sets: list[Corpus]
    answers: dict[str, dict[str, Answers]] = field(default_factory=dict)  # by system, then split
    features: dict[str, Tensor] = field(default_factory=dict)  # of a few dev questions, by system
    cuts: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)

    def tables(self) -> Iterator[tuple[str, str, dict[str, Answers]]]:
        """The key, the title and each system's answers, for every split and every group in it."""
        for key, (corpus, split) in scored(self.sets).items():
            systems = {name: got[key] for name, got in self.answers.items() if key in got}
            yield key, corpus.title(split), systems
            for group, part in scores.by_group(systems).items():
                yield f"{key}/{group}", f"{corpus.title(split)}, {group}", part

    def notes(self, run: Run) -> Iterator[str]:
        if log.dev_chose(run.state.log):
            yield "Checkpoints were chosen on the first table's questions, which flatters them."
        if any(corpus.is_subset for corpus in self.sets):
            yield "This run used only part of the data; eval.py scores a whole split."
        left_out = sum(sum(corpus.left_out.values()) for corpus in self.sets)
        if left_out:
            yield LEFT_OUT.format(left_out)
        if self.sets[0].generated:
            yield "These questions are generated, and say nothing about real text."
        yield from (SPOILED[corpus.source] for corpus in self.sets if corpus.source in SPOILED)


def count_cuts(
    total: int, cut: list[tuple[Question, ndarray]], tokenize: Callable, reads: str
) -> dict[str, int]:
    """`cut` has each question whose text was read in part, with the ids of that part."""
    counts = {"questions": total, "cut": len(cut), "evidence_lost": 0, "evidence_not_found": 0}
    for q, ids in cut:
        if reads != "passage" or not q.evidence:
            continue
        kept = "".join(map(chr, ids))  # as text, to search in
        quoted = sentences(q.evidence)  # its sentences may lie apart
        found = [text for text in quoted if folded(text) in folded(q.passage)]
        if any("".join(map(chr, tokenize(text))) not in kept for text in found):
            counts["evidence_lost"] += 1
        elif found != quoted:
            counts["evidence_not_found"] += 1
    return counts


@parallel.once
def write(run: Run, outcome: Outcome) -> None:
    libraries = {name: version(name) for name in ("torch", "sentencepiece", "numpy")}
    results: dict[str, Any] = run.record | {
        "versions": {"nanomrc": __version__, "python": platform.python_version(), **libraries},
        "time": round(time.time() - run.state.started, 1),
        "data": [
            {"name": s.name, "generated": s.generated, "train": len(s.splits["train"])}
            for s in outcome.sets
        ],
        "cuts": outcome.cuts,
        "result": run.result,
        "n": {},
        "floors": {},
        "accuracy": {system: {} for system in outcome.answers},
        "answer_keys": {},
    }
    for key, _, systems in outcome.tables():
        questions = next(iter(systems.values())).questions
        results["n"][key] = len(questions)
        results["floors"][key] = scores.baselines(questions)
        for system, answers in systems.items():
            results["accuracy"][system][key] = answers.accuracy
        if key in outcome.sets[0].splits:
            results["answer_keys"][key] = compare.answer_key(questions)
            for system, answers in systems.items():
                predictions.save(answers, predictions.in_run(run.folder, system, key))
    files.write_json(run.folder / RESULTS, results)


def show(run: Run, outcome: Outcome) -> None:
    target = outcome.sets[0]
    for key, title, systems in outcome.tables():
        if not target.generated or key.partition("/")[0] in target.splits:
            say("\n" + scores.table(title, systems))
    say()
    for note in outcome.notes(run):
        say(note)

    dev = outcome.answers[run.result]["dev"]
    on_dev = scores.scores_of({run.result: dev})
    chance = on_dev["baseline: chance"].accuracy
    if on_dev[run.result].low <= chance:
        remedy = "Try more questions or --epochs, a higher or a lower --lr, or another --seed"
        warn(f"{run.result}: its dev score cannot be told from chance ({chance:.1%}). {remedy}")

    shown = {run.result: dev}
    example = 0  # the dev question to show
    if CONTROL in outcome.answers:
        shown[CONTROL] = outcome.answers[CONTROL]["dev"]
        example = show_disagreements(run.result, dev, shown[CONTROL])
    if target.generated:
        q = dev.questions[example]
        say(f"\n{q.passage}\n{q.question} (The right answer is {q.options[q.right[0]]}.)")
        for system, answers in shown.items():
            name = f"{system}. " if len(shown) > 1 else ""
            scores.show_answer(q, answers.probabilities[example], before=name)

    say(f"\nSaved in {run.folder}, after {(time.time() - run.state.started) / 60:.1f} minutes.")
    say(f"To see what happened, open {run.folder / 'report.html'} in a browser.")
    mode = run.record["settings"]["mode"]
    if target.generated and mode in NEXT:
        say(f"Next, on real text: {program()} {NEXT[mode]}")


def show_disagreements(name: str, result: Answers, control: Answers) -> int:
    """Count both kinds. Gives the place of a question of the commoner kind."""
    pairs = list(zip(result.correct, control.correct))
    won = [i for i, (ours, theirs) in enumerate(pairs) if ours and not theirs]
    lost = [i for i, (ours, theirs) in enumerate(pairs) if theirs and not ours]
    gain = 100 * (result.accuracy - control.accuracy)
    say(f"{name.capitalize()} minus control, on dev and for this seed: {gain:+.1f} points.")
    say(f"Questions that only {name} gets right: {len(won)}. Only the control: {len(lost)}.")
    commoner = max(won, lost, key=len)
    return commoner[0] if commoner else 0
