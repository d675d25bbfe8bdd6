"""That the benchmark compares like with like. No test times anything."""

import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch
from conftest import ALIKE, CPU
from torch.utils.flop_counter import FlopCounterMode

from experiments import bench, contenders, operators

PEER = {"micro_tokens": 150, "attention": "sdpa", "pad_to_multiple": 1, "compile": False}


@pytest.mark.parametrize("name", ["transformers_usual", "transformers_best"])
def test_the_peers_compute_our_gradients_and_our_accuracy(tiny, name, monkeypatch):
    ours, peer = (contenders.build(n, [f"--model={tiny}", "--lr=0"], CPU) for n in ("ours", name))
    peer.configure(PEER)
    ours.reader.classifier.load_state_dict(peer.model.classifier.state_dict())
    ours.reader.dropout.p = peer.model.dropout.p = 0
    monkeypatch.setattr(torch.optim.AdamW, "zero_grad", lambda _: None)
    examples = [ours.layout(question) for question in ALIKE]
    for contender in (ours, peer):
        contender.train(examples)
    theirs = peer.model.albert.embeddings.word_embeddings.weight.grad
    assert theirs.abs().max() > 1e-3
    torch.testing.assert_close(ours.reader.encoder.words.weight.grad, theirs)
    assert ours.accuracy(examples) == peer.accuracy(examples)


@pytest.mark.parametrize("name", contenders.OURS)
def test_the_flop_formula_is_torchs_count(tiny, name):
    contender = contenders.build(name, [f"--model={tiny}"], CPU)
    examples = [contender.layout(ALIKE[1])]
    with FlopCounterMode(display=False) as counter:
        contender.train(examples)
    assert 0.93 < contender.flops(examples) / counter.get_total_flops() <= 1.01  # less the padding


def test_a_turn_that_compiles_is_not_the_one_that_is_timed(tiny, monkeypatch):
    contender, now = contenders.build("ours", [f"--model={tiny}"], CPU), [0]
    layer = torch.compile(lambda x: x + 1, backend="eager")
    costs = iter([100, 1])

    def train(examples):
        layer(torch.ones(2))
        now[0] += next(costs)

    monkeypatch.setattr(contender, "train", train)
    monkeypatch.setattr(bench, "contender", contender, raising=False)
    monkeypatch.setattr(bench.measure, "clock", lambda device: now[0])
    assert bench.take_turn(ALIKE)["seconds"] == 1


def test_the_profile_gives_shares_with_the_linear_layers_as_one(tiny, colours, capsys, monkeypatch):
    events = [("aten::mm", 3), ("aten::gelu", 1), ("aten::addmm", 4)]
    events = [Mock(key=key, self_cpu_time_total=time) for key, time in events]
    monkeypatch.setattr(operators.profile, "key_averages", lambda _: events)
    operators.main([f"--model={tiny}", f"--data={colours}", "--batch-size=1"])
    assert capsys.readouterr().out.endswith(" 87.5%  linear layers\n 12.5%  aten::gelu\n")


@pytest.fixture
def in_one_process(monkeypatch):
    """Each contender keeps its own state, as it would in a process of its own."""

    class Process(ThreadPoolExecutor):
        contender = None

        def submit(self, function, *arguments):
            def call():
                bench.contender = self.contender
                result = function(*arguments)
                self.contender = bench.contender
                return result

            (future := super().submit(call)).exception()
            return future

    monkeypatch.setattr(bench.measure, "process", Process)
    monkeypatch.setattr(bench, "matmul_peak", lambda machine: 1e9)


def test_tuning_outlives_a_lack_of_memory_and_is_kept(
    tiny, colours, tmp_path, monkeypatch, in_one_process
):
    configure, tried = contenders.Best.configure, []

    def short_of_memory(self, settings):
        tried.append(settings)
        if settings["attention"] == "sdpa" or settings["compile"]:  # the very first is one
            raise torch.OutOfMemoryError("out of memory")
        configure(self, settings)

    monkeypatch.setattr(contenders.Best, "configure", short_of_memory)
    flags = [f"--model={tiny}", f"--data={colours}", "--questions=1", "--device=cpu"]
    for _ in range(2):
        tried.clear()
        bench.main([*flags, f"--json={tmp_path / 'out'}", f"--tuning={tmp_path / 'tuning'}"])
    assert all(
        settings == json.loads((tmp_path / "tuning").read_text())["settings"] for settings in tried
    )
    figures = json.loads((tmp_path / "out").read_text())
    for key in ("questions_per_second", "spread", "peak_memory_gb", "share_of_matmul_peak"):
        assert list(figures[key]) == contenders.NAMES
