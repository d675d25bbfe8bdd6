"""From the rows to Markdown: each grid's systems, and a verdict on each claim of the papers."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from experiments import rows
from experiments.rows import Row
from nanomrc import files
from nanomrc.show import plots

Runs = dict[str, list[Row]]  # by system
SETS = ["multirc", "reco", "fever", "dream", "babi10", "toy-moods"]
GENERATED = ["babi10", "toy-moods"]

# A claim; the two systems that it compares; and their difference in the paper, on test.
CLAIMS = [
    ("The teacher beats the student", "teacher", "student", 9.2),
    ("Distillation beats the student", "distilled", "student", 2.6),
    ("Distillation beats the control", "distilled", "control", 2.6),
    ("It beats a teacher that read the documents", "distilled", "document-teacher", 0),
    ("It beats a pipeline", "distilled", "enc2dec", 2.1),
    ("It beats a pretrained pipeline", "distilled", "enc2dec-pretrained", 2.0),
    ("AFL helps", "distilled", "no-afl", 0.9),
    ("PKD helps", "distilled", "no-pkd", 1.1),
    ("AFL beats a cosine loss", "distilled", "cosine", 0.4),
    ("PKD beats KL", "distilled", "kl", 0.5),
    ("A small k beats a larger", "distilled", "k-larger", 0.5),
    ("A small k beats the largest", "distilled", "k-largest", 0.7),
    ("DUMA beats [CLS]", "duma", "cls", 0.1),
    ("RACE helps DREAM", "multitask", "duma", 3.2),
    ("RACE helps, at equal steps", "multitask", "duma-equal-steps", 3.2),
    ("Ours: selecting beats the control", "improved", "control", 0),
    ("Ours: the same, at equal compute", "improved", "control-equal-compute", 0),
    ("Ours: selecting beats the control, with no teacher's losses", "selector-only", "control", 0),
    ("Ours: the teacher's losses add to selecting", "improved", "selector-only", 0),
    ("Ours: starting from `reader/` helps", "from-reader", "from-albert", 0),
]
OPENING = """# Every system's score

`python -m experiments.tables` writes this page from the rows beside it. Accuracies are in percent.
[systems.py](../systems.py) defines each system, and [Results](../../docs/results.md) says how to
read an interval. The papers' differences come from other data or larger models."""


def read_groups(file: Path) -> dict[tuple[str, float], Runs]:
    """A set's rows, by their flags and their share of wrong labels."""
    groups: dict[tuple[str, float], Runs] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows.read(file), key=lambda row: (row["seed"], row["split"])):
        groups[row["grid"], row.get("wrong_labels", 0.0)][row["system"]].append(row)
    return dict(sorted(groups.items()))


def markdown(header: list[str], lines: list[list[str]]) -> str:
    every = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in every)


def accuracy(some: list[Row]) -> str:
    return f"{100 * fmean([row['accuracy'] for row in some], [row['n'] for row in some]):.1f}"


def section(runs: Runs) -> list[str]:
    every = [row for some in runs.values() for row in some]
    row = max(every, key=lambda row: len(row["train"]))
    seeds = sorted({row["seed"] for row in every})
    title = row["data"] + (" (generated)" if row["data"] in GENERATED else "")
    title += f", {Path(every[0]['settings']['model']).name}"
    title += ", one seed" if len(seeds) == 1 else f", {len(seeds)} seeds"
    if row.get("wrong_labels"):
        title += f", {row['wrong_labels']:.0%} wrong labels"
    train = " and ".join(f"{count:,} of {name}" for name, count in row["train"].items())
    splits = "its own fold" if "fold" in row else " and ".join(sorted({r["split"] for r in every}))
    baselines = ", ".join(f"{name} {100 * x:.1f}" for name, x in row["floors"].items())
    facts = f"`{row['grid']}`\n\nSeed {row['seed']} trains on {train}, and is scored on {splits}. "
    facts += f"Its baselines on {row['n']:,} {row['split']} questions are {baselines}."

    scores = []
    for system, some in runs.items():
        by_seed = [[row for row in some if row["seed"] == seed] for seed in seeds]
        scores.append([f"`{system}`", accuracy(some), ", ".join(accuracy(x) for x in by_seed if x)])
    verdicts = []
    for claim, a, b, published in CLAIMS:
        gain = rows.compare(runs.get(a, []), runs.get(b, []))
        if gain:
            verdict = gain.verdict(claimed=published / 100)
            verdicts.append([claim, f"`{a}` − `{b}`", str(gain), str(published or ""), verdict])
    tables = [markdown(["System", "Mean", "By seed"], scores)]
    if verdicts:
        tables.append(markdown(["Claim", "Difference", "Points", "Paper", "Verdict"], verdicts))
    return [f"## {title}", facts, *tables]


def page(folder: Path) -> str:
    parts = [OPENING]
    for name in SETS:
        for runs in read_groups(folder / f"{name}.jsonl").values():
            parts += section(runs)
    return "\n\n".join(parts) + "\n"


@plots.svg
def labels_picture(groups: dict[tuple[str, float], Runs]) -> Figure:
    """The gain over the control against the share of wrong labels, with a dot for each seed."""
    figure, axes = plots.canvas("bAbI (generated): points over the control", "wrong labels")
    teachers = [
        ("distilled", "evidence", plots.ORANGE),
        ("document-teacher", "documents", plots.BLUE),
    ]
    for side, (system, text, colour) in enumerate(teachers):
        axes.plot([], "D-", color=colour, label=f"the teacher read the {text}")
        for (_, wrong), runs in groups.items():
            x = wrong + 0.012 * (side - 0.5)
            for passages in rows.differences(runs[system], runs["control"]).values():
                axes.plot(
                    x, 100 * rows.mean_and_variance(passages)[0], ".", color=colour, alpha=0.5
                )
            gain = rows.compare(runs[system], runs["control"])
            if gain:
                axes.plot([x, x], [100 * gain.low, 100 * gain.high], color=colour)
                axes.plot(x, 100 * gain.mean, "D", color=colour)
    axes.axhline(0, color=plots.GREY, linestyle=":")
    axes.set_xticks([wrong for _, wrong in groups], [f"{wrong:.0%}" for _, wrong in groups])
    axes.legend(loc="upper left")
    return figure


def write(folder: Path) -> Path:
    files.write_bytes(folder / "tables.md", page(folder).encode())
    if (folder / "babi10.jsonl").exists():
        files.write_bytes(
            folder / "labels.svg", labels_picture(read_groups(folder / "babi10.jsonl"))
        )
    return folder / "tables.md"
