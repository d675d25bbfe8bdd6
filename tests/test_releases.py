"""Run folders that earlier releases really write, from their commits in this repository."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
from conftest import ROOT, colour_rows, read_jsonl, reference_model, write_jsonl

import nanomrc
import train

RELEASES = {"0.1": "1387ee7", "0.3.1": "1729dd1", "0.4.0": "4f57b66"}
RELEASES |= {"0.5.0": "d3c0045", "0.6.0": "0c9d4bf"}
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
STOPS["0.6.0"] = STOPS["0.5.0"]


def checkout(release, folder):
    command = ["git", "archive", RELEASES[release]]
    archive = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True)
    if not archive or archive.returncode:
        pytest.skip("needs the project's git history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def run_jobs(folder, jobs):
    program = "import sys; sys.modules['matplotlib'] = None\n" + OLD_PROGRAM
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
    subprocess.run(
        [sys.executable, "-c", program, json.dumps(jobs)], cwd=folder, env=env, check=True
    )
    return folder / "runs"


@pytest.fixture(scope="module")
def old_runs(tiny, colours, tmp_path_factory):
    def write(release):
        folder = checkout(release, tmp_path_factory.mktemp(release))
        jobs = []
        for head in HEADS[: 3 if release == "0.1" else 4]:
            flags = [f"--model={tiny}", f"--data={colours}", f"--head={head}", "--device=cpu"]
            flags += ["--steps=6", "--lr=3e-3", "--dropout=0", "--precision=fp32", "--max-eval=0"]
            flags += ["--mode=mskdts", "--refresh-every=3"] * (head == "opt")
            flags += ["--recipe=improved"] * (head == "opt" and release >= "0.5.0")
            if release == "0.5.0" and head in ("cls", "one-pass"):  # it chose these in other ways
                data = colours / "train.jsonl" if head == "cls" else colours
                flags += [f"--data={data}", "--max-train=40", "--max-eval=9", "--preset=fast"]
            for stop in [0, *STOPS[release].get(head, [])]:
                jobs.append([[*flags, f"--out=runs/{head}-{stop}"], stop])
        return run_jobs(folder, jobs)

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


def test_runs_of_0_6_keep_their_own_split_window_and_protection(
    tiny, tmp_path, capsys, monkeypatch
):
    """Each of these is chosen or read in another way now."""
    model = shutil.copytree(tiny, tmp_path / "model")
    reference_model(max_position_embeddings=400).save_pretrained(model)
    chapter, quiz = tmp_path / "chapter.md", tmp_path / "quiz.csv"
    chapter.write_text("# Notes\n" + "The *bus* was late. " * 200 + "It is green.")
    rows = "".join(f"{i},Which is {i}?,red {i},green,none of the above,A\n" for i in range(30))
    quiz.write_text(f"No.,question,A,B,C,answer\n{rows}")
    for split in ("train", "dev"):
        rows = (row | {"example_id": "x"} for row in colour_rows(9, "the same"))
        write_jsonl(tmp_path / "headed" / f"{split}.jsonl", rows)
    usual = [f"--model={model}", "--steps=4", "--lr=3e-3", "--precision=fp32", "--device=cpu"]
    kinds = {
        "quiz": [f"--data={quiz}", f"--document={chapter}", "--head=opt"],
        "headed": [f"--data={tmp_path / 'headed'}", "--mode=mskdts"],
    }
    jobs = [
        [[*usual, *flags, f"--out=runs/{name}-{stop}"], stop]
        for name, flags in kinds.items()
        for stop in (0, 3)
    ]
    runs = run_jobs(checkout("0.6.0", tmp_path / "old"), jobs)

    monkeypatch.setitem(train.PRESETS["mskdts", "quick"], "disc_lr", 2e-4)  # as it was
    nanomrc.train_command(
        [*usual, *kinds["headed"], f"--reuse={runs}/headed-0", f"--out={runs}/new"]
    )
    for name, other in [("quiz", "quiz-3"), ("headed", "headed-3"), ("headed", "new")]:
        nanomrc.train_command(["--resume", str(runs / other)])
        for file in (runs / f"{name}-0/predictions").iterdir():
            found, expected = read_jsonl(runs / other / "predictions" / file.name), read_jsonl(file)
            for ours, theirs in zip(found, expected, strict=True):
                assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=1e-4)
    dev = len(read_jsonl(runs / "quiz-0/predictions/multitask-dev.jsonl"))
    nanomrc.eval_command([str(runs / "quiz-0"), *kinds["quiz"][:2]])
    assert capsys.readouterr().out.endswith(f"trained on them: {30 - dev} questions.\n")
    assert nanomrc.load(runs / "quiz-0").layout.window == 224
