"""Ways to teach a student to find the evidence, tried on passages set aside from train.

    python -m experiments.remedies ROWS.jsonl teacher,student,control,select TRAIN_FLAGS…

Give --data one file, of which train.py sets a fifth of the passages aside.
"""

import json
import random
import shlex
import sys
import time
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import train
from data import Batch, Example
from distill import TeacherCache
from model import Reader
from nanomrc.questions import Question, sentences
from nanomrc.run import Run
from nanomrc.selector import Selector, clues, is_evidence
from nanomrc.tasks import Tasks, lay_out


def select(
    run: Run, name: str, start: Reader, keep: int = 4, ranked: bool = False, pkd: bool = False
) -> None:
    """A cheap scorer shortens each document, in training and in scoring."""
    [corpus], tokenize = run.sets, run.layout.tokenize
    weights = Selector.learn(corpus.splits["train"], tokenize).weights

    def shortened(q: Question) -> Question:
        parts, best = sentences(q.passage), (-clues(q, tokenize) @ weights).argsort()[:keep]
        return replace(q, passage=" ".join(parts[i] for i in (best if ranked else sorted(best))))

    splits = {split: [*map(shortened, qs)] for split, qs in corpus.splits.items()}
    tasks = lay_out([replace(corpus, splits=splits)], run.layout, "passage")
    if not pkd:
        train.fit(run, name, start, tasks, 2)
        return
    cache = TeacherCache(start, run.lay_out("evidence").all_train, tasks.all_train, run.hardware)
    train.fit(run, name, start, tasks, 2, teacher=cache)


def curriculum(run: Run, name: str, start: Reader) -> None:
    """The other sentences come back at random, until by two thirds of the phase all are there."""
    tasks, rng, seen = run.lay_out("passage"), random.Random(run.settings.seed), 0

    def grown(q: Question) -> Example:
        nonlocal seen
        seen += 1
        share = 1.5 * seen / len(tasks.all_train)
        parts = zip(sentences(q.passage), is_evidence(q, run.layout.tokenize))
        kept = [part for part, marked in parts if marked or rng.random() < share]
        return run.layout(replace(q, passage=" ".join(kept)))

    usual: Any = train.sample_batches
    vars(train)["sample_batches"] = lambda *args, **more: (
        [grown(e.question) for e in batch] for batch in usual(*args, **more)
    )
    train.fit(run, name, start, tasks, 2)
    vars(train)["sample_batches"] = usual


def evidence_loss(run: Run, name: str, start: Reader) -> None:
    """A second loss asks each of the passage's tokens whether its sentence is evidence."""
    tasks: Tasks = run.lay_out("passage")
    tokenize, states = run.layout.tokenize, []
    start.tagger = tagger = nn.Linear(start.encoder.config.hidden_size, 1)
    start.encoder.register_forward_hook(lambda _, __, x: states.append(x) if x.grad_fn else None)

    def objective(batch: Batch, logits: Tensor, features: Tensor) -> Tensor:
        losses = []
        for x, e in zip(tagger(states.pop())[..., 0], batch.examples):
            parts = zip(sentences(e.question.passage), is_evidence(e.question, tokenize))
            y = [float(marked) for part, marked in parts for _ in tokenize(part)][: len(e.passage)]
            losses.append(
                F.binary_cross_entropy_with_logits(x[e.passage.start :][: len(y)], torch.tensor(y))
            )
        return train.cross_entropy(batch, logits, features) + torch.stack(losses).mean()

    train.fit(run, name, start, tasks, 2, objective=objective)


def documents(run: Run, name: str, start: Reader) -> None:
    train.fit(run, name, start, run.lay_out("passage"), 2)


REMEDIES: dict[
    str, tuple[Any, str]
] = {  # what each does in the second phase, and whose weights it starts from
    "control": (documents, "student"),
    "from-teacher": (documents, "teacher"),
    "curriculum": (curriculum, "teacher"),
    "evidence-loss": (evidence_loss, "teacher"),
    "select": (select, "teacher"),
    "select-2": (partial(select, keep=2), "teacher"),
    "select-3-ranked": (partial(select, keep=3, ranked=True), "teacher"),
    "select-3-ranked-distilled": (partial(select, keep=3, ranked=True, pkd=True), "teacher"),
    "select-4-ranked": (partial(select, keep=4, ranked=True), "teacher"),
    "select-6-ranked": (partial(select, keep=6, ranked=True), "teacher"),
}


def main(file: str, systems: str, *flags: str) -> None:
    run, readers = train.prepare(list(flags)), dict[str, Reader]()
    assert run
    with run:
        for name in systems.split(","):
            began = time.time()
            if name in REMEDIES:
                remedy, parent = REMEDIES[name]
                remedy(run, name, deepcopy(readers[parent]))
            else:
                tasks = run.lay_out("evidence" if name == "teacher" else "passage")
                readers[name] = train.fit(run, name, run.new_reader(), tasks)
            dev, s = run.answers[name]["dev"], run.settings
            row = dict(system=name, seed=s.seed, lr=s.lr, split="heldout", n=len(dev.questions))
            row |= dict(accuracy=dev.accuracy, time=round(time.time() - began))
            command = ["python", "-m", "experiments.remedies", file, systems, *flags]
            row |= dict(data="multirc", hardware=str(run.hardware), command=shlex.join(command))
            with open(file, "a", encoding="utf-8") as rows:
                rows.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
