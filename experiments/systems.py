"""Every system in the papers' tables: some flags for train.py, and perhaps an edit to it."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F

import model
import train
from albert import Albert
from data import Batch, Layout, OptionsSideBySide, Tasks
from distill import TeacherCache
from experiments.baselines import Bidaf, Pipeline
from experiments.grids import Grid
from nanomrc.question import Question
from nanomrc.runs import checkpoint
from nanomrc.runs.run import Run
from nanomrc.selector import Selector
from nanomrc.sets.sources import Corpus
from nanomrc.sets.splits import sample
from train import Settings, fit, lay_out, loss_terms, prepare

Sets = list[Corpus]


def lay_out_evidence(sets: Sets, layout: Layout) -> Tasks:
    return lay_out(sets, replace(layout, reads="evidence"))


def lay_out_no_passage(sets: Sets, layout: Layout) -> Tasks:
    layout.text = lambda q: ""  # type: ignore[method-assign]
    return lay_out(sets, layout)


def steps_of(s: Settings, tasks: Tasks) -> int:
    in_epoch = sum(math.ceil(len(task) / s.batch_size) for task in tasks.train)
    return s.steps or math.ceil((s.epochs or 1) * in_epoch)


def fit_target_alone(s: Settings, run: Run, system: str, reader: Any, tasks: Tasks) -> Any:
    """For as many steps as all the sets together would take."""
    s, tasks.train = replace(s, steps=steps_of(s, tasks)), tasks.train[:1]
    return fit(s, run, system, reader, tasks)


def fit_with_k_times(factor: float) -> Callable:
    def with_larger_k(s: Settings, *args: Any, **kwargs: Any) -> Any:
        k = s.refresh_every or math.ceil(steps_of(s, args[3]) / 4)
        return fit(replace(s, refresh_every=round(factor * k)), *args, **kwargs)

    return with_larger_k


def fit_equal_compute(s: Settings, run: Run, system: str, reader: Any, tasks: Tasks) -> Any:
    """As many tokens as `improved` and its teacher. The teacher's cache is a third of an epoch."""
    questions = [example.question for example in tasks.all_train]
    selector = Selector.learn(questions, tasks.layout.tokenize)
    views = [replace(tasks.layout, reads="evidence"), replace(tasks.layout, selector=selector)]
    e, t, d = (sum(layout(q).tokens for q in questions) for layout in [*views, tasks.layout])
    epoch = steps_of(replace(s, steps=None, epochs=1), tasks)
    steps = math.ceil((steps_of(s, tasks) * (e + t) + epoch * e / 3) / d)
    return fit(replace(s, steps=steps), run, system, reader, tasks)


def fit_with_document_teacher(s: Settings, run: Run, system: str, *args: Any, **kwargs: Any) -> Any:
    """A teacher that read the documents, and was trained as the teacher is, is the student."""
    if system == "distilled":
        student, tasks = args
        kwargs["targets"] = TeacherCache(student, tasks.all_train, tasks.all_train, run.hardware)
    return fit(s, run, system, *args, **kwargs)


def cosine_terms(
    s: Settings, batch: Batch, logits: Any, features: Any, targets: Any, D: Any
) -> dict:
    """Eq. 8, with 1 - cos(the student's features, the teacher's) in AFL's place."""
    terms = loss_terms(s, batch, logits, features, targets, D)
    wanted = batch.hardware.send(torch.stack([targets.outputs[e][1] for e in batch.examples]))
    cosine = 1 - F.cosine_similarity(features, wanted, dim=-1).mean()
    return {"stu": terms["stu"], "pkd": terms["pkd"], "cosine": (s.alpha, cosine)}


def pipeline(contextual: bool) -> dict[str, Callable]:
    """In training, a pipeline's "logits" are its losses on the evidence that it should write."""

    def first_reader(s: Settings, run: Run) -> Pipeline:
        saved = checkpoint.find(str(run.folder.with_name(PAPER) / "teacher"), model.HEADS)
        teacher, layout = model.load(saved)
        torch.manual_seed(s.seed)
        encoder = Albert.from_pretrained(s.model)
        return Pipeline(encoder, contextual, teacher, layout).to(run.hardware.device)

    return dict(first_reader=first_reader, loss_terms=lambda s, _, z, *rest: {"stu": (1, z.mean())})


