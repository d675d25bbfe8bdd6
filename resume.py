"""A run's folder: claim a new one, or check that an old one is gone on with as it began."""

import argparse
import hashlib
import json
import time
from itertools import count
from pathlib import Path
from typing import Any

import checkpoint
import hub
from corpora import Corpus
from errors import InputError, warn

PLAN = "run.json"  # what the run was asked to do. With STATE, it goes when RESULTS is written.
STATE = "state.safetensors"
RESULTS = "results.json"

# Paths may move, so the data and the model are compared by content. The others change how the
# same sums are done, and a run that is out of memory needs them.
MAY_DIFFER = {"out", "data", "encoding", "model"}
MAY_DIFFER |= {"device", "micro_tokens", "activation_checkpointing"}


def is_unused(folder: Path) -> bool:
    return not folder.exists() or all(f.name == f"{PLAN}.partial" for f in folder.iterdir())


def check_unused(folder: Path) -> None:
    if not is_unused(folder):
        can_resume = ", or add --resume" if (folder / PLAN).is_file() else ""
        raise InputError(f"{folder}: is not empty; choose another --out{can_resume}")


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


def clear(folder: Path) -> None:
    """A finished run has no use for its state, which is three times the size of a checkpoint."""
    for name in (STATE, PLAN):
        (folder / name).unlink(missing_ok=True)


def is_finished(args: argparse.Namespace) -> bool:
    if finished := args.resume and Path(args.out, RESULTS).is_file():
        clear(Path(args.out))
        print(f"{args.out}: this run has already finished; its figures are in {RESULTS}.")
    return finished


def read_plan(folder: Path) -> dict[str, Any]:
    for path in (folder / RESULTS, folder / PLAN):
        if path.is_file():
            plan = hub.read_json(path)
            checkpoint.check_version(path, plan)
            if not isinstance(plan.get("settings"), dict):
                raise InputError(f"{path}: damaged; it holds no settings")
            return plan
    if (folder / "log.jsonl").is_file():
        raise InputError(
            f"{folder}: has no {PLAN} (nanoMRC 0.1 wrote none), so it cannot be resumed. "
            "eval.py still opens its checkpoints"
        )
    raise InputError(f"{folder}: holds no run to resume")


def check_settings(args: argparse.Namespace, saved: dict[str, Any]) -> None:
    def show(value: Any) -> str:
        return "not set" if value is None or value is False else str(value)

    changes = [
        f"--{name.replace('_', '-')} was {show(was)} and is now {show(getattr(args, name))}"
        for name, was in saved.items()
        if name not in MAY_DIFFER and getattr(args, name, was) != was
    ]
    if changes:
        raise InputError(
            f"{args.out}: cannot resume with other settings: {'; '.join(changes)}. "
            "Leave the flag out, or start a new run"
        )


def fingerprints(model: str, sets: list[Corpus]) -> dict[str, str]:
    with hub.find_weights(model).open("rb") as file:
        weights = hashlib.file_digest(file, "sha256")
    weights.update(json.dumps(hub.read_config(model), sort_keys=True).encode())
    data = hashlib.sha256()
    for corpus in sets:
        for split, questions in corpus.splits.items():
            for q in questions:
                row = [split, q.passage, q.question, q.options, q.answer, q.evidence]
                data.update(json.dumps(row).encode())
    return {"model": weights.hexdigest(), "data": data.hexdigest()}


def check_plan(folder: Path, saved: dict[str, Any], now: dict[str, Any]) -> None:
    for name, fingerprint in now["fingerprints"].items():
        if saved.get("fingerprints", {}).get(name) != fingerprint:
            raise InputError(
                f"{folder}: cannot resume, because --{name} does not hold what it held when the "
                f"run began, with --{name} {saved['settings'][name]}"
            )
    if saved["arithmetic"] != now["arithmetic"]:
        warn(
            f"the run began on {saved['arithmetic']}, and goes on with {now['arithmetic']}; "
            "it will not match an unbroken run bit for bit"
        )
