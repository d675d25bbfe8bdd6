"""A run's record: what it was asked to do, on which data and with which code."""

import hashlib
import json
import subprocess
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from nanomrc.errors import InputError
from nanomrc.files import read_json
from nanomrc.flags import FileFlags, dashed
from nanomrc.pretrained import hub
from nanomrc.runs.folder import FORMAT_VERSION
from nanomrc.sets.sources import Corpus

# Paths may move, so what these flags bring is compared by its content.
BY_CONTENT = {"data", "model", *FileFlags.__annotations__}
# These change only where and how the same result is computed. A run out of memory needs them.
FREE = {"out", "device", "micro_tokens", "activation_checkpointing", "compile"}


def fingerprints(model: str, sets: list[Corpus]) -> dict[str, str]:
    weights, data = hashlib.sha256(), hashlib.sha256()
    for path in hub.find_weights(model):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: weights)
    weights.update(json.dumps(read_json(hub.find(model, "config.json")), sort_keys=True).encode())
    for split, questions in (pair for corpus in sets for pair in corpus.splits.items()):
        for q in questions:
            row = [split, q.passage, q.question, q.options, q.answer, q.evidence]
            data.update(json.dumps(row).encode())
    return {"model": weights.hexdigest(), "data": data.hexdigest()}


def checksums(settings: dict[str, Any]) -> dict[str, int]:
    """One for each setting, so that an edit to run.json can be named."""
    names = settings.keys() - BY_CONTENT - FREE
    return {name: zlib.crc32(json.dumps(settings[name]).encode()) for name in sorted(names)}


@cache  # an edit on disk does not change the code that is running
def code() -> dict[str, Any]:
    """The commit and whether its source was edited, if this is a clone; and a digest of that."""
    package = Path(__file__).parents[1]
    clone = package.parent if not (package / "train.py").exists() else package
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
    command: str, settings: dict, sets: list[Corpus], trained: set[str], rules: int, began: dict
) -> dict[str, Any]:
    """`rules` is the format version that chose its questions; `began`, the record it resumes."""
    record = dict(format_version=FORMAT_VERSION, command=command, settings=settings, rules=rules)
    record |= dict(
        checksums=checksums(settings), fingerprints=fingerprints(settings["model"], sets)
    )
    if began:
        check_content(f"{settings['out']}: cannot resume", began, record)
    return record | dict(code=code(), trained_on=" ".join(sorted(trained)))


def check_settings(what: str, was: dict[str, Any], now: dict[str, Any], free: set[str]) -> None:
    def show(value: Any) -> str:
        return "not set" if value is None or value is False else json.dumps(value).strip('"')

    changes = [
        f"{dashed(name)} was {show(was[name])} and is now {show(value)}"
        for name, value in now.items()
        if name not in free and name in was and json.loads(json.dumps(value)) != was[name]
    ]
    if changes:
        raise InputError(f"{what} with other settings: {'; '.join(changes)}")


def check_content(what: str, was: dict[str, Any], now: dict[str, Any]) -> None:
    for name, fingerprint in now["fingerprints"].items():
        if was.get("fingerprints", {}).get(name) != fingerprint:
            cause = f"--{name} does not hold what it held when that run began"
            raise InputError(f"{what}, because {cause}, with --{name} {was['settings'][name]}")
