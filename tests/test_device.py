from types import SimpleNamespace

import pytest
import torch

from albert import Config
from nanomrc import device
from nanomrc.errors import InputError


@pytest.mark.parametrize("cpu, precision", [({"avx2": True}, "fp32"), ({"amx_bf16": True}, "bf16")])
def test_a_cpu_gets_bf16_only_if_it_has_the_instructions(monkeypatch, cpu, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu)
    assert device.detect("cpu").precision == precision


@pytest.fixture
def card(monkeypatch):
    def fit(capability, gigabytes=16, built="sm_75 sm_80 sm_90 compute_90"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
        properties = SimpleNamespace(total_memory=gigabytes * 1e9)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)

    return fit


@pytest.mark.parametrize(
    "capability, precision", [((7, 5), "fp16"), ((8, 6), "bf16"), ((12, 0), "bf16")]
)
def test_a_gpu_is_preferred_and_an_older_one_gets_fp16(card, capability, precision):
    card(capability)
    machine = device.detect()
    assert (machine.device.type, machine.precision) == ("cuda", precision)
    assert machine.length_multiple == 32 and not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("capability, built", [((7, 0), "sm_75 sm_80"), ((10, 0), "sm_80 sm_90")])
def test_a_card_that_torch_has_no_kernels_for_is_refused(card, capability, built):
    card(capability, built=built)
    with pytest.raises(InputError, match="has no kernels for this GPU"):
        device.detect()


def test_the_default_micro_batch_follows_the_card_and_the_model(card):
    base = Config(30000, 128, 768, 3072, 12, 12, 512, "gelu_new")
    xxlarge = Config(30000, 128, 4096, 16384, 12, 64, 512, "gelu_new")
    found = []
    for gigabytes in (16, 80):
        card((8, 0), gigabytes)
        found += [device.detect(to_train=config).micro_tokens for config in (xxlarge, base)]
    assert found == [2560, 29696, 25600, 32768]
    assert device.detect(micro_tokens=99, to_train=base).micro_tokens == 99
