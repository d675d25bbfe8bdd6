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
from data import Batch, Layout, OptionsSideBySide, Tasks, count_tokens
from distill import FrozenTeacher
from experiments.baselines import Bidaf, Pipeline
from experiments.grids import Grid
from experiments.rows import fold_of
from nanomrc.device import Hardware
from nanomrc.question import Question, draws
from nanomrc.sets.sources import Corpus
from nanomrc.text.selector import Selector
from train import Settings, count_steps, fit, lay_out, loss_terms, prepare

PAPER = "paper"  # the one run that gives the four systems of mskdts, and that the variants reuse


def lay_out_evidence(sets: list[Corpus], layout: Layout) -> Tasks:
    layout.reads = "evidence"
    return lay_out(sets, layout)


def lay_out_no_passage(sets: list[Corpus], layout: Layout) -> Tasks:
    layout.text = lambda q: ""  # type: ignore[method-assign]
    return lay_out(sets, layout)


def fit_target_alone(s: Settings, reader: Any, tasks: Tasks, *rest: Any) -> Any:
    """For as many steps as all the sets together would take."""
    s = replace(s, steps=count_steps(s, tasks))
    tasks.train = tasks.train[:1]
    return fit(s, reader, tasks, *rest)


def fit_with_k_times(factor: float) -> Callable:
    def with_larger_k(s: Settings, reader: Any, tasks: Tasks, *rest: Any, **named: Any) -> Any:
        k = s.refresh_every or math.ceil(count_steps(s, tasks) / 4)
        return fit(replace(s, refresh_every=round(factor * k)), reader, tasks, *rest, **named)

    return with_larger_k


def fit_equal_compute(s: Settings, reader: Any, tasks: Tasks, *rest: Any) -> Any:
    """As many tokens as `improved` and its teacher. Its outputs cost a third of an epoch."""
    questions = [example.question for example in tasks.all_train]
    selector = Selector.learn(questions, tasks.layout.tokenize)
    evidence = count_tokens(list(map(replace(tasks.layout, reads="evidence"), questions)))
    selected = count_tokens(list(map(replace(tasks.layout, selector=selector), questions)))
    epoch = count_steps(replace(s, steps=None, epochs=1), tasks)
    work = count_steps(s, tasks) * (evidence + selected) + epoch * evidence / 3
    steps = math.ceil(work / count_tokens(tasks.all_train))
    return fit(replace(s, steps=steps), reader, tasks, *rest)


def fit_with_document_teacher(
    s: Settings, reader: Any, tasks: Tasks, *rest: Any, **named: Any
) -> Any:
    """A teacher that read the documents, and was trained as the teacher is, is the student."""
    if "teacher" in named:
        named["teacher"] = FrozenTeacher(reader, tasks, tasks, named["teacher"].hardware)
    return fit(s, reader, tasks, *rest, **named)


def cosine_terms(
    s: Settings, batch: Batch, logits: Any, features: Any, teacher: Any, D: Any
) -> dict:
    """Eq. 8, with 1 - cos(the student's features, the teacher's) in AFL's place."""
    terms = loss_terms(s, batch, logits, features, teacher, D)
    wanted = batch.hardware.send(torch.stack([teacher.outputs[e][1] for e in batch.examples]))
    cosine = 1 - F.cosine_similarity(features, wanted, dim=-1).mean()
    return {"stu": terms["stu"], "pkd": terms["pkd"], "cosine": (s.alpha, cosine)}


def pipeline(contextual: bool) -> dict[str, Callable]:
    """In training, a pipeline's "logits" are its losses on the evidence that it should write."""

    def first_reader(s: Settings, hardware: Hardware) -> Pipeline:
        teacher, layout = model.load(model.find(f"{Path(s.out or '').with_name(PAPER)}/teacher"))
        torch.manual_seed(s.seed)
        encoder = Albert.from_pretrained(s.model)
        return Pipeline(encoder, contextual, teacher, layout).to(hardware.device)

    return dict(first_reader=first_reader, loss_terms=lambda s, _, z, *rest: {"stu": (1, z.mean())})


@dataclass(frozen=True)
class System:
    flags: str = ""  # after the grid's own. The braces are filled in from the grid.
    edits: dict[str, Any] = field(default_factory=dict)  # in place of train.py's functions
    every_set: bool = False  # otherwise it trains on the target alone


