"""What we print. A user's text may hold escape codes, which a terminal would obey."""

import re
import sys
from typing import TextIO

# Control codes but for the tab and the new line, and the marks that reverse the order of text.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Each control code as Python would write it, such as \\x1b."""
    return CONTROL.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def say(text: str = "", file: TextIO | None = None) -> None:
    """`print`, above any progress bar."""
    from tqdm import tqdm  # not at the top, where it would delay `errors.exit_on_ctrl_c`

    tqdm.write(harmless(text), file)


def note(text: str) -> None:
    """On stderr, since the standard output of eval.py may be its predictions."""
    say(text, sys.stderr)


def warn(text: str) -> None:
    note(f"warning: {text}")
