"""report.html: what a run did, on one page that needs no network and runs no script."""

import base64
import json
import shlex
from collections import defaultdict
from html import escape
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

import checkpoint
import files
import report
from model import read
from questions import Question, sentences
from report import Answers
from runs import Run

NAME = "report.html"
HOW_TO_DRAW = 'Pictures need matplotlib: in the project\'s folder, run pip install ".[plot]"'
EXAMPLES = 3  # of each kind
MAX_SHOWN = 5000  # characters of a text
FEATURES = 40  # dev questions whose features are drawn

HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>nanoMRC run</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: white; max-width: 58rem;
       margin: auto; padding: 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd }
img { width: 28rem; max-width: 100%; vertical-align: top; margin-bottom: 1rem }
.table { overflow-x: auto; margin: .8rem 0 }
table { border-collapse: collapse; font-size: .9rem }
th, td { padding: .15rem .4rem; text-align: right; white-space: nowrap;
         border-bottom: 1px solid #eee }
th:first-child, td:first-child { text-align: left; white-space: normal; min-width: 4rem }
article { border: 1px solid #ddd; border-radius: 6px; padding: 0 .7rem; margin: 1rem 0 }
.passage { white-space: pre-wrap; max-height: 14rem; overflow-y: auto }
.note { color: #555 }
@media (max-width: 30rem) { table { font-size: .7rem } th, td { padding: .15rem .2rem } }
</style>
"""

Tables = list[tuple[str, dict[str, Answers]]]  # each split's title and answers; first, dev's


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


# Every piece of text reaches the page through `tag`, which escapes it.
def tag(name: str, text: object, kind: str = "") -> str:
    text = str(text) if len(str(text)) <= MAX_SHOWN else str(text)[:MAX_SHOWN] + "…"
    attributes = f' class="{kind}"' if kind else ""
    return f"<{name}{attributes}>{escape(text)}</{name}>"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [[tag("th", cell) for cell in header], *([tag("td", c) for c in row] for row in rows)]
    body = "".join(f"<tr>{''.join(cells)}</tr>" for cells in lines)
    return f'<div class="table"><table>{body}</table></div>'


def picture(svg: bytes, about: str) -> str:
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return f'<img alt="{escape(about)}" src="{source}">'


def accuracy(tables: Tables, drawing: bool) -> list[str]:
    parts = [tag("h2", "Accuracy")]
    note = "A floor needs no passage. Intervals cover the choice of questions, not the seed. "
    parts.append(
        tag("p", note + "The first split chose the checkpoints, and flatters them.", "note")
    )
    for title, systems in tables:
        questions = next(iter(systems.values())).questions
        found, n = {name: got.accuracy for name, got in systems.items()}, len(questions)
        floors = {f"floor: {name}": x for name, x in report.floors(questions).items()}
        parts.append(tag("h3", f"{title}: {n:,} questions"))
        if drawing:
            import plots

            parts.append(picture(plots.accuracies(title, found, floors, n), "The table below"))
        rows = [[name, f"{x:.1%}", report.span(x, n)] for name, x in (found | floors).items()]
        parts.append(table(["System", "Accuracy", "95% interval"], rows))
    return parts


def training(run: Run, floor: float) -> list[str]:
    import plots

    log: dict[tuple[str, str], list[tuple[int, Any]]] = defaultdict(list)
    for row in map(json.loads, run.log_file.read_bytes().splitlines()):
        for key, value in row.items():
            log[row["system"], key].append((row["step"], value))

    def draw(title: str, lines: dict[str, tuple[str, str]], floor: float | None = None) -> str:
        return picture(plots.curves(title, {k: log[v] for k, v in lines.items()}, floor), title)

    parts, phases = [tag("h2", "Training")], {"": ["multitask"]}
    if run.args.mode == "mskdts":
        phases = {"Phase 1: ": ["teacher", "student"], "Phase 2: ": ["distilled", "control"]}
    for phase, systems in phases.items():
        losses = {s: (s, "stu" if s == "distilled" else "loss") for s in systems}
        parts.append(draw(f"{phase}cross-entropy on the labels", losses))
        parts.append(
            draw(f"{phase}accuracy on dev", {s: (s, "dev_accuracy") for s in systems}, floor)
        )
    parts.append(tag("p", "The dotted line is the highest floor.", "note"))
    if run.args.mode != "mskdts":
        return parts

    terms = {"AFL (Eq. 6)": ("distilled", "afl"), "PKD (Eq. 7)": ("distilled", "pkd")}
    D = {"on a fresh sample": "accuracy_before", "once trained on it": "accuracy"}
    before, after = plots.features(dev_features(run))
    return parts + [
        tag("h2", "Distillation"),
        tag("p", "Near 50% on a fresh sample, the discriminator is fooled, or untrained.", "note"),
        draw("The two distillation losses, unweighted", terms),
        draw("The discriminator's accuracy", {k: ("discriminator", v) for k, v in D.items()}, 0.5),
        tag("p", "A point is one option of a dev question, on the two main axes of all.", "note"),
        picture(before, "The teacher's and the student's features"),
        picture(after, "The teacher's and the distilled student's features"),
    ]


def dev_features(run: Run) -> dict[str, Tensor]:
    found, reader = {}, run.pretrained_reader()
    for system in ("teacher", "student", "distilled"):
        checkpoint.restore(checkpoint.place(run.folder, system), reader)
        reads = "evidence" if system == "teacher" else "passage"
        examples = [run.layout(q, reads) for q in run.sets[0].splits["dev"][:FEATURES]]
        outputs = read(reader, examples, run.hardware, "features to draw")
        found[system] = torch.cat([features for _, features in outputs])
    return found


def marked_passage(question: Question) -> str:
    """The passage as typed, with the sentences that the evidence quotes marked."""
    parts: list[str] = []
    rest = question.passage[:MAX_SHOWN] + "…" * (len(question.passage) > MAX_SHOWN)
    for sentence in sentences(question.evidence or ""):
        before, found, after = rest.partition(sentence)
        if found:
            parts, rest = [*parts, tag("span", before), tag("mark", found)], after
    return f'<p class="passage">{"".join(parts)}{tag("span", rest)}</p>'


def example(i: int, systems: dict[str, Answers]) -> str:
    question = next(iter(systems.values())).questions[i]
    rows = []
    for j, option in enumerate(question.options):
        chances = [got.probabilities[i] for got in systems.values()]
        cells = [("▸ " if row.index(max(row)) == j else "") + f"{row[j]:.0%}" for row in chances]
        rows.append([("✓ " if j == question.answer else "") + option, *cells])
    body = [marked_passage(question), tag("h4", question.question), table(["", *systems], rows)]
    return f"<article>{''.join(body)}</article>"


def examples(systems: dict[str, Answers]) -> list[str]:
    main = "distilled" if "distilled" in systems else "multitask"
    questions, chosen = systems[main].questions, systems[main].predictions
    kinds = {
        f"{main} is right": [q.answer == choice for q, choice in zip(questions, chosen)],
        f"{main} is wrong": [q.answer != choice for q, choice in zip(questions, chosen)],
    }
    if len(systems) > 1:
        choices = zip(*(got.predictions for got in systems.values()))
        kinds["The systems disagree"] = [len(set(row)) > 1 for row in choices]
    note = "✓ is the right option and ▸ a system's choice. Evidence is marked where it is quoted."
    parts = [tag("h2", "Dev questions"), tag("p", note, "note")]
    for kind, flags in kinds.items():
        places = [i for i, flag in enumerate(flags) if flag]
        parts.append(tag("h3", f"{kind}: {len(places):,} of {len(questions):,}"))
        spread = places[:: max(1, len(places) // EXAMPLES)]  # neighbours often share a passage
        parts += [example(i, systems) for i in spread[:EXAMPLES]]
    return parts


def write(run: Run, tables: Tables) -> None:
    args, drawing, dev = run.args, can_draw(), tables[0][1]
    flags = shlex.split(run.plan["command"])[1:]
    parts = [HEAD, tag("h1", f"nanoMRC: {args.mode}")]
    parts.append(tag("p", f"{args.model} with the {args.head} head, on {run.hardware}."))
    parts.append(f"<p>{tag('code', f'{run.program} {shlex.join(flags)}')}</p>")
    if run.sets[0].generated:
        parts.append(
            tag("p", "These questions are generated: they show only that the code learns.")
        )
    if run.is_subset:
        parts.append(tag("p", "This run used only part of the data; eval.py scores a whole split."))
    if not drawing:
        parts.append(tag("p", f"{HOW_TO_DRAW}, and the next run's page will have them.", "note"))
    parts += accuracy(tables, drawing)
    if drawing:
        parts += training(run, max(report.floors(run.sets[0].splits["dev"]).values()))
    parts += examples(dev)
    files.write_bytes(run.folder / NAME, "\n".join(parts).encode(errors="replace"))
