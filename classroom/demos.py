"""The lessons' demonstrations. Each uses the project's own functions, and takes seconds."""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from albert import Albert, Config
from data import sample_batches
from distill import Discriminator, afl_loss, kd_loss
from experiments import grids, rows
from nanomrc.errors import one_line_errors

CPU = torch.device("cpu")


def sizes() -> dict[str, list[int]]:
    """Count the parameters of one network with ALBERT's two ideas, with one, and with neither."""

    def count(config: Config) -> list[int]:
        with torch.device("meta"):  # shapes, and no memory
            model = Albert(config, pooler=False)
        layers = sum(p.numel() for p in model.layers.parameters())
        return [sum(p.numel() for p in model.parameters()) - layers, layers]

    config = Config.from_pretrained("albert/albert-base-v2")
    narrow, shared = count(config)
    wide, unshared = count(replace(config, model_type="bert", embedding_size=config.hidden_size))
    found = {
        "neither idea: BERT": [wide, unshared],
        "narrow embeddings": [narrow, unshared],
        "one shared layer": [wide, shared],
        "both: ALBERT": [narrow, shared],
    }
    print(f"{'':20}{'embeddings':>12}{'layers':>12}{'in all':>12}")
    for name, (embeddings, layers) in found.items():
        print(f"{name:20}{embeddings:12,}{layers:12,}{embeddings + layers:12,}")
    return found


def sampling() -> str:
    """One epoch of Wan's batches, with a letter standing in for each question."""
    tasks: list[Any] = [["D"] * 6_116, ["r"] * 87_866]  # DREAM's and RACE's training questions
    steps = sum(-(-len(task) // 24) for task in tasks)
    order = "".join(str(batch[0]) for batch in islice(sample_batches(tasks, 24, seed="0"), steps))
    print(f"The first batches (D is DREAM, r is RACE):\n{order[:80]}")
    print(f"DREAM has {order.count('D')} of the epoch's {steps:,} batches of 24.")
    print(f"Its last comes at step {order.rindex('D') + 1:,}.")
    return order


def temperature() -> dict[float, Tensor]:
    """What a teacher with logits [4, 0, 0] asks of a student with [1, 2, 0]."""
    teacher, student = torch.tensor([[4.0, 0, 0]]), torch.tensor([[1.0, 2, 0]], requires_grad=True)
    targets = {}
    print("temperature   teacher's target      loss   gradient on the student's logits")
    for omega in (1.0, 2.0, 4.0, 8.0):
        targets[omega] = (teacher[0] / omega).softmax(0)
        loss = kd_loss(student, teacher, omega)
        [[gradient]] = torch.autograd.grad(loss, student)
        target = " ".join(f"{p:.3f}" for p in targets[omega])
        print(f"{omega:11g}   {target}   {loss:.4f}   " + " ".join(f"{g:+.3f}" for g in gradient))
    return targets


def game() -> tuple[Tensor, Tensor, Tensor]:
    """AFL in two dimensions. The student's features are a cloud, and all it can do is move."""
    torch.manual_seed(0)
    teacher, student = torch.randn(1000, 2), torch.randn(1000, 2) + torch.tensor([5.0, 2.0])
    shift = torch.zeros(2, requires_grad=True)
    optimizer, D = torch.optim.Adam([shift], lr=0.05), Discriminator(2, 16, 0.02, CPU)
    k, path = 5, []
    print("step   distance between the clouds   D's accuracy")
    for step in range(401):
        features = student + shift
        if step % k == 0:
            D.learn([teacher], [features.detach()], size=1, passes=20)
        path.append(features.detach().mean(0))
        if step % 50 == 0:
            distance = (path[-1] - teacher.mean(0)).norm()
            print(f"{step:4}   {distance:27.2f}   {D.accuracy([teacher], [features]):12.0%}")
        afl_loss(D(features)).backward()
        optimizer.step()
        optimizer.zero_grad()
    return teacher, student, torch.stack(path)


def gain() -> dict[str, list[rows.Row]]:
    """Our own runs on babi10, seed by seed, and then with an interval."""
    found = rows.read(Path(rows.__file__).parent / "results" / "babi10.jsonl")
    found = [row for row in found if row["grid"] == grids.PRESETS["quick"][0].flags]
    runs = {
        system: sorted((r for r in found if r["system"] == system), key=lambda r: r["seed"])
        for system in ("teacher", "student", "control", "distilled")
    }
    for system, some in runs.items():
        print(f"{system:10}" + "".join(f"  seed {r['seed']}: {r['accuracy']:6.1%}" for r in some))
    for a, b in [("teacher", "student"), ("distilled", "student"), ("distilled", "control")]:
        print(f"{a} minus {b}: {rows.compare(runs[a], runs[b])} points")

    a, b = np.random.default_rng(0).binomial(200, 0.7, (2, 100_000))
    print(
        "\nSimulated: two systems that both get 70% right, each by its own luck, on 200 questions."
    )
    print(f"One leads by 3 points or more in {np.mean(abs(a - b) >= 6):.0%} of such comparisons.")
    return runs


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    demos = {demo.__name__: demo for demo in (sizes, sampling, temperature, game, gain)}
    parser = argparse.ArgumentParser("python -m classroom.demos", description=__doc__)
    parser.add_argument("demo", choices=list(demos))
    demos[parser.parse_args(argv).demo]()


if __name__ == "__main__":
    main()
