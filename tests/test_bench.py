"""That the benchmark compares like with like. No test times anything."""

import json
from concurrent.futures import ThreadPoolExecutor

import torch
from conftest import ALIKE, CPU, new_layout

import train
from data import Tasks
from experiments import bench, contenders

TUNING = {"micro_tokens": 150, "attention": "sdpa", "pad_to_multiple": 1, "compile": False}


def test_the_peer_computes_our_gradients_and_our_accuracy(tiny, tok, monkeypatch):
    s = train.Settings(model=str(tiny), head="cls", lr=0)
    ours, peer = contenders.Ours(s, CPU), contenders.Peer(s, CPU, TUNING)
    ours.reader.classifier.load_state_dict(peer.model.classifier.state_dict())
    ours.reader.dropout.p = peer.model.dropout.p = 0
    monkeypatch.setattr(torch.optim.AdamW, "zero_grad", lambda _: None)
    tasks = Tasks(new_layout(tok, "cls", 128), [ALIKE], {})
    for contender in (ours, peer):
        contender.train(tasks)
    theirs = peer.model.albert.embeddings.word_embeddings.weight.grad
    assert theirs.abs().max() > 1e-3
    torch.testing.assert_close(ours.reader.encoder.words.weight.grad, theirs)
    assert ours.accuracy(tasks.all_train) == peer.accuracy(tasks.all_train)


def test_a_turn_that_compiles_is_not_the_one_that_is_timed(tiny, monkeypatch):
    bench.enter("ours", train.Settings(model=str(tiny), device="cpu"), {})
    layer, now, costs = torch.compile(lambda x: x + 1, backend="eager"), [0], iter([100, 1])

    def compiling(tasks):
        layer(torch.ones(2))
        now[0] += next(costs)

    monkeypatch.setattr(bench.contender, "train", compiling)
    monkeypatch.setattr(bench, "clock", lambda: now[0])
    assert bench.take_turn(ALIKE)["training"] == 1


def test_the_tuning_outlives_a_failure_and_every_contender_gets_figures(
    tiny, colours, tmp_path, monkeypatch
):
    class Process(ThreadPoolExecutor):
        """Each contender keeps its own state, as it would in a process of its own."""

        def __init__(self, *_):
            super().__init__(1)
            self.state = {}

        def submit(self, function, *arguments):
            def call():
                vars(bench).update(self.state)
                result = function(*arguments)
                self.state = {"contender": bench.contender, "layout": bench.layout}
                return result

            return super().submit(call)

    def peer(s, hardware, tuning):
        if tuning["attention"] == "sdpa" or tuning["compile"]:  # the very first is one
            raise torch.OutOfMemoryError("out of memory")
        return contenders.Peer(s, hardware, tuning)

    monkeypatch.setattr(bench, "ProcessPoolExecutor", Process)
    monkeypatch.setattr(bench, "Peer", peer)
    flags = [f"--model={tiny}", f"--data={colours}", "--size=4", "--rounds=2", "--device=cpu"]
    bench.main([*flags, f"--json={tmp_path / 'out'}"])
    figures = json.loads((tmp_path / "out").read_text())
    assert figures["tuning"]["attention"] == "eager"
    assert list(figures["contenders"]) == list(contenders.HEADS)
    tokens = [row["tokens_a_question"] for row in figures["contenders"].values()]
    assert tokens[0] == tokens[1] == tokens[2] > tokens[3]
