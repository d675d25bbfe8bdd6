"""Several processes under torchrun. With one, everything here does nothing.

Each holds the whole model and draws the same batches, then works on its share of each.
"""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import wraps
from importlib import import_module
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from nanomrc.errors import InputError


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


@contextmanager
def together() -> Iterator[None]:
    """Join the other processes, if torchrun started any. Only the first one prints."""
    with ExitStack() as stack:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            gpus = torch.cuda.is_available() and dist.is_nccl_available()
            # If torch imported this later, it would keep the group in its default arguments.
            import_module("torch.distributed.nn")
            dist.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo")
            stack.callback(dist.destroy_process_group)
            atexit.register(let_go, [dist.group.WORLD])
        if rank() > 0:
            nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))
            stack.enter_context(redirect_stdout(nowhere))
            stack.enter_context(redirect_stderr(nowhere))
        yield


def let_go(group: list[object]) -> None:
    """Drop the last reference to the process group: nothing else ends gloo's threads.

    A thread that is still freeing a tensor when Python shuts down aborts the process. The group
    comes in a list because atexit keeps its arguments until the call is over.
    """
    group.clear()


def from_all[Item](value: Item) -> list[Item]:
    """Every process's `value`. Nobody goes on until all have given theirs."""
    values = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def once[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """When all have arrived, the first process calls `function`. All get its result, or error."""

    @wraps(function)
    def first_only(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        from_all(None)
        result: Any = None
        if rank() == 0:
            try:
                result = function(*args, **kwargs)
            except (InputError, OSError) as error:
                result = error
        result = from_all(result)[0]
        if isinstance(result, Exception):
            raise result
        return result

    return first_only


def my_share[Item](items: list[Item]) -> list[Item]:
    """The items that are dealt to this process: with one process, all of them."""
    return items[rank() :: count()]


def merged[Item, Result](part: dict[Item, Result]) -> dict[Item, Result]:
    """The entries that all the processes have made."""
    whole: dict[Item, Result] = {}
    for entries in from_all(part):
        whole |= entries
    return whole


def seed_my_dropout(*seed: int) -> None:
    """Each process needs masks of its own, from a seed that a resumed run can make again."""
    if count() > 1:
        torch.manual_seed(hash((*seed, rank())))


def add_up_gradients(model: nn.Module) -> None:
    """Give every process the sum of all their gradients.

    torch's DDP would begin this during the backward pass. That gains little for ALBERT, whose
    one layer has no finished gradient until the pass is over.
    """
    if count() == 1:
        return
    for parameter in model.parameters():
        if parameter.requires_grad:
            if parameter.grad is None:  # this process had no share of a small batch
                parameter.grad = torch.zeros_like(parameter)
            dist.all_reduce(parameter.grad)
