"""What the benchmarks share: a fresh process, a clock and a memory gauge."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import torch


def process() -> ProcessPoolExecutor:
    """Peak memory is kept by process, so each thing that is measured needs a new one."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def clock(device: torch.device) -> float:
    """The time once the device has done all that it was given."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)  # left to itself, it would wait for the first card
    elif device.type == "mps":
        torch.mps.synchronize()
    return time.perf_counter()


def peak_gigabytes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e9
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9
