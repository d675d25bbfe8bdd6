"""Draw the lessons' pictures into docs/pictures, from the demos and from lesson 1's run."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from classroom import demos
from nanomrc import plots, storage
from nanomrc.errors import one_line_errors
from nanomrc.plots import BLUE, COLOURS, canvas, svg


def floors(run: Path) -> bytes:
    found = storage.read_json(run / "results.json")
    reader = {"ALBERT with DUMA": found["accuracy"]["multitask"]["dev"]}
    floors = {f"floor: {name}": x for name, x in found["floors"]["dev"].items()}
    return plots.accuracies("generated dev questions", reader, floors, found["n"]["dev"])


@svg
def sizes() -> Figure:
    figure, axes = canvas("Parameters", "millions", 2.2)
    found = demos.sizes()
    embeddings, layers = ([parts[i] / 1e6 for parts in found.values()] for i in (0, 1))
    axes.barh(list(found), embeddings, color=COLOURS["distilled"], label="embeddings")
    axes.barh(list(found), layers, left=embeddings, color=BLUE, label="layers")
    axes.invert_yaxis()
    axes.legend()
    return figure


@svg
def sampling() -> Figure:
    figure, axes = canvas("Which set each batch comes from", "step", 1.6)
    order = demos.sampling()[:200]
    steps = [[i for i, letter in enumerate(order, 1) if letter == task] for task in "rD"]
    axes.eventplot(steps, colors=[BLUE, COLOURS["distilled"]], linewidths=0.8, linelengths=0.8)
    axes.set_yticks([0, 1], ["RACE", "DREAM"])
    return figure


@svg
def temperature() -> Figure:
    figure, axes = canvas("softmax([4, 0, 0] / Ω)", height=2.2)
    targets = demos.temperature()
    for i, target in enumerate(targets.values()):
        axes.bar([i - 0.25, i, i + 0.25], target, 0.22, color=[COLOURS["teacher"], "#aaa", "#aaa"])
    axes.set_xticks(range(len(targets)), [f"Ω = {omega:g}" for omega in targets])
    return figure


@svg
def game() -> Figure:
    figure, axes = canvas("The student's features, pulled by AFL alone")
    teacher, student, path = demos.game()
    for name, (x, y) in {"teacher": teacher[:150].T, "student": student[:150].T}.items():
        axes.scatter(x, y, 8, color=COLOURS[name], label=name, alpha=0.6)
    axes.plot(path[:, 0], path[:, 1], color=COLOURS["distilled"], label="the path of its centre")
    axes.set(xticks=[], yticks=[])
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@svg
def gain() -> Figure:
    figure, axes = canvas("babi10 (generated): a line for each seed")
    runs = demos.gain()
    systems = ["student", "control", "distilled", "teacher"]
    for seed in zip(*(runs[system] for system in systems)):
        accuracies = [row["accuracy"] for row in seed]
        axes.plot(systems, accuracies, color="#bbbbbb", linewidth=1, zorder=1)
        axes.scatter(systems, accuracies, color=[COLOURS[system] for system in systems])
    floor = max(runs["student"][0]["floors"].values())
    axes.axhline(floor, color="#aaaaaa", linestyle=":", label="highest floor")
    axes.set_ylabel("accuracy on dev")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="upper left")
    return figure


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m classroom.pictures", description=__doc__)
    parser.add_argument("run", type=Path, help="lesson 1's run, once lesson 3 has drawn in it")
    parser.add_argument("--out", type=Path, default=Path("docs/pictures"))
    args = parser.parse_args(argv)
    found = {draw.__name__: draw() for draw in (sizes, sampling, temperature, game, gain)}
    found["floors"] = floors(args.run)
    found["co-attention"] = (args.run / "co-attention.svg").read_bytes()
    for name, picture in found.items():
        storage.write_bytes(args.out / f"{name}.svg", picture)


if __name__ == "__main__":
    main()