@dataclass(frozen=True)
class System:
    flags: str = ""  # after the grid's own. The braces are filled in from the grid.
    edits: dict[str, Any] = field(default_factory=dict)  # in place of train.py's functions
    every_set: bool = False  # otherwise it trains on the target alone


PAPER = "paper"  # the one run that gives these four, and that the variants reuse
REUSE, ALONE = "--reuse {paper}", "--mode multitask --head opt"
LSTM = "--mode multitask --lr 2e-3 --batch-size 16 --precision fp32 --epochs {lstm_epochs}"
EVIDENCE: dict[str, Callable] = dict(lay_out=lay_out_evidence)

SYSTEMS = {
    PAPER: System(),
    "improved": System(f"{REUSE} --recipe improved"),
    "document-teacher": System(REUSE, dict(fit=fit_with_document_teacher)),
    "control-equal-compute": System(ALONE, dict(fit=fit_equal_compute)),
    "no-passage": System("--mode multitask --head {head}", dict(lay_out=lay_out_no_passage)),
    # The paper's k goes from 3,000 to 10,000 and 50,000.
    "k-larger": System(REUSE, dict(fit=fit_with_k_times(10 / 3))),
    "k-largest": System(REUSE, dict(fit=fit_with_k_times(50 / 3))),
    "cosine": System(REUSE, dict(loss_terms=cosine_terms)),
    "no-afl": System(f"{REUSE} --alpha 0"),
    # KL divergence is Eq. 7 less the teacher's entropy, which has no gradient.
    "kl": System(f"{REUSE} --temperature 1"),
    "no-pkd": System(f"{REUSE} --beta 0"),
    "enc2dec": System(f"{LSTM} --head opt", pipeline(contextual=False)),
    "enc2dec-pretrained": System(f"{LSTM} --head opt", pipeline(contextual=True)),
    "bidaf": System(f"{LSTM} --head bidaf"),
    "bidaf-evidence": System(f"{LSTM} --head bidaf", EVIDENCE),
    "bidaf-contextual": System(f"{LSTM} --head bidaf-contextual"),
    "bidaf-contextual-evidence": System(f"{LSTM} --head bidaf-contextual", EVIDENCE),
    "bert": System("--mode multitask --model {bert} --head {bert_head}"),
    "bert-evidence": System(f"{ALONE} --model {{bert}}", EVIDENCE),
    "cls": System("--head cls"),
    "duma": System(),
    "duma-equal-steps": System(edits=dict(fit=fit_target_alone), every_set=True),
    "multitask": System(every_set=True),
    "one-pass": System("--head one-pass"),
}


def spoil(questions: list[Question], share: float, seed: int) -> list[Question]:
    """So many get another option as their label. A larger share adds to a smaller one's."""
    rng, spoiled = random.Random(seed), list(questions)
    for i in rng.sample(range(len(questions)), len(questions))[: round(share * len(questions))]:
        q = questions[i]
        spoiled[i] = replace(q, answer=rng.choice([*{*range(len(q.options))} - {q.answer}]))
    return spoiled


def run(system: System, flags: list[str], out: Path, grid: Grid) -> None:
    """The grid caps and spoils the first set's training questions. Other sets are never scored."""

    def prepared(s: Settings, rules: int) -> tuple:
        (target, *others), layout, trained = prepare(s, rules)
        encode, prefer = layout.tokenizer.encode, s.prefer_passage
        kept = sample(target.splits["train"], encode, grid.target_train, 0, prefer)
        kept = spoil(kept, grid.wrong_labels, s.seed)
        sets = [replace(target, splits=target.splits | {"train": kept})]
        return (
            sets + [replace(c, splits={"train": c.splits["train"]}) for c in others],
            layout,
            trained,
        )

    heads = dict.fromkeys(["bidaf", "bidaf-contextual"], (OptionsSideBySide, Bidaf))
    # In Yu et al.'s grids, --mode multitask only means one reader. It keeps their settings.
    as_yu = {("multitask", p): row for (mode, p), row in train.PRESETS.items() if mode == "mskdts"}
    with (
        patch.multiple(train, prepare=prepared, **system.edits),
        patch.dict(model.HEADS, heads),
        patch.dict(train.PRESETS, {} if grid.is_wan else as_yu),
    ):
        train.main([*flags, f"--out={out}", "--resume"])
