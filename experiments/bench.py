"""Time whole training steps on real questions: ours against those of `transformers`.

Each contender lives in a process of its own. They take turns on the same questions, round after
round until the time is up, so a machine that slows down slows them all. See docs/speed.md.
"""

import argparse
import random
import sys
import time
from concurrent.futures import Executor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import corpora
import files
import flags
import hardware
from errors import InputError, is_out_of_memory, one_line_errors, warn
from experiments import contenders, measure
from hardware import Hardware
from questions import Question

PEER = "transformers_best"

# ---- In a contender's process

contender: contenders.Contender


def enter(name: str, model: str, machine: Hardware, batch_size: int) -> dict[str, list[Any]]:
    global contender
    contender = contenders.build(name, model, machine, batch_size)
    return contender.choices


def warm_up(settings: dict[str, Any], questions: list[Question]) -> None:
    contender.configure(settings)
    if contender.machine.device.type == "cpu" and not settings.get("compile"):
        questions = questions[:1]  # a CPU has little to warm, and no time to spare
    take_turn(questions)


def take_turn(questions: list[Question]) -> dict[str, float]:
    batches, device = contender.batches(questions), contender.machine.device
    start = measure.clock(device)
    for batch in batches:
        contender.step(batch)
    return {
        "seconds": measure.clock(device) - start,
        "flops": sum(map(contender.flops, batches)),
        "gigabytes": measure.peak_gigabytes(device),
    }


# ---- In the main process


def matmul_peak(machine: Hardware) -> float:
    """The best FLOP/s that torch gives here for a square product, in the precision in use."""
    best, dtype = 0.0, hardware.DTYPES[machine.precision]
    for n in (1024, 2048) if machine.device.type == "cpu" else (4096, 8192):
        a, b, out = torch.randn(3, n, n, device=machine.device).to(dtype)
        for _ in range(8):
            start = measure.clock(machine.device)
            torch.mm(a, b, out=out)
            best = max(best, 2 * n**3 / (measure.clock(machine.device) - start))
    return best


def tune(setup: tuple, sample: list[Question], until: float) -> list[dict[str, Any]]:
    """Change one of the peer's settings at a time, and keep what helps. Gives every trial."""
    trials: list[dict[str, Any]] = []

    def attempt(settings: dict[str, Any]) -> None:
        process.submit(warm_up, settings, sample).result()
        speed = len(sample) / process.submit(take_turn, sample).result()["seconds"]
        trials.append({"settings": settings, "questions_per_second": speed})
        print(f"tuning {PEER}: {settings} gives {speed:.3g} a second", flush=True)

    with measure.process() as process:
        choices = process.submit(enter, PEER, *setup).result()
        attempt({name: values[0] for name, values in choices.items()})
        for name, value in ((name, v) for name, values in choices.items() for v in values[1:]):
            try:
                if time.time() > until:
                    raise RuntimeError("no time is left for it")
                attempt(fastest(trials) | {name: value})
            except RuntimeError as error:  # also no compiler, or no memory
                warn(f"{PEER} with {name} {value} is left out: {str(error).splitlines()[0]}")
    return trials


def fastest(trials: list[dict[str, Any]]) -> dict[str, Any]:
    return max(trials, key=lambda trial: trial["questions_per_second"])["settings"]


def take_rounds(
    processes: dict[str, Executor], questions: list[Question], size: int, until: float
) -> dict[str, list[dict[str, float]]]:
    turns: dict[str, list[dict[str, float]]] = {name: [] for name in processes}
    rng, longest = random.Random(0), 0.0
    while not longest or time.time() + longest < until:
        start, sample = time.time(), rng.choices(questions, k=size)
        for name in random.Random(start).sample(list(turns), len(turns)):
            try:
                turns[name].append(processes[name].submit(take_turn, sample).result())
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) and not isinstance(error, BrokenProcessPool):
                    raise
                warn(f"{name} ran out of memory or was killed, and is left out")
                del turns[name]
        longest = max(longest, time.time() - start)
        print(
            ", ".join(f"{name} {t[-1]['seconds']:.1f} s" for name, t in turns.items()), flush=True
        )
    return turns


