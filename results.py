"""The end of a run: results.json, report.html, and a table for each split."""

import platform
import time
from collections.abc import Iterator
from importlib.metadata import version

import checkpoint
import files
import page
import parallel
import report
import resume
import tasks
from report import Answers
from runs import Run, __version__

REAL_DATA = {"mskdts": "multirc", "multitask": "dream race"}


def scored(run: Run) -> Iterator[tuple[str, str, dict[str, Answers]]]:
    """The key, the title and each system's answers, for every split and every group in it."""
    for corpus in run.sets:
        for split in corpus.splits:
            key = tasks.split_key(run.sets, corpus, split)
            if systems := {name: got[key] for name, got in run.answers.items() if key in got}:
                yield key, corpus.title(split), systems
                for group, part in report.by_group(systems).items():
                    yield f"{key}/{group}", f"{corpus.title(split)}, {group}", part


@parallel.once
def write(run: Run) -> None:
    results = {
        "format_version": checkpoint.FORMAT_VERSION,
        "command": run.plan["command"],
        "settings": run.settings,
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
    }
    for key, _, systems in scored(run):
        questions = next(iter(systems.values())).questions
        results["n"][key], results["floors"][key] = len(questions), report.floors(questions)
        for system, answers in systems.items():
            results["accuracy"].setdefault(system, {})[key] = answers.accuracy
    page.write(run, [(title, systems) for _, title, systems in scored(run)])
    files.write_json(run.folder / resume.RESULTS, results)
    resume.clear(run.folder)


def show(run: Run) -> None:
    for _, title, systems in scored(run):
        print("\n" + report.table(title, systems))
    print("\nCheckpoints were chosen on the first table's questions, which flatters them.")
    if run.is_subset:
        print("This run used only part of the data; eval.py scores a whole split.")
    if run.args.mode == "mskdts":
        dev = {system: splits["dev"].accuracy for system, splits in run.answers.items()}
        gain = 100 * (dev["distilled"] - dev["control"])
        print(f"Distilled minus control, on dev and for this seed: {gain:+.1f} points.")
    print(f"Saved in {run.folder}, after {(time.time() - run.started) / 60:.1f} minutes.")
    print(f"To see what happened, open {run.folder / page.NAME} in a browser.")
    if run.sets[0].generated:
        mode = run.args.mode
        print("\nThese questions are generated: the scores show only that the code learns.")
        print(f"For real data: {run.program} --mode {mode} --data {REAL_DATA[mode]}")
