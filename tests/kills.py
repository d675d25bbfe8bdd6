"""Kill runs at random moments, resume them, and compare each with an unbroken run."""

import hashlib
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TRAIN = [sys.executable, str(Path(__file__).parents[1] / "train.py")]


def outcome(run: Path) -> dict[str, Any]:
    """Every file of a finished run, but for the times, the paths and the page that shows them."""
    found: dict[str, Any] = {
        file.relative_to(run).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in run.rglob("*")
        if file.is_file() and file.name != "report.html"
    }
    rows = (run / "log.jsonl").read_bytes().splitlines()
    found["log.jsonl"] = [json.loads(row) | {"time": 0} for row in rows]
    found["results.json"] = json.loads((run / "results.json").read_bytes())["accuracy"]
    return found


def start(flags: list[str], run: Path) -> subprocess.Popen[bytes]:
    """Returns once the run has begun to write. A kill before that has nothing to harm."""
    command = [*TRAIN, *flags, "--out", str(run)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not (run / "log.jsonl").exists():
        if process.poll() is not None:
            sys.exit(f"error: this fails before it trains: {' '.join(command)}")
        time.sleep(0.005)
    return process


def trials(flags: list[str], scratch: Path, count: int, seed: int) -> Iterator[bool]:
    """For each kill, whether the resumed run ended exactly as the unbroken one."""
    process, began = start(flags, scratch / "unbroken"), time.time()
    process.wait()
    seconds = (scratch / "unbroken/results.json").stat().st_mtime - began
    expected, rng = outcome(scratch / "unbroken"), random.Random(seed)
    while count:
        run = Path(tempfile.mkdtemp(dir=scratch))
        process = start(flags, run)
        time.sleep(rng.uniform(0, seconds))
        process.kill()
        process.wait()
        if (run / "results.json").exists():  # too late to count
            continue
        saving = [file.relative_to(run).as_posix() for file in run.rglob("*.partial")]
        done = subprocess.run([*TRAIN, "--resume", str(run)], capture_output=True, text=True)
        same = done.returncode == 0 and outcome(run) == expected
        said = [line for line in done.stdout.splitlines() if line.startswith("Resuming")]
        notes = (said or ["No state yet."]) + [f"Killed while writing {name}." for name in saving]
        print("same." if same else f"DIFFERENT. {done.stderr[-200:]}", *notes, flush=True)
        count -= 1
        yield same
