"""The files of a run's folder, and their format version."""

import time
from itertools import count
from pathlib import Path
from typing import Any

from nanomrc.errors import InputError
from nanomrc.files import read_json

FORMAT_VERSION = 5  # of run folders and checkpoints; docs/runs.md says how older ones differ
RECORD = "run.json"  # what a run was asked to do. With STATE, it goes when RESULTS is written.
STATE = "state.safetensors"
RESULTS = "results.json"
LOG = "log.jsonl"
LOCK = "run.lock"
SEEDS = "seeds.json"  # in a folder that holds a run for each of several seeds
BEST = "best"  # the checkpoint of a run's result. Any other system's folder has its name.


def check_version(source: Path | str, saved: dict[str, Any]) -> dict[str, Any]:
    found = saved.get("format_version")
    if found not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{source}: has format version {found!r}, and this nanoMRC reads up to version "
            f"{FORMAT_VERSION}; upgrade nanoMRC"
        )
    return saved


def read_record(run: Path) -> dict[str, Any]:
    """What the run was asked to do, and its results if it has finished; or nothing."""
    for path in (run / RESULTS, run / RECORD):
        if path.is_file():
            record = check_version(path, read_json(path))
            if not isinstance(record.get("settings"), dict):
                raise InputError(f"{path}: damaged; it holds no settings")
            return record
    return {}


def is_finished(record: dict[str, Any]) -> bool:
    return "accuracy" in record


def seed_runs(folder: Path) -> dict[int, Path]:
    """Each seed's run, if the folder is for several."""
    path = folder / SEEDS
    if not path.is_file():
        return {}
    seeds = check_version(path, read_json(path))["seeds"]
    return {seed: folder / f"seed-{seed}" for seed in seeds}


def is_scrap(path: Path) -> bool:
    """Whether it is all that is left of a run that took no step, and so made nothing."""
    if path.name in (LOCK, SEEDS, f"{SEEDS}.partial", f"{RECORD}.partial"):
        return True
    if path.name == RECORD:
        return b'"format_version"' in path.read_bytes()
    return path.name.startswith("seed-") and path.is_dir() and is_unused(path)


def is_unused(folder: Path) -> bool:
    return not folder.exists() or all(is_scrap(path) for path in folder.iterdir())


def check_unused(folder: Path) -> None:
    if not is_unused(folder):
        remedy = "choose another --out"
        if (folder / RECORD).is_file() or (folder / SEEDS).is_file():
            remedy += ", or add --resume"
        raise InputError(f"{folder}: is not empty; {remedy}")


def new_folder(mode: str) -> Path:
    """Runs that start in the same second get a folder each."""
    name = f"runs/{mode}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in count(1):
        folder = Path(name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            if not folder.exists():  # what is in the way is a file called runs
                raise
    return folder
