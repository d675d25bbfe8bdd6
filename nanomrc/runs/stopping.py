"""Ctrl-C and SIGTERM. While a reader trains they wait, so that no step is left half done."""

import signal
import threading
import time
from typing import Any

from nanomrc import parallel


class Stop:
    def __init__(self) -> None:
        self.signal = 0  # the first one,
        self.received = 0.0  # and when it came
        self.waits = False  # if so, a signal is only noted, to be acted on when the work allows
        self.handlers: dict[int, Any] = {}

    def listen(self) -> None:
        self.signal = 0
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            numbers = signal.SIGINT, signal.SIGTERM
            self.handlers = {number: signal.signal(number, self.handle) for number in numbers}

    def stop_listening(self) -> None:
        self.waits = False
        while self.handlers:
            signal.signal(*self.handlers.popitem())

    def handle(self, number: int, frame: object) -> None:
        if not self.signal:
            self.signal = number
            self.received = time.monotonic()
            if not self.waits and parallel.count() == 1:  # several must agree where to stop
                raise KeyboardInterrupt
        # A second Ctrl-C means "now". Launchers repeat a signal at once, and that does not.
        elif number == signal.SIGINT and time.monotonic() - self.received > 1:
            raise KeyboardInterrupt

    def asked(self) -> bool:
        """Whether any of the processes has had a signal."""
        number = max(parallel.from_all(self.signal))
        if number:
            self.signal = number
        return number > 0


STOP = Stop()  # a process has one set of signal handlers
