"""Files on disk: written whole or not at all, and checked when read."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nanomrc.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary path to write to, which then takes `path`'s place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        yield partial
        with partial.open("r+b") as file:  # Windows flushes only a file that is open for writing
            os.fsync(file.fileno())
        for wait in (0.1, 0.2, 0.5, 1, 2, 4, None):
            try:
                partial.replace(path)
                break
            except PermissionError:  # on Windows, a virus scanner may hold the file for a moment
                if wait is None:
                    raise
                time.sleep(wait)
    except OSError as error:
        if error.errno and not error.filename:  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=2).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not a JSON object ({error})") from error


def decode(content: bytes, file: str, encoding: str, remedy: str) -> str:
    """`remedy` is what to do if the bytes are not in that encoding."""
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        before = content[: error.start].decode(encoding, "replace")
        line = len(re.split("\r\n?|\n", before))
        raise InputError(f"{file}, line {line}: not {encoding.upper()} text; {remedy}") from error
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise InputError(f"{file}: the file is empty")
    if "\0" in text:  # UTF-16 without a byte-order mark passes for UTF-8
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{file}, line {line}: holds a zero byte. If it is text, {remedy}")
    return text
