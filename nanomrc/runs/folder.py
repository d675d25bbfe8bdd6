"""The files of a run's folder, and their format version."""

import time
from itertools import count
from pathlib import Path
from typing import Any

from nanomrc.errors import InputError
from nanomrc.files import read_json

FORMAT_VERSION = 4  # of run folders and checkpoints; docs/runs.md says how older ones differ
RECORD = "run.json"  # what a run was asked to do. With STATE, it goes when RESULTS is written.
STATE = "state.safetensors"
RESULTS = "results.json"
LOG = "log.jsonl"
LOCK = "run.lock"
SEEDS = "seeds.json"  # in a folder that holds a run for each of several seeds


def place(run: Path, system: str) -> Path:
    """Each mode's result is in best/, and every other system in a folder of its name."""
    return run / ("best" if system in ("multitask", "distilled") else system)


def check_version(source: Path | str, saved: dict[str, Any]) -> dict[str, Any]:
    if (found := saved.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{source}: has format version {found!r}, and this nanoMRC reads up to version "
            f"{FORMAT_VERSION}; upgrade nanoMRC"
        )
    return saved


def read_record(run: Path) -> dict[str, Any]:
    """What the run was asked to do, and its results if it has finished; or nothing."""
    for path in (run / RESULTS, run / RECORD):
        if path.is_file():
            if not isinstance(
                (record := check_version(path, read_json(path))).get("settings"), dict
            ):
                raise InputError(f"{path}: damaged; it holds no settings")
            return record
    return {}


def seed_runs(folder: Path) -> dict[int, Path]:
    """Each seed's run, if the folder is for several."""
    if not (path := folder / SEEDS).is_file():
        return {}
    return {seed: folder / f"seed-{seed}" for seed in check_version(path, read_json(path))["seeds"]}


def is_unused(folder: Path) -> bool:
    """Whether it holds nothing of value. A run that took no step has made nothing."""
    runs, scraps = seed_runs(folder).values(), {f"{RECORD}.partial", LOCK, SEEDS}
    return not folder.exists() or all(
        file.name in scraps
        or (file.name == RECORD and b'"format_version"' in file.read_bytes())
        or (file in runs and is_unused(file))
        for file in folder.iterdir()
    )


def check_unused(folder: Path) -> None:
    if not is_unused(folder):
        can_resume = (folder / RECORD).is_file() or (folder / SEEDS).is_file()
        raise InputError(
            f"{folder}: is not empty; choose another --out{', or add --resume' * can_resume}"
        )


def new_folder(mode: str) -> Path:
    """Runs that start in the same second get a folder each."""
    name = f"runs/{mode}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in count(1):
        try:
            (folder := Path(name if number == 1 else f"{name}-{number}")).mkdir(parents=True)
            break
        except FileExistsError:
            if not folder.exists():  # what is in the way is a file called runs
                raise
    return folder
