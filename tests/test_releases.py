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

RELEASES = {"0.1": "1387ee7", "0.3.1": "1729dd1", "0.4.0": "4f57b66"}
RELEASES["0.5.0"] = "d3c0045"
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
# At step 3 a score is due, and step 16 is the one after the discriminator's second turn.
STOPS = {"0.1": {}, "0.3.1": {"duma": [3, 4], "opt": [5, 16]}}
STOPS |= {"0.4.0": STOPS["0.3.1"], "0.5.0": {"opt": [16], "cls": [4], "one-pass": [4]}}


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
            if release == "0.5.0" and head in ("cls", "one-pass"):  # it chose these in other ways
                data = colours / "train.jsonl" if head == "cls" else colours
                flags += [f"--data={data}", "--max-train=40", "--max-eval=9", "--preset=fast"]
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
        if release != "0.5.0" or "/opt-" in file.as_posix() or "/duma-" in file.as_posix():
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
