"""Every system in the papers' tables, as a few lines around the project's own `fit`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from data import Batch
from distill import TeacherCache, kd_loss
from experiments.baselines import Bidaf, Pipeline, evidence_loss
from model import Reader
from nanomrc import checkpoint
from nanomrc.datasets import Corpus
from nanomrc.run import Run
from nanomrc.tasks import Tasks, lay_out
from train import cross_entropy, fit


@dataclass
class Shared:
    """What the systems of one seed have in common. Each trains in a run folder under `folder`."""

    folder: Path
    sets: list[Corpus]
    targets: tuple[Tasks, TeacherCache] | None = field(default=None, init=False)

    def reader(self, run: Run, system: str) -> Reader:
        reader = run.new_reader()
        checkpoint.restore(checkpoint.place(self.folder / system, system), reader)
        return reader

    def lesson(self, run: Run) -> tuple[Reader, Tasks, TeacherCache]:
        """A fresh copy of the student, its documents, and the teacher's answers to them."""
        if not self.targets:
            evidence, documents = run.lay_out("evidence"), run.lay_out("passage")
            teacher = self.reader(run, "teacher")
            cache = TeacherCache(teacher, evidence.all_train, documents.all_train, run.hardware)
            self.targets = documents, cache
        return self.reader(run, "student"), *self.targets


Trained = tuple[Reader, Tasks]
Recipe = Callable[[Run, str, Shared], Trained]


def pretrained(run: Run, system: str, shared: Shared, reads: str = "passage") -> Trained:
    tasks = run.lay_out(reads)
    return fit(run, system, run.new_reader(), tasks), tasks


def no_passage(run: Run, system: str, shared: Shared) -> Trained:
    """A full stop takes the passage's place: with no token to attend to, DUMA could not answer."""
    [corpus] = run.sets
    splits = {split: [replace(q, passage=".") for q in qs] for split, qs in corpus.splits.items()}
    tasks = lay_out([replace(corpus, splits=splits)], run.layout, "passage")
    return fit(run, system, run.new_reader(), tasks), tasks


def as_many_steps_as_multitask(run: Run, system: str, shared: Shared) -> Trained:
    steps = lay_out(shared.sets, run.layout, "passage").steps(run.settings)
    run.settings = replace(run.settings, steps=steps)
    return pretrained(run, system, shared)


def second_phase(run: Run, system: str, shared: Shared) -> Trained:
    tasks = run.lay_out("passage")
    return fit(run, system, shared.reader(run, "student"), tasks, phase=2), tasks


def distilled(run: Run, system: str, shared: Shared, k_times: float = 1) -> Trained:
    student, tasks, teacher = shared.lesson(run)
    k = run.settings.refresh_every or math.ceil(tasks.steps(run.settings) / 4)
    run.settings = replace(run.settings, refresh_every=round(k_times * k))
    return fit(run, system, student, tasks, phase=2, teacher=teacher), tasks


def improved(run: Run, system: str, shared: Shared) -> Trained:
    evidence, selection = run.lay_out("evidence"), run.lay_out("selection")
    teacher = shared.reader(run, "teacher")
    cache = TeacherCache(teacher, evidence.all_train, selection.all_train, run.hardware)
    return fit(run, system, teacher, selection, phase=2, teacher=cache), selection


def as_many_tokens_as_improved(run: Run, system: str, shared: Shared) -> Trained:
    """Its teacher's phase counts too, and the teacher's cache as a third of an epoch."""
    evidence, selection, documents = map(run.lay_out, ["evidence", "selection", "passage"])
    e, s, d = (sum(x.tokens for x in tasks.all_train) for tasks in (evidence, selection, documents))
    epoch = documents.steps(replace(run.settings, steps=None, epochs=1))
    steps = (documents.steps(run.settings) * (e + s) + epoch * e / 3) / d
    run.settings = replace(run.settings, steps=math.ceil(steps))
    return fit(run, system, run.new_reader(), documents), documents


