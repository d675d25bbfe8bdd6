"""A run's folder: its log, its checkpoints, and the state that --resume goes on from.

The state is one file, replaced in one step. It is written before the checkpoint that it calls
the best, so after a crash between the two, `fit` only has to write that checkpoint again.
"""

import hashlib
import json
import math
import os
import re
import shlex
import signal
import sys
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor
from tqdm import tqdm

from data import Layout
from model import Reader
from nanomrc import checkpoint, checks, device, hub, storage
from nanomrc.cli import Settings
from nanomrc.datasets import Corpus
from nanomrc.errors import InputError, warn
from nanomrc.scores import Answers
from nanomrc.selector import Selector
from nanomrc.stopping import STOP
from nanomrc.storage import LOCK, PLAN, RESULTS, STATE
from nanomrc.tasks import Tasks, lay_out


@dataclass
class State:
    """How far one system has trained."""

    step: int = 0  # steps taken
    scores: list[float] = field(default_factory=list)  # accuracy on dev, at each evaluation
    best_step: int = -1
    best_probabilities: list[list[float]] = field(default_factory=list)


class Run:
    """Use it in a `with` block. A new run writes nothing until its training starts."""

    def __init__(
        self, settings: Settings, hardware: device.Hardware, layout: Layout, sets: list[Corpus]
    ) -> None:
        self.settings, self.hardware, self.layout, self.sets = settings, hardware, layout, sets
        self.started, self.folder = time.time(), Path(settings.out or "runs")
        program = Path(settings.command[0]).name
        self.program = f"python {program}" if program.endswith(".py") else program
        trained = {q.digest for corpus in sets for q in corpus.splits["train"]}
        if Path(settings.model).is_dir():  # it may be another run's checkpoint
            trained |= storage.trained_on(Path(settings.model))
        self.plan: dict[str, Any] = {
            "format_version": storage.FORMAT_VERSION,
            "command": shlex.join(settings.command),
            "settings": settings.saved(),
            "fingerprints": fingerprints(settings.model, sets),
            "arithmetic": f"{hardware}, --micro-tokens {hardware.micro_tokens}",
            "trained_on": " ".join(sorted(trained)),
        }
        self.lock: BinaryIO | None = None
        self.begun = False
        self.states: dict[str, State] = defaultdict(State)  # by system
        self.finished: set[str] = set()  # the systems that a resumed run had got past
        self.saved: dict[str, Any] = {}  # its state file, until the next system takes that up
        self.answers: dict[str, dict[str, Answers]] = defaultdict(dict)  # by system, then split
        self.cuts: dict[str, dict[str, dict[str, int]]] = {}  # by what is read, then by split
        self.unlogged: list[tuple[dict[str, Any], dict[str, Tensor]]] = []
        self.bar = tqdm(disable=True)

    def lay_out(self, reads: str) -> Tasks:
        """`reads` is "passage", "evidence", or "selection": what a selector keeps of a passage."""
        if reads == "selection":
            train = [q for corpus in self.sets for q in corpus.splits["train"]]
            selector = Selector.learn(train, self.layout.tokenize)
            print(f"The selector keeps {selector.keep} sentences of each passage.")
            tasks = lay_out(self.sets, checkpoint.with_selector(self.layout, selector), "passage")
        else:
            tasks = lay_out(self.sets, self.layout, reads)
        self.cuts[reads] = tasks.cuts
        return tasks

    def new_reader(self) -> Reader:
        torch.manual_seed(self.settings.seed)
        return checkpoint.pretrained_reader(self.settings).to(self.hardware.device)

    # ---- The folder

    @staticmethod
    def has_finished(settings: Settings) -> bool:
        """Also refuses, before any work is done, a new run in a folder that is in use."""
        folder = Path(settings.out or "")
        if settings.out and not settings.resume:
            check_unused(folder)
        if finished := settings.resume and (folder / RESULTS).is_file():
            clear(folder)
            print(f"{folder}: this run has already finished; its figures are in {RESULTS}.")
        return finished

    def __enter__(self) -> "Run":
        STOP.listen()
        try:
            if self.settings.resume:
                self.rewind()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.bar.close()
        STOP.stop_listening()
        if self.lock:
            self.lock.close()
            if not (self.folder / PLAN).exists():
                (self.folder / LOCK).unlink(missing_ok=True)
        if isinstance(error, KeyboardInterrupt):
            folder = f'"{self.folder}"' if " " in str(self.folder) else self.folder
            hint = f"; to go on: {self.program} --resume {folder}" if self.begun else ""
            print(f"\ninterrupted{hint}", file=sys.stderr)
            sys.exit(128 + (STOP.signal or signal.SIGINT))

    @device.once
    def claim(self) -> Path:
        folder = self.folder if self.settings.out else new_folder(self.settings.mode)
        self.lock = storage.lock(folder)
        if not self.settings.resume:
            check_unused(folder)  # again: another run may have taken it meanwhile
        elif not (folder / PLAN).exists():
            raise InputError(f"{folder}: another run has just finished in it")
        storage.write_json(folder / PLAN, self.plan)
        return folder

    def begin(self) -> None:
        if not self.begun:
            self.folder, self.begun = self.claim(), True
            print(f"Writing to {self.folder}.")

    # ---- The log

    @property
    def log_file(self) -> Path:
        return self.folder / "log.jsonl"

    def log(self, **row: Any) -> None:
        if device.rank() == 0:
            with self.log_file.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"time": time.time(), **row}) + "\n")

    def log_step(self, system: str, step: int, lr: float, tokens: int, losses: dict) -> None:
        """Reading a loss waits for the GPU, so there the rows are written twenty at a time."""
        row = dict(time=time.time(), system=system, step=step, lr=lr, tokens=tokens)
        self.unlogged.append((row, losses))
        if self.hardware.device.type == "cpu" or len(self.unlogged) == 20:
            self.flush()
        self.bar.update()

    def flush(self) -> None:
        while self.unlogged:
            row, losses = self.unlogged.pop(0)
            row |= zip(losses, device.mean(torch.stack(list(losses.values()))).tolist())
            self.check_finite(row["system"], row["step"], "the loss is", row["loss"])
            self.log(**row)
            self.bar.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)

    def log_score(self, system: str, step: int, dev: Answers) -> None:
        self.flush()
        self.check_finite(system, step, "the answers are", sum(map(sum, dev.probabilities)))
        self.log(system=system, step=step, dev_accuracy=dev.accuracy)
        tqdm.write(f"{system}, step {step}: {dev.accuracy:.1%} on dev")

    def log_discriminator(self, step: int, before: float, after: float) -> None:
        self.flush()
        self.log(system="discriminator", step=step, accuracy_before=before, accuracy=after)
        tqdm.write(f"discriminator, step {step}: {before:.1%} on a fresh sample, then {after:.1%}")

    def check_finite(self, system: str, step: int, what: str, value: float) -> None:
        if not math.isfinite(value):
            best = checkpoint.place(self.folder, system)
            raise InputError(
                f"{system}, step {step}: {what} not finite; try a lower --lr, or --precision "
                "fp32, in a new run. Training has diverged, to NaN or infinity"
                + (f" ({best} is kept)" if best.is_dir() else "")
            )

    @device.once
    def cut_log(self, size: int) -> None:
        """Steps that were logged after the state was saved are taken again."""
        kept = self.log_file.read_bytes()[:size] if self.log_file.exists() else b""
        if len(kept) < size:
            warn(f"{self.log_file}: has lost rows, which the report's curves will lack")
        storage.write_bytes(self.log_file, kept[: kept.rfind(b"\n") + 1])

    # ---- The best checkpoint

    def best_answers(self, system: str, tasks: Tasks) -> Answers:
        questions = [example.question for example in tasks.scored["dev"]]
        return Answers(questions, self.states[system].best_probabilities)

    @device.once
    def save_best(self, system: str, reader: Reader, tasks: Tasks) -> None:
        place = checkpoint.place(self.folder, system)
        layout = checkpoint.with_selector(self.layout, tasks.selector)
        checkpoint.save(place, reader, layout, system, tasks.reads)
        self.best_answers(system, tasks).save(self.folder / "predictions" / f"{system}-dev.jsonl")

    def load_best(self, system: str, reader: Reader, tasks: Tasks) -> Reader:
        self.bar.close()
        checkpoint.restore(checkpoint.place(self.folder, system), reader)
        self.answers[system]["dev"] = self.best_answers(system, tasks)
        checks.at_chance(system, self.answers[system]["dev"])
        return reader

    # ---- The state

    def save_state(self, system: str, parts: list[Any]) -> None:
        self.flush()
        device.once(self.write_state)(system, parts)

    def write_state(self, system: str, parts: list[Any]) -> None:
        with self.log_file.open("ab") as log:
            os.fsync(log.fileno())
        random, gpu = {"cpu": torch.get_rng_state()}, self.hardware.device
        if gpu.type != "cpu":
            random[gpu.type] = torch.get_device_module(gpu).get_rng_state(gpu)
        saved = {
            "format_version": storage.FORMAT_VERSION,
            "system": system,
            "records": {name: asdict(state) for name, state in self.states.items()},
            "log_bytes": self.log_file.stat().st_size,
            "seconds": time.time() - self.started,
            "parts": [part.state_dict() for part in parts],
            "random": random,
        }
        storage.write_nested(self.folder / STATE, saved)

    def rewind(self) -> None:
        """Check that a resumed run is the one that began, and go back to its last saved state."""
        began = storage.read_plan(self.folder)
        check_plan(self.folder, began, self.plan)
        self.plan |= {"command": began["command"], "arithmetic": began["arithmetic"]}
        self.begin()
        if (self.folder / STATE).is_file():
            self.saved = saved = storage.read_nested(self.folder / STATE)
            self.states |= {name: State(**state) for name, state in saved["records"].items()}
            self.finished = self.states.keys() - {saved["system"]}
            self.started -= saved["seconds"]
            print(f"Resuming after {saved['system']}, step {self.states[saved['system']].step}.")
        elif any(self.folder.glob("*/model.safetensors")):
            raise InputError(
                f"{self.folder / STATE}: is missing, and starting again would replace the "
                "checkpoints. Put it back, or begin a new run with --init and one of them"
            )
        self.cut_log(self.saved.get("log_bytes", 0))

    def start_or_resume(self, system: str, steps: int, parts: list[Any]) -> State:
        """If the run stopped in this system, its parts and random numbers are put back."""
        self.begin()
        if self.saved.get("system") == system:
            saved, self.saved, gpu = self.saved, {}, self.hardware.device
            for part, values in zip(parts, saved["parts"], strict=True):
                if values:  # a scaler has nothing to save, except in fp16
                    part.load_state_dict(values)
            torch.set_rng_state(saved["random"]["cpu"])
            if gpu.type != "cpu" and gpu.type in saved["random"]:
                torch.get_device_module(gpu).set_rng_state(saved["random"][gpu.type], gpu)
        state = self.states[system]
        self.bar = tqdm(desc=system, total=steps, initial=state.step, unit="step", smoothing=0)
        return state


def check_unused(folder: Path) -> None:
    if not storage.is_unused(folder):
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


def fingerprints(model: str, sets: list[Corpus]) -> dict[str, str]:
    weights, data = hashlib.sha256(), hashlib.sha256()
    for path in hub.find_weights(model):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: weights)
    config = storage.read_json(hub.find(model, "config.json"))
    weights.update(json.dumps(config, sort_keys=True).encode())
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
    if re.sub(r"\b1 threads", "1 thread", saved["arithmetic"]) != now["arithmetic"]:  # 0.2's word
        warn(
            f"the run began on {saved['arithmetic']}, and goes on with {now['arithmetic']}; "
            "it will not match an unbroken run bit for bit"
        )
