"""From the rows to Markdown: the papers' tables beside ours, and a verdict on each claim."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from matplotlib.figure import Figure

from experiments import rows
from experiments.grids import PRESETS, Grid
from nanomrc import files
from nanomrc.show import plots
from nanomrc.show.intervals import Interval

# ---- What the papers print: a system, what it is, and its accuracy on dev / test

Table = tuple[str, str, list[tuple[str, str, str]]]  # a title, the system to compare with, lines

YU: list[Table] = [
    (
        "The main comparison (Yu et al., Table 2)",
        "control",
        [
            ("no-passage", "The student, with no passage", ""),
            ("student", "Reads the document", "68.2 / 68.4"),
            ("control", "The student, trained for a second phase", ""),
            ("document-teacher", "Distilled from a teacher that read the documents", ""),
            ("enc2dec", "An LSTM writes evidence for the teacher", "68.6 / 68.9"),
            ("enc2dec-pretrained", "The same, over a frozen pretrained encoder", "68.9 / 69.0"),
            ("distilled", "The student, distilled in the second phase", "71.3 / 71.0"),
            ("control-equal-compute", "The student, with as many tokens as `improved`", ""),
            ("improved", "Ours: it selects sentences, and reads those", ""),
            ("teacher", "Reads the evidence", "77.2 / 77.6"),
        ],
    ),
    (
        "Ablations (Tables 3 and 4)",
        "distilled",
        [
            ("distilled", "The whole recipe", "71.3 / 71.0"),
            ("k-larger", "k times 10/3", "71.0 / 70.5"),
            ("k-largest", "k times 50/3", "70.6 / 70.3"),
            ("cosine", "Cosine distance in place of AFL", "70.7 / 70.6"),
            ("no-afl", "No AFL", "70.2 / 70.1"),
            ("kl", "KL at temperature 1 in place of PKD", "70.9 / 70.5"),
            ("no-pkd", "No PKD", "69.7 / 69.9"),
        ],
    ),
    (
        "Readers of the document (Table 1)",
        "student",
        [
            ("bidaf", "BiDAF", "55.7 / 55.8"),
            ("bidaf-contextual", "BiDAF; a frozen encoder stands in for ELMo", "58.4 / 58.9"),
            ("bert", "BERT-base", "61.4 / 61.1"),
            ("student", "ALBERT", "68.2 / 68.4"),
        ],
    ),
    (
        "Readers of the evidence (Table 1)",
        "teacher",
        [
            ("bidaf-evidence", "BiDAF", "68.9 / 68.3"),
            ("bidaf-contextual-evidence", "BiDAF, with the frozen encoder", "70.3 / 70.9"),
            ("bert-evidence", "BERT-base", "73.8 / 73.4"),
            ("teacher", "ALBERT", "77.2 / 77.6"),
        ],
    ),
]
WAN: list[Table] = [
    (
        "Wan's Table 1",
        "duma",
        [
            ("no-passage", "DUMA, with no passage", ""),
            ("bert", "BERT-base with [CLS]", "66.0 / 66.8, BERT-large, quoted"),
            ("cls", "The [CLS] head", "89.2 / 88.5, quoted"),
            ("duma", "DUMA, on DREAM alone", "90.7 / 88.6"),
            ("duma-equal-steps", "DUMA, for as many steps as `multitask`", ""),
            ("multitask", "DUMA, on DREAM and RACE", "91.9 / 91.8"),
            ("one-pass", "DUMA, reading each passage once", ""),
        ],
    )
]
PUBLISHED = {"mskdts": "ReCO dev / test A", "multitask": "DREAM dev / test, xxlarge"}


def gain_of(points: float) -> Callable[[Interval], str]:
    """It does not hold if the interval lies below the gain that the paper reports on test."""
    return lambda found: found.verdict(claimed=points / 100)


def less_than(points: float) -> Callable[[Interval], str]:
    most = points / 100
    return lambda found: Interval(most - found.mean, most - found.high, most - found.low).verdict()


class Claim(NamedTuple):
    text: str
    a: str  # the two systems that it compares
    b: str
    published: float | None  # a minus b in the paper, on test
    test: Callable[[Interval], str]


def gains(text: str, a: str, b: str, published: float | None = None) -> Claim:
    return Claim(text, a, b, published, gain_of(published or 0))


CLAIMS = [
    gains("The teacher beats the student", "teacher", "student", 9.2),
    gains("Distillation beats the student", "distilled", "student", 2.6),
    gains("Distillation beats the control", "distilled", "control", 2.6),
    gains("The evidence is why", "distilled", "document-teacher"),
    gains("AFL helps", "distilled", "no-afl", 0.9),
    gains("PKD helps", "distilled", "no-pkd", 1.1),
    gains("AFL beats a cosine loss", "distilled", "cosine", 0.4),
    gains("PKD beats KL", "distilled", "kl", 0.5),
    gains("A small k beats a larger", "distilled", "k-larger", 0.5),
    gains("A small k beats the largest", "distilled", "k-largest", 0.7),
    Claim("A pipeline gains little", "enc2dec", "student", 0.5, less_than(2.6)),
    Claim("A pretrained one gains little", "enc2dec-pretrained", "student", 0.6, less_than(2.6)),
    gains("DUMA beats [CLS]", "duma", "cls", 0.1),
    gains("RACE helps DREAM", "multitask", "duma", 3.2),
    gains("RACE helps, at equal steps", "multitask", "duma-equal-steps", 3.2),
    gains("Ours: selecting beats the control", "improved", "control"),
    gains("Ours: the same, at equal compute", "improved", "control-equal-compute"),
]

# ---- Ours

OPENING = """\
`python -m experiments.tables` writes this page from the rows beside it. Accuracies are in percent.
[The method](../../docs/results.md) says what each system is, and how to read an interval. The
published figures come from other data or larger models, and do not compare with ours. A verdict
takes three seeds, and an interval from one seed covers only the draw of the questions.

