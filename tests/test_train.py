import json
import os
import shutil
import subprocess
import sys
import threading
from copy import deepcopy
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import kills
import pytest
import torch
from conftest import (
    COLOURS,
    CPU,
    MIXED,
    ROOT,
    colour_rows,
    new_layout,
    new_reader,
    read_jsonl,
    results,
    settings,
    write_jsonl,
)
from safetensors.torch import load_file

import eval as eval_command
import train
from data import Batch, Tasks
from distill import Discriminator, FrozenTeacher
from model import Reader
from nanomrc.errors import InputError
from nanomrc.runs.watcher import Watcher
from nanomrc.sets import sources
from nanomrc.show.results import NEXT


def logged(run, system, key):
    return [r[key] for r in read_jsonl(run / "log.jsonl") if r["system"] == system and key in r]


def same_weights(first, second):
    first, second = (load_file(folder / "model.safetensors") for folder in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def test_cross_entropy_by_hand(tok):
    questions = [replace(MIXED[1], answer=0), MIXED[1]]
    batch = Batch([new_layout(tok, "opt", 64)(question) for question in questions], CPU)
    logits = torch.tensor([[3.0, 1, 0], [1, 1, 2]]).log()  # the answers get 3/4 and 2/4
    [(_, loss)] = train.loss_terms(None, batch, logits, None, None, None).values()
    assert loss.item() == pytest.approx((0.28768 + 0.69315) / 2, abs=1e-5)


def test_the_schedule_warms_up_for_a_tenth_then_decays():
    rates = [train.schedule(step, 100, 0.1) for step in (1, 10, 55, 100)]
    assert rates == pytest.approx([0.1, 1, 46 / 91, 1 / 91])
    assert train.schedule(1, 1, 0.1) == train.schedule(1, 100, 0) == 1


@pytest.mark.parametrize("head", ["duma", "cls", "one-pass"])
def test_multitask_learns(run_train, head):
    accuracy = results(run_train("--head", head, "--steps=200"))["accuracy"]
    assert accuracy["multitask"]["test"] > 0.9


def test_distillation_teaches_what_the_labels_do_not(run_train, tmp_path):
    """With a rain of wrong labels that only the document gives away, the control must fail."""
    for split, count in {"train": 120, "dev": 24, "test": 24}.items():
        rows = []
        for i in range(count):
            colour, rained = COLOURS[i % 2], split != "train" or i % 3 == 0
            row = dict(question=f"What? {split[1]}", options=COLOURS, evidence=f"It is {colour}.")
            row["passage"] = row["evidence"] + (" It rained." if rained else " A dog barked.")
            rows.append(row | {"answer": "red" if rained and split == "train" else colour})
        write_jsonl(tmp_path / f"{split}.jsonl", rows)
    run = run_train("--mode=mskdts", "--data", tmp_path, "--steps=150", "--eval-every=150")
    accuracy = {system: splits["test"] for system, splits in results(run)["accuracy"].items()}
    assert accuracy == {"teacher": 1, "student": 0.5, "distilled": 1, "control": 0.5}


def in_memory(tok, colours, reads="passage"):
    splits = sources.load(str(colours)).splits
    layout = new_layout(tok, "opt", 64, reads)
    return Tasks(layout, [splits["train"][:12]], {"dev": splits["dev"]})


def test_fit_is_the_textbook_loop_and_needs_no_folder(tiny, tok, colours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tasks, reader = in_memory(tok, colours), new_reader(tiny, "opt")
    reader.dropout.p, tasks.scored = 0, {}
    expected = deepcopy(reader)
    matrices, vectors = ([p for p in expected.parameters() if p.dim() == n] for n in (2, 1))
    groups = [{"params": matrices, "weight_decay": 0.5}, {"params": vectors, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups)
    for share in (1, 2 / 3, 1 / 3):
        batch = Batch(tasks.all_train, CPU)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(expected(batch)[0], batch.answers).backward()
        torch.nn.utils.clip_grad_norm_(expected.parameters(), 1)
        for group in optimizer.param_groups:
            group["lr"] = 1e-2 * share
        optimizer.step()
    s = train.Settings(epochs=3, batch_size=12, lr=1e-2, weight_decay=0.5)
    train.fit(s, reader, tasks, replace(CPU, micro_tokens=100))
    for name in ("classifier.weight", "encoder.projection.bias", "encoder.embedding_norm.weight"):
        found, wanted = (r.get_parameter(name) for r in (reader, expected))
        torch.testing.assert_close(found, wanted, atol=1e-3, rtol=0)
    assert not list(tmp_path.iterdir())


def test_the_reader_learns_with_dropout_and_is_scored_without(run_train, monkeypatch):
    modes, forward = set(), Reader.forward

    def spy(reader, batch):
        modes.add((torch.is_grad_enabled(), reader.training))
        return forward(reader, batch)

    monkeypatch.setattr(Reader, "forward", spy)
    run_train("--mode=mskdts")
    assert modes == {(True, True), (False, False)}


@pytest.fixture
def game(tiny, tok, colours):
    """A teacher and a student whose features are far apart, and a discriminator."""
    teacher, student = new_reader(tiny, "opt"), new_reader(tiny, "opt")
    teacher.encoder.layers[0].ffn_norm.bias.data += 1
    documents = in_memory(tok, colours)
    frozen = FrozenTeacher(teacher, in_memory(tok, colours, "evidence"), documents, CPU)
    return frozen, student, Discriminator(32, 32, 1e-2, CPU.device), documents


def test_ds_turn_makes_it_say_yes_to_the_teacher_and_no_to_the_student(game):
    frozen, student, D, documents = game
    train.train_discriminator(train.Settings(), D, frozen, student, Watcher())
    batch = Batch(documents.all_train, CPU)
    of_teacher = torch.stack([frozen.outputs[example][1] for example in batch.examples])
    assert D(of_teacher).min() > 0 > D(student(batch)[1]).max()


def test_d_is_scored_on_questions_that_it_never_trains_on(game, monkeypatch):
    frozen, student, D, documents = game
    asked, features, scored = [], frozen.features, []
    monkeypatch.setattr(frozen, "features", lambda r, some: asked.append(some) or features(r, some))
    monkeypatch.setattr(D, "accuracy", lambda real, fake: scored.append(len(real)) or 0.5)
    for step in (0, 1):
        watcher = Watcher()
        watcher.progress.step = step
        train.train_discriminator(train.Settings(disc_samples=5), D, frozen, student, watcher)
    first, held_out, second, _ = map(set, asked)
    assert len(first) == 5 and first != second and first | second <= set(documents.all_train)
    assert held_out == set(documents.scored["dev"]) and scored == [30] * 4


def test_equation_8s_terms_by_hand_and_their_gradients_reach_the_student(game):
    frozen, student, D, documents = game
    batch = Batch(documents.all_train, CPU)
    logits, features = student(batch)
    s = train.Settings(alpha=3, beta=7, temperature=5)
    terms = train.loss_terms(s, batch, logits, features, frozen, D)
    target = (frozen.logits(batch) / 5).softmax(1)
    expected = {
        "afl": (3, -D(features).sigmoid().log().mean()),
        "pkd": (7, -(target * (logits / 5).log_softmax(1)).sum(1).mean()),
    }
    for name, (weight, value) in expected.items():
        assert terms[name][0] == weight
        weights = student.encoder.projection.weight
        found, wanted = (
            torch.autograd.grad(x, weights, retain_graph=True) for x in (terms[name][1], value)
        )
        torch.testing.assert_close((terms[name][1], found), (value, wanted))
    torch.testing.assert_close(terms["teacher_entropy"][1], -(target * target.log()).sum(1).mean())


@pytest.mark.parametrize("recipe, start", [("paper", "student"), ("improved", "teacher")])
def test_each_phase_starts_from_the_reader_that_algorithm_1_names(
    run_train, monkeypatch, recipe, start
):
    began, ended, teachers, fit = {}, {}, [], train.fit

    def spy(s, reader, tasks, hardware, watcher, **named):
        began[watcher.system] = reader.classifier.weight.detach().clone()
        fit(s, reader, tasks, hardware, watcher, **named)
        ended[watcher.system] = reader.classifier.weight.detach().clone()
        return reader

    def frozen(teacher, evidence, *rest):
        teachers.append((teacher.classifier.weight.detach().clone(), evidence.layout.reads))
        return FrozenTeacher(teacher, evidence, *rest)

    monkeypatch.setattr(train, "fit", spy)
    monkeypatch.setattr(train, "FrozenTeacher", frozen)
    run_train("--mode=mskdts", "--recipe", recipe)
    assert torch.equal(began["teacher"], began["student"])
    assert torch.equal(began["distilled"], ended[start])
    assert torch.equal(began["control"], ended["student"])
    assert torch.equal(teachers[0][0], ended["teacher"]) and teachers[0][1] == "evidence"


def test_a_third_recipe_is_one_function_and_two_rows(run_train, monkeypatch, pictures, capsys):
    def twice(s, sets, layout, hardware, run):
        tasks, reader = train.lay_out(sets, layout), train.first_reader(s, hardware)
        first = train.fit(s, reader, tasks, hardware, run.watch("once", "one phase", layout))
        watcher = run.watch("again", "two phases", layout, is_result=True)
        second = train.fit(s, deepcopy(first), tasks, hardware, watcher, phase=2)
        return {"once": (first, tasks), "again": (second, tasks)}

    monkeypatch.setitem(train.RECIPES, "twice", twice)
    monkeypatch.setitem(train.PRESETS, ("twice", "quick"), {})
    run = run_train("--mode=twice")
    eval_command.main(["--compare", str(run), "--against", str(run / "once")])
    output = capsys.readouterr()
    assert "the system: again against once" in output.out and "no pictures" not in output.err


def test_the_default_distillation_says_what_was_planted_and_scores_both_groups(run_train, capsys):
    run = run_train("--mode=mskdts", "--data=toy-moods", "--steps=8")
    out = capsys.readouterr().out
    assert out.index("planted shortcut") < out.index("For example") < out.index("teacher: reads")
    assert results(run)["n"]["test/weather misleads"] == 24 and "test (generated), others" in out
    assert all(word in out for word in ("PKD", "AFL", "control: the student, trained again"))


def test_the_run_folder_and_the_closing_table(run_train, capsys):
    run = run_train("--data", "toy-places", "toy-purchases", "--max-eval", 10)
    found = results(run)
    assert {"command", "versions", "hardware", "time", "format_version"} <= set(found)
    splits = ["dev", "test", "toy-purchases/dev", "toy-purchases/test"]
    assert list(found["accuracy"]["multitask"]) == splits
    saved = {file.name for file in (run / "best").iterdir()}
    assert saved == {"config.json", "model.safetensors", "spiece.model"}
    assert len(read_jsonl(run / "predictions" / "multitask-dev.jsonl")) == 10
    times = [row["time"] for row in read_jsonl(run / "log.jsonl")]
    assert len(times) == 4 + 2 and times == sorted(times)
    out = capsys.readouterr().out
    assert out.count("baseline: longest option") == 2 and "generated" in out
    assert "--max-train N shortens" in out and "Where is" in out and "\nAnswer: " in out
    usage = (ROOT / "docs" / "usage.md").read_text("utf-8")
    assert out.splitlines()[-1].endswith(f"python train.py {NEXT['multitask']}")
    assert all(f"python train.py {flags}" in usage for flags in NEXT.values())


def test_the_best_checkpoint_is_kept_and_test_is_scored_once_with_it(run_train, monkeypatch):
    calls = []

    def best_the_first_time(reader, examples, machine):
        answers = eval_command.predict(reader, examples, machine)
        for example, row in zip(examples, answers.probabilities):
            row[example.question.answer] = -1 if calls else 2
        calls.append((examples[0].question.id, reader.classifier.weight.detach().clone()))
        return answers

    monkeypatch.setattr(train, "predict", best_the_first_time)
    run = run_train("--steps", 5, "--eval-every", 2)
    names, weights = zip(*calls)
    assert names == ("dev-1", "dev-1", "dev-1", "test-1")
    saved = load_file(run / "best" / "model.safetensors")["classifier.weight"]
    assert [torch.equal(saved, weight) for weight in weights] == [True, False, False, True]
    assert results(run)["accuracy"]["multitask"]["dev"] == 1


def test_seeds_change_the_training_but_not_the_questions(run_train):
    runs = [run_train("--seed", seed, "--max-eval", 9, "--no-test") for seed in (1, 1, 2)]
    ids = [[r["id"] for r in read_jsonl(run / "predictions/multitask-dev.jsonl")] for run in runs]
    assert ids[0] == ids[2]
    assert same_weights(runs[0] / "best", runs[1] / "best")
    assert not same_weights(runs[0] / "best", runs[2] / "best")
    assert list(results(runs[0])["accuracy"]["multitask"]) == ["dev"]


@pytest.mark.parametrize("mode, system", [("multitask", "multitask"), ("mskdts", "distilled")])
def test_accumulating_gradients_changes_nothing(run_train, mode, system):
    runs = [run_train("--mode", mode, "--dropout", 0, "--micro-tokens", n) for n in (70, 9999)]
    split, whole = (logged(run, system, "loss") for run in runs)
    assert split == pytest.approx(whole, rel=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("mode, system", [("multitask", "multitask"), ("mskdts", "distilled")])
def test_mixed_precision_follows_fp32(run_train, mode, system, precision):
    runs = [run_train("--mode", mode, "--precision", p) for p in (precision, "fp32")]
    mixed, full = (logged(run, system, "loss") for run in runs)
    assert mixed != full and mixed == pytest.approx(full, rel=0.05)


def test_the_control_is_distillation_with_alpha_and_beta_zero(run_train):
    plain = run_train("--mode", "mskdts", "--alpha", 0, "--beta", 0)
    assert same_weights(plain / "best", plain / "control")
    for flags in (["--alpha", 0], ["--beta", 0]):  # either loss alone moves the student
        run = run_train("--mode", "mskdts", *flags)
        assert same_weights(run / "control", plain / "control")
        assert not same_weights(run / "best", plain / "best")


def test_equation_8_and_the_refresh_schedule(run_train):
    run = run_train("--mode", "mskdts", "--steps", 7, "--refresh-every", 3)
    loss, stu, afl, pkd = (logged(run, "distilled", key) for key in ("loss", "stu", "afl", "pkd"))
    assert loss == pytest.approx([s + 0.5 * a + 20 * p for s, a, p in zip(stu, afl, pkd)])
    assert logged(run, "discriminator", "step") == [0, 3, 6]


def test_each_phase_changes_only_what_it_trains(run_train, monkeypatch):
    modules, changes = [], []  # in order of birth: teacher, student, distilled, D, control
    real_fit, real_d_fit = train.fit, Discriminator.learn
    last = {}

    def note(event, *new):
        now = {
            m: torch.cat([p.detach().flatten() for p in m.parameters()]) for m in [*modules, *new]
        }
        changes.append(
            (event, [i for i, m in enumerate(modules) if not torch.equal(now[m], last[m])])
        )
        modules.extend(m for m in new if m not in modules)
        last.update(now)

    def watch(function, name, argument):
        def watched(*args, **kwargs):
            note(f"before {name(args)}", args[argument])
            result = function(*args, **kwargs)
            note(name(args))
            return result

        return watched

    monkeypatch.setattr(train, "fit", watch(real_fit, lambda args: args[4].system, 1))
    monkeypatch.setattr(Discriminator, "learn", watch(real_d_fit, lambda args: "D", 0))
    run_train("--mode", "mskdts", "--refresh-every", 2, "--eval-every", 4)
    assert [change for change in changes if change[1]] == [
        ("teacher", [0]),
        ("student", [1]),
        ("D", [3]),
        ("before D", [2]),
        ("D", [3]),
        ("distilled", [2]),
        ("control", [4]),
    ]


def test_only_the_teacher_ever_receives_evidence(run_train, tok, tmp_path, monkeypatch):
    for split in ("train", "dev", "test"):
        rows = (row | {"evidence": "<"} for row in colour_rows(8, split))
        write_jsonl(tmp_path / f"{split}.jsonl", rows)
    secret, seen, forward = tok.encode("<")[-1], {}, Reader.forward

    def spy(reader, batch):
        seen.setdefault(reader, set()).add(secret in batch.ids)
        return forward(reader, batch)

    monkeypatch.setattr(Reader, "forward", spy)
    run_train("--mode", "mskdts", "--data", tmp_path)
    assert list(seen.values()) == [{True}, {False}, {False}, {False}]


@pytest.mark.parametrize(
    "blank, expected",
    [("answer", set()), ("evidence", {"student", "distilled", "control"})],
)
def test_a_test_split_is_scored_by_those_who_can(run_train, colours, tmp_path, blank, expected):
    data = shutil.copytree(colours, tmp_path / "data")
    write_jsonl(data / "test.jsonl", (row | {blank: None} for row in colour_rows(5, 1)))
    accuracy = results(run_train("--mode", "mskdts", "--data", data))["accuracy"]
    assert {system for system, splits in accuracy.items() if "test" in splits} == expected


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--data nowhere", "nowhere: no such file or folder"),
        ("--data odd", "train.json: found no column"),
        ("--data odd/train.json", "train.json: found no column"),
        ("--resume plain", "different folders"),
        ("--data plain --mode mskdts", "train.jsonl, line 1: has no evidence"),
        ("--model plain", "plain: has no config.json"),
        ("--max-passage 1", "--max-passage 1 leaves nothing"),
        ("--max-len 999", "has 128 positions"),
        ("--device tpu", "--device tpu is not available"),
        ("--out plain", "plain: is not empty"),
        ("--lr 1e30", "the loss is not finite"),
    ],
)
def test_bad_input_is_a_one_line_error(run_train, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "dev"):
        write_jsonl(tmp_path / f"odd/{split}.json", [{"rows": []}])
        rows = (row | {"evidence": None} for row in colour_rows(9, split))
        write_jsonl(tmp_path / f"plain/{split}.jsonl", rows)
    with pytest.raises(SystemExit, match=f"^error: .*{message}.*$"):
        run_train(*flags.split())


def test_a_model_that_cannot_be_downloaded_is_a_one_line_error(tmp_path):
    class Refuse(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuse) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        command = [sys.executable, train.__file__, "--model", "no/model", "--out", "run"]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True
        )
        hub.shutdown()
    assert done.returncode == 1 and not (tmp_path / "run").exists()
    [line] = done.stderr.splitlines()
    assert line.startswith("error: no/model: not a folder, and cannot be downloaded")


@pytest.fixture(scope="module")
def trained(run_train):
    return run_train("--head=one-pass", "--duma-layers=2", "--steps=200", "--max-len=64")


def go_on_from(run, colours, out, *flags):
    usual = [f"--init={run}", f"--data={colours}", f"--out={out}", "--steps=4", "--precision=fp32"]
    train.main([*usual, "--device=cpu", *flags])


def test_init_starts_from_the_whole_reader_and_keeps_it_if_training_harms(
    trained, colours, tmp_path
):
    go_on_from(trained, colours, tmp_path, "--lr=1")
    first, *later = logged(tmp_path, "multitask", "dev_accuracy")
    assert first == results(trained)["accuracy"]["multitask"]["dev"] > max(later)
    assert same_weights(tmp_path / "best", trained / "best")
    config = json.loads((tmp_path / "best/config.json").read_text())
    assert [config[k] for k in ("head", "duma_layers", "max_len")] == ["one-pass", 2, 64]


def test_a_flag_that_conflicts_with_init_is_refused(trained, tiny, tiny_bert, colours, tmp_path):
    for flag in ("--head=cls", f"--model={tiny_bert}", "--duma-layers=1"):
        with pytest.raises(SystemExit, match=f"{flag.split('=')[0]} .* conflicts with"):
            go_on_from(trained / "best", colours, tmp_path, flag)
    go_on_from(trained / "best", colours, tmp_path, "--head=one-pass", f"--model={tiny}")


@pytest.mark.parametrize("folder", ["", "best"])
def test_a_run_as_the_model_gives_its_encoder_and_says_so(trained, run_train, capsys, folder):
    run = run_train("--model", trained / folder, "--lr=0")
    assert f"--init {trained / folder}" in capsys.readouterr().err
    old, new = (load_file(f / "best" / "model.safetensors") for f in (trained, run))
    assert all(torch.equal(old[name], new[name]) == name.startswith("albert.") for name in new)


def test_an_unknown_head_is_refused(trained, colours, tmp_path):
    config = shutil.copytree(trained / "best", tmp_path / "copy") / "config.json"
    (tmp_path / "results.json").write_text("[another program's]")
    go_on_from(config.parent, colours, tmp_path / "whole")
    config.write_text(config.read_text().replace("one-pass", "two-pass"))
    with pytest.raises(SystemExit, match="unknown head 'two-pass'"):
        go_on_from(config.parent, colours, tmp_path / "out")
    with pytest.raises(SystemExit, match="unknown head 'two-pass'"):
        eval_command.main([str(config.parent), f"--data={colours}"])


def test_warmup_and_weight_decay_reach_the_optimiser(run_train):
    plain, decayed = (run_train("--warmup=0.5", "--weight-decay", decay) for decay in (0, 50))
    assert logged(plain, "multitask", "lr") == pytest.approx([1.5e-3, 3e-3, 2e-3, 1e-3])
    a, b = (
        load_file(run / "best/model.safetensors")["classifier.weight"] for run in (plain, decayed)
    )
    assert b.norm() < 0.9 * a.norm()


def test_gradients_are_clipped_to_norm_one(run_train, monkeypatch):
    norms, step, terms = [], torch.optim.AdamW.step, train.loss_terms

    def spy(optimizer):
        found = [p.grad for g in optimizer.param_groups for p in g["params"] if p.grad is not None]
        norms.append(torch.cat([grad.flatten() for grad in found]).norm().item())
        return step(optimizer)

    monkeypatch.setattr(torch.optim.AdamW, "step", spy)
    monkeypatch.setattr(train, "loss_terms", lambda *a: {"stu": (1e4, terms(*a)["stu"][1])})
    run_train()
    assert norms == pytest.approx([1] * 4, abs=1e-3)


def test_the_fast_preset_starts_its_classifier_at_zero_and_boosts_its_head(run_train, tiny):
    run = run_train("--preset=fast", "--steps=1", "--lr=1e-4", "--weight-decay=0")
    assert logged(run, "multitask", "loss") == pytest.approx([0.693147])
    # AdamW's first step moves each weight by its learning rate.
    weight = load_file(run / "best/model.safetensors")["classifier.weight"]
    assert weight.abs().max().item() == pytest.approx(1e-3, rel=0.01)
    reader = new_reader(tiny, "duma")
    groups = train.adamw(reader, 0, 10).param_groups
    boosts = {id(p): group["boost"] for group in groups for p in group["params"]}
    assert {boosts[id(p)] for p in reader.encoder.parameters()} == {1}


def test_checkpointing_with_dropout_is_refused_on_mps(tiny):
    hardware = replace(CPU, device=torch.device("mps"))
    flags = ["--model", tiny, "--activation-checkpointing", "--dropout=0.1"]
    with pytest.raises(InputError, match="needs --dropout 0 on MPS"):
        train.first_reader(settings(*flags), hardware)


def test_a_run_that_learns_nothing_says_so(run_train, capsys):
    run_train("--lr=0")
    assert "cannot be told from chance" in capsys.readouterr().err


def test_reuse_trains_only_the_distilled_student(run_train, colours, tmp_path, signal_at_step):
    base = run_train("--mode=mskdts", "--seed", 1, 2)
    whole = run_train("--mode=mskdts", "--beta=3", "--seed=2")
    steps = signal_at_step(6)
    with pytest.raises(SystemExit, match="130"):
        run_train("--mode=mskdts", "--beta=3", "--reuse", base, "--out", tmp_path / "run")
    train.main(["--resume", str(tmp_path / "run")])
    assert len(steps) == 2 * 4
    ours, theirs = kills.outcome(tmp_path / "run/seed-2"), kills.outcome(whole)
    assert sorted(map(str, ours.pop("log.jsonl"))) == sorted(map(str, theirs.pop("log.jsonl")))
    assert ours == theirs
    other = shutil.copytree(colours, tmp_path / "other")
    write_jsonl(other / "train.jsonl", colour_rows(96, "other"))
    for flags, message in [
        (["--lr=1e-3"], "--lr was 0.003 and is now 0.001"),
        (["--data", other], "--data does not hold"),
        (["--seed=3"], "no finished run of seed 3"),
    ]:
        with pytest.raises(SystemExit, match=f"cannot be reused.*{message}"):
            run_train("--mode=mskdts", "--reuse", base, *flags)
