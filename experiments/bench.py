"""Time training and scoring on real questions: ours against those of `transformers`.

Each contender lives in a process of its own. They take turns on the same questions, round after
round, so a machine that slows down slows them all. See docs/results.md.
"""

import argparse
import math
import random
import time
from concurrent.futures import Executor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.utils import counters

from albert import Config
from experiments import contenders, measure
from nanomrc import device, files
from nanomrc.device import Hardware
from nanomrc.errors import InputError, is_out_of_memory, one_line_errors, warn
from nanomrc.flags import COUNT, HardwareFlags, add_flags
from nanomrc.question import Question
from nanomrc.sets import sources

BASELINE = "transformers_best"

# ---- In a contender's process

contender: contenders.Contender


def enter(name: str, flags: list[str], machine: Hardware) -> dict[str, list[Any]]:
    global contender
    contender = contenders.build(name, flags, machine)
    return contender.choices


def warm_up(settings: dict[str, Any], questions: list[Question]) -> None:
    contender.configure(settings)
    if contender.hardware.device.type == "cpu":
        questions = questions[:2]  # a CPU has little to warm, and no time to spare
    take_turn(questions)


def take_turn(questions: list[Question]) -> dict[str, float]:
    """Any new shape may need compiling, which must not be timed. Such a turn is taken again."""
    examples, where = [contender.layout(q) for q in questions], contender.hardware.device
    compiled, start = counters["stats"]["unique_graphs"], measure.clock(where)
    contender.train(examples)
    trained = measure.clock(where)
    contender.accuracy(examples)
    if counters["stats"]["unique_graphs"] > compiled:
        return take_turn(questions)
    return {
        "seconds": trained - start,
        "scoring_seconds": measure.clock(where) - trained,
        "flops": contender.flops(examples),
        "gigabytes": measure.peak_gigabytes(where),
    }


# ---- In the main process


def matmul_peak(machine: Hardware) -> float:
    """The best FLOP/s that torch gives here for a square product, in the precision in use."""
    best, dtype = 0.0, device.DTYPES[machine.precision]
    for n in (1024, 2048) if machine.device.type == "cpu" else (4096, 8192):
        a, b, out = torch.randn(3, n, n, device=machine.device).to(dtype)
        for _ in range(8):
            start = measure.clock(machine.device)
            torch.mm(a, b, out=out)
            best = max(best, 2 * n**3 / (measure.clock(machine.device) - start))
    return best


def tune(setup: tuple, sample: list[Question]) -> list[dict[str, Any]]:
    """Change one of `transformers`' settings at a time, and keep what helps. Gives every trial."""
    trials: list[dict[str, Any]] = []
    process: Executor

    def start() -> tuple[Executor, dict[str, list[Any]]]:
        process = measure.process()
        return process, process.submit(enter, BASELINE, *setup).result()

    def attempt(settings: dict[str, Any]) -> None:
        nonlocal process
        try:
            process.submit(warm_up, settings, sample).result()
            speed = len(sample) / process.submit(take_turn, sample).result()["seconds"]
        except (RuntimeError, MemoryError) as error:  # no compiler, no memory, or killed for it
            warn(f"{BASELINE} with {settings} is left out: {repr(error)[:100]}")
            process.shutdown()
            process, _ = start()
            return
        trials.append({"settings": settings, "questions_per_second": speed})
        print(f"tuning {BASELINE}: {settings} gives {speed:.3g} a second", flush=True)

    process, choices = start()
    attempt(first := {name: values[0] for name, values in choices.items()})
    for name, value in ((name, v) for name, values in choices.items() for v in values[1:]):
        attempt((fastest(trials) if trials else first) | {name: value})
    process.shutdown()
    if not trials:
        raise MemoryError
    return trials


def fastest(trials: list[dict[str, Any]]) -> dict[str, Any]:
    return max(trials, key=lambda trial: trial["questions_per_second"])["settings"]


def baseline_trials(
    path: Path | None, setup: tuple, sample: list[Question]
) -> list[dict[str, Any]]:
    """The tuning takes minutes, so it is kept, for as long as the hardware and model stay."""
    tuned_for = {"flags": setup[0], "hardware": str(setup[1])}
    if path and path.exists() and tuned_for.items() <= (saved := files.read_json(path)).items():
        return saved["trials"]
    trials = tune(setup, sample)
    if path:
        files.write_json(path, tuned_for | {"settings": fastest(trials), "trials": trials})
    return trials


