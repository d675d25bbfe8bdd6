"""Run every system of the two papers that has no result yet, then write the tables.

Flags that this script does not know go to train.py. Those that change what is trained, such as
--model or --max-train, get rows and tables of their own. See docs/results.md.
"""

import argparse
import hashlib
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

import train
from albert import Config
from eval import predict
from experiments import claims, rows
from experiments.grids import PRESETS, Grid
from experiments.systems import SYSTEMS, Shared
from nanomrc import __version__, checkpoint, cli, datasets, device, scores, storage
from nanomrc.errors import InputError, one_line_errors, warn
from nanomrc.run import Run, clear
from nanomrc.tasks import subset

KEEP = ("teacher", "student", "control", "distilled")  # other checkpoints go once they are scored


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


class Trial:
    """One seed of one grid."""

    def __init__(self, grid: Grid, seed: int, args: argparse.Namespace) -> None:
        self.grid, self.seed, self.args, self.data = grid, seed, args, grid.sets[0]
        self.name = shlex.join([*grid.flags.split(), *args.train_flags])
        self.file = args.results / f"{self.data}.jsonl"
        self.folder = args.work / f"{self.data}-{digest(self.name)}" / f"seed-{seed}"
        self.shared: Shared | None = None

    def owns(self, row: rows.Row) -> bool:
        return (row["grid"], row["seed"]) == (self.name, self.seed)

    def missing(self) -> list[str]:
        done = {row["system"] for row in rows.read(self.file) if self.owns(row)}
        wanted = self.args.systems or self.grid.systems
        return [s for s in self.grid.systems if s in wanted and s not in done]

    def source(self, name: str) -> str:
        path = self.args.data_dir / name
        if not path.exists() and name not in datasets.PUBLIC:
            raise InputError(f"{path}: no such folder; docs/results.md says how to get {name}")
        return str(path) if path.exists() else name

    def command(self, sets: int, *more: str) -> list[str]:
        args, sources = self.args, map(self.source, self.grid.sets[:sets])
        machine = ["--device", args.device, "--precision", args.precision]
        machine += ["--micro-tokens", str(args.micro_tokens)]
        return [*shlex.split(self.name), *machine, f"--seed={self.seed}", *more, "--data", *sources]

    def has_checkpoint(self, system: str) -> bool:
        folder = self.folder / system
        return checkpoint.place(folder, system).is_dir() and not (folder / storage.PLAN).exists()

    def share(self) -> Shared:
        """The questions are chosen once: left to itself, BERT's tokenizer would choose others."""
        if not self.shared:
            run = train.prepare(self.command(len(self.grid.sets)))
            assert run
            target, *others = run.sets
            limit, prefer = self.grid.target_train, run.settings.prefer_passage
            kept = subset(target.splits["train"], run.layout, limit, 0, prefer)
            sets = [replace(target, splits=target.splits | {"train": kept})]
            # No row reports another set's dev or test, so those are not scored.
            sets += [replace(other, splits={"train": other.splits["train"]}) for other in others]
            self.shared = Shared(self.folder, sets)
        return self.shared

    def train(self, name: str) -> None:
        system, folder, shared = SYSTEMS[name], self.folder / name, self.share()
        for parent in system.needs:
            if not self.has_checkpoint(parent):
                self.train(parent)
        print(f"\n== {self.data}, seed {self.seed}: {name}")
        head = "cls" if "cls" in self.grid.systems else "opt"
        own = system.flags.format(**vars(self.grid), bert_head=head).split()
        if (folder / storage.PLAN).exists():
            own.append("--resume")
        elif folder.exists():  # it finished, but its row is gone
            shutil.rmtree(folder)
        sets = shared.sets if system.every_set else shared.sets[:1]
        command = self.command(len(sets), f"--out={folder}", *own)
        s = cli.train_settings(command, train.PRESETS)
        hardware = device.detect(
            s.device, s.precision, s.micro_tokens, Config.from_pretrained(s.model)
        )
        with Run(s, hardware, checkpoint.pretrained_layout(s), sets) as run:
            reader, tasks = system.recipe(run, name, shared)
            scored = {"dev": run.answers[name]["dev"]}
            if "test" in tasks.scored:
                scored["test"] = predict(reader, tasks.scored["test"], run.hardware)
                if not self.grid.with_dev:
                    del scored["dev"]
        with rows.in_turn(self.args.results):
            self.keep([self.row(run, name, split, answers) for split, answers in scored.items()])
            claims.write(self.args.results)
        if name in KEEP:
            clear(folder)
        else:
            shutil.rmtree(folder)

    def row(self, run: Run, system: str, split: str, answers: scores.Answers) -> rows.Row:
        questions = run.sets[0].splits[split]  # with their passages, whatever the system read
        right = [q.answer == p for q, p in zip(questions, answers.predictions)]
        paths = ("data", "out", "resume")
        part = [f"--preset={self.args.preset}", f"--grids={self.data}", f"--systems={system}"]
        command = ["python", "-m", "experiments.tables", *part, f"--seeds={self.seed}"]
        return {
            "system": system,
            "seed": self.seed,
            "data": self.data,
            "accuracy": answers.accuracy,
            "split": split,
            "n": len(questions),
            "train": {name: len(s.splits["train"]) for name, s in zip(self.grid.sets, run.sets)},
            "steps": run.states[system].step,
            "time": round(time.time() - run.started, 1),
            "hardware": str(run.hardware),
            "versions": {"nanomrc": __version__, "torch": torch.__version__},
            "command": shlex.join([*command, *self.args.train_flags]),
            "grid": self.name,
            "settings": {key: v for key, v in run.settings.saved().items() if key not in paths},
            "floors": scores.floors(questions),
            "questions": digest(repr([(q.passage, q.question) for q in questions])),
            "correct": rows.marks(questions, right),
            "format_version": storage.FORMAT_VERSION,
        }

    def keep(self, new: list[rows.Row]) -> None:
        """A lost teacher or student is trained again. On other hardware it comes out different,
        and then the rows that started from the old one no longer pair with it."""
        old, name = rows.read(self.file), new[0]["system"]
        stale = {name}
        before = [row["correct"] for row in old if self.owns(row) and row["system"] == name]
        if before and before != [row["correct"] for row in new]:
            children = [s for s in self.grid.systems if name in SYSTEMS[s].needs]
            warn(f"{name} came out differently, so these must run again: {', '.join(children)}")
            stale.update(children)
            for child in children:
                shutil.rmtree(self.folder / child, ignore_errors=True)
        kept = [row for row in old if not (self.owns(row) and row["system"] in stale)]
        rows.write(self.file, kept + new)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add, seed = parser.add_argument, cli.number(int, 0, 2**32)["type"]
    add("--seeds", nargs="+", type=seed, default=range(1, 6), metavar="N", help="(default: 1 to 5)")
    for flag, default, holds in [
        (
            "--data-dir",
            Path("data"),
            "a folder for each set; a public one that it lacks is fetched",
        ),
        ("--work", Path("runs/tables"), "the run folders"),
        ("--results", Path(__file__).parent / "results", "the rows, tables.md and its picture"),
    ]:
        add(flag, type=Path, default=default, metavar="FOLDER", help=f"holds {holds} ({default})")
    cli.add_flags(parser, cli.HardwareFlags)
    names = sorted({grid.sets[0] for grids in PRESETS.values() for grid in grids})
    add("--preset", choices=list(PRESETS), default="quick", help="see docs/results.md")
    add("--grids", nargs="+", choices=names, help="only these (default: all of the preset's)")
    add("--systems", nargs="+", choices=sorted(SYSTEMS), metavar="NAME", help="only these")
    add("--no-train", action="store_true", help="list what is missing, and write the tables")
    return parser


