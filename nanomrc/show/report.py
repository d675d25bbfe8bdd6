"""A run's report.html, which needs no network and runs no script. Its template is beside this."""

import base64
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment

from nanomrc import files, parallel
from nanomrc.question import Question, sentences
from nanomrc.runs.log import read_rows
from nanomrc.runs.run import Run, program
from nanomrc.show import explain, scores
from nanomrc.show.results import Outcome
from nanomrc.show.scores import Answers

EXAMPLES = 3  # of each kind
MAX_SHOWN = 5000  # characters of a text
PHASES = {
    "": ["multitask"],
    "Phase 1: ": ["teacher", "student"],
    "Phase 2: ": ["distilled", "control"],
}
NOT_TERMS = {"time", "step", "lr", "tokens", "loss", "dev_accuracy", "accuracy", "accuracy_before"}


def pictures(run: Run, outcome: Outcome, floor: float) -> Iterator[tuple[str, bytes]]:
    """The training curves, with one for each term of the loss that the log has."""
    from nanomrc.show import plots

    log: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))  # by key, then system
    for row in read_rows(run.log.file):
        for key, value in ({"stu": row.get("loss")} | row).items():
            if isinstance(value, int | float):
                log[key][row["system"]].append((row["step"], value))
    charts: list[tuple[str, dict, float | None]] = []
    for phase, systems in PHASES.items():
        for key, title in {
            "stu": "cross-entropy on the labels",
            "dev_accuracy": "accuracy on dev",
        }.items():
            lines = {system: log[key][system] for system in systems if system in log[key]}
            charts.append((phase + title, lines, None if key == "stu" else floor))
    charts += [
        (f"The loss term {k}, unweighted", log[k], None)
        for k in log
        if k not in {*NOT_TERMS, "stu"}
    ]
    names = {"on a fresh sample": "accuracy_before", "once trained on it": "accuracy"}
    lines = {name: log[key]["discriminator"] for name, key in names.items() if log[key]}
    charts.append(("The discriminator's accuracy; near 50%, it is fooled", lines, 0.5))
    yield from ((chart[0], plots.curves(*chart)) for chart in charts if chart[1])
    if outcome.features:
        yield from zip(["Features before", "Features after"], plots.features(outcome.features))


def marked(question: Question) -> Iterator[tuple[str, str]]:
    """The passage as typed, in pairs: some text, and then a sentence that the evidence quotes."""
    rest = question.passage[:MAX_SHOWN] + "…" * (len(question.passage) > MAX_SHOWN)
    for sentence in sentences(question.evidence or ""):
        if sentence in rest:
            before, _, rest = rest.partition(sentence)
            yield before, sentence
    yield rest, ""


def examples(systems: dict[str, Answers], main: str) -> Iterator[tuple[str, int, list[int]]]:
    """For each kind of dev question, how many there are, and which to show."""
    marks, choices = systems[main].marks, zip(*(got.predictions for got in systems.values()))
    kinds = {f"{main} is right": marks, f"{main} is wrong": [not mark for mark in marks]}
    if len(systems) > 1:
        kinds["The systems disagree"] = [len(set(row)) > 1 for row in choices]
    for kind, flags in kinds.items():
        places = [i for i, flag in enumerate(flags) if flag]  # neighbours often share a passage
        yield kind, len(places), places[:: max(1, len(places) // EXAMPLES)][:EXAMPLES]


@parallel.once
def write(run: Run, outcome: Outcome) -> None:
    tables, curves, dev = [], [], next(outcome.tables())[2]
    questions = dev[outcome.main].questions
    for _, title, systems in outcome.tables():
        n, picture = len(asked := next(iter(systems.values())).questions), b""
        found = {name: got.accuracy for name, got in systems.items()}
        floors = {f"floor: {name}": x for name, x in scores.floors(asked).items()}
        if explain.can_draw():
            from nanomrc.show import plots

            picture = plots.accuracies(title, found, floors, n)
        tables.append((title, n, found | floors, picture))
    if explain.can_draw():
        curves = list(pictures(run, outcome, max(scores.floors(questions).values())))
    templates = Environment(autoescape=True, trim_blocks=True)  # every text is escaped
    templates.filters["base64"] = lambda svg: base64.b64encode(svg).decode()
    templates.filters["percent"] = "{:.1%}".format
    page = templates.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).render(
        run=run,
        command=f"{program()} {shlex.join(shlex.split(run.record['command'])[1:])}",
        notes=[*outcome.notes(), *[explain.HOW_TO_DRAW] * (not explain.can_draw())],
        tables=tables,
        curves=curves,
        dev=dev,
        questions=questions,
        examples=examples(dev, outcome.main),
        marked=marked,
        span=scores.span,
    )
    files.write_bytes(run.folder / "report.html", page.encode(errors="replace"))