def no_discriminator(run: Run, system: str, shared: Shared) -> Trained:
    """Eq. 8 with 1 - cos(student's features, teacher's) in AFL's place. α = 0 leaves PKD alone."""
    (student, tasks, teacher), args = shared.lesson(run), run.settings

    def imitate(batch: Batch, logits: Tensor, features: Tensor) -> Tensor:
        wanted = torch.stack([teacher.outputs[example][1] for example in batch.examples])
        cosine = 1 - F.cosine_similarity(features, run.hardware.send(wanted), dim=-1).mean()
        pkd = kd_loss(logits, teacher.logits(batch), args.temperature)
        return cross_entropy(batch, logits, features) + args.alpha * cosine + args.beta * pkd

    return fit(run, system, student, tasks, phase=2, objective=imitate), tasks


def bidaf(
    run: Run, system: str, shared: Shared, contextual: bool = False, reads: str = "passage"
) -> Trained:
    tasks = run.lay_out(reads)
    torch.manual_seed(run.settings.seed)
    reader = Bidaf(run.settings.model, contextual).to(run.hardware.device)
    return fit(run, system, reader, tasks), tasks


def pipeline(run: Run, system: str, shared: Shared, contextual: bool = False) -> Trained:
    tasks, teacher = run.lay_out("passage"), shared.reader(run, "teacher")
    reader = Pipeline(run.settings.model, contextual, teacher, run.layout).to(run.hardware.device)
    return fit(run, system, reader, tasks, objective=evidence_loss), tasks


@dataclass(frozen=True)
class System:
    recipe: Recipe = pretrained
    flags: str = ""  # for train.py, after the grid's own. The grid fills in the braces.
    needs: tuple[str, ...] = ()  # the systems whose checkpoints it starts from
    every_set: bool = False  # otherwise it trains on the target alone


BOTH = ("teacher", "student")
LSTM = "--lr 2e-3 --precision fp32 --epochs {lstm_epochs}"
BIDAF = f"{LSTM} --head one-pass"

SYSTEMS = {
    "teacher": System(partial(pretrained, reads="evidence")),
    "student": System(),
    "control": System(second_phase, needs=("student",)),
    "distilled": System(distilled, needs=BOTH),
    "improved": System(improved, "--recipe improved", ("teacher",)),
    "control-equal-compute": System(as_many_tokens_as_improved),
    "no-passage": System(no_passage),
    # The paper's k goes from 3,000 to 10,000 and 50,000.
    "k-larger": System(partial(distilled, k_times=10 / 3), needs=BOTH),
    "k-largest": System(partial(distilled, k_times=50 / 3), needs=BOTH),
    "cosine": System(no_discriminator, needs=BOTH),
    "no-afl": System(no_discriminator, "--alpha 0", BOTH),
    # KL divergence is Eq. 7 less the teacher's entropy, which has no gradient.
    "kl": System(distilled, "--temperature 1", BOTH),
    "no-pkd": System(distilled, "--beta 0", BOTH),
    "enc2dec": System(pipeline, LSTM, ("teacher",)),
    "enc2dec-pretrained": System(partial(pipeline, contextual=True), LSTM, ("teacher",)),
    "bidaf": System(bidaf, BIDAF),
    "bidaf-evidence": System(partial(bidaf, reads="evidence"), BIDAF),
    "bidaf-contextual": System(partial(bidaf, contextual=True), BIDAF),
    "bidaf-contextual-evidence": System(partial(bidaf, contextual=True, reads="evidence"), BIDAF),
    "bert": System(flags="--model {bert} --head {bert_head}"),
    "bert-evidence": System(partial(pretrained, reads="evidence"), "--model {bert}"),
    "cls": System(flags="--head cls"),
    "duma": System(),
    "duma-equal-steps": System(as_many_steps_as_multitask),
    "multitask": System(every_set=True),
    "one-pass": System(flags="--head one-pass"),
}
