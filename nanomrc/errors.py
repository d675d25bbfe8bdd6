"""The error that means "your input needs fixing", and how the commands show errors and warnings."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


class InputError(ValueError):
    """A file, model or flag that cannot be used. The message says where and why."""


def warn(message: str) -> None:
    tqdm.write(f"warning: {message}", file=sys.stderr)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception for it. The CPU and MPS raise a RuntimeError with these words."""
    words = "out of memory|allocate memory|not enough memory|bad_alloc"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error), re.IGNORECASE))


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Exit with one line on stderr for what the user can fix. Our own bugs keep their traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot take a Chinese file name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit("error: " + " ".join(str(error).splitlines()))
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(
            "error: out of memory; saved checkpoints are unharmed. Lower --micro-tokens or add "
            "--activation-checkpointing (both work with --resume), or start again with a lower "
            "--max-len or a smaller --model"
        )
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        sys.exit(130)
