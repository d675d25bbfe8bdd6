"""Run every system of the two papers that has no result yet, then write the tables.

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
from nanomrc.runs.folder import LOG, read_record
from nanomrc.runs.log import read_rows
from nanomrc.sets.downloads import PUBLIC
from nanomrc.show.compare import read_marks


def source(name: str, folder: Path) -> str:
    if not (path := folder / name).exists() and name not in PUBLIC:
        raise InputError(f"{path}: no such folder; docs/results.md says how to get {name}")
    return str(path) if path.exists() else name


def train(grid: Grid, flags: str, name: str, seed: int, args: argparse.Namespace) -> Path:
    """Gives the system's run folder. A run that has finished is not trained again."""
    digest = hashlib.sha256(f"{flags} {grid.wrong_labels}".encode()).hexdigest()[:8]
    folder = args.work / f"{grid.sets[0]}-{digest}" / f"seed-{seed}"
    system = SYSTEMS[name := PAPER if name in FOUR else name]
    if "--reuse" in system.flags or name.startswith("enc2dec"):
        train(grid, flags, PAPER, seed, args)
    head, bert_head = ("one-pass", "cls") if grid.is_wan else ("opt", "opt")
    values = vars(grid) | dict(head=head, bert_head=bert_head, paper=folder / PAPER)
    own = [word.format(**values) for word in system.flags.split()]
    sets = [source(name, args.data_dir) for name in grid.sets[: None if system.every_set else 1]]
    print(f"\n== {grid.sets[0]}, seed {seed}: {name}")
    command = [*shlex.split(flags), *own, f"--seed={seed}", "--data", *sets]
    systems.run(system, command, folder / name, grid)
    return folder / name


def rows_of(run: Path, name: str, grid: Grid) -> Iterator[rows.Row]:
    results = read_record(run)
    system = name if name in FOUR else "distilled" if results["settings"]["reuse"] else "multitask"
    log = [row for row in read_rows(run / LOG) if row["system"] == system]
    splits = [split for split in ("dev", "test") if split in results["n"]]
    for split in splits if grid.with_dev else splits[-1:]:
        key, marks = results["answer_keys"][split], read_marks(run / system, split).marks
        yield {
            "system": name,
            "seed": results["settings"]["seed"],
            "data": grid.sets[0],
            "accuracy": results["accuracy"][system][split],
            "wrong_labels": grid.wrong_labels,
            "split": split,
            "n": len(marks),
            "train": {name: found["train"] for name, found in zip(grid.sets, results["data"])},
            "steps": log[-1]["step"],
            "time": round(log[-1]["time"] - log[0]["time"], 1),
            "settings": {
                k: v for k, v in results["settings"].items() if k not in ("data", "out", "reuse")
            },
            "floors": results["floors"][split],
            "questions": key["questions"][:8],
            "correct": rows.by_passage(marks.tolist(), key["passages"].split()),
            **{key: results[key] for key in ("hardware", "versions", "format_version")},
        }


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--seeds", nargs="+", type=int, default=range(1, 6), help="(default: 1 to 5)")
    add("--data-dir", type=Path, default="data", help="has a folder for each set (default: data)")
    add("--work", type=Path, default="runs/tables", help="for the runs (default: runs/tables)")
    add("--results", type=Path, default=Path(__file__).parent / "results", help="for the rows")
    add("--preset", choices=list(PRESETS), default="quick", help="see docs/results.md")
    add("--grids", nargs="+", help="only these sets' (default: all of the preset's)")
    add("--systems", nargs="+", choices=[*FOUR, *SYSTEMS], metavar="NAME", help="only these")
    add("--wrong-labels", type=float, metavar="SHARE", help="only the grids that spoil so many")
    args, more = parser.parse_known_args(argv)
    grids = [g for g in PRESETS[args.preset] if args.wrong_labels in (None, g.wrong_labels)]
    names = {grid.sets[0] for grid in grids}
    if not grids:
        parser.error(f"--preset {args.preset} has no grid with {args.wrong_labels} wrong labels")
    if unknown := set(args.grids or []) - names:
        parser.error(f"--preset {args.preset} has no grid {min(unknown)}")
    grids = [grid for grid in grids if grid.sets[0] in (args.grids or names)]
    for grid, seed in product(grids, args.seeds):
        data, flags = grid.sets[0], shlex.join([*grid.flags.split(), *more])
        file, key = args.results / f"{data}.jsonl", (flags, grid.wrong_labels, seed)
        done = {row["system"] for row in rows.read(file) if rows.run_key(row) == key}
        for name in (s for s in grid.systems if s in (args.systems or [s]) and s not in done):
            part = [f"--preset={args.preset}", f"--grids={data}", f"--systems={name}"]
            part.append(f"--wrong-labels={grid.wrong_labels}")
            command = shlex.join(
                ["python", "-m", "experiments.tables", *part, f"--seeds={seed}", *more]
            )
            found = rows_of(train(grid, flags, name, seed, args), name, grid)
            new = [row | {"grid": flags, "command": command} for row in found]
            with FileLock(args.work / "rows.lock"):  # seeds may run side by side
                rows.write(file, rows.read(file) + new)
    claims.draw(args.results)
    print(f"The tables are in {claims.write(args.results)}.")


if __name__ == "__main__":
    main()
