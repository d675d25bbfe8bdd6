"""From the rows to Markdown: the papers' tables beside ours, and a verdict on each claim."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from experiments import rows
from experiments.grids import PRESETS, Grid
from nanomrc import storage
from nanomrc.compare import Interval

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
            ("enc2dec", "An LSTM writes evidence for the teacher", "68.6 / 68.9"),
            ("enc2dec-pretrained", "The same, over a frozen pretrained encoder", "68.9 / 69.0"),
            ("distilled", "The student, distilled in the second phase", "71.3 / 71.0"),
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
            ("cls", "ALBERT with [CLS]", "89.2 / 88.5, quoted"),
            ("duma", "DUMA, on as many DREAM questions as `multitask`", "90.7 / 88.6"),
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


CLAIMS = [  # a claim, the two systems that it compares, and its test
    ("The teacher beats the student", "teacher", "student", gain_of(9.2)),
    ("Distillation beats the student", "distilled", "student", gain_of(2.6)),
    ("Distillation beats the control", "distilled", "control", gain_of(2.6)),
    ("AFL helps", "distilled", "no-afl", gain_of(0.9)),
    ("AFL beats a cosine loss", "distilled", "cosine", gain_of(0.4)),
    ("PKD helps", "distilled", "no-pkd", gain_of(1.1)),
    ("PKD beats KL", "distilled", "kl", gain_of(0.5)),
    ("A small k is best", "distilled", "k-larger", gain_of(0.5)),
    ("A small k is best", "distilled", "k-largest", gain_of(0.7)),
    ("The pipelines gain little", "enc2dec", "student", less_than(2.6)),
    ("The pipelines gain little", "enc2dec-pretrained", "student", less_than(2.6)),
    ("DUMA beats [CLS]", "duma", "cls", gain_of(0.1)),
    ("RACE helps DREAM, at equal DREAM questions", "multitask", "duma", gain_of(3.2)),
    ("RACE helps DREAM, at equal steps", "multitask", "duma-equal-steps", gain_of(3.2)),
]

# ---- Ours

OPENING = """\
`python -m experiments.tables` writes this page from the rows beside it. Accuracies are in percent.
[The method](../../docs/results.md) says what each system is, and how to read an interval. The
published figures come from other data or larger models, and do not compare with ours."""

Runs = dict[str, list[rows.Row]]  # by system, in the order of their seeds


def markdown(header: list[str], lines: list[list[str]]) -> str:
    every = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in every)


def claims_table(found: list[tuple[str, Grid, Runs]]) -> str:
    lines = []
    for claim, a, b, test in CLAIMS:
        for title, grid, runs in found:
            if a in grid.systems and b in grid.systems:
                gain = rows.compare(runs[a], runs[b])
                short = "too few seeds" if runs[a] and runs[b] else "not run"
                outcome = [str(gain), test(gain)] if gain else ["", short]
                lines.append([claim, title, f"`{a}` − `{b}`", *outcome])
    return markdown(["Claim", "Data", "Difference", "Points (95% interval)", "Verdict"], lines)


def accuracy_table(table: Table, grid: Grid, runs: Runs, published: str) -> str:
    title, base, systems = table
    lines = []
    for system, what, theirs in systems:
        if system in grid.systems:
            ours = runs[system]
            mean = f"{100 * fmean(row['accuracy'] for row in ours):.1f}" if ours else "not run"
            seeds = ", ".join(f"{100 * row['accuracy']:.1f}" for row in ours)
            gain = rows.compare(ours, runs[base]) if system != base else None
            lines.append([f"`{system}`", what, mean, seeds, str(gain or ""), theirs])
    header = ["System", "What it is", "Ours", "By seed", f"Minus `{base}`", published]
    return f"### {title}\n\n{markdown(header, lines)}" if len(lines) > 1 else ""


def section(title: str, flags: str, grid: Grid, runs: Runs) -> list[str]:
    every = [row for some in runs.values() for row in some]
    mode = "multitask" if "duma" in grid.systems else "mskdts"
    published = f"Published: {PUBLISHED[mode]}"
    tables = [accuracy_table(t, grid, runs, published) for t in (YU if mode == "mskdts" else WAN)]
    tables = [table for table in tables if table]
    if not every:
        return [f"## {title}", *tables]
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


def page(folder: Path) -> str:
    """The quick grids, run or not, and then whatever else has rows."""
    grids = {grid.sets[0]: grid for preset in PRESETS.values() for grid in preset}
    usual = [(grid.sets[0], grid.flags) for grid in PRESETS["quick"]]
    groups: dict[tuple[str, str], Runs] = {key: defaultdict(list) for key in usual}
    for data in grids:
        for row in sorted(rows.read(folder / f"{data}.jsonl"), key=lambda row: row["seed"]):
            groups.setdefault((data, row["grid"]), defaultdict(list))[row["system"]].append(row)
    found: list[tuple[str, Grid, Runs]] = []
    sections = []
    for (data, flags), runs in groups.items():
        title = data + (" (generated)" if data == "babi10" else "")
        if (data, flags) not in usual:
            title += f", variant {len(found) - len(usual) + 1}"
        found.append((title, grids[data], runs))
        sections += section(title, flags, grids[data], runs)
    parts = ["# The papers' tables", OPENING, "## Verdicts", claims_table(found), *sections]
    return "\n\n".join(parts) + "\n"


def write(folder: Path) -> Path:
    storage.write_bytes(folder / "tables.md", page(folder).encode())
    return folder / "tables.md"
