import pytest
import torch

from nanomrc import device


@pytest.mark.parametrize("cpu, precision", [({"avx2": True}, "fp32"), ({"amx_bf16": True}, "bf16")])
def test_a_cpu_gets_bf16_only_if_it_has_the_instructions(monkeypatch, cpu, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu)
    assert device.detect("cpu").precision == precision


@pytest.mark.parametrize("capability, precision", [((7, 5), "fp16"), ((9, 0), "bf16")])
def test_a_gpu_is_preferred_and_an_older_one_gets_fp16(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    machine = device.detect()
    assert (machine.device.type, machine.precision) == ("cuda", precision)
