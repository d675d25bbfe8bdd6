"""A run's hold on its folder: from taking the lock to clearing up."""

import shutil
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from nanomrc import files, parallel
from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.runs import log, record
from nanomrc.runs.folder import (
    BEST,
    FORMAT_VERSION,
    LOCK,
    LOG,
    RECORD,
    RESULTS,
    SEEDS,
    STATE,
    check_unused,
    read_record,
    seed_runs,
)
from nanomrc.runs.record import Record
from nanomrc.runs.recorder import Keeper, Recorder
from nanomrc.runs.request import Request
from nanomrc.runs.state import State
from nanomrc.runs.stopping import STOP
from nanomrc.runs.watcher import Progress
from nanomrc.terminal import note, say


class System(NamedTuple):
    """One of the readers that a run trains."""

    about: str  # a few words for someone who has not read the paper
    recorder: Recorder


class Run:
    """Use it in a `with` block. `facts` become run.json. `save` and `restore` are model.py's."""

    def __init__(
        self,
        request: Request,
        facts: Record,
        dev: list[Question],
        save: Callable,
        restore: Callable,
    ) -> None:
        self.dev = dev
        self.request = request
        self.folder = request.folder
        self.record = record.resumed(facts, request.began) if request.began else facts
        self.save, self.restore = save, restore
        self.state = State(self.folder)
        self.locks: list[FileLock] = []
        self.systems: dict[str, System] = {}
        self.result = ""  # the system whose checkpoint is in best/

    def __enter__(self) -> "Run":
        STOP.listen()
        try:
            parallel.once(self.claim)()
            if self.request.began:
                self.state.rewind()
        except BaseException:
            STOP.stop_listening()
            self.release()
            raise
        say(f"Writing to {self.folder}.")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        STOP.stop_listening()
        for system in self.systems.values():
            system.recorder.bar.close()
        is_stopped = isinstance(error, KeyboardInterrupt)
        has_stepped = any(system.recorder.steps_seen for system in self.systems.values())
        if self.locks and (self.folder / RESULTS).exists():
            self.remove([STATE, RECORD])
        elif self.locks and not (self.request.began or is_stopped or has_stepped):
            checkpoints = [
                BEST,
                *self.state.progress,
            ]  # it failed at once, and made nothing of value
            self.remove([*checkpoints, "predictions", STATE, RECORD, LOG])
        self.release()
        if is_stopped:
            is_a_seed = self.folder in seed_runs(self.folder.parent).values()
            whole = str(self.folder.parent if is_a_seed else self.folder)
            name = f'"{whole}"' if " " in whole else whole
            note(f"\ninterrupted; to go on: {program()} --resume {name}")
            sys.exit(128 + (STOP.signal or signal.SIGINT))

    def lock(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{folder}: another run is using it; wait, or stop it") from None
        self.locks.append(lock)

    def release(self) -> None:
        while self.locks:
            lock = self.locks.pop()
            lock.release()
            path = Path(lock.lock_file)
            if not path.with_name(RECORD).exists():
                path.unlink(missing_ok=True)

    def claim(self) -> None:
        """Take the lock, look again at what another run may have changed, and only then write."""
        request = self.request
        self.lock(request.out)
        if not request.first:
            check_unused(request.out)
        if request.seeds:
            self.lock(self.folder)
        if not request.began:
            check_unused(self.folder)
        elif (self.folder / RESULTS).exists():
            raise InputError(f"{self.folder}: another run has just finished in it")
        elif not self.state.file.is_file():
            self.check_nothing_is_lost()

        if request.seeds:
            listed = list(seed_runs(request.out)) if request.first else []
            seeds = list(dict.fromkeys(listed + request.seeds))
            files.write_json(
                request.out / SEEDS, {"format_version": FORMAT_VERSION, "seeds": seeds}
            )
        else:
            (request.out / SEEDS).unlink(missing_ok=True)  # of a start that came to nothing
        files.write_json(self.folder / RECORD, self.record)

    def check_nothing_is_lost(self) -> None:
        checkpoints = {file.parent.name for file in self.folder.glob("*/model.safetensors")}
        if self.record["settings"]["reuse"]:
            checkpoints &= {BEST}  # the others are copies
        if checkpoints:
            raise InputError(
                f"{self.state.file}: is missing, and starting again would replace the checkpoints. "
                "Put it back, or begin a new run with --init and one of them"
            )

    def remove(self, names: list[str]) -> None:
        for name in names:
            if (self.folder / name).is_dir():
                shutil.rmtree(self.folder / name)
            else:
                (self.folder / name).unlink(missing_ok=True)

    def reuse(self, source: Path) -> None:
        """Take all of another run's systems but its result. They then count as trained."""
        other = read_record(source)
        systems = [file.parent.name for file in sorted(source.glob("*/model.safetensors"))]
        systems = [system for system in systems if system in other["accuracy"]]
        for system in systems:
            parallel.once(shutil.copytree)(
                source / system, self.folder / system, dirs_exist_ok=True
            )
            self.state.progress[system] = Progress()
        for row in log.read_rows(source / LOG):
            if row["system"] in systems:
                log.append(self.state.log, row)
        # The code that trained each. That run may itself have reused it.
        reused = other.get("reused", {})
        self.record["reused"] = {system: reused.get(system, other["code"]) for system in systems}
        parallel.once(files.write_json)(self.folder / RECORD, self.record)

    def watch(self, system: str, about: str, layout: object, is_result: bool = False) -> Recorder:
        """What `fit` needs, to keep this system's training in the folder."""
        say(f"{system}: {about}.")
        if is_result:
            self.result = system
        trained_on = self.record["trained_on"]
        save = partial(self.save, layout=layout, system=system, trained_on=trained_on)
        keeper = Keeper(self.folder / (BEST if is_result else system), save, self.restore, self.dev)
        self.systems[system] = System(about, Recorder(system, self.state, keeper))
        return self.systems[system].recorder


def program() -> str:
    """The training command, as the user can type it."""
    name = Path(sys.argv[0]).name
    return name if name.startswith("nanomrc-train") else "python train.py"
