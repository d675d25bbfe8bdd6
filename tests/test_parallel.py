"""Two gloo processes on this machine, started by torchrun."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import kills
import pytest
from conftest import MODES, colour_rows, read_jsonl, results, write_jsonl

import train


@pytest.fixture(scope="module")
def flags(tiny, tmp_path_factory):
    """Sizes that two do not divide: each epoch has a batch of one, which leaves a process idle."""
    data = tmp_path_factory.mktemp("odd")
    for split, count in {"train": 11, "dev": 7, "test": 1}.items():
        write_jsonl(data / f"{split}.jsonl", colour_rows(count, split))
    sizes = ["--batch-size=5", "--micro-tokens=70", "--lr=3e-3", "--steps=8"]
    return ["--model", tiny, "--data", data, data, *sizes, "--device=cpu", "--precision=fp32"]


def torchrun(*flags, script=train.__file__):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return subprocess.Popen(
        [sys.executable, *launcher, script, *map(str, flags)],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def finish(*flags):
    process = torchrun(*flags)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    return output


@pytest.mark.parametrize("mode", MODES)
def test_two_processes_give_one_processs_probabilities(flags, run_train, tmp_path, mode):
    flags = [*flags, "--mode", mode, "--dropout=0", "--activation-checkpointing"]
    one, two = run_train(*flags), tmp_path
    assert finish(*flags, "--out", two).count("Saved in") == 1
    assert results(two)["n"] == results(one)["n"] and "2 processes" in results(two)["hardware"]
    for file in (one / "predictions").iterdir():
        for a, b in zip(read_jsonl(file), read_jsonl(two / "predictions" / file.name), strict=True):
            assert a["id"] == b["id"]
            assert a["probabilities"] == pytest.approx(b["probabilities"], abs=5e-3)
    for a, b in zip(read_jsonl(one / "log.jsonl"), read_jsonl(two / "log.jsonl"), strict=True):
        assert a.get("tokens") == b.get("tokens")
        assert a.get("loss", 0) == pytest.approx(b.get("loss", 0), rel=1e-3)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends no SIGTERM")
def test_two_processes_resume_bit_for_bit(flags, tmp_path):
    flags = [*flags, "--mode=mskdts", "--dropout=0.1", "--steps=30"]
    finish(*flags, "--out", tmp_path / "unbroken")
    process, log = torchrun(*flags, "--out", tmp_path / "run"), tmp_path / "run/log.jsonl"
    while process.poll() is None and not (log.exists() and b"distilled" in log.read_bytes()):
        time.sleep(0.01)
    process.terminate()
    assert "to go on" in process.communicate(timeout=300)[0]
    so_far = log.read_bytes()
    finish("--resume", tmp_path / "run")
    assert log.read_bytes().startswith(so_far)
    assert kills.outcome(tmp_path / "run") == kills.outcome(tmp_path / "unbroken")


LIST_THREADS_AT_EXIT = """
import atexit, gc, pathlib, signal, sys

def threads():
    return [file.read_text().strip() for file in pathlib.Path("/proc/self/task").glob("*/comm")]

atexit.register(lambda: print("at exit:", threads(), flush=True))  # the first in runs last
sys.path.insert(0, {root!r})
import train

def schedule(step, steps, warmup):
    print("training:", threads())
    if {interrupt}:
        signal.raise_signal(signal.SIGINT)
    return 1.0

train.schedule = schedule
gc.disable()  # so that no lucky collection frees the group
train.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names from /proc")
@pytest.mark.parametrize("interrupt", [False, True])
def test_gloos_threads_end_before_python_does(flags, tmp_path, interrupt):
    """One that is left aborts the process, but only now and then: so look for the threads."""
    script, root = tmp_path / "script.py", str(Path(train.__file__).parent)
    script.write_text(LIST_THREADS_AT_EXIT.format(root=root, interrupt=interrupt), "utf-8")
    process = torchrun(*flags, "--steps=1", "--out", tmp_path / "run", script=script)
    output = process.communicate(timeout=300)[0]
    assert ("to go on" if interrupt else "Saved in") in output
    assert re.search("training:.*pt_gloo", output) and "at exit:" in output
    assert not re.search("at exit:.*pt_gloo", output)
