"""What must hold on any device. These use a GPU if there is one, or NANOMRC_TEST_DEVICE."""

import os
import signal

import pytest
import torch
from conftest import ALIKE, CPU, MODES, new_layout, new_reader, read_jsonl, results

import nanomrc
import train
from data import Batch
from model import HEADS
from nanomrc import device

DEVICE = os.environ.get("NANOMRC_TEST_DEVICE", "auto")


def losses(run):
    return [row["loss"] for row in read_jsonl(run / "log.jsonl") if "loss" in row]


@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-3), ("bf16", 0.1), ("fp16", 0.02)])
@pytest.mark.parametrize("head", HEADS)
def test_logits_and_gradients_are_the_cpus(tiny, tok, head, precision, tolerance):
    if precision == "fp32" and device.detect(DEVICE).device.type == "cpu":
        pytest.skip("with no GPU, this would compare the CPU with itself")
    examples, found = [new_layout(tok, head, 128)(question) for question in ALIKE], []
    for hardware in (CPU, device.detect(DEVICE, precision)):
        reader = new_reader(tiny, head).to(hardware.device)
        with hardware.autocast():
            logits, _ = reader(Batch(examples, hardware))
        logits.sum().backward()
        found.append((logits.cpu(), reader.encoder.words.weight.grad.cpu()))
    for expected, got in zip(*found):
        assert (got - expected).norm() < tolerance * max(1, expected.norm())


@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("mode", MODES)
def test_a_run_stops_resumes_and_answers(run_train, tmp_path, signal_at_step, mode, precision):
    flags = ["--mode", mode, "--device", DEVICE, "--precision", precision, "--dropout=0"]
    unbroken = run_train(*flags)
    signal_at_step(3, signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        run_train(*flags, "--out", tmp_path)
    train.main(["--resume", str(tmp_path)])
    assert losses(tmp_path) == pytest.approx(losses(unbroken), rel=0.05)
    assert results(tmp_path)["hardware"].startswith(str(device.detect(DEVICE).device))
    answers = [
        nanomrc.load(tmp_path, device=d).answer("a", "b", ["c", "d"]) for d in (DEVICE, "cpu")
    ]
    assert answers[0].probabilities == pytest.approx(answers[1].probabilities, abs=0.05)


def test_a_compiled_layer_trains_alike(run_train):
    flags = ["--device", DEVICE, "--dropout=0", "--max-eval=4"]
    on_cpu = device.detect(DEVICE).device.type == "cpu"  # there, making kernels takes minutes
    with torch.compiler.set_stance(force_backend="eager" if on_cpu else None):
        assert losses(run_train(*flags, "--compile")) == pytest.approx(
            losses(run_train(*flags)), rel=0.02
        )