REUSE = "--reuse {paper}"
ALONE = "--mode multitask"  # one reader, with the grid's settings
LSTM = f"{ALONE} --lr 2e-3 --batch-size 16 --precision fp32 --epochs {{lstm_epochs}}"
EVIDENCE = {"lay_out": lay_out_evidence}
ONLY_AT_THE_END = {"evaluation_steps": lambda s, tasks, phase: {count_steps(s, tasks)}}

SYSTEMS = {
    PAPER: System(),
    "improved": System(f"{REUSE} --recipe improved"),
    "selector-only": System(f"{REUSE} --recipe improved --alpha 0 --beta 0"),
    "document-teacher": System(REUSE, {"fit": fit_with_document_teacher}),
    "control-equal-compute": System(ALONE, {"fit": fit_equal_compute}),
    "no-passage": System(ALONE, {"lay_out": lay_out_no_passage}),
    "k-larger": System(REUSE, {"fit": fit_with_k_times(10 / 3)}),  # the paper's 3,000 to 10,000
    "k-largest": System(REUSE, {"fit": fit_with_k_times(50 / 3)}),
    "cosine": System(REUSE, {"loss_terms": cosine_terms}),
    "no-afl": System(f"{REUSE} --alpha 0"),
    "kl": System(f"{REUSE} --temperature 1"),  # KL is Eq. 7 less a term that has no gradient
    "no-pkd": System(f"{REUSE} --beta 0"),
    "enc2dec": System(LSTM, pipeline(contextual=False)),
    "enc2dec-pretrained": System(LSTM, pipeline(contextual=True)),
    "bidaf": System(f"{LSTM} --head bidaf"),
    "bidaf-evidence": System(f"{LSTM} --head bidaf", EVIDENCE),
    "bidaf-contextual": System(f"{LSTM} --head bidaf-contextual"),
    "bidaf-contextual-evidence": System(f"{LSTM} --head bidaf-contextual", EVIDENCE),
    "bert": System(f"{ALONE} --model {{bert}} --head {{bert_head}}"),
    "bert-evidence": System(f"{ALONE} --model {{bert}}", EVIDENCE),
    "cls": System("--head cls"),
    "duma": System(),
    "duma-equal-steps": System(edits={"fit": fit_target_alone}, every_set=True),
    "multitask": System(every_set=True),
    "from-albert": System("--head one-pass"),
    "from-reader": System("--init reader", ONLY_AT_THE_END),
}


def spoil(questions: list[Question], share: float, seed: int) -> list[Question]:
    """So many get another option as their label. A larger share adds to a smaller one's."""
    rng = random.Random(seed)
    spoiled = list(questions)
    for i in rng.sample(range(len(questions)), len(questions))[: round(share * len(questions))]:
        wrong = [n for n in range(len(questions[i].options)) if n != questions[i].answer]
        spoiled[i] = replace(questions[i], answer=rng.choice(wrong))
    return spoiled


def in_folds(questions: list[Question], seed: int) -> dict[str, list[Question]]:
    passages = draws(questions)
    scored = fold_of(seed, max(passages) + 1)
    train = [q for q, passage in zip(questions, passages) if passage not in scored]
    return {
        "train": train,
        "dev": [q for q, passage in zip(questions, passages) if passage in scored],
    }


def run(system: System, flags: list[str], grid: Grid) -> None:
    """The grid splits and spoils the first set. Other sets are never scored."""

    def prepared(s: Settings, like: dict) -> tuple[list[Corpus], Layout]:
        (target, *others), layout = prepare(s, like)
        splits = dict(target.splits)
        if grid.folds:
            splits = in_folds(splits["train"] + splits["dev"], s.seed)
        splits["train"] = spoil(splits["train"], grid.wrong_labels, s.seed)
        return [replace(target, splits=splits), *(c.only(["train"]) for c in others)], layout

    heads = dict.fromkeys(["bidaf", "bidaf-contextual"], (OptionsSideBySide, Bidaf))
    as_yu = {("multitask", p): row for (mode, p), row in train.PRESETS.items() if mode == "mskdts"}
    with (
        patch.multiple(train, prepare=prepared, **system.edits),
        patch.dict(model.HEADS, heads),
        patch.dict(train.PRESETS, as_yu if "mskdts" in grid.flags else {}),
    ):
        train.main([*flags, "--resume"])
