"""Files on disk: written whole or not at all, and checked when read."""

import json
import os
import pickle
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from nanomrc.errors import InputError, is_out_of_memory, warn

FORMAT_VERSION = 3  # of run folders and checkpoints; docs/runs.md says how older ones differ
PLAN = "run.json"  # what a run was asked to do. With STATE, it goes when RESULTS is written.
STATE = "state.safetensors"
RESULTS = "results.json"
LOCK = "run.lock"

# ---- Writing


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary path to write to, which then takes `path`'s place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        yield partial
        with partial.open("r+b") as file:  # Windows flushes only a file that is open for writing
            os.fsync(file.fileno())
        for wait in (0.1, 0.2, 0.5, 1, 2, 4, None):
            try:
                partial.replace(path)
                break
            except PermissionError:  # on Windows, a virus scanner may hold the file for a moment
                if wait is None:
                    raise
                time.sleep(wait)
    except OSError as error:
        if error.errno and not error.filename:  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=2).encode() + b"\n")


def lock(folder: Path) -> BinaryIO:
    """Keep other runs out until the file is closed, or this process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / LOCK).open("ab")
    try:
        if sys.platform == "win32":
            import_module("msvcrt").locking(file.fileno(), 2, 1)  # one byte, without waiting
        else:
            fcntl = import_module("fcntl")
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if isinstance(error, BlockingIOError | PermissionError):
            file.close()
            raise InputError(f"{folder}: another run is using it; wait, or stop that one") from None
        warn(f"{folder}: its file system has no locks, so take care to run one job in it")
    return file


def checksum(tensors: dict[str, Tensor]) -> str:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].cpu().reshape(-1).view(torch.uint8).numpy().data, crc)
    return str(crc)


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Not by `save_file`, whose files only their owner may read."""
    crc = checksum(tensors)
    content = save(tensors, {"crc32": crc, "format": "pt"})
    first, second = b'"crc32":"%s"' % crc.encode(), b'"format":"pt"'
    if second + b"," + first in content[:200]:  # their order is random; equal weights, equal files
        content = content.replace(second + b"," + first, first + b"," + second, 1)
    write_bytes(path, content)


def write_nested(path: Path, value: dict[str, Any]) -> None:
    """Safetensors holds only tensors, so the rest goes in as one more: the bytes of its JSON."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> dict[str, str]:
        tensors[name := str(len(tensors))] = tensor
        return {"tensor": name}

    text = bytearray(json.dumps(value, default=set_aside).encode())
    write_tensors(path, tensors | {"json": torch.frombuffer(text, dtype=torch.uint8)})


# ---- Reading


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not a JSON object ({error})") from error


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Neither kind of file can run code: a pickle that holds more than tensors is refused."""
    try:
        if path.suffix == ".bin":
            return torch.load(path, map_location="cpu", weights_only=True)
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}
            crc = (file.metadata() or {}).get("crc32")
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path}: damaged (cut short?), or not a file of weights") from error
    if crc and crc != checksum(tensors):
        raise InputError(f"{path}: damaged; its content has changed since it was saved")
    return tensors


def read_nested(path: Path) -> dict[str, Any]:
    tensors = read_tensors(path)

    def put_back(value: dict[str, Any]) -> Any:
        if value.keys() == {"tensor"}:
            return tensors[value["tensor"]].clone()  # or the file stays open, and mapped
        return {int(key) if key.isdigit() else key: item for key, item in value.items()}

    try:
        state = json.loads(tensors["json"].numpy().tobytes(), object_hook=put_back)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not the state of a run") from error
    check_version(path, state)
    return state


def check_version(path: Path, saved: dict[str, Any]) -> None:
    if (found := saved.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: has format version {found!r}, and this nanoMRC reads up to version "
            f"{FORMAT_VERSION}; upgrade nanoMRC"
        )


def is_unused(folder: Path) -> bool:
    return not folder.exists() or {f.name for f in folder.iterdir()} <= {f"{PLAN}.partial", LOCK}


def read_plan(folder: Path) -> dict[str, Any]:
    """What the run in `folder` was asked to do, and its results if it has finished; or nothing."""
    for path in (folder / RESULTS, folder / PLAN):
        if path.is_file():
            check_version(path, plan := read_json(path))
            if not isinstance(plan.get("settings"), dict):
                raise InputError(f"{path}: damaged; it holds no settings")
            return plan
    return {}


def plan_around(checkpoint: Path) -> dict[str, Any]:
    """`read_plan` of a checkpoint's run, if that folder is still around it."""
    try:
        return read_plan(checkpoint.resolve().parent)
    except InputError:  # another program's results.json lies beside it
        return {}


def trained_on(checkpoint: Path) -> set[str]:
    """The digests of its training questions, where they are known."""
    return set(plan_around(checkpoint).get("trained_on", "").split())


def find_checkpoint(folder: Path) -> tuple[Path, dict[str, Any]]:
    """The checkpoint that is `folder` or its best/, and its config."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if (folder / "best").is_dir():
        folder = folder / "best"
    config = read_json(folder / "config.json") if (folder / "config.json").is_file() else {}
    if "format_version" in config:
        check_version(folder, config)
    if not config.keys() >= {"format_version", "system", "head", "reads", "max_len"}:
        raise InputError(f"{folder}: neither a run folder with best/ nor a checkpoint of train.py")
    return folder, {"duma_layers": 1, "selector": None} | config  # older versions lack these
