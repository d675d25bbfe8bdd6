"""Ctrl-C and SIGTERM. While a reader trains they wait, so that no step is left half done."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from nanomrc import device

Result = TypeVar("Result")


class Stop:
    def __init__(self) -> None:
        self.signal, self.received = 0, 0.0  # the first one, and when it came
        self.waits = False
        self.handlers: dict[int, Any] = {}

    def listen(self) -> None:
        self.signal = 0
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            numbers = signal.SIGINT, signal.SIGTERM
            self.handlers = {number: signal.signal(number, self.handle) for number in numbers}

    def stop_listening(self) -> None:
        while self.handlers:
            signal.signal(*self.handlers.popitem())

    def handle(self, number: int, frame: object) -> None:
        if not self.signal:
            self.signal, self.received = number, time.monotonic()
            if not self.waits and device.count() == 1:  # several must agree where to stop
                raise KeyboardInterrupt
        # A second Ctrl-C means "now". Launchers repeat a signal at once, and that does not.
        elif number == signal.SIGINT and time.monotonic() - self.received > 1:
            raise KeyboardInterrupt

    def asked(self) -> bool:
        """Whether any of the processes has had a signal."""
        if number := max(device.from_all(self.signal)):
            self.signal = number
        return number > 0

    @contextmanager
    def postponed(self) -> Iterator[None]:
        self.waits = True
        try:
            yield
        finally:
            self.waits = False
        if self.asked():
            raise KeyboardInterrupt

    def none_if_stopped(self, work: Callable[..., Result], *arguments: Any) -> Result | None:
        """The result of slow work that can be done again later, or None if a signal comes first."""
        try:
            self.waits = False
            return None if self.asked() else work(*arguments)
        except KeyboardInterrupt:
            self.signal = self.signal or signal.SIGINT
            return None
        finally:
            self.waits = True


STOP = Stop()  # a process has one set of signal handlers
