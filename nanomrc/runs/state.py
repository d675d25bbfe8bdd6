"""The state that --resume goes on from: one file, which is replaced in one step."""

import time
from pathlib import Path
from typing import Any

import torch

from nanomrc import parallel, tensors
from nanomrc.runs import log
from nanomrc.runs.folder import FORMAT_VERSION, LOG, STATE, check_version
from nanomrc.runs.watcher import Progress
from nanomrc.terminal import say


class State:
    def __init__(self, folder: Path) -> None:
        self.file = folder / STATE
        self.log = folder / LOG
        self.started = time.time()
        self.progress: dict[str, Progress] = {}  # of each system that has begun
        self.saved: dict[str, Any] = {}  # the file, until the system that it stopped in takes it up

    def rewind(self) -> None:
        """Read the file, if there is one, and take the log back to that moment."""
        if self.file.is_file():
            self.saved = check_version(self.file, tensors.read_nested(self.file))
            for system, values in self.saved["records"].items():
                self.progress[system] = Progress(**values)
            self.started -= self.saved["seconds"]
            system = self.saved["system"]
            say(f"Resuming after {system}, step {self.progress[system].step}.")
        parallel.once(log.cut)(self.log, self.saved.get("log_bytes", 0))
        for row in log.read_rows(self.log):  # before version 4, only the log had this
            if "dev_accuracy" in row and self.saved["format_version"] < 4:
                self.progress[row["system"]].scored_step = row["step"]

    def put_back(self, system: str, parts: list[Any], device: torch.device) -> bool:
        """If the run stopped in this system, its parts and the random numbers are as they were."""
        if self.saved.get("system") != system:
            return False
        saved, self.saved = self.saved, {}
        for part, values in zip(parts, saved["parts"], strict=True):
            if values:  # a scaler has nothing to save, except in fp16
                part.load_state_dict(values)
        torch.set_rng_state(saved["random"]["cpu"])
        if device.type != "cpu" and device.type in saved["random"]:
            torch.get_device_module(device).set_rng_state(saved["random"][device.type], device)
        return True

    @parallel.once
    def save(self, system: str, parts: list[Any], device: torch.device) -> None:
        random = {"cpu": torch.get_rng_state()}
        if device.type != "cpu":
            random[device.type] = torch.get_device_module(device).get_rng_state(device)
        records = {}
        for name, progress in self.progress.items():
            records[name] = vars(progress).copy()
            del records[name]["best_weights"]  # its checkpoint has them
        saved = {
            "format_version": FORMAT_VERSION,
            "system": system,
            "records": records,
            "log_bytes": log.size_on_disk(self.log),
            "seconds": time.time() - self.started,
            "parts": [part.state_dict() for part in parts],
            "random": random,
        }
        tensors.write_nested(self.file, saved)
