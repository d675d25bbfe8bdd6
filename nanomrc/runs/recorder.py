"""The watcher that keeps one system's training in the run folder, so that it can go on from there.

The state is written before the checkpoint that it calls the best. So after a crash between the
two, only that checkpoint has to be written again.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from nanomrc import parallel
from nanomrc.question import Question
from nanomrc.runs import log
from nanomrc.runs.state import State
from nanomrc.runs.stopping import STOP
from nanomrc.runs.watcher import Progress, Watcher
from nanomrc.show import predictions
from nanomrc.show.scores import Answers


@dataclass(frozen=True)
class Keeper:
    """How one system's best checkpoint is kept."""

    folder: Path
    save: Callable[[Path, Any], object]
    restore: Callable[[Path, Any], object]
    dev: list[Question]


class Recorder(Watcher):
    def __init__(self, system: str, state: State, keeper: Keeper) -> None:
        super().__init__(system)
        self.state = state
        self.keeper = keeper

    def begin(self, steps: int, reader: nn.Module, parts: list[Any]) -> Progress:
        """A reader that had begun, or finished, gets back what it had."""
        STOP.waits = True
        self.reader = reader
        self.parts = [reader, *parts]
        self.device = next(reader.parameters()).device
        has_begun = self.system in self.state.progress
        progress = self.progress = self.state.progress.setdefault(self.system, Progress())
        stopped_here = self.state.put_back(self.system, self.parts, self.device)
        if has_begun and not stopped_here:  # it has finished, here or in a run that is reused
            progress.step = progress.scored_step = steps
            progress.best_weights = self.read_best()
        elif progress.best_step == progress.step:
            self.write_best()
            progress.best_weights = deepcopy(reader.state_dict())
        elif progress.best_step >= 0:
            progress.best_weights = self.read_best()
        return super().begin(steps, reader, parts)

    def read_best(self) -> dict[str, Any]:
        best = deepcopy(self.reader)
        self.keeper.restore(self.keeper.folder, best)
        return best.state_dict()

    @parallel.once
    def write_best(self) -> None:
        self.keeper.save(self.keeper.folder, self.reader)
        dev = Answers(self.keeper.dev, self.progress.best_probabilities)
        predictions.save(dev, predictions.in_run(self.keeper.folder.parent, self.system, "dev"))

    def save_state(self) -> None:
        self.read_losses()
        self.state.save(self.system, self.parts, self.device)

    def stop_if_asked(self) -> None:
        if STOP.asked():
            self.save_state()
            raise KeyboardInterrupt

    def stepped(self, lr: float, tokens: int) -> None:
        super().stepped(lr, tokens)
        self.stop_if_asked()

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """In here Ctrl-C does not wait, and still saves the state."""
        self.stop_if_asked()
        try:
            STOP.waits = False
            yield
            STOP.waits = True
        except KeyboardInterrupt:
            STOP.waits = True
            STOP.signal = STOP.signal or signal.SIGINT
            self.stop_if_asked()

    def scored(self, dev: Answers) -> None:
        super().scored(dev)
        self.save_state()
        if self.progress.best_step == self.progress.step:
            self.write_best()
        self.stop_if_asked()

    def end(self) -> None:
        super().end()
        self.progress.best_weights = {}  # the reader has them now
        STOP.waits = False
        if STOP.asked():
            raise KeyboardInterrupt

    def write(self, row: dict[str, Any]) -> None:
        log.append(self.state.log, {"system": self.system} | row)
