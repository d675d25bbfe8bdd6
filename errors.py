"""The error that means "your input needs fixing", and how the commands show it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, model or flag that cannot be used. The message says where and why."""


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Exit with one line on stderr for what the user can fix. Our own bugs keep their traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit("error: " + " ".join(str(error).splitlines()))
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        sys.exit(130)
