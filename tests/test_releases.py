"""Run folders that earlier releases really write, from their commits in this repository."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
import torch
from conftest import ROOT, read_jsonl

import nanomrc

pytestmark = pytest.mark.skipif(torch.__version__ < "2.11", reason="those releases need torch 2.11")

RELEASES = {"0.1": "1387ee7", "0.2": "284d8d7", "0.3.1": "1729dd1", "0.4.0": "f930d34"}
RELEASES["0.5.0"] = "811a7b5"
HEADS = ["duma", "cls", "opt", "one-pass"]

# In an old release's own folder. It trains each run, and stops some at the start of a step.
OLD_PROGRAM = """
import json, signal, sys
import train
schedule = train.schedule
for flags, stop_at in json.loads(sys.argv[1]):
    calls = []
    def counted(*args):
        calls.append(1)
        if len(calls) == stop_at:
            signal.raise_signal(signal.SIGINT)
        return schedule(*args)
    train.schedule = counted
    try:
        train.main(flags)
    except SystemExit as stop:
        assert stop_at and stop.code == 130, stop
"""
# Step 16 is the one after the discriminator's second turn. 0.2 seeded a new discriminator in
# another way, so its runs can be compared only from there on.
STOPS = {"0.1": {}, "0.2": {"duma": [4], "opt": [16]}, "0.3.1": {"duma": [3, 4], "opt": [5, 16]}}
STOPS |= {"0.4.0": STOPS["0.3.1"], "0.5.0": {"opt": [16]}}


@pytest.fixture(scope="module")
def old_runs(tiny, colours, tmp_path_factory):
    def write(release):
        folder = tmp_path_factory.mktemp(release)
        command = ["git", "archive", RELEASES[release]]
        archive = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True)
        if not archive or archive.returncode:
            pytest.skip("needs the project's git history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        jobs = []
        for head in HEADS[: 3 if release == "0.1" else 4]:
            flags = [f"--model={tiny}", f"--data={colours}", f"--head={head}", "--device=cpu"]
            flags += ["--steps=6", "--lr=3e-3", "--dropout=0", "--precision=fp32", "--max-eval=0"]
            flags += ["--mode=mskdts", "--refresh-every=3"] * (head == "opt")
            flags += ["--recipe=improved"] * (head == "opt" and release == "0.5.0")
            for stop in [0, *STOPS[release].get(head, [])]:
                jobs.append([[*flags, f"--out=runs/{head}-{stop}"], stop])
        program = "import sys; sys.modules['matplotlib'] = None\n" + OLD_PROGRAM
        env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
        subprocess.run(
            [sys.executable, "-c", program, json.dumps(jobs)], cwd=folder, env=env, check=True
        )
        return folder / "runs"

    return write


def assert_same_probabilities(found, expected):
    for ours, theirs in zip(read_jsonl(found), read_jsonl(expected), strict=True):
        assert ours["id"] == theirs["id"]
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=1e-4)


@pytest.mark.parametrize("release", RELEASES)
def test_finished_runs_answer_as_they_did_and_stopped_ones_end_as_they_would_have(
    old_runs, release, colours, tmp_path, capsys
):
    runs, out = old_runs(release), tmp_path / "out.jsonl"
    assert len(saved := list(runs.glob("*-0/predictions/*-dev.jsonl"))) >= 6
    for file in saved:
        system = file.name.removesuffix("-dev.jsonl")
        folder = file.parents[1] / ("best" if system in ("multitask", "distilled") else system)
        flags = [f"--data={colours}", f"--predictions={out}", "--device=cpu", "--precision=fp32"]
        nanomrc.eval_command([str(folder), *flags])
        assert_same_probabilities(out, file)

    assert len(stopped := list(runs.glob("*/run.json"))) == sum(map(len, STOPS[release].values()))
    for run in (plan.parent for plan in stopped):
        nanomrc.train_command(["--resume", str(run)])
        unbroken = runs / f"{run.name.rpartition('-')[0]}-0"
        for file in (unbroken / "predictions").iterdir():
            assert_same_probabilities(run / "predictions" / file.name, file)
        steps = [
            [(r["system"], r["step"]) for r in read_jsonl(f / "log.jsonl")] for f in (run, unbroken)
        ]
        assert steps[0] == steps[1]
    output = capsys.readouterr()
    assert output.out.count("Resuming after") == len(stopped) and "bit for bit" not in output.err
