"""The end of a run: results.json, the closing tables, and report.html.

That page needs no network and runs no script.
"""

import base64
import json
import platform
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from model import read
from nanomrc import __version__, checkpoint, compare, device, explain, scores, storage
from nanomrc.questions import Question, sentences
from nanomrc.run import Run, clear
from nanomrc.scores import Answers
from nanomrc.tasks import split_key

REAL_DATA = {"mskdts": "multirc", "multitask": "dream race"}


def scored(run: Run) -> Iterator[tuple[str, str, dict[str, Answers]]]:
    """The key, the title and each system's answers, for every split and every group in it."""
    for corpus in run.sets:
        for split in corpus.splits:
            key = split_key(run.sets, corpus, split)
            if systems := {name: got[key] for name, got in run.answers.items() if key in got}:
                yield key, corpus.title(split), systems
                for group, part in scores.by_group(systems).items():
                    yield f"{key}/{group}", f"{corpus.title(split)}, {group}", part


@device.once
def write(run: Run) -> None:
    results: dict[str, Any] = {
        "format_version": storage.FORMAT_VERSION,
        "command": run.plan["command"],
        "settings": run.settings.saved(),
        "versions": {
            "nanomrc": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "sentencepiece", "numpy")},
        },
        "hardware": str(run.hardware),
        "time": round(time.time() - run.started, 1),
        "data": [
            {"name": s.name, "generated": s.generated, "train": len(s.splits["train"])}
            for s in run.sets
        ],
        "cuts": run.cuts,
        "n": {},
        "floors": {},
        "accuracy": {},
        "answer_keys": {},
        "trained_on": run.plan["trained_on"],
    }
    for key, _, systems in scored(run):
        questions = next(iter(systems.values())).questions
        results["n"][key], results["floors"][key] = len(questions), scores.floors(questions)
        for system, answers in systems.items():
            results["accuracy"].setdefault(system, {})[key] = answers.accuracy
            if key in run.sets[0].splits:
                results["answer_keys"][key] = compare.answer_key(questions)
                answers.save(run.folder / "predictions" / f"{system}-{key}.jsonl")
    write_page(run, [(title, systems) for _, title, systems in scored(run)])
    storage.write_json(run.folder / storage.RESULTS, results)
    clear(run.folder)


def show(run: Run) -> None:
    for _, title, systems in scored(run):
        print("\n" + scores.table(title, systems))
    print("\nCheckpoints were chosen on the first table's questions, which flatters them.")
    if any(corpus.is_subset for corpus in run.sets):
        print("This run used only part of the data; eval.py scores a whole split.")
    if run.settings.mode == "mskdts":
        dev = {system: splits["dev"].accuracy for system, splits in run.answers.items()}
        gain = 100 * (dev["distilled"] - dev["control"])
        print(f"Distilled minus control, on dev and for this seed: {gain:+.1f} points.")
    print(f"Saved in {run.folder}, after {(time.time() - run.started) / 60:.1f} minutes.")
    print(f"To see what happened, open {run.folder / PAGE} in a browser.")
    if run.sets[0].generated:
        mode = run.settings.mode
        print("\nThese questions are generated: the scores show only that the code learns.")
        print(f"For real data: {run.program} --mode {mode} --data {REAL_DATA[mode]}")


# ---- report.html

PAGE = "report.html"
EXAMPLES = 3  # of each kind
MAX_SHOWN = 5000  # characters of a text
FEATURES = 40  # dev questions whose features are drawn

HEAD = Path(__file__).with_suffix(".html").read_text("utf-8")

Tables = list[tuple[str, dict[str, Answers]]]  # each split's title and answers; first, dev's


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
        floors = {f"floor: {name}": x for name, x in scores.floors(questions).items()}
        parts.append(tag("h3", f"{title}: {n:,} questions"))
        if drawing:
            from nanomrc import plots

            parts.append(picture(plots.accuracies(title, found, floors, n), "The table below"))
        rows = [[name, f"{x:.1%}", scores.span(x, n)] for name, x in (found | floors).items()]
        parts.append(table(["System", "Accuracy", "95% interval"], rows))
    return parts


def training(run: Run, floor: float) -> list[str]:
    from nanomrc import plots

    log: dict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
    for line in run.log_file.read_bytes().splitlines() if run.log_file.exists() else []:
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # a damaged row
            for key, value in (row := json.loads(line)).items():
                if key != "system":
                    log[row["system"], key].append((int(row["step"]), float(value)))

    def draw(title: str, lines: dict[str, tuple[str, str]], floor: float | None = None) -> str:
        return picture(
            plots.curves(title, {k: log[v] for k, v in lines.items() if log[v]}, floor), title
        )

    parts, phases = [tag("h2", "Training")], {"": ["multitask"]}
    if run.settings.mode == "mskdts":
        phases = {"Phase 1: ": ["teacher", "student"], "Phase 2: ": ["distilled", "control"]}
    for phase, systems in phases.items():
        losses = {s: (s, "stu" if s == "distilled" else "loss") for s in systems}
        parts.append(draw(f"{phase}cross-entropy on the labels", losses))
        parts.append(
            draw(f"{phase}accuracy on dev", {s: (s, "dev_accuracy") for s in systems}, floor)
        )
    parts.append(tag("p", "The dotted line is the highest floor.", "note"))
    if run.settings.mode != "mskdts":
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
    found = {}
    for system in ("teacher", "student", "distilled"):
        saved = checkpoint.Saved(checkpoint.place(run.folder, system))
        examples = [saved.layout(q, saved.reads) for q in run.sets[0].splits["dev"][:FEATURES]]
        reader = saved.reader().to(run.hardware.device)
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


def write_page(run: Run, tables: Tables) -> None:
    s, drawing, dev = run.settings, explain.can_draw(), tables[0][1]
    flags = shlex.split(run.plan["command"])[1:]
    parts = [HEAD, tag("h1", f"nanoMRC: {s.mode}")]
    parts.append(tag("p", f"{s.model} with the {s.head} head, on {run.hardware}."))
    parts.append(f"<p>{tag('code', f'{run.program} {shlex.join(flags)}')}</p>")
    if run.sets[0].generated:
        parts.append(
            tag("p", "These questions are generated: they show only that the code learns.")
        )
    if any(corpus.is_subset for corpus in run.sets):
        parts.append(tag("p", "This run used only part of the data; eval.py scores a whole split."))
    if not drawing:
        parts.append(
            tag("p", f"{explain.HOW_TO_DRAW}, and the next run's page will have them.", "note")
        )
    parts += accuracy(tables, drawing)
    if drawing:
        parts += training(run, max(scores.floors(run.sets[0].splits["dev"]).values()))
    parts += examples(dev)
    storage.write_bytes(run.folder / PAGE, "\n".join(parts).encode(errors="replace"))
