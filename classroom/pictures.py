"""Draw the lessons' pictures into docs/pictures. One of them comes from lesson 1's run."""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
from matplotlib.figure import Figure

from albert import Albert, Config
from data import sample_batches
from distill import Discriminator, afl_loss
from model import new_layout
from nanomrc import files
from nanomrc.errors import one_line_errors
from nanomrc.question import Question
from nanomrc.show import plots
from nanomrc.show.plots import BLUE, GREEN, ORANGE, canvas, svg
from nanomrc.show.scores import Score, wilson


def baselines(run: Path) -> bytes:
    found = files.read_json(run / "results.json")
    accuracies = {"ALBERT with DUMA": found["accuracy"]["multitask"]["dev"]}
    accuracies |= {f"baseline: {name}": x for name, x in found["floors"]["dev"].items()}
    rows = {name: Score(x, *wilson(x, found["n"]["dev"])) for name, x in accuracies.items()}
    return plots.accuracies("generated dev questions", rows, {"ALBERT with DUMA": BLUE})


@svg
def sizes() -> Figure:
    figure, axes = canvas("Parameters", "millions", 2.2)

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
    embeddings, layers = ([parts[i] / 1e6 for parts in found.values()] for i in (0, 1))
    axes.barh(list(found), embeddings, color=ORANGE, label="embeddings")
    axes.barh(list(found), layers, left=embeddings, color=BLUE, label="layers")
    axes.invert_yaxis()
    axes.legend()
    return figure


@svg
def sampling() -> Figure:
    figure, axes = canvas("Which set each batch comes from", "step", 1.6)
    layout = new_layout("albert/albert-base-v2", "opt")
    dream, race = (layout(Question(name, "", "", ["a", "b"])) for name in "Dr")
    batches = islice(sample_batches([[dream] * 6_116, [race] * 87_866], 24, seed="0"), 200)
    steps: list[list[int]] = [[], []]
    for step, batch in enumerate(batches, 1):
        steps[batch[0] is dream].append(step)
    axes.eventplot(steps, colors=[BLUE, ORANGE], linewidths=0.8, linelengths=0.8)
    axes.set_yticks([0, 1], ["RACE", "DREAM"])
    return figure


@svg
def temperature() -> Figure:
    figure, axes = canvas("softmax([4, 0, 0] / Ω)", height=2.2)
    targets = {omega: (torch.tensor([4.0, 0, 0]) / omega).softmax(0) for omega in (1, 2, 4, 8)}
    for i, target in enumerate(targets.values()):
        axes.bar([i - 0.25, i, i + 0.25], target, 0.22, color=[GREEN, "#aaa", "#aaa"])
    axes.set_xticks(range(len(targets)), [f"Ω = {omega:g}" for omega in targets])
    return figure


@svg
def game() -> Figure:
    figure, axes = canvas("The student's features, pulled by AFL alone")
    torch.manual_seed(0)
    teacher, student = torch.randn(1000, 2), torch.randn(1000, 2) + torch.tensor([5.0, 2.0])
    shift, centres = torch.zeros(2, requires_grad=True), []
    optimizer, D = torch.optim.Adam([shift], 0.05), Discriminator(2, 16, 0.02, torch.device("cpu"))
    for step in range(401):
        if step % 5 == 0:
            D.learn([teacher], [student + shift.detach()], size=1, passes=20)
        centres.append(student.mean(0) + shift.detach())
        afl_loss(D(student + shift)).backward()
        optimizer.step()
        optimizer.zero_grad()
    path = torch.stack(centres)
    for name, cloud, colour in [("teacher", teacher, GREEN), ("student", student, BLUE)]:
        axes.scatter(cloud[:150, 0], cloud[:150, 1], 8, color=colour, label=name, alpha=0.6)
    axes.plot(path[:, 0], path[:, 1], color=ORANGE, label="the path of its centre")
    axes.set(xticks=[], yticks=[])
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m classroom.pictures", description=__doc__)
    parser.add_argument("run", type=Path, help="lesson 1's run")
    parser.add_argument("--out", type=Path, default=Path("docs/pictures"))
    args = parser.parse_args(argv)
    found = {draw.__name__: draw() for draw in (sizes, sampling, temperature, game)}
    found["baselines"] = baselines(args.run)
    for name, picture in found.items():
        files.write_bytes(args.out / f"{name}.svg", picture)


if __name__ == "__main__":
    main()