def take_rounds(
    processes: dict[str, Executor], questions: list[Question], size: int, rounds: int
) -> dict[str, list[dict[str, float]]]:
    turns: dict[str, list[dict[str, float]]] = {name: [] for name in processes}
    rng = random.Random(0)
    for _ in range(rounds):
        sample = rng.choices(questions, k=size)
        for name in rng.sample(list(turns), len(turns)):
            try:
                turns[name].append(processes[name].submit(take_turn, sample).result())
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) and not isinstance(error, BrokenProcessPool):
                    raise
                warn(f"{name} ran out of memory or was killed, and is left out")
                del turns[name]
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
            "scored_per_second": size * len(mine) / sum(t["scoring_seconds"] for t in mine),
            "spread": [size / max(times), size / min(times)],
            "peak_memory_gb": mine[-1]["gigabytes"],
            "share_of_matmul_peak": sum(turn["flops"] for turn in mine) / sum(times) / peak,
        }
        if BASELINE in turns:
            ratios = [other["seconds"] / seconds for other, seconds in zip(turns[BASELINE], times)]
            row["times_best"] = sum(other["seconds"] for other in turns[BASELINE]) / sum(times)
            row["times_best_spread"] = [min(ratios), max(ratios)]
        for key, value in row.items():
            figures.setdefault(key, {})[name] = value
    return figures


def show(figures: dict[str, Any]) -> None:
    print(f"\n{'':20}questions/s    x best (spread)    share of peak      GB    scored/s")
    for name, speed in figures["questions_per_second"].items():
        ratio = ""
        if "times_best" in figures:
            low, high = figures["times_best_spread"][name]
            ratio = f"{figures['times_best'][name]:.2f} ({low:.2f} to {high:.2f})"
        share, memory = figures["share_of_matmul_peak"][name], figures["peak_memory_gb"][name]
        scored = figures["scored_per_second"][name]
        print(f"{name:20}{speed:11.3f}{ratio:>22}{share:14.0%}{memory:8.1f}{scored:12.1f}")


def parse_flags(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add, count = parser.add_argument, COUNT["type"]
    add("--data", default="dream", help="a set, as for train.py (default: dream)")
    add("--json", type=Path, metavar="OUT", help="write every figure here")
    add("--model", default="albert/albert-base-v2", help="(default: albert/albert-base-v2)")
    add("--questions", type=count, help="for each contender, at least (112; on a GPU, 2,400)")
    add(
        "--tuning",
        type=Path,
        metavar="FILE",
        help="keep transformers' tuning here, and use it again",
    )
    add("--compile", action="store_true", help="give our contenders train.py's --compile")
    add("--batch-size", type=count, help="for all but transformers_usual (8; on a GPU, 24)")
    add("--only", nargs="+", choices=contenders.NAMES, default=contenders.NAMES, help="contenders")
    add_flags(parser, HardwareFlags)
    return parser.parse_args(argv)


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    args, began = parse_flags(argv), time.time()
    machine = device.detect(
        args.device, args.precision, args.micro_tokens, Config.from_pretrained(args.model)
    )
    splits = sources.load(args.data, ["train"]).splits
    questions = [q for split in splits.values() for q in split if q.answer is not None]
    if len({len(question.options) for question in questions}) != 1:
        raise InputError(
            f"{args.data}: needs labelled training questions, with equally many options"
        )
    on_cpu = machine.device.type == "cpu"
    batch_size = args.batch_size or (8 if on_cpu else 24)
    size = batch_size * (2 if on_cpu else 20)  # questions in a round
    rounds = math.ceil((args.questions or (112 if on_cpu else 2400)) / size)
    flags = [f"--model={args.model}", f"--batch-size={batch_size}", "--lr=1e-5"]
    setup, peak = (flags + ["--compile"] * args.compile, machine), matmul_peak(machine)
    print(f"{args.model} on {machine}; the matrix-multiply peak is {peak / 1e9:,.0f} GFLOP/s")

    sample = random.Random(1).choices(questions, k=size)
    trials = baseline_trials(args.tuning, setup, sample) if BASELINE in args.only else []
    with ExitStack() as stack:
        processes: dict[str, Executor] = {
            name: stack.enter_context(measure.process()) for name in args.only
        }
        for loading in [process.submit(enter, name, *setup) for name, process in processes.items()]:
            loading.result()
        for name, process in processes.items():
            process.submit(warm_up, fastest(trials) if name == BASELINE else {}, sample).result()
        turns = take_rounds(processes, questions, size, rounds)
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
