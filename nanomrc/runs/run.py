"""A run in its folder: the lock, and the state that --resume goes on from.

The state is one file, replaced in one step. It is written before the checkpoint that it calls
the best, so after a crash between the two, only that checkpoint has to be written again.
"""

import os
import shutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from nanomrc import files, parallel, tensors
from nanomrc.device import Hardware
from nanomrc.errors import InputError, warn
from nanomrc.runs.folder import (
    FORMAT_VERSION,
    LOCK,
    LOG,
    RECORD,
    RESULTS,
    STATE,
    check_unused,
    check_version,
    read_record,
    seed_runs,
)
from nanomrc.runs.log import Log, read_rows
from nanomrc.runs.record import BY_CONTENT, FREE, check_content, check_settings
from nanomrc.runs.stopping import STOP

REUSED = ("teacher", "student", "control")


@dataclass
class State:
    """How far one system has trained."""

    step: int = 0  # steps taken
    scores: list[float] = field(default_factory=list)  # accuracy on dev, at each evaluation
    scored_step: int = -1  # that of the last evaluation
    best_step: int = -1
    best_probabilities: list[list[float]] = field(default_factory=list)


class Run:
    """Use it in a `with` block. `record` becomes run.json, and `began` is the one it resumes."""

    def __init__(self, record: dict[str, Any], began: dict[str, Any], hardware: Hardware) -> None:
        self.folder, self.began, self.hardware = Path(record["settings"]["out"]), began, hardware
        arithmetic = f"{hardware}, --micro-tokens {hardware.micro_tokens}"
        self.record: dict[str, Any] = record | {"arithmetic": arithmetic}
        self.started, self.lock = time.time(), FileLock(self.folder / LOCK, timeout=0)
        self.log = Log(self.folder / LOG, hardware.device.type == "cpu")
        self.states: dict[str, State] = defaultdict(State)  # by system
        self.finished: set[str] = set()  # the systems that are trained already
        self.saved: dict[str, Any] = {}  # the state file, until its system takes it up
        self.parts: list[Any] = []  # all that changes as the present system trains

    def __enter__(self) -> "Run":
        STOP.listen()
        try:
            if self.began:
                self.carry_over()
            parallel.once(self.claim)()
            if self.began:
                self.rewind()
        except BaseException:
            STOP.stop_listening()
            self.lock.release()
            raise
        print(f"Writing to {self.folder}.")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.log.bar.close()
        STOP.stop_listening()
        is_stopped, is_new = isinstance(error, KeyboardInterrupt), not self.began
        if self.lock.is_locked:
            if not error or (is_new and not is_stopped and not self.log.has_stepped):
                self.clear(everything=bool(error))
            self.lock.release()
            if not (self.folder / RECORD).exists():
                (self.folder / LOCK).unlink(missing_ok=True)
        if is_stopped:
            whole = (
                self.folder.parent
                if self.folder in seed_runs(self.folder.parent).values()
                else self.folder
            )
            name = f'"{whole}"' if " " in str(whole) else whole
            print(f"\ninterrupted; to go on: {program()} --resume {name}", file=sys.stderr)
            sys.exit(128 + (STOP.signal or signal.SIGINT))

    def claim(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self.lock.acquire()
        except Timeout:
            raise InputError(f"{self.folder}: another run is using it; wait, or stop it") from None
        if not self.began:
            check_unused(self.folder)  # again: another run may have taken it meanwhile
        elif (self.folder / RESULTS).exists():
            raise InputError(f"{self.folder}: another run has just finished in it")
        files.write_json(self.folder / RECORD, self.record)

    def clear(self, everything: bool) -> None:
        """A finished run has no use for its state, nor one that took no step for anything."""
        for name in (*REUSED, "best", "predictions") if everything else ():
            shutil.rmtree(self.folder / name, ignore_errors=True)
        for name in (STATE, RECORD, LOG) if everything else (STATE, RECORD):
            (self.folder / name).unlink(missing_ok=True)

    # ---- Going on from earlier work

    def carry_over(self) -> None:
        was, now = self.began.get("arithmetic"), self.record["arithmetic"]
        if was != now:
            warn(f"the run began on {was}, not {now}; it may not match an unbroken one bit for bit")
        first = self.began.get("code", self.record["code"])
        if first != self.record["code"]:  # no one commit made this run
            mixed = {"edited": True, "began_with": first.get("began_with", first)}
            self.record["code"] = self.record["code"] | mixed
        self.record |= {"command": self.began["command"], "arithmetic": was}

    def rewind(self) -> None:
        reused = REUSED if self.record["settings"]["reuse"] else ()
        if (path := self.folder / STATE).is_file():
            self.saved = saved = check_version(path, tensors.read_nested(path))
            self.states |= {name: State(**state) for name, state in saved["records"].items()}
            self.finished = self.states.keys() - {saved["system"]}
            self.started -= saved["seconds"]
            print(f"Resuming after {saved['system']}, step {self.states[saved['system']].step}.")
        elif any(
            file.parent.name not in reused for file in self.folder.glob("*/model.safetensors")
        ):
            raise InputError(
                f"{path}: is missing, and starting again would replace the checkpoints. "
                "Put it back, or begin a new run with --init and one of them"
            )
        parallel.once(self.log.cut)(self.saved.get("log_bytes", 0))
        for row in read_rows(self.log.file):  # before version 4, only the log had this
            if "dev_accuracy" in row and self.saved["format_version"] < 4:
                self.states[row["system"]].scored_step = row["step"]

    def reuse(self, source: Path, may_differ: set[str]) -> None:
        """Take the systems of another run that no distillation has touched."""
        if self.saved:  # it had taken them before it stopped
            return
        source = seed_runs(source).get(self.record["settings"]["seed"], source)
        other, what = read_record(source), f"{source}: cannot be reused"
        if "accuracy" not in other or "fingerprints" not in other:
            raise InputError(f"{what}: it is no finished run of this seed, from 0.6 or later")
        free = BY_CONTENT | FREE | may_differ
        check_settings(what, other["settings"], self.record["settings"], free)
        check_content(what, other, self.record)
        for system in REUSED:
            parallel.once(shutil.copytree)(
                source / system, self.folder / system, dirs_exist_ok=True
            )
            self.states[system] = State()
        for row in (row for row in read_rows(source / LOG) if row["system"] in REUSED):
            self.log.write(**row)
        self.finished = set(REUSED)

    # ---- The state

    def start(self, system: str, steps: int, parts: list[Any]) -> State:
        """If the run stopped in this system, its parts and random numbers are put back."""
        self.parts, gpu = parts, self.hardware.device
        if self.saved.get("system") == system:
            saved, self.saved = self.saved, {}
            for part, values in zip(parts, saved["parts"], strict=True):
                if values:  # a scaler has nothing to save, except in fp16
                    part.load_state_dict(values)
            torch.set_rng_state(saved["random"]["cpu"])
            if gpu.type != "cpu" and gpu.type in saved["random"]:
                torch.get_device_module(gpu).set_rng_state(saved["random"][gpu.type], gpu)
        self.log.start(system, self.states[system].step, steps)
        return self.states[system]

    def save_state(self) -> None:
        self.log.flush()
        parallel.once(self.write_state)()

    def write_state(self) -> None:
        with self.log.file.open("ab") as log:
            os.fsync(log.fileno())
        random, gpu = {"cpu": torch.get_rng_state()}, self.hardware.device
        if gpu.type != "cpu":
            random[gpu.type] = torch.get_device_module(gpu).get_rng_state(gpu)
        saved = {
            "format_version": FORMAT_VERSION,
            "system": self.log.system,
            "records": {name: asdict(state) for name, state in self.states.items()},
            "log_bytes": self.log.file.stat().st_size,
            "seconds": time.time() - self.started,
            "parts": [part.state_dict() for part in self.parts],
            "random": random,
        }
        tensors.write_nested(self.folder / STATE, saved)

    def stop_if_asked(self) -> None:
        if STOP.asked():
            self.save_state()
            raise KeyboardInterrupt

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """Around slow work that can be done again: Ctrl-C saves the state, and does not wait."""
        self.stop_if_asked()
        with suppress(KeyboardInterrupt), STOP.waiting(False):
            yield
            return
        STOP.signal = STOP.signal or signal.SIGINT
        self.stop_if_asked()


def program() -> str:
    """The training command, as the user can type it."""
    name = Path(sys.argv[0]).name
    return name if name.startswith("nanomrc-train") else "python train.py"
