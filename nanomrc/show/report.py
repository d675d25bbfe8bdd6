"""A run's report.html, which needs no network and runs no script. Its template is beside this."""

import base64
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment

from nanomrc import files, parallel
from nanomrc.question import Question
from nanomrc.runs import log
from nanomrc.runs.run import Run, program
from nanomrc.show import explain, scores
from nanomrc.show.results import Outcome
from nanomrc.show.scores import Answers
from nanomrc.terminal import warn
from nanomrc.text.sentences import sentences

EXAMPLES = 3  # of each kind
MAX_SHOWN = 5000  # characters of a text
NOT_TERMS = {"time", "step", "lr", "tokens", "loss", "stu", "teacher_entropy"}
NOT_TERMS |= {"dev_accuracy", "accuracy", "accuracy_before"}
TITLES = {
    "afl": "AFL: how far the discriminator is from being fooled",
    "pkd": "PKD, less the teacher's entropy: 0 is a perfect copy",
}

Curves = dict[str, list[tuple[int, float]]]  # for each system, its steps and values


def read_curves(file: Path) -> dict[str, Curves]:
    """By the log's key, and then by system."""
    curves: dict[str, Curves] = defaultdict(lambda: defaultdict(list))
    for row in log.read_rows(file):
        row.setdefault("stu", row.get("loss"))  # a loss of one term is logged only whole
        if "teacher_entropy" in row:  # no student could take that part of PKD away
            row["pkd"] -= row["teacher_entropy"]
        for key, value in row.items():
            if isinstance(value, int | float):
                curves[key][row["system"]].append((row["step"], value))
    return curves


def training_pictures(run: Run, outcome: Outcome) -> Iterator[tuple[str, bytes]]:
    """The training curves, with one for each term of the loss that the log has."""
    from nanomrc.show import plots

    curves = read_curves(run.state.log)
    colours = plots.colours_of(list(run.systems))
    baseline = max(scores.baselines(outcome.answers[run.result]["dev"].questions).values())
    charts: list[tuple[str, Curves, float | None]] = [
        ("Cross-entropy on the labels", curves["stu"], None),
        ("Accuracy on dev", curves["dev_accuracy"], baseline),
    ]
    for key in sorted(curves.keys() - NOT_TERMS):
        charts.append((TITLES.get(key, f"The loss term {key}, unweighted"), curves[key], None))
    if "accuracy" in curves:
        turns = {
            "before its turn": curves["accuracy_before"]["discriminator"],
            "after its turn": curves["accuracy"]["discriminator"],
        }
        charts.append(("The discriminator's accuracy on dev; at 50%, it is fooled", turns, 0.5))
    for title, lines, dotted in charts:
        if lines:
            yield title, plots.curves(title, lines, colours, dotted)
    if len(outcome.features) > 1:
        yield from plots.features(outcome.features, colours).items()


def draw(run: Run, outcome: Outcome, tables: dict) -> tuple[dict[str, bytes], list[tuple]]:
    """A picture for each table, and the training curves. One that fails costs only the pictures."""
    try:
        from nanomrc.show import plots

        colours = plots.colours_of(list(run.systems))
        beside = {
            title: plots.accuracies(title, rows, colours) for title, (_, rows) in tables.items()
        }
        return beside, list(training_pictures(run, outcome))
    except Exception as error:  # matplotlib, or its fonts, can be broken in many ways
        warn(f"the report has no pictures, since they could not be drawn ({error!r})")
        return {}, []


def highlighted(question: Question) -> Iterator[tuple[str, str]]:
    """The passage as typed, in pairs: some text, and then a sentence that the evidence quotes."""
    rest = question.passage
    if len(rest) > MAX_SHOWN:
        rest = rest[:MAX_SHOWN] + "…"
    for sentence in sentences(question.evidence or ""):
        if sentence in rest:
            before, _, rest = rest.partition(sentence)
            yield before, sentence
    yield rest, ""


def examples(systems: dict[str, Answers], result: str) -> Iterator[tuple[str, int, list[int]]]:
    """For each kind of dev question, how many there are, and which to show."""
    correct = systems[result].correct
    kinds = {f"{result} is right": correct, f"{result} is wrong": [not x for x in correct]}
    if len(systems) > 1:
        choices = zip(*(answers.predictions for answers in systems.values()))
        kinds["The systems disagree"] = [len(set(row)) > 1 for row in choices]
    for kind, is_of_kind in kinds.items():
        places = [i for i, x in enumerate(is_of_kind) if x]
        apart = max(1, len(places) // EXAMPLES)  # neighbours often share a passage
        yield kind, len(places), places[::apart][:EXAMPLES]


@parallel.once
def write(run: Run, outcome: Outcome) -> None:
    tables = {}
    for _, title, systems in outcome.tables():
        tables[title] = len(next(iter(systems.values())).questions), scores.scores_of(systems)
    notes = list(outcome.notes(run))
    beside: dict[str, bytes] = {}
    curves: list[tuple] = []
    if explain.can_draw():
        beside, curves = draw(run, outcome, tables)
    else:
        notes.append(explain.HOW_TO_DRAW)

    templates = Environment(autoescape=True, trim_blocks=True)  # every text is escaped
    templates.filters["base64"] = lambda svg: base64.b64encode(svg).decode()
    templates.filters["percent"] = "{:.1%}".format
    template = templates.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    dev = {system: answers["dev"] for system, answers in outcome.answers.items()}
    page = template.render(
        run=run,
        command=f"{program()} {shlex.join(shlex.split(run.record['command'])[1:])}",
        notes=notes,
        tables=tables,
        beside=beside,
        curves=curves,
        dev=dev,
        questions=dev[run.result].questions,
        examples=examples(dev, run.result),
        highlighted=highlighted,
    )
    files.write_bytes(run.folder / "report.html", page.encode(errors="replace"))
