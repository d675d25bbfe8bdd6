"""A run's log.jsonl."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nanomrc import files, parallel
from nanomrc.terminal import warn


def read_rows(file: Path) -> Iterator[dict[str, Any]]:
    if not file.exists():
        return
    for line in file.read_bytes().splitlines():
        with suppress(ValueError, LookupError, TypeError):  # a damaged row
            row = json.loads(line)
            if isinstance(row["system"], str) and row["step"] >= 0:
                yield row


def dev_chose(file: Path) -> bool:
    """Whether dev had a choice of checkpoints in any phase. With no log, assume that it had."""
    evaluations = Counter(row["system"] for row in read_rows(file) if "dev_accuracy" in row)
    return not evaluations or max(evaluations.values()) > 1


def append(file: Path, row: dict[str, Any]) -> None:
    if parallel.rank() == 0:
        with file.open("a", encoding="utf-8") as text:
            text.write(json.dumps({"time": time.time()} | row) + "\n")


def size_on_disk(file: Path) -> int:
    with file.open("ab") as log:
        os.fsync(log.fileno())
    return file.stat().st_size


def cut(file: Path, size: int) -> None:
    """Steps that were logged after the state was saved are taken again."""
    kept = file.read_bytes()[:size] if file.exists() else b""
    if len(kept) < size:
        warn(f"{file}: has lost rows, which the report's curves will lack")
    files.write_bytes(file, kept[: kept.rfind(b"\n") + 1])
