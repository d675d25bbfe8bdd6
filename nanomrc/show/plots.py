"""The pictures, as SVG. Only this module needs matplotlib, which is the [plot] extra."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from nanomrc.show.scores import Score

Curves = dict[str, list[tuple[int, float]]]  # for each line, its steps and values

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, so the browser's fonts draw any script
    "text.parse_math": False,  # "$5 or $6" is no formula
    "text.usetex": False,
    "svg.hashsalt": "nanomrc",  # the same picture gives the same bytes
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.titlepad": 10,
    "legend.frameon": False,
}
GREEN, BLUE, ORANGE, DARK, GREY = "#009e73", "#0072b2", "#d55e00", "#555555", "#aaaaaa"


def colours_of(systems: list[str]) -> dict[str, str]:
    return dict(zip(systems, cycle([GREEN, BLUE, ORANGE, DARK])))


def svg[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, bytes]:
    @wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # its fonts go unused
            figure = draw(*args, **kwargs)
            file = io.BytesIO()
            figure.savefig(file, format="svg", metadata={"Date": None, "Creator": "nanoMRC"})
        return file.getvalue()

    return drawn


def label(text: str, most: int = 40) -> str:
    """One short line. XML has no way to hold a control character."""
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= most else text[: most - 1] + "…"


def canvas(title: str, x: str = "", height: float = 2.8) -> tuple[Figure, Axes]:
    figure = Figure((4.6, height))
    return figure, figure.add_subplot(title=title, xlabel=x)


@svg
def accuracies(title: str, rows: dict[str, Score], colours: dict[str, str]) -> Figure:
    """A row with no colour is a baseline."""
    figure, axes = canvas("", "accuracy, with its 95% interval", 1 + 0.3 * len(rows))
    figure.suptitle(label(title, 50), size="medium")  # over the labels too, which take up room
    for y, (name, score) in enumerate(rows.items()):
        colour = colours.get(name, GREY)
        axes.plot([score.low, score.high], [y, y], color=colour)
        axes.plot(score.accuracy, y, "o", color=colour)
    highest = max(score.accuracy for name, score in rows.items() if name not in colours)
    axes.axvline(highest, color=GREY, linestyle=":")
    axes.set(yticks=range(len(rows)), yticklabels=rows)
    axes.set(xlim=(0, 1.02), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


@svg
def curves(title: str, lines: Curves, colours: dict[str, str], baseline: float | None) -> Figure:
    """Losses; or, with a `baseline`, accuracies. A long line is averaged down to 100 points."""
    figure, axes = canvas(title, "step")
    for name, points in lines.items():
        parts = np.array_split(np.array(points), min(100, len(points)))
        steps, values = np.array([part.mean(0) for part in parts]).T
        style = "o-" if len(points) < 12 else "-"
        axes.plot(steps, values, style, label=name, color=colours.get(name), clip_on=False)
    if baseline is None:
        axes.set_ylim(bottom=0)
    else:
        axes.axhline(baseline, color=GREY, linestyle=":")
        axes.set_ylim(0, 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlim(0, max(1, axes.get_xlim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.legend()
    return figure


def features(found: dict[str, Tensor], colours: dict[str, str]) -> dict[str, bytes]:
    """The first system's beside each other's, all on the same two axes."""
    every = torch.cat(list(found.values()))
    centre = every.mean(0)
    directions = torch.linalg.svd(every - centre, full_matrices=False).Vh[:2].T
    points = {name: (x - centre) @ directions for name, x in found.items()}
    first, *others = points
    pictures = {}
    for other in others:
        title = f"Features: {first} and {other}"
        pictures[title] = clouds(title, points, {name: colours[name] for name in (first, other)})
    return pictures


@svg
def clouds(title: str, points: dict[str, Tensor], shown: dict[str, str]) -> Figure:
    figure, axes = canvas(title, height=3.2)
    for (name, colour), marker in zip(shown.items(), "ox"):
        x, y = points[name].T
        axes.scatter(x, y, 14, marker=marker, color=colour, label=name, alpha=0.7)
    axes.update_datalim(torch.cat(list(points.values())).numpy())  # all on one scale
    axes.set(xticks=[], yticks=[])
    figure.legend(loc="outside lower center", ncols=2)
    return figure


@svg
def co_attention(option: str, passage: list[str], query: list[str], maps: list[Tensor]) -> Figure:
    """Both maps have a row for each passage token, and a column for each query token."""
    figure = Figure((max(7, 2.5 + 0.45 * len(query)), 2.4 + 0.2 * len(passage)))
    figure.suptitle(f"DUMA's attention for the option: {label(option, 24)}")
    titles = (
        "the passage reads the query\n(rows sum to 1)",
        "the query reads the passage\n(columns do)",
    )
    for place, (weights, title) in enumerate(zip(maps, titles), 1):
        axes = figure.add_subplot(1, 2, place, title=title)
        image = axes.imshow(
            weights.numpy(), cmap="Blues", vmin=0, aspect="auto", interpolation="none"
        )
        # matplotlib guesses Chinese too narrow, so the spaces keep room for it.
        axes.set_xticks(range(len(query)), [f" {label(t, 14)}" for t in query], rotation=90)
        axes.set_yticks(range(len(passage)), [f" {label(t, 14)}" for t in passage])
        figure.colorbar(image, aspect=max(20, 2 * len(passage)))
    return figure
