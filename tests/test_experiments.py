"""That the benchmark compares like with like. No test times anything."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from conftest import CPU, MIXED
from torch.utils.flop_counter import FlopCounterMode

import albert
from experiments import bench, contenders
from hardware import Hardware

MACHINE = Hardware(CPU, "fp32", 100)
QUESTIONS = [replace(question, options=question.options[:2], answer=1) for question in MIXED]


@pytest.mark.parametrize("name", ["transformers_usual", "transformers_best"])
def test_the_peers_compute_our_gradients(tiny, name):
    ours, peer = (contenders.build(n, str(tiny), MACHINE, 8) for n in ("ours", name))
    peer.configure({"micro_tokens": 150, "attention": "sdpa", "compile": False})
    ours.reader.classifier.load_state_dict(peer.model.classifier.state_dict())
    ours.reader.dropout.p = peer.model.dropout.p = 0
    for contender in (ours, peer):
        contender.optimizer.zero_grad = lambda: None
        contender.step(*contender.batches(QUESTIONS))
    theirs = peer.model.albert.embeddings.word_embeddings.weight.grad
    assert theirs.abs().max() > 1e-3
    torch.testing.assert_close(ours.reader.encoder.words.weight.grad, theirs)


@pytest.mark.parametrize("name", contenders.HEADS)
def test_the_flop_formula_is_torchs_count(tiny, name, monkeypatch):
    # The counter cannot see into the fused attention.
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", albert.attend)
    contender = contenders.build(name, str(tiny), MACHINE, 8)
    [batch] = contender.batches(QUESTIONS)
    with FlopCounterMode(display=False) as counter:
        contender.step(batch)
    assert 0.95 < contender.flops(batch) / counter.get_total_flops() <= 1  # less the embeddings


def test_the_command_writes_every_contender(tiny, colours, tmp_path):
    flags = [f"--model={tiny}", f"--data={colours}", "--seconds=1", f"--json={tmp_path / 'out'}"]
    subprocess.run([sys.executable, bench.__file__, *flags], check=True)
    figures = json.loads((tmp_path / "out").read_text())
    for key in ("questions_per_second", "spread", "peak_memory_gb", "share_of_matmul_peak"):
        assert list(figures[key]) == contenders.NAMES
