"""Several processes under torchrun. With one, everything here does nothing.

Each holds the whole model and draws the same batches, then works on its part of each.
"""

import atexit
import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import wraps
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from nanomrc.errors import InputError

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")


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
            # Left to DDP, this import comes later and keeps the group in its default arguments.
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

    A thread that is still freeing a tensor when Python shuts down aborts the process. The DDP
    models must go first, even one that a traceback held: dropping the last reference from there
    can hang. The group comes in a list because atexit keeps its arguments until the call is over.
    """
    gc.collect()
    group.clear()


def from_all(value: Item) -> list[Item]:
    """Every process's `value`. Nobody goes on until all have given theirs."""
    values = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def once(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """When all have arrived, the first process calls `function`. All get its result, or error."""

    @wraps(function)
    def first_only(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        from_all(None)
        try:
            result: Any = function(*args, **kwargs) if rank() == 0 else None
        except (InputError, OSError) as error:
            result = error
        if isinstance(result := from_all(result)[0], Exception):
            raise result
        return result

    return first_only


def spread(work: Callable[[list[Item]], Iterable[Result]], items: list[Item]) -> list[Result]:
    """A result for each item, in order. Each item is worked on by exactly one process."""
    mine = items[rank() :: count()]
    parts = from_all(list(work(mine)) if mine else [])
    return [parts[i % count()][i // count()] for i in range(len(items))]


def wrap(model: nn.Module) -> nn.Module:
    return DistributedDataParallel(model) if count() > 1 else model


def my_part(
    model: nn.Module, batch: list[Item], split: Callable[[list], Iterable[list]], seed: tuple
) -> Iterator[tuple[list[Item], float]]:
    """This process's micro-batches, each with its share of the whole batch's loss.

    DDP averages the processes' gradients, so the shares make up for that. It also waits for
    every process, so one that has no part goes through the first item with a share of zero.
    """
    mine = batch[rank() :: count()]
    groups, weight = list(split(mine or batch[:1])), bool(mine) * count() / len(batch)
    if count() > 1:  # dropout masks of its own, from a seed that a resumed run can make again
        torch.manual_seed(hash((*seed, rank())))
    for group in groups:
        if isinstance(model, DistributedDataParallel):  # exchange gradients once a step
            model.require_backward_grad_sync = group is groups[-1]
        yield group, weight * len(group)


def mean(values: Tensor) -> Tensor:
    """Averaged over the processes, on the CPU. This waits for the GPU."""
    values = values.cpu()
    if count() > 1:
        dist.all_reduce(values)
    return values / count()
