import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import kills
import pytest
import torch
from conftest import MODES, ROOT, colour_rows, read_jsonl, results, write_jsonl
from filelock import FileLock

import model
import nanomrc
import train
from distill import Discriminator
from model import Reader
from nanomrc import files
from nanomrc.runs import folder

FLAGS = ["--steps=6", "--eval-every=2", "--refresh-every=3", "--dropout=0.1", "--max-eval=8"]


class Crash(BaseException):
    """Nothing catches this, so nothing is saved: like a kill, but at a moment that we choose."""


def crash():
    raise Crash


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture
def stopped(run_train, tmp_path, monkeypatch):
    """Start a run, and call `stop` just before the nth call of a function; gives the folder."""

    def start(owner, name, nth, stop, *flags, raises=(Crash, SystemExit)):
        real, calls = getattr(owner, name), []

        def counted(*args, **kwargs):
            calls.append(1)
            if len(calls) == nth:
                stop()
            return real(*args, **kwargs)

        with monkeypatch.context() as patch, pytest.raises(raises) as caught:
            patch.setattr(owner, name, counted)
            run_train(*FLAGS, *flags, "--out", tmp_path / "run")
        start.error = caught.value
        return tmp_path / "run"

    return start


@pytest.fixture(scope="module")
def unbroken(run_train):
    return {mode: kills.outcome(run_train(*FLAGS, "--mode", mode)) for mode in MODES}


def go_on(run, *flags):
    train.main(["--resume", str(run), *map(str, flags)])
    return kills.outcome(run)


