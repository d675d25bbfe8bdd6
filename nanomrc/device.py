"""The device and the precision, detected from the machine."""

import os
import platform
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nanomrc.errors import InputError
from nanomrc.parallel import count

# In 16 bits a CPU's matrix library keeps a kernel, with its buffers, for each of 1,024 shapes.
for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(cache, "128")

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    micro_tokens: int  # the most tokens in one forward pass, which is what sets the memory

    def autocast(self) -> torch.autocast:
        """Weights stay in fp32. Inside this context, matrix products run in `precision`."""
        mixed = self.precision != "fp32"
        return torch.autocast(self.device.type, DTYPES[self.precision] if mixed else None, mixed)

    def scaler(self) -> torch.amp.GradScaler:
        """Small gradients vanish in fp16 unless the loss is scaled up. Otherwise a no-op."""
        return torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

    @property
    def length_multiple(self) -> int:
        """Lengths are rounded up to few sizes where each new shape costs a kernel to be built."""
        if self.device.type == "cpu":
            return 1 if self.precision == "fp32" else 8
        return 32

    def send(self, values: np.ndarray | Tensor) -> Tensor:
        """An ordinary copy to a GPU would wait for all the work that is queued there."""
        if self.device.type == "cuda":
            return torch.as_tensor(values).pin_memory().to(self.device, non_blocking=True)
        return torch.as_tensor(values).to(self.device)

    def __str__(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
            threads = torch.get_num_threads()
            name += ", 1 thread" if threads == 1 else f", {threads} threads"
        processes = f", {count()} processes" if count() > 1 else ""
        return f"{self.device} ({name}), {self.precision}{processes}"


def fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    if device.type == "mps":
        return "bf16" if torch.backends.mps.is_macos_or_newer(14, 0) else "fp32"
    # Without these instructions bf16 is emulated, several times slower than fp32.
    cpu = torch.cpu.get_capabilities()
    return "bf16" if any(cpu.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")) else "fp32"


def check_kernels(card: torch.device) -> None:
    """A kernel serves its own generation of cards. compute_XY is source, for later ones too."""
    major, minor = torch.cuda.get_device_capability(card)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for kind, its_major, its_minor in built:
        is_no_newer = (int(its_major), int(its_minor)) <= (major, minor)
        if is_no_newer and (kind == "compute" or int(its_major) == major):
            return
    if built:
        raise InputError(
            f"torch {torch.__version__} has no kernels for this GPU (compute capability "
            f"{major}.{minor}); install a build that has, or use --device cpu"
        )


def check_recomputing(device: torch.device, config: Any) -> None:
    has_dropout = config.hidden_dropout_prob or config.attention_probs_dropout_prob
    if has_dropout and device.type == "mps":
        cause = "torch would draw other dropout masks in the second pass"
        raise InputError(f"--activation-checkpointing needs --dropout 0 on MPS, where {cause}")


def tokens_that_fit(config: Any, memory: int, precision: str) -> int:
    """How many tokens a card with so many bytes can train on at once. It is an estimate."""
    H, wide, depth = config.hidden_size, config.intermediate_size, config.num_hidden_layers
    layers = 1 if config.model_type == "albert" else depth
    embeddings = config.vocab_size * config.embedding_size
    head = 4 * H * H
    weights = embeddings + head + layers * H * (4 * H + 2 * wide)
    free = 0.85 * memory - 24 * weights  # with gradients, AdamW's two averages, and copies
    per_token = depth * (32 * H + 4 * wide) * (2 if precision == "fp32" else 1)  # kept for backward
    return min(32768, max(512, int(free / per_token) // 512 * 512))


def choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = []  # the best first
    if gpus:
        present += ["cuda", *(f"cuda:{i}" for i in range(gpus))]
    if torch.backends.mps.is_available() and count() == 1:  # several processes cannot share it
        present.append("mps")
    present.append("cpu")
    if name != "auto" and name.removesuffix(":0") not in present:
        raise InputError(f"--device {name} is not available; choose from {', '.join(present)}")
    device = torch.device(present[0] if name == "auto" else name)
    if device.type == "cuda" and count() > 1:
        if device.index is not None or int(os.environ["LOCAL_WORLD_SIZE"]) > gpus:
            raise InputError(f"under torchrun each process takes its own GPU, of the {gpus} here")
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    return device


def detect(
    device: str = "auto", precision: str = "auto", micro_tokens: int = 0, to_train: Any = None
) -> Hardware:
    """`to_train` is the config of the encoder, if one will be trained."""
    chosen = choose_device(device)
    if precision == "auto":
        precision = fastest_precision(chosen)
    if precision not in DTYPES:
        raise InputError(f"unknown precision {precision!r}; choose from auto, {', '.join(DTYPES)}")
    if chosen.type == "cuda":
        check_kernels(chosen)
        torch.backends.cuda.enable_cudnn_sdp(False)  # it builds a kernel for every new shape
        if to_train and not micro_tokens:
            memory = torch.cuda.get_device_properties(chosen).total_memory
            micro_tokens = tokens_that_fit(to_train, memory, precision)
    return Hardware(chosen, precision, micro_tokens or (8192 if chosen.type == "cuda" else 1536))
