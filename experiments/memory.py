"""Does memory stay flat through a run? It takes train.py's flags, and needs Linux."""

import sys
from pathlib import Path
from typing import Any

import train
from experiments import contenders
from nanomrc.errors import one_line_errors


class Watched(contenders.Unsaved):
    def log(self, **row: Any) -> None:
        if row["step"] % 100 == 0:
            status = Path("/proc/self/status").read_text("utf-8")
            kilobytes = int(status.partition("VmRSS:")[2].split()[0])
            print(f"step {row['step']}: {kilobytes / 1e6:.2f} GB resident", flush=True)


@one_line_errors()
def main() -> None:
    if prepared := train.prepare(sys.argv[1:]):
        run = Watched(prepared.settings, prepared.hardware, prepared.layout, prepared.sets)
        train.fit(run, "watched", run.new_reader(), run.lay_out("passage"))


if __name__ == "__main__":
    main()
