"""A run's log.jsonl, and its progress on the screen."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from nanomrc import files, parallel
from nanomrc.errors import InputError, warn


def read_rows(file: Path) -> Iterator[dict[str, Any]]:
    for line in file.read_bytes().splitlines() if file.exists() else []:
        with suppress(ValueError, LookupError, TypeError):  # a damaged row
            if isinstance((row := json.loads(line))["system"], str) and row["step"] >= 0:
                yield row


class Log:
    def __init__(self, file: Path, on_cpu: bool) -> None:
        self.file, self.system, self.bar = file, "", tqdm(disable=True)
        self.backlog = 1 if on_cpu else 20  # reading a loss waits for the GPU, so do it seldom
        self.unwritten: list[tuple[dict[str, Any], dict[str, Tensor]]] = []
        self.has_stepped, self.began, self.first, self.steps = False, 0.0, 0, 0

    def start(self, system: str, step: int, steps: int) -> None:
        self.bar.close()
        self.system, self.first, self.steps = system, step, steps
        self.bar = tqdm(desc=system, total=steps, initial=step, unit="step", smoothing=0)

    def write(self, **row: Any) -> None:
        if parallel.rank() == 0:
            with self.file.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"time": time.time(), "system": self.system, **row}) + "\n")

    def step(self, step: int, lr: float, tokens: int, losses: dict[str, Tensor]) -> None:
        if losses.keys() == {"loss", "stu"}:  # its only term is the loss itself
            del losses["stu"]
        self.unwritten.append((dict(time=time.time(), step=step, lr=lr, tokens=tokens), losses))
        if len(self.unwritten) == self.backlog:
            self.flush()
        self.has_stepped = True
        self.bar.update()
        if step == self.first + 1:  # the first step is slower
            self.began = time.time()
        elif step == self.first + 4:
            minutes = (time.time() - self.began) / 3 * (self.steps - step) / 60
            left = f"about {minutes:,.0f} minutes" if minutes > 1.5 else "a minute or less"
            tqdm.write(f"{self.system}: {left} of training to go; --max-train N shortens a run")

    def flush(self) -> None:
        while self.unwritten:
            row, losses = self.unwritten.pop(0)
            row |= zip(losses, parallel.mean(torch.stack(list(losses.values()))).tolist())
            self.check_finite(row["step"], "the loss is", row["loss"])
            self.write(**row)
            self.bar.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)

    def score(self, step: int, accuracy: float, probabilities: list[list[float]]) -> None:
        self.flush()
        self.check_finite(step, "the answers are", sum(map(sum, probabilities)))
        self.write(step=step, dev_accuracy=accuracy)
        tqdm.write(f"{self.system}, step {step}: {accuracy:.1%} on dev")

    def discriminator(self, step: int, before: float, after: float) -> None:
        self.flush()
        self.write(system="discriminator", step=step, accuracy_before=before, accuracy=after)
        tqdm.write(f"discriminator, step {step}: {before:.1%} on a fresh sample, then {after:.1%}")

    def check_finite(self, step: int, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"{self.system}, step {step}: {what} not finite; try a lower --lr, or --precision "
                "fp32, in a new run. Training has diverged; its best checkpoint so far is kept"
            )

    def cut(self, size: int) -> None:
        """Steps that were logged after the state was saved are taken again."""
        kept = self.file.read_bytes()[:size] if self.file.exists() else b""
        if len(kept) < size:
            warn(f"{self.file}: has lost rows, which the report's curves will lack")
        files.write_bytes(self.file, kept[: kept.rfind(b"\n") + 1])