![Each claim's interval, beside the paper's figure](claims.svg)"""
GENERATED = " (generated)"
TOO_FEW = "too few seeds"
COLOURS = {
    "holds": "#009e73",
    "does not hold": "#d55e00",
    "cannot tell": "#888888",
    TOO_FEW: "#56b4e9",
}

Runs = dict[str, list[rows.Row]]  # by system, in the order of their seeds


def markdown(header: list[str], lines: list[list[str]]) -> str:
    every = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in every)


class Group(NamedTuple):
    """The rows of one set under the same flags, with the same share of wrong labels."""

    title: str
    flags: str
    grid: Grid
    runs: Runs
    wrong_labels: float = 0.0


class Verdict(NamedTuple):
    claim: Claim
    title: str = ""  # its group's
    gain: Interval | None = None
    outcome: str = TOO_FEW


def judge(claim: Claim, group: Group) -> Verdict:
    a, b = group.runs[claim.a], group.runs[claim.b]
    gain = rows.compare(a, b)
    enough = len({row["seed"] for row in a} & {row["seed"] for row in b}) >= 3
    return Verdict(claim, group.title, gain, claim.test(gain) if gain and enough else TOO_FEW)


def verdicts(groups: list[Group]) -> list[Verdict]:
    found: list[Verdict] = []
    for claim in CLAIMS:
        found += [line for g in groups if (line := judge(claim, g)).gain] or [Verdict(claim)]
    return found


def claims_table(found: list[Verdict]) -> str:
    lines = []
    for claim, title, gain, outcome in found:
        published = f"{claim.published:+}" if claim.published else ""
        difference = f"`{claim.a}` − `{claim.b}`"
        lines.append([claim.text, difference, title, str(gain or ""), published, outcome])
    header = ["Claim", "Difference", "Data, encoder", "Points (95% interval)", "Paper", "Verdict"]
    return markdown(header, lines)


@plots.svg
def picture(found: list[Verdict]) -> Figure:
    figure = Figure((8.5, 1.3 + 0.26 * len(found)))
    axes = figure.add_subplot(xlabel="points of accuracy; logarithmic beyond ±5")
    labels = []
    for y, (claim, title, gain, outcome) in enumerate(found):
        labels.append(f"{claim.text}: {title or 'not run'}")
        if gain:
            mean, low, high = (100 * x for x in gain[:3])
            axes.plot([low, high], [y, y], color=COLOURS[outcome])
            axes.plot(mean, y, "o", color=COLOURS[outcome])
        if claim.published:
            axes.plot(claim.published, y, "x", color="black")
    for verdict, colour in COLOURS.items():
        axes.plot([], "o-", color=colour, label=verdict)
    axes.plot([], "x", color="black", label="the paper's figure")
    axes.axvline(0, color="#aaaaaa", linestyle=":")
    axes.set_xscale("symlog", linthresh=5)
    axes.set_xticks(ticks := [-20, -5, -2, 0, 2, 5, 10, 20, 50], list(map(str, ticks)))
    axes.minorticks_off()
    axes.set_yticks(range(len(found)), labels, size="small")
    axes.set(xlim=(-30, 70), ylim=(len(found) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=5)
    return figure


@plots.svg
def labels_picture(groups: list[Group]) -> Figure:
    """The gain over the control against the share of wrong labels, for each grid that has some."""
    grids = sorted({(group.grid.sets, group.flags) for group in groups if group.wrong_labels})
    figure = Figure((7.5, 3.2))
    figure.supxlabel("share of the training labels that were made wrong", size="medium")
    figure.supylabel("points over the control", size="medium")
    teachers = {"distilled": ("evidence", "#d55e00"), "document-teacher": ("documents", "#0072b2")}
    for axes, key in zip(figure.subplots(1, len(grids) or 1, sharey=True, squeeze=False)[0], grids):
        some = [group for group in groups if (group.grid.sets, group.flags) == key]
        for group, (side, (system, (_, colour))) in product(some, enumerate(teachers.items())):
            x = group.wrong_labels + 0.012 * (side - 0.5)
            ours, control = group.runs[system], group.runs["control"]
            if gain := rows.compare(ours, control):
                pairs = rows.by_seed(ours, control)
                seeds = [100 * (a["accuracy"] - b["accuracy"]) for a, b in pairs]
                axes.plot([x] * len(seeds), seeds, ".", color=colour, alpha=0.5)
                axes.plot([x, x], [100 * gain.low, 100 * gain.high], color=colour)
                axes.plot(x, 100 * gain.mean, "D", color=colour)
        axes.axhline(0, color="#aaaaaa", linestyle=":")
        axes.set_xticks([g.wrong_labels for g in some], [f"{g.wrong_labels:.0%}" for g in some])
        axes.set_title(some[0].title)
    for text, colour in teachers.values():
        figure.axes[0].plot([], "D-", color=colour, label=f"the teacher read the {text}")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def accuracy_table(table: Table, runs: Runs, published: str) -> str:
    title, base, systems = table
    lines = []
    for system, what, theirs in systems:
        if ours := runs[system]:
            splits = zip(*(row["by_split"] for row in ours))
            mean = " / ".join(f"{100 * fmean(accuracies):.1f}" for accuracies in splits)
            seeds = ", ".join(f"{100 * row['accuracy']:.1f}" for row in ours)
            gain = rows.compare(ours, runs[base]) if system != base else None
            lines.append([f"`{system}`", what, mean, seeds, str(gain or ""), theirs])
    header = ["System", "What it is", "Ours", "By seed", f"Minus `{base}`", published]
    return f"### {title}\n\n{markdown(header, lines)}" if len(lines) > 1 else ""


def section(group: Group) -> list[str]:
    title, flags, grid, runs, _ = group
    every = [row for some in runs.values() for row in some]
    mode = "multitask" if grid.is_wan else "mskdts"
    published = f"Published: {PUBLISHED[mode]}"
    tables = [accuracy_table(t, runs, published) for t in (YU if mode == "mskdts" else WAN)]
    tables = [table for table in tables if table]
    row = max(every, key=lambda row: len(row["train"]))
    train = " and ".join(f"{count:,} of {name}" for name, count in row["train"].items())
    seeds = ", ".join(map(str, sorted({row["seed"] for row in every})))
    machines = "; ".join(sorted({row.get("hardware") or "?" for row in every}))
    facts = [
        f"Flags: `{flags}`",
        f"Training questions: {train}. Scored: {row['n']:,} of {row['split']}, "
        f"on {len(row['correct'].split()):,} passages. Seeds: {seeds}",
        "Floors: " + ", ".join(f"{name} {100 * x:.1f}" for name, x in row["floors"].items()),
        f"{len(every)} runs in {sum(r.get('time', 0) for r in every) / 3600:.1f} hours: {machines}",
    ]
    return [f"## {title}", "\n".join(f"- {fact}." for fact in facts), *tables]


def read_groups(folder: Path) -> list[Group]:
    """Real text comes first, and the most questions first."""
    grids = {grid.sets[0]: grid for preset in PRESETS.values() for grid in preset}
    groups: list[Group] = []
    for data in sorted(grids, key=lambda data: (data == "babi10", data != "multirc")):
        by_flags: dict[tuple[str, float], Runs] = {}
        found = sorted(
            rows.runs(folder / f"{data}.jsonl"), key=lambda r: (-r["n"], rows.run_key(r))
        )
        for row in found:
            by_flags.setdefault(rows.run_key(row)[:2], defaultdict(list))[row["system"]].append(row)
        for (flags, wrong), runs in by_flags.items():
            model = Path(next(iter(runs.values()))[0]["settings"]["model"]).name
            title = f"{data}{GENERATED * (data == 'babi10')}, {model.removeprefix('ms-marco-')}"
            title += "".join(f", {head}" for head in re.findall(r"--head[ =](\S+)", flags))
            title += f", {wrong:.0%} wrong labels" if wrong else ""
            if alike := sum(group.title.partition(", variant")[0] == title for group in groups):
                title += f", variant {alike + 1}"
            groups.append(Group(title, flags, grids[data], runs, wrong))
    return groups


def page(folder: Path) -> str:
    groups = read_groups(folder)
    parts = ["# The papers' tables", OPENING, "## Verdicts", claims_table(verdicts(groups))]
    return "\n\n".join(parts + [part for group in groups for part in section(group)]) + "\n"


def write(folder: Path) -> Path:
    files.write_bytes(folder / "tables.md", page(folder).encode())
    return folder / "tables.md"


def draw(folder: Path) -> None:
    groups = read_groups(folder)
    files.write_bytes(folder / "claims.svg", picture(verdicts(groups)))
    files.write_bytes(folder / "labels.svg", labels_picture(groups))
