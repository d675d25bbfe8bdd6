"""Second phases that might make the teacher count, tried on MultiRC's dev questions."""

import random
import sys
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parents[1]))

from data import Batch, Example, Layout, sample_batches
from errors import one_line_errors
from experiments import tables
from experiments.grids import ONCE, Grid
from experiments.systems import SYSTEMS, Shared, System, Trained, control
from questions import sentences
from runs import Run
from tasks import phase_steps
from train import cross_entropy, fit

FLAGS = f"--mode mskdts --max-train 320 --batch-size 4 --lr 2e-5 {ONCE}"


def from_teacher(run: Run, system: str, shared: Shared) -> Trained:
    """The control's second phase, but from the teacher's weights."""
    tasks = run.lay_out("passage")
    return fit(run, system, shared.reader(run, "teacher"), tasks, phase=2), tasks


def growing(run: Run, system: str, shared: Shared) -> Trained:
    """From the teacher's weights. The evidence grows into the document over half of the phase."""
    tasks, args, rng = run.lay_out("passage"), run.args, random.Random(run.args.seed)
    steps, grown = phase_steps(args, tasks), {}
    batches = sample_batches(tasks.train, args.batch_size, seed=f"{args.seed} 2")
    for step, batch in enumerate(islice(batches, steps)):
        for example in batch:
            q = example.question
            kept = [
                s
                for s in sentences(q.passage)
                if s in (q.evidence or "") or rng.random() < 2 * step / steps
            ]
            grown[example] = run.layout(replace(q, passage=" ".join(kept) or q.passage))
    tasks = replace(tasks, train=[[grown.get(e, e) for e in task] for task in tasks.train])
    return fit(run, system, shared.reader(run, "teacher"), tasks, phase=2), tasks


def evidence_places(example: Example, layout: Layout) -> list[int]:
    """Where the evidence's tokens are in the sequence. If it is not quoted, the whole passage."""
    [sequence] = example.sequences
    span = sequence.passage
    passage = sequence.ids[span.start : span.stop].tolist()
    evidence = layout.tokenize(example.question.evidence or "")
    blocks = SequenceMatcher(None, passage, evidence, autojunk=False).get_matching_blocks()
    return [span[i] for a, _, size in blocks for i in range(a, a + size)] or list(span)


def pointed(run: Run, system: str, shared: Shared, start: str) -> Trained:
    """Add -log of the evidence's share of the attention that the options and the question pay to
    the passage, in the upper half of the layers."""
    tasks, reader = run.lay_out("passage"), shared.reader(run, start)
    places = {example: evidence_places(example, run.layout) for example in tasks.all_train}
    config, seen = reader.encoder.config, list[Tensor]()
    for layer in reader.encoder.layers:
        attention = layer.get_submodule("attention")
        for name in ("query", "key"):
            attention.get_submodule(name).register_forward_hook(
                lambda module, _, output: seen.append(output) if module.training else None
            )

    def look(batch: Batch, logits: Tensor, features: Tensor) -> dict[str, Tensor]:
        upper = torch.stack(seen[-config.num_hidden_layers :]).float()  # queries and keys in turn
        seen.clear()
        upper = upper.unflatten(2, (config.num_attention_heads, -1)).transpose(1, 2)
        shares = []
        for example, part in zip(batch.examples, upper.split(batch.sequences.lengths, 2)):
            span = example.sequences[0].passage
            q, k = part[0::2, :, : span.start], part[1::2]
            paid = (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1).sum((1, 2))  # (layers, T)
            shares.append(paid[:, places[example]].sum(1) / paid[:, span.start : span.stop].sum(1))
        share, stu = torch.stack(shares), cross_entropy(batch, logits, features)["loss"]
        return {"loss": stu - share.log().mean(), "stu": stu, "share": share.mean()}

    return fit(run, system, reader, tasks, 2, look), tasks


TRIED = {
    "control": System(control, needs=("student",)),
    "from-teacher": System(from_teacher, needs=("teacher",)),
    "growing": System(growing, needs=("teacher",)),
    "pointed": System(partial(pointed, start="student"), needs=("student",)),
    "pointed-from-teacher": System(partial(pointed, start="teacher"), needs=("teacher",)),
}
SYSTEMS |= TRIED
for name, tried in TRIED.items():
    SYSTEMS |= {f"{name}@{lr}": replace(tried, flags=f"--lr {lr}") for lr in ("1e-5", "4e-5")}


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = tables.build_parser(__doc__)
    parser.add_argument("--systems", nargs="+", required=True, choices=list(SYSTEMS))
    args, _ = tables.plan(parser, argv)
    for seed in args.seeds:
        trial = tables.Trial(Grid(("multirc",), tuple(args.systems), FLAGS), seed, args)
        trial.file = args.results / "multirc-remedies.jsonl"
        while missing := trial.missing():
            trial.train(missing[0])


if __name__ == "__main__":
    main()
