"""A run's record: what it was asked to do, on which data and with which code."""

import hashlib
import json
import subprocess
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from nanomrc.device import Hardware
from nanomrc.errors import InputError
from nanomrc.flags import FileFlags, dashed
from nanomrc.pretrained import hub, weights
from nanomrc.question import hash_so_far
from nanomrc.runs import earlier
from nanomrc.runs.folder import FORMAT_VERSION
from nanomrc.sets.sources import Corpus
from nanomrc.terminal import warn

# Paths may move, so what these flags bring is compared by its content.
BY_CONTENT = {"data", "model", *FileFlags.__annotations__}
# These change only where and how the same result is computed. A run out of memory needs them.
FREE = {"out", "device", "micro_tokens", "activation_checkpointing", "compile"}

Record = dict[str, Any]


def rules_of(record: Record) -> int:
    """The format version whose rules chose its questions. With no record, today's."""
    return record.get("rules") or record.get("format_version") or FORMAT_VERSION


def model_fingerprint(model: str) -> str:
    digest = hashlib.sha256()
    for path in weights.find(model):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    digest.update(json.dumps(hub.config_of(model), sort_keys=True).encode())
    return digest.hexdigest()


def data_fingerprint(sets: list[Corpus]) -> str:
    """It takes the options in the files' order, and so is the same for every seed."""
    digest = hashlib.sha256()
    for corpus in sets:
        for split, questions in corpus.splits.items():
            for q in questions:
                options = q.in_file_order(q.options)
                row = [split, q.question, options, q.place_in_file(q.right[0]), q.evidence]
                digest.update(hash_so_far(q.passage).digest() + json.dumps(row).encode())
    return digest.hexdigest()


def fingerprints(model: str, sets: list[Corpus], rules: int, seed: int) -> dict[str, str]:
    data = data_fingerprint(sets) if rules >= 5 else earlier.data_fingerprint(sets, seed)
    return {"model": model_fingerprint(model), "data": data}


def checksums(settings: dict[str, Any]) -> dict[str, int]:
    """One for each setting, so that an edit to run.json can be named."""
    names = settings.keys() - BY_CONTENT - FREE
    return {name: zlib.crc32(json.dumps(settings[name]).encode()) for name in sorted(names)}


@cache  # an edit on disk does not change the code that is running
def code() -> dict[str, Any]:
    """The commit and whether its source was edited, if this is a clone; and a digest of that."""
    package = Path(__file__).parents[1]
    clone = package if (package / "train.py").exists() else package.parent
    sources = sorted({*clone.glob("*.py"), *package.rglob("*.py")})
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]

    def git(*words: str) -> str:
        done = subprocess.run(["git", *words], cwd=clone, capture_output=True, check=True)
        return done.stdout.decode().strip()

    with suppress(OSError, subprocess.CalledProcessError):
        if (clone / ".git").exists():
            edited = git("status", "--porcelain", "-uno", "--", ":(glob)*.py", "nanomrc")
            return {"commit": git("rev-parse", "HEAD"), "edited": bool(edited), "digest": digest}
    return {"commit": None, "edited": None, "digest": digest}


def make(
    command: str,
    settings: dict,
    sets: list[Corpus],
    trained: set[str],
    hardware: Hardware,
    like: Record,
) -> Record:
    """`like` is the record of a run that this one goes with, if any. It keeps that one's rules."""
    rules = rules_of(like)
    if "other_eval" in like.get("settings", {}):  # earlier.py needs it, each time that it resumes
        settings = settings | {"other_eval": like["settings"]["other_eval"]}
    return {
        "format_version": FORMAT_VERSION,
        "command": command,
        "settings": settings,
        "rules": rules,
        "checksums": checksums(settings),
        "fingerprints": fingerprints(settings["model"], sets, rules, settings["seed"]),
        "training_data": data_fingerprint([corpus.only(["train"]) for corpus in sets]),
        "code": code(),
        "hardware": str(hardware),
        "arithmetic": f"{hardware}, --micro-tokens {hardware.micro_tokens}",
        "trained_on": " ".join(sorted(trained)),
    }


def resumed(record: Record, began: Record) -> Record:
    """The record of a run that goes on from `began`, perhaps on other hardware or other code."""
    was, now = began.get("arithmetic"), record["arithmetic"]
    if was != now:
        warn(f"the run began on {was}, not {now}; it may not match an unbroken one bit for bit")
    code_now = record["code"]
    code_then = began.get("code") or code_now
    if code_then != code_now:  # no one commit made this run
        code_now = code_now | {"edited": True, "began_with": code_then.get("began_with", code_then)}
    return began | record | {"command": began["command"], "arithmetic": was, "code": code_now}


def check_settings(what: str, was: dict[str, Any], now: dict[str, Any], free: set[str]) -> None:
    def show(value: Any) -> str:
        return "not set" if value is None or value is False else json.dumps(value).strip('"')

    changes = []
    for name, value in now.items():
        if name not in free and name in was and json.loads(json.dumps(value)) != was[name]:
            changes.append(f"{dashed(name)} was {show(was[name])} and is now {show(value)}")
    if changes:
        raise InputError(f"{what} with other settings: {'; '.join(changes)}")


def check_content(what: str, was: Record, model: str, sets: list[Corpus]) -> None:
    """Whether the model and the data are those of the run that left the record `was`."""
    now = fingerprints(model, sets, rules_of(was), was["settings"]["seed"])
    for name, fingerprint in now.items():
        if was.get("fingerprints", {}).get(name) != fingerprint:
            cause = f"--{name} does not hold what it held when that run began"
            raise InputError(f"{what}, because {cause}, with --{name} {was['settings'][name]}")
