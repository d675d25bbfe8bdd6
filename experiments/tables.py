"""Run every system of a grid that has no row yet, then write the tables.

Flags that this script does not know go to train.py. Those that change what is trained, such as
--model or --max-train, get rows and tables of their own. See docs/results.md.
"""

import argparse
import hashlib
import shlex
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from filelock import FileLock

from experiments import claims, rows, systems
from experiments.grids import FOUR, PRESETS, Grid
from experiments.systems import PAPER, SYSTEMS
from nanomrc.errors import InputError, one_line_errors
from nanomrc.runs import log
from nanomrc.runs.folder import LOG
from nanomrc.show.compare import Trained

BY_HAND = {
    "reco": "download ReCO's three JSON files from https://github.com/benywon/ReCO into it",
    "fever": "python -m experiments.convert makes it",
    "babi10": "python -m experiments.convert makes it",
}


def source(name: str, folder: Path) -> str:
    if name in BY_HAND and not (folder / name).exists():
        raise InputError(f"{folder / name}: no such folder; {BY_HAND[name]}")
    return str(folder / name) if (folder / name).exists() else name


def train(grid: Grid, flags: str, name: str, seed: int, args: argparse.Namespace) -> Path:
    """Gives the system's run folder. A run that has finished is not trained again."""
    digest = hashlib.sha256(f"{flags} {grid.wrong_labels}".encode()).hexdigest()[:8]
    folder = args.work / f"{grid.sets[0]}-{digest}" / f"seed-{seed}"
    name = PAPER if name in FOUR else name
    system = SYSTEMS[name]
    if "--reuse" in system.flags or name.startswith("enc2dec"):
        train(grid, flags, PAPER, seed, args)
    values = vars(grid) | {
        "bert_head": "opt" if "mskdts" in flags else "cls",
        "paper": folder / PAPER,
    }
    own = [word.format(**values) for word in system.flags.split()]
    sets = [source(x, args.data_dir) for x in (grid.sets if system.every_set else grid.sets[:1])]
    print(f"\n== {grid.sets[0]}, seed {seed}: {name}")
    place = [f"--seed={seed}", f"--out={folder / name}", "--data", *sets]
    systems.run(system, [*shlex.split(flags), *own, *place], grid)
    return folder / name


def rows_of(run: Path, name: str, grid: Grid) -> Iterator[rows.Row]:
    trained = Trained.at(run / name if name in FOUR else run)
    results, settings = trained.results, trained.results["settings"]
    steps = [row for row in log.read_rows(run / LOG) if row["system"] == trained.system]
    splits = [split for split in ("dev", "test") if trained.has(split)]
    for split in splits if grid.with_dev else splits[-1:]:
        row = {"system": name, "seed": settings["seed"], "data": grid.sets[0], "split": split}
        if grid.folds:
            row["fold"] = (settings["seed"] - 1) % rows.FOLDS + 1
        yield row | {
            "accuracy": results["accuracy"][trained.system][split],
            "wrong_labels": grid.wrong_labels,
            "n": results["n"][split],
            "train": {name: found["train"] for name, found in zip(grid.sets, results["data"])},
            "steps": steps[-1]["step"],
            "time": round(steps[-1]["time"] - steps[0]["time"], 1),
            "settings": {k: v for k, v in settings.items() if k not in ("data", "out", "reuse")},
            "floors": results["floors"][split],
            "questions": trained.key(split)["questions"][:8],
            "correct": rows.by_passage(
                trained.correct(split), trained.key(split)["passages"].split()
            ),
            "commit": results["code"]["commit"],
            **{key: results[key] for key in ("hardware", "versions", "format_version")},
        }


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--preset", choices=list(PRESETS), default="quick", help="a list of grids, in grids.py")
    add("--grids", nargs="+", help="only these sets' (default: all of the preset's)")
    add("--systems", nargs="+", choices=[*FOUR, *SYSTEMS], metavar="NAME", help="only these")
    add("--seeds", nargs="+", type=int, default=range(1, 6), help="(default: 1 to 5)")
    add("--wrong-labels", type=float, metavar="SHARE", help="only the grids that spoil so many")
    add("--data-dir", type=Path, default="data", help="has a folder for each set (default: data)")
    add("--work", type=Path, default="runs/tables", help="for the runs (default: runs/tables)")
    add("--results", type=Path, default=Path(__file__).parent / "results", help="for the rows")
    args, more = parser.parse_known_args(argv)
    grids = [
        grid for grid in PRESETS[args.preset] if args.wrong_labels in (None, grid.wrong_labels)
    ]
    grids = [grid for grid in grids if not args.grids or grid.sets[0] in args.grids]
    if not grids:
        parser.error(f"--preset {args.preset} has no such grid")
    for grid, seed in product(grids, args.seeds):
        flags = shlex.join([*grid.flags.split(), *more])
        file = args.results / f"{grid.sets[0]}.jsonl"
        group = claims.read_groups(file).get((flags, grid.wrong_labels), {})
        for name in grid.systems:
            is_done = any(row["seed"] == seed for row in group.get(name, []))
            if is_done or (args.systems and name not in args.systems):
                continue
            words = [f"--preset={args.preset}", f"--grids={grid.sets[0]}", f"--systems={name}"]
            words += [f"--wrong-labels={grid.wrong_labels}", f"--seeds={seed}", *more]
            made_by = {
                "grid": flags,
                "command": f"python -m experiments.tables {shlex.join(words)}",
            }
            new = [
                row | made_by for row in rows_of(train(grid, flags, name, seed, args), name, grid)
            ]
            with FileLock(args.work / "rows.lock"):  # seeds may run side by side
                rows.write(file, rows.read(file) + new)
    print(f"The tables are in {claims.write(args.results)}.")


if __name__ == "__main__":
    main()