def summarise(turns: dict[str, list[dict[str, float]]], size: int, peak: float) -> dict[str, Any]:
    """Each figure by contender. A spread is the lowest and the highest of the rounds."""
    figures: dict[str, Any] = {}
    for name, mine in turns.items():
        times = [turn["seconds"] for turn in mine]
        row = {
            "questions": size * len(times),
            "questions_per_second": size * len(times) / sum(times),
            "spread": [size / max(times), size / min(times)],
            "peak_memory_gb": mine[-1]["gigabytes"],
            "share_of_matmul_peak": sum(turn["flops"] for turn in mine) / sum(times) / peak,
        }
        if PEER in turns:
            ratios = [peer["seconds"] / seconds for peer, seconds in zip(turns[PEER], times)]
            row["times_best"] = sum(peer["seconds"] for peer in turns[PEER]) / sum(times)
            row["times_best_spread"] = [min(ratios), max(ratios)]
        for key, value in row.items():
            figures.setdefault(key, {})[name] = value
    return figures


def show(figures: dict[str, Any]) -> None:
    print(f"\n{'':20}questions/s    x best (spread)    share of peak      GB")
    for name, speed in figures["questions_per_second"].items():
        ratio = ""
        if "times_best" in figures:
            low, high = figures["times_best_spread"][name]
            ratio = f"{figures['times_best'][name]:.2f} ({low:.2f} to {high:.2f})"
        share, memory = figures["share_of_matmul_peak"][name], figures["peak_memory_gb"][name]
        print(f"{name:20}{speed:11.3f}{ratio:>22}{share:14.0%}{memory:8.1f}")


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add, count = parser.add_argument, flags.number(int, 1)
    add("--data", default="dream", help="a set, as for train.py (default: dream)")
    add("--json", type=Path, metavar="OUT", help="write every figure here")
    add("--model", default="albert/albert-base-v2", help="(default: albert/albert-base-v2)")
    add("--seconds", type=count, default=520, help="start no round that would end later (520)")
    add("--batch-size", type=count, help="for all but transformers_usual (8; on a GPU, 24)")
    add("--only", nargs="+", choices=contenders.NAMES, default=contenders.NAMES, help="contenders")
    hardware.add_flags(parser)
    return parser.parse_args()


@one_line_errors()
def main() -> None:
    args, began = parse_flags(), time.time()
    machine = hardware.detect(args.device, args.precision, args.micro_tokens)
    splits = corpora.load(args.data, ["train"]).splits
    questions = [q for split in splits.values() for q in split if q.answer is not None]
    if len({len(question.options) for question in questions}) != 1:
        raise InputError(
            f"{args.data}: needs labelled training questions, with equally many options"
        )
    if args.json:
        args.json.parent.mkdir(parents=True, exist_ok=True)
    on_cpu = machine.device.type == "cpu"
    batch_size = args.batch_size or (8 if on_cpu else 24)
    size = batch_size * (1 if on_cpu else 20)  # questions in a round
    setup, peak = (args.model, machine, batch_size), matmul_peak(machine)
    print(f"{args.model} on {machine}; the matrix-multiply peak is {peak / 1e9:,.0f} GFLOP/s")

    sample = random.Random(1).choices(questions, k=size // 2 + 1)
    trials = tune(setup, sample, began + args.seconds / 4) if PEER in args.only else []
    with ExitStack() as stack:
        processes: dict[str, Executor] = {
            name: stack.enter_context(measure.process()) for name in args.only
        }
        for loading in [process.submit(enter, name, *setup) for name, process in processes.items()]:
            loading.result()
        for name, process in processes.items():
            process.submit(warm_up, fastest(trials) if name == PEER else {}, sample).result()
        turns = take_rounds(processes, questions, size, began + args.seconds)
    if not turns:
        raise MemoryError
    peak = max(peak, matmul_peak(machine))
    figures = summarise(turns, size, peak) | {
        "matmul_peak_gflops": peak / 1e9,
        "tuning": trials,
        "data": Path(args.data).name,
        "model": args.model,
        "batch_size": batch_size,
        "hardware": str(machine),
        "versions": {name: version(name) for name in ("torch", "transformers")},
        "time": round(time.time() - began),
    }
    show(figures)
    if args.json:
        files.write_json(args.json, figures)


if __name__ == "__main__":
    main()