def parse(parser: argparse.ArgumentParser, argv: list[str] | None) -> argparse.Namespace:
    args, others = parser.parse_known_args(argv)
    args.train_flags = others
    for flag in {flag.partition("=")[0] for flag in args.train_flags}:
        if flag in ("--mode", "--data", "--seed", "--out", "--resume"):
            parser.error(f"the grid sets {flag}; see --grids, --data-dir, --seeds and --work")
    cli.parser_for(cli.Settings).parse_args(args.train_flags)
    return args


def plan(
    parser: argparse.ArgumentParser, argv: list[str] | None
) -> tuple[argparse.Namespace, list[Trial]]:
    args = parse(parser, argv)
    grids = {grid.sets[0]: grid for grid in PRESETS[args.preset]}
    if unknown := set(args.grids or []) - set(grids):
        parser.error(f"--preset {args.preset} has no grid {min(unknown)}")
    chosen = [grids[name] for name in args.grids or grids]
    return args, [Trial(grid, seed, args) for grid in chosen for seed in args.seeds]


@contextmanager
def stoppable() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):  # a run that is stopped saves, and then exits
        print("\ninterrupted; the same command goes on from here", file=sys.stderr)
        sys.exit(130)


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    args, trials = plan(build_parser(), argv)
    trials = [trial for trial in trials if trial.missing()]
    for trial in trials:
        print(f"To run: {trial.data}, seed {trial.seed}: {', '.join(trial.missing())}")
        if not args.no_train:
            trial.source(trial.data)  # fail now, and not after hours
    with stoppable():
        while trials and not args.no_train:
            trial = trials.pop(0)
            while missing := trial.missing():
                trial.train(missing[0])
    with rows.in_turn(args.results):
        claims.draw(args.results)
        print(f"The tables are in {claims.write(args.results)}.")


if __name__ == "__main__":
    main()