@pytest.mark.parametrize("stop", [crash, ctrl_c])
@pytest.mark.parametrize(
    "mode, owner, name, nth",
    [
        ("multitask", train, "schedule", 2),  # before any state is saved
        ("multitask", train, "schedule", 4),
        ("multitask", train, "predict", 2),
        ("multitask", train, "predict", 4),  # on test
        ("multitask", model, "save", 1),  # between the state and its checkpoint
        ("multitask", files, "write_json", 2),  # with the checkpoint half written
        *[("mskdts", train, "schedule", step) for step in (3, 7, 11, 13, 17, 19, 24)],
        ("mskdts", train, "FrozenTeacher", 1),
        ("mskdts", Discriminator, "learn", 2),
        ("mskdts", train, "score", 1),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(stopped, unbroken, mode, owner, name, nth, stop):
    assert go_on(stopped(owner, name, nth, stop, "--mode", mode)) == unbroken[mode]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_and_in_mixed_precision_with_bert(stopped, run_train, tiny_bert, precision):
    flags = ["--precision", precision, "--model", tiny_bert]
    run = stopped(train, "schedule", 3, ctrl_c, *flags)
    assert go_on(run) == kills.outcome(run_train(*FLAGS, *flags))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_loses_no_step_even_if_it_comes_twice(stopped, capsys, number):
    handler = signal.getsignal(number)
    run = stopped(train, "schedule", 3, lambda: [signal.raise_signal(number) for _ in range(2)])
    assert stopped.error.code == 128 + number and signal.getsignal(number) == handler
    assert f"--resume {run}" in capsys.readouterr().err
    so_far = (run / "log.jsonl").read_bytes()
    assert read_jsonl(run / "log.jsonl")[-1]["step"] == 3
    go_on(run)
    assert (run / "log.jsonl").read_bytes().startswith(so_far)


def test_a_hard_kill_at_a_random_moment(tiny, colours, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    flags = [f"--model={tiny}", f"--data={colours}", "--mode=mskdts", *FLAGS]
    assert list(kills.trials(flags, tmp_path, count=2, seed=0)) == [True, True]


def test_the_same_command_starts_resumes_and_then_has_nothing_to_do(
    stopped, run_train, unbroken, capsys
):
    run = stopped(train, "schedule", 4, crash, "--resume")
    for said in ("Resuming after multitask, step 2", "already finished"):
        run_train(*FLAGS, "--resume", "--out", run)
        assert said in capsys.readouterr().out and kills.outcome(run) == unbroken["multitask"]
    kept = ["best", "log.jsonl", "predictions", "report.html", "results.json"]
    assert sorted(os.listdir(run)) == kept


def test_other_settings_are_refused_by_name(stopped, colours, tiny_bert, tmp_path, unbroken):
    run = stopped(train, "schedule", 4, ctrl_c)
    moved, edited = (shutil.copytree(colours, tmp_path / name) for name in ("moved", "edited"))
    write_jsonl(edited / "train.jsonl", colour_rows(96, "other"))
    before = {file: file.read_bytes() for file in run.rglob("*.*")}
    for flags, message in [
        (["--lr=0.5"], "--lr was 0.003 and is now 0.5"),
        (["--mode=mskdts"], "--mode was multitask"),
        (["--no-test"], "--no-test was not set"),
        (["--data", edited], "--data does not hold"),
        (["--model", tiny_bert], "--model does not hold"),
        (["--out=elsewhere"], "different folders"),
    ]:
        with pytest.raises(SystemExit, match=message):
            go_on(run, *flags)
    assert before == {file: file.read_bytes() for file in run.rglob("*.*")}
    assert go_on(run.rename(tmp_path / "renamed"), "--data", moved) == unbroken["multitask"]


def test_what_cannot_be_resumed_says_why(stopped, tmp_path):
    run = stopped(train, "schedule", 4, ctrl_c)
    state, plan = run / folder.STATE, run / folder.RECORD
    newer = json.dumps(json.loads(plan.read_text()) | {"format_version": 99})
    for damage, message in [
        (lambda: state.write_bytes(state.read_bytes()[:-9]), "state.safetensors: damaged"),
        (lambda: plan.write_text(newer), "run.json: has format version 99"),
        (lambda: plan.write_text("{"), "run.json: damaged"),
        (plan.unlink, "cannot be resumed"),
        (lambda: shutil.rmtree(run), "holds no run"),
    ]:
        damage()
        with pytest.raises(SystemExit, match=message):
            go_on(run)


def test_a_new_run_never_takes_an_old_folder(stopped, run_train, tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="is not empty.*--resume"):
        run_train("--out", stopped(train, "schedule", 2, crash))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folder.time, "strftime", lambda _: "now")
    assert [folder.new_folder("x") for _ in range(2)] == [
        Path("runs/x-now"),
        Path("runs/x-now-2"),
    ]


@pytest.mark.parametrize(
    "name, what", [("schedule", "the loss is"), ("predict", "the answers are")]
)
def test_nan_leaves_the_good_checkpoint(stopped, monkeypatch, name, what):
    def diverge():
        monkeypatch.setattr(Reader, "forward", lambda *a: [x * torch.nan for x in forward(*a)])

    forward = Reader.forward
    run = stopped(train, name, 3 if name == "schedule" else 2, diverge)
    assert f"{what} not finite; try a lower --lr" in stopped.error.code
    assert all(p.isfinite().all() for p in nanomrc.load(run).reader.parameters())
    assert read_jsonl(run / "predictions/multitask-dev.jsonl")[0]["probabilities"][0] > 0


def test_out_of_memory_can_go_on_with_smaller_micro_batches(stopped, capsys):
    run = stopped(train, "schedule", 4, lambda: torch.empty(sys.maxsize // 8))
    assert "out of memory" in stopped.error.code and "--micro-tokens" in stopped.error.code
    go_on(run, "--micro-tokens=50")
    assert "bit for bit" in capsys.readouterr().err
    assert results(run)["settings"]["micro_tokens"] == 50


def test_a_lost_state_never_costs_the_checkpoints(stopped):
    run = stopped(train, "schedule", 4, crash)
    (run / folder.STATE).unlink()
    before = {file: file.read_bytes() for file in run.glob("*/*")}
    with pytest.raises(SystemExit, match="state.safetensors: is missing"):
        go_on(run)
    assert before and before == {file: file.read_bytes() for file in run.glob("*/*")}


def test_one_folder_takes_one_run_at_a_time(stopped, unbroken):
    run = stopped(train, "schedule", 4, ctrl_c)
    with FileLock(run / folder.LOCK), pytest.raises(SystemExit, match="another run is using it"):
        go_on(run)
    assert go_on(run) == unbroken["multitask"]


@pytest.mark.parametrize("damage", [None, b"", b'[1]\n{"step": \xff\n{"system": 1}\n' * 99])
def test_a_damaged_log_costs_only_its_rows(stopped, unbroken, pictures, damage):
    log = stopped(train, "schedule", 6, ctrl_c) / "log.jsonl"
    log.unlink() if damage is None else log.write_bytes(damage)
    train.main(["--resume", str(log.parent)])
    assert results(log.parent)["accuracy"] == unbroken["multitask"]["results.json"]


def test_a_finished_run_names_what_differs(run_train, colours, tiny_bert, tmp_path, capsys):
    run, data = run_train(), shutil.copytree(colours, tmp_path / "data")
    run_train("--resume", "--out", run, "--data", data)
    assert "already finished" in capsys.readouterr().out
    write_jsonl(data / "dev.jsonl", colour_rows(9, "other"))
    for flag in ("--lr=1", f"--data={data}", f"--model={tiny_bert}", "--seed=4"):
        with pytest.raises(SystemExit, match=f"cannot resume.*{flag.partition('=')[0]}"):
            run_train("--resume", "--out", run, flag)


def test_an_edited_record_is_refused_by_name(stopped):
    record = stopped(train, "schedule", 4, ctrl_c) / folder.RECORD
    record.write_text(record.read_text().replace('"lr": 0.003', '"lr": 0.5'))
    with pytest.raises(SystemExit, match="run.json: has been edited since the run began, in lr;"):
        go_on(record.parent)


@pytest.mark.parametrize("stop", [crash, ctrl_c])
def test_a_run_that_took_no_step_leaves_the_same_command_free(stopped, run_train, unbroken, stop):
    run = stopped(train, "first_reader", 1, stop)
    assert kills.outcome(run_train(*FLAGS, "--out", run) and run) == unbroken["multitask"]


def test_and_so_does_one_that_had_scored_its_start(stopped, run_train, tiny):
    start = run_train()
    run = stopped(train, "schedule", 1, crash, "--init", start)
    run_train(*FLAGS, "--init", start, "--out", run)
    assert results(run)["settings"]["init"] == str(start)


def test_several_seeds_are_each_a_run_and_resume_together(stopped, run_train, unbroken, capsys):
    runs = stopped(train, "schedule", 9, ctrl_c, "--seed", 1, 2, 0)
    assert f"--resume {runs}\n" in capsys.readouterr().err
    train.main(["--resume", str(runs)])
    assert kills.outcome(runs / "seed-0") == unbroken["multitask"]
    assert kills.outcome(runs / "seed-2") == kills.outcome(run_train(*FLAGS, "--seed=2"))
    train.main(["--resume", str(runs), "--seed=7"])
    assert (
        list(folder.seed_runs(runs)) == [1, 2, 0, 7] and results(runs / "seed-7")["n"]["dev"] == 8
    )
    with pytest.raises(SystemExit, match="is not empty"):
        run_train("--seed", 1, 2, "--out", runs)
    with pytest.raises(nanomrc.InputError, match="holds several seeds; give one"):
        nanomrc.load(runs)


def everything_in(runs):
    return {file: file.read_bytes() for file in runs.rglob("*") if file.is_file()}


def test_a_refused_command_writes_nothing(run_train, colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    runs = run_train("--seed", 1, 2, "--data", data, "--steps=1")
    before = everything_in(runs)
    with pytest.raises(SystemExit, match="--lr was"):
        train.main(["--resume", str(runs), "--seed", "4", "5", "--lr=1"])
    with FileLock(runs / folder.LOCK), pytest.raises(SystemExit, match="another run is using it"):
        train.main(["--resume", str(runs), "--seed=4"])
    (runs / folder.LOCK).unlink(missing_ok=True)
    write_jsonl(data / "train.jsonl", colour_rows(20, "other"))
    with pytest.raises(SystemExit, match="seed-4: cannot join seed 1, because --data does not"):
        train.main(["--resume", str(runs), "--seed=4"])
    assert everything_in(runs) == before


def test_data_that_is_edited_between_two_seeds_is_refused(stopped, colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")

    def edit():
        write_jsonl(data / "train.jsonl", colour_rows(20, "other"))

    runs = stopped(train, "schedule", 2, edit, "--seed", 1, 2, "--data", data)
    assert "cannot join seed 1" in stopped.error.code and not (runs / "seed-2").exists()


def test_a_half_written_list_of_seeds_blocks_nothing(run_train, tmp_path):
    (tmp_path / "seeds.json.partial").write_text("{")
    run_train("--seed", 1, 2, "--steps=1", "--out", tmp_path, "--resume")
    assert list(folder.seed_runs(tmp_path)) == [1, 2]


def test_a_picture_that_fails_costs_only_the_pictures(run_train, pictures, monkeypatch, capsys):
    monkeypatch.setattr("nanomrc.show.plots.curves", lambda *_: 1 / 0)
    run = run_train()
    assert results(run)["accuracy"] and "Dev questions" in (run / "report.html").read_text("utf-8")
    assert "the report has no pictures" in capsys.readouterr().err


def test_the_results_are_written_before_the_report(stopped):
    assert results(stopped(train.report, "write", 1, crash))["accuracy"]


@pytest.mark.parametrize("program", ["train.py", "eval.py"])
def test_ctrl_c_during_the_first_imports_prints_no_traceback(program, tmp_path):
    (tmp_path / "torch.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    done = subprocess.run(
        [sys.executable, ROOT / program],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
    )
    assert (done.returncode, done.stderr.split()) == (130, [b"interrupted"])
