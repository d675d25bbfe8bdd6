"""Does memory stay flat through a run? It takes train.py's flags, and needs Linux."""

from pathlib import Path
from unittest.mock import patch

import train
from train import schedule


def watched(step: int, steps: int, warmup: float) -> float:
    if step % 100 == 0:
        status = Path("/proc/self/status").read_text("utf-8")
        kilobytes = int(status.partition("VmRSS:")[2].split()[0])
        print(f"step {step}: {kilobytes / 1e6:.2f} GB resident", flush=True)
    return schedule(step, steps, warmup)


if __name__ == "__main__":
    with patch.object(train, "schedule", watched):
        train.main()
