"""How far each system has trained: its best checkpoint, and the state that --resume goes on from.

The state is one file, replaced in one step. It is written before the checkpoint that it calls
the best, so a crash between the two is mended by writing that checkpoint again.
"""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

import checkpoint
import checks
import files
import hub
import parallel
from errors import InputError
from model import Reader
from report import Answers
from resume import STATE
from runs import Run
from tasks import Tasks


@dataclass
class Record:
    step: int = 0  # steps taken
    scores: list[float] = field(default_factory=list)  # accuracy on dev, at each evaluation
    best_step: int = -1
    best_probabilities: list[list[float]] = field(default_factory=list)


class Progress:
    """One system's training. `parts` are what changes in it beside the reader: an optimiser, say.

    Making it puts the reader, the parts and the random numbers back as a stopped run left them.
    """

    def __init__(self, run: Run, system: str, reader: Reader, tasks: Tasks, *parts: Any) -> None:
        self.run, self.system, self.reader, self.tasks = run, system, reader, tasks
        self.parts = [reader, *parts]
        self.record = Record()
        if not run.begun:
            run.begin()
            self.rewind()
        if system in run.records:
            self.record = Record(**run.records[system])
        if system == run.stopped_in:
            self.restore(read_state(run.folder / STATE))

    @property
    def checkpoint(self) -> Path:
        return checkpoint.place(self.run.folder, self.system)

    @property
    def best(self) -> Answers:
        questions = [example.question for example in self.tasks.scored["dev"]]
        return Answers(questions, self.record.best_probabilities)

    @contextmanager
    def saved_if_stopped(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if not self.run.stopper.busy:
                self.save()
            raise

    @contextmanager
    def whole_step(self) -> Iterator[None]:
        with self.run.stopper.postponed(), parallel.own_dropout(self.record.step):
            self.record.step += 1
            yield

    def log(self, **row: float) -> None:
        self.check_finite("the loss is", row["loss"])
        self.run.log(system=self.system, step=self.record.step, **row)

    def check_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            step = self.record.step
            kept = f" ({self.checkpoint} is kept)" if self.record.scores else ""
            raise InputError(
                f"{self.system}, step {step}: {what} not finite; try a lower --lr, or --precision "
                f"fp32, in a new run. Training has diverged, to NaN or infinity{kept}"
            )

    def keep_if_best(self, dev: Answers) -> None:
        record = self.record
        self.check_finite("the answers are", sum(map(sum, dev.probabilities)))
        with self.run.stopper.postponed():
            self.run.log(system=self.system, step=record.step, dev_accuracy=dev.accuracy)
            record.scores.append(dev.accuracy)
            if dev.accuracy == max(record.scores):
                record.best_step, record.best_probabilities = record.step, dev.probabilities
            self.save()
            self.write_best()
            tqdm.write(f"{self.system}, step {record.step}: {dev.accuracy:.1%} on dev")

    @parallel.once
    def write_best(self) -> None:
        if self.record.best_step == self.record.step:
            layout, reads = self.run.layout, self.tasks.reads
            checkpoint.save(self.checkpoint, self.reader, layout, self.system, reads)
            predictions = self.run.folder / "predictions" / f"{self.system}-dev.jsonl"
            files.write_bytes(predictions, self.best.json_lines().encode())

    def load_best(self) -> Reader:
        checkpoint.restore(self.checkpoint, self.reader)
        self.run.record(self.system, "dev", self.best)
        checks.at_chance(self.system, self.best)
        return self.reader

    @parallel.once
    def save(self) -> None:
        run, device = self.run, self.run.hardware.device
        run.records[self.system] = asdict(self.record)
        with run.log_file.open("ab") as log:
            os.fsync(log.fileno())
        random = {"cpu": torch.get_rng_state()}
        if device.type != "cpu":
            random[device.type] = torch.get_device_module(device).get_rng_state(device)
        state = {
            "format_version": checkpoint.FORMAT_VERSION,
            "system": self.system,
            "records": run.records,
            "log_bytes": run.log_file.stat().st_size,
            "seconds": time.time() - run.started,
            "parts": [part.state_dict() for part in self.parts],
            "random": random,
        }
        write_state(run.folder / STATE, state)

    def rewind(self) -> None:
        """Take the run back to its last saved state. Steps logged after that are taken again."""
        run, logged = self.run, 0
        if (run.folder / STATE).is_file():
            state = read_state(run.folder / STATE)
            run.records, run.stopped_in = state["records"], state["system"]
            run.started -= state["seconds"]
            logged = state["log_bytes"]
            print(f"Resuming after {run.stopped_in}, step {run.records[run.stopped_in]['step']}.")
        run.cut_log(logged)

    def restore(self, state: dict[str, Any]) -> None:
        device = self.run.hardware.device
        for part, saved in zip(self.parts, state["parts"], strict=True):
            if saved:  # a scaler has nothing to save, except in fp16
                part.load_state_dict(saved)
        torch.set_rng_state(state["random"]["cpu"])
        if device.type != "cpu" and device.type in state["random"]:
            torch.get_device_module(device).set_rng_state(state["random"][device.type], device)
        self.write_best()


def write_state(path: Path, state: dict[str, Any]) -> None:
    """Safetensors holds only tensors, so the rest goes in as one more: the bytes of its JSON."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> dict[str, str]:
        tensors[name := str(len(tensors))] = tensor
        return {"tensor": name}

    text = bytearray(json.dumps(state, default=set_aside).encode())
    files.write_tensors(path, tensors | {"json": torch.frombuffer(text, dtype=torch.uint8)})


def read_state(path: Path) -> dict[str, Any]:
    tensors = hub.read_tensors(path)

    def put_back(value: dict[str, Any]) -> Any:
        if value.keys() == {"tensor"}:
            return tensors[value["tensor"]].clone()  # or the file stays open, and mapped
        return {int(key) if key.isdigit() else key: item for key, item in value.items()}

    try:
        state = json.loads(tensors["json"].numpy().tobytes(), object_hook=put_back)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not the state of a run") from error
    checkpoint.check_version(path, state)
    return state
