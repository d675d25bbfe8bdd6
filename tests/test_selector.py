import json
import random
import shutil
from dataclasses import replace

import kills
import pytest
import torch
from conftest import FILLER, read_jsonl, results, write_jsonl

import nanomrc
import tokenizer
import train
from nanomrc.errors import InputError
from nanomrc.pretrained import weights
from nanomrc.question import Question
from nanomrc.text.selector import Selector, is_evidence
from nanomrc.text.sentences import sentences

NAMES = "Anna Ben Emma Mark Nina Oscar Paul Rita Sam Tina".split()
IMPROVED = ["--mode=mskdts", "--recipe=improved", "--max-eval=0"]


def words(text):
    return [hash(word) for word in text.strip(".?").split()]


def whereabouts(count, seed):
    """Ten people in ten places, so neither a sentence's place nor its length gives it away."""
    rng = random.Random(seed)
    for _ in range(count):
        facts = [f"{name} is in room {i}." for i, name in enumerate(rng.sample(NAMES, 10))]
        fact = rng.choice(facts)
        options = [fact[-2], str((int(fact[-2]) + 1) % 10)]
        yield Question(0, " ".join(facts), f"Where is {fact.split()[0]}?", options, 0, fact)


def test_it_puts_the_evidence_first_in_passages_that_it_has_not_seen():
    selector = Selector.learn(list(whereabouts(50, "train")), words)
    for q in whereabouts(20, "dev"):
        kept = sentences(selector(replace(q, evidence=None, answer=None), words))
        assert kept[0] == q.evidence and len(kept) == 3 and set(kept) < set(sentences(q.passage))


def test_where_no_feature_helps_it_keeps_more():
    blind = [replace(q, question="Who?", options=["a", "b"]) for q in whereabouts(300, 0)]
    assert Selector.learn(blind, words).keep == 6


@pytest.mark.parametrize(
    "evidence, marks",
    [
        ("Ben is out. It rained.", [1, 0, 1]),
        ("lost her key", [0, 1, 0]),
        ("Anna has lost a key.", [0, 1, 0]),
        ("Nothing alike.", [0, 0, 0]),
    ],
)
def test_evidence_may_be_scattered_cut_short_or_reworded(evidence, marks):
    q = Question(0, "It rained. Anna lost her key. Ben is out.", "?", ["a", "b"], 0, evidence)
    assert is_evidence(q, words).tolist() == marks


def test_chinese_and_passages_with_little_in_them(tiny_bert):
    encode = tokenizer.load(tiny_bert).encode
    q = Question(
        0, "天下雨了。它是红色的。下雨了。雨。", "它是什么色的？", ["红", "绿"], 0, "它是红色的。"
    )
    selector = Selector.learn([q, replace(q, passage=""), replace(q, evidence=" ")], encode)
    assert sentences(selector(q, encode))[0] == q.evidence
    for passage in ("", " ", "红", "\u200b"):
        assert selector(replace(q, passage=passage, question=""), encode) == passage
    with pytest.raises(InputError, match="no passage shares a word with its evidence"):
        Selector.learn([replace(q, evidence="蓝")], encode)


@pytest.fixture(scope="module")
def padded(tmp_path_factory):
    """Colours, after more sentences than fit. Its test split has no evidence."""
    folder, rng = tmp_path_factory.mktemp("padded"), random.Random(0)
    for split, count in {"train": 64, "dev": 20, "test": 20}.items():
        rows = []
        for _ in range(count):
            options, answer = rng.sample(["red", "green"], 2), rng.randrange(2)
            fact = f"It is {options[answer]}."
            passage = " ".join([*rng.choices(FILLER, k=14), fact])
            rows.append(dict(passage=passage, question="What?", options=options, answer=answer))
            rows[-1] |= {} if split == "test" else {"evidence": fact}
        write_jsonl(folder / f"{split}.jsonl", rows)
    return folder


@pytest.fixture(scope="module")
def improved(run_train, padded):
    return run_train(*IMPROVED, "--data", padded, "--head=duma", "--max-len=48", "--steps=40")


def test_the_improved_student_finds_the_evidence(improved):
    found = results(improved)
    assert found["accuracy"]["distilled"]["test"] > 0.8
    assert [found["cuts"][reads]["dev"]["cut"] for reads in ("passage", "selection")] == [20, 0]


def test_its_checkpoint_selects_as_it_did_in_training(improved, padded, tmp_path):
    out = tmp_path / "out.jsonl"
    flags = [f"--data={padded}", "--split=test", "--precision=fp32", f"--predictions={out}"]
    nanomrc.eval_command([str(improved), *flags])
    saved = read_jsonl(improved / "predictions/distilled-test.jsonl")
    for ours, theirs in zip(read_jsonl(out), saved, strict=True):
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=1e-5)
    for system in ("teacher", "student", "control"):
        assert nanomrc.load(improved / system).layout.selector is None


def test_explain_lists_only_what_was_selected(improved, padded, capsys):
    row = read_jsonl(padded / "test.jsonl")[0]
    flags = ["--passage", row["passage"], "--question=What?", "--options", *row["options"]]
    nanomrc.eval_command([str(improved), *flags, "--explain"])
    lines = capsys.readouterr().out.partition("(in points):\n")[2].partition("\n\n")[0].splitlines()
    assert len(lines) == 3 and lines[0].endswith(sentences(row["passage"])[-1])


def test_init_keeps_the_selector_and_model_does_not(improved, padded, tmp_path):
    for flag in ("init", "model"):
        flags = [f"--{flag}={improved}", f"--data={padded}", f"--out={tmp_path / flag}"]
        train.main([*flags, "--steps=1", "--no-test"])
    selector = nanomrc.load(improved).layout.selector
    assert selector and nanomrc.load(tmp_path / "init").layout.selector == selector
    start = read_jsonl(tmp_path / "init/log.jsonl")[0]["dev_accuracy"]
    assert start == results(improved)["accuracy"]["distilled"]["dev"]
    assert nanomrc.load(tmp_path / "model").layout.selector is None


def test_it_resumes_and_its_control_is_the_papers(run_train, tmp_path, signal_at_step):
    unbroken = run_train(*IMPROVED)
    signal_at_step(10)  # the distilled student's second
    with pytest.raises(SystemExit, match="130"):
        run_train(*IMPROVED, "--out", tmp_path)
    train.main(["--resume", str(tmp_path)])
    assert kills.outcome(tmp_path) == kills.outcome(unbroken)
    controls = [weights.read(run / "control") for run in (unbroken, run_train("--mode=mskdts"))]
    torch.testing.assert_close(*controls, rtol=0, atol=0)


@pytest.mark.parametrize("entry", [{}, "on", {"weights": [1], "keep": 3}, {"weights": [0] * 12}])
def test_a_damaged_selector_is_refused(improved, tmp_path, entry):
    config = json.loads((improved / "best/config.json").read_text())
    shutil.copytree(improved / "best", tmp_path, dirs_exist_ok=True)
    (tmp_path / "config.json").write_text(json.dumps(config | {"selector": entry}))
    with pytest.raises(InputError, match="damaged; its selector"):
        nanomrc.load(tmp_path)
