"""The error that means "your input needs fixing", and how the commands show errors."""

import io
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nanomrc.terminal import harmless, note


class InputError(ValueError):
    """A file, model or flag that cannot be used. The message says where and why."""


class BadRows(InputError):
    """Rows of a file that cannot be used. Its message has a line for each cause."""


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception for it. The CPU and MPS raise a RuntimeError with these words."""
    words = "out of memory|allocate memory|not enough memory|bad_alloc"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error), re.IGNORECASE))


def exit_at_once(*_: object) -> None:
    os.write(2, b"\ninterrupted\n")
    os._exit(130)


def exit_on_ctrl_c(is_the_program: bool) -> None:
    """For the seconds in which torch is imported, until `one_line_errors` takes over."""
    if is_the_program and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, exit_at_once)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Exit with one line on stderr for what the user can fix. Our own bugs keep their traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot take a Chinese file name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if signal.getsignal(signal.SIGINT) is exit_at_once:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        yield
    except BadRows as error:
        sys.exit(harmless(f"error: {error}"))
    except (InputError, OSError) as error:
        sys.exit(harmless("error: " + " ".join(str(error).splitlines())))
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(
            "error: out of memory; saved checkpoints are unharmed. Lower --micro-tokens or add "
            "--activation-checkpointing (both work with --resume), or start again with a lower "
            "--max-len or a smaller --model"
        )
    except KeyboardInterrupt:
        note("\ninterrupted")
        sys.exit(130)
