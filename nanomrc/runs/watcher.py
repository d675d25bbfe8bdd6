"""What watches the training loop. This one shows its progress, and keeps nothing."""

import math
import time
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from tqdm import tqdm

from nanomrc import parallel
from nanomrc.errors import InputError
from nanomrc.show.scores import Answers
from nanomrc.terminal import say

GPU_BACKLOG = 20  # steps. Reading a loss waits for the GPU, so there it is done seldom.


@dataclass
class Progress:
    """How far one reader has trained."""

    step: int = 0  # steps taken
    scores: list[float] = field(default_factory=list)  # accuracy on dev, at each evaluation
    scored_step: int = -1  # that of the last evaluation
    best_step: int = -1
    best_probabilities: list[list[float]] = field(default_factory=list)  # on dev
    best_weights: dict[str, Tensor] = field(default_factory=dict)


class Watcher:
    def __init__(self, system: str = "reader") -> None:
        self.system = system
        self.progress = Progress()
        self.bar = tqdm(disable=True)
        self.losses: dict[str, Any] = defaultdict(float)  # of the step that is under way
        self.unread: list[tuple[dict[str, Any], dict[str, Tensor]]] = []  # steps, and their losses
        self.steps_seen = 0
        self.second_step_began = 0.0

    def begin(self, steps: int, reader: nn.Module, parts: list[Any]) -> Progress:
        """`parts` are all else that changes as the reader trains, such as its optimizer."""
        self.steps = steps
        done = self.progress.step
        if done < steps:
            self.bar = tqdm(desc=self.system, total=steps, initial=done, unit="step", smoothing=0)
        return self.progress

    def add_losses(
        self, loss: Tensor, terms: dict[str, tuple[float, Tensor]], share: float
    ) -> None:
        self.losses["loss"] += loss.detach() * share
        if len(terms) > 1:
            for name, (_, value) in terms.items():
                self.losses[name] += value.detach() * share

    def stepped(self, lr: float, tokens: int) -> None:
        row = {"time": time.time(), "step": self.progress.step, "lr": lr, "tokens": tokens}
        self.unread.append((row, self.losses))
        on_gpu = any(not loss.is_cpu for loss in self.losses.values())
        self.losses = defaultdict(float)
        if len(self.unread) >= GPU_BACKLOG or not on_gpu or parallel.count() > 1:
            self.read_losses()
        self.bar.update()
        self.estimate_time()

    def read_losses(self) -> None:
        while self.unread:
            row, losses = self.unread.pop(0)
            for share in parallel.from_all({name: loss.item() for name, loss in losses.items()}):
                for name, value in share.items():
                    row[name] = row.get(name, 0.0) + value
            self.check_finite(row["step"], "the loss is", row["loss"])
            self.write(row)
            self.bar.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)

    def estimate_time(self) -> None:
        self.steps_seen += 1
        if self.steps_seen == 1:  # the first step is slower
            self.second_step_began = time.time()
        elif self.steps_seen == 4:
            seconds_a_step = (time.time() - self.second_step_began) / 3
            minutes = seconds_a_step * (self.steps - self.progress.step) / 60
            left = f"about {minutes:,.0f} minutes" if minutes > 1.5 else "a minute or less"
            say(f"{self.system}: {left} of training to go; --max-train N shortens a run")

    def scoring(self) -> AbstractContextManager:
        """Around an evaluation, which may be broken off and done again."""
        return nullcontext()

    def scored(self, dev: Answers) -> None:
        self.read_losses()
        step = self.progress.step
        total = sum(sum(row) for row in dev.probabilities)
        self.check_finite(step, "the answers are", total)
        self.write({"step": step, "dev_accuracy": dev.accuracy})
        say(f"{self.system}, step {step}: {dev.accuracy:.1%} on dev")

    def discriminator(self, before: float, after: float) -> None:
        self.read_losses()
        step = self.progress.step
        row = {"step": step, "accuracy_before": before, "accuracy": after}
        self.write({"system": "discriminator"} | row)
        say(
            f"discriminator, step {step}: {before:.1%} on dev before its turn, and then {after:.1%}"
        )

    def end(self) -> None:
        self.read_losses()
        self.bar.close()

    def write(self, row: dict[str, Any]) -> None:
        """A row for the log, if there is one."""

    def check_finite(self, step: int, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"{self.system}, step {step}: {what} not finite; try a lower --lr, or --precision "
                "fp32, in a new run. Training has diverged; its best checkpoint so far is kept"
            )
