"""Choose the device and the precision."""

import argparse
import os
import platform
from dataclasses import dataclass

import torch

import parallel
from errors import InputError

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

    def __str__(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
            name += f", {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"
        processes = f", {parallel.count()} processes" if parallel.count() > 1 else ""
        return f"{self.device} ({name}), {self.precision}{processes}"


def fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    if device.type == "mps":
        return "bf16" if torch.backends.mps.is_macos_or_newer(14, 0) else "fp32"
    # Without these instructions bf16 is emulated, several times slower than fp32.
    cpu = torch.cpu.get_capabilities()
    return "bf16" if any(cpu.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")) else "fp32"


def detect(device: str = "auto", precision: str = "auto", micro_tokens: int = 0) -> Hardware:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = ["cuda", *(f"cuda:{i}" for i in range(gpus))] if gpus else []
    mps = torch.backends.mps.is_available() and parallel.count() == 1  # DDP cannot use it
    present += ["mps", "cpu"] if mps else ["cpu"]
    if device != "auto" and device not in present:
        raise InputError(f"--device {device} is not available; choose from {', '.join(present)}")
    chosen = torch.device(present[0] if device == "auto" else device)
    if chosen.type == "cuda" and parallel.count() > 1:
        if chosen.index is not None or int(os.environ["LOCAL_WORLD_SIZE"]) > gpus:
            raise InputError(f"under torchrun each process takes its own GPU, of the {gpus} here")
        torch.cuda.set_device(chosen := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    return Hardware(
        chosen,
        fastest_precision(chosen) if precision == "auto" else precision,
        micro_tokens or (8192 if chosen.type == "cuda" else 1536),
    )


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("hardware").add_argument
    add("--device", default="auto", help="cuda, cuda:N, mps or cpu (default: the first found)")
    add(
        "--precision",
        default="auto",
        choices=["auto", *DTYPES],
        help="auto is bf16 where the hardware has it, fp16 on older GPUs, otherwise fp32",
    )
    add(
        "--micro-tokens",
        type=int,
        default=0,
        metavar="N",
        help="most tokens in one forward pass; larger batches are split and their gradients "
        "accumulated. Lower it to save memory (default: 8192 on CUDA, otherwise 1536)",
    )
