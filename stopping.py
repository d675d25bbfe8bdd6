"""Turn Ctrl-C and SIGTERM into an exception that never lands in the middle of a step."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import parallel


class Stopper:
    def __init__(self) -> None:
        self.signal = 0  # the first one received
        self.received = 0.0
        self.busy = False  # inside `postponed`, or thrown out of it with the work half done

    @contextmanager
    def listening(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():  # no other gets signals
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, self.handle))
            yield

    def handle(self, number: int, frame: object) -> None:
        if not self.signal:
            self.signal, self.received = number, time.monotonic()
            if not self.busy and parallel.count() == 1:  # several must agree where to stop
                raise KeyboardInterrupt
        # A second Ctrl-C means "now". Launchers repeat a signal at once, and that does not.
        elif number == signal.SIGINT and time.monotonic() - self.received > 1:
            raise KeyboardInterrupt

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """A signal waits for the end of this block."""
        self.busy = True
        yield
        self.busy = False
        if number := max(parallel.from_all(self.signal)):
            self.signal = number
            raise KeyboardInterrupt
