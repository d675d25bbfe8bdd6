"""Time training and scoring: our readers beside tuned `transformers`.

Each contender lives in a process of its own. They take turns on the same questions, round after
round, so a machine that slows down slows them all. See docs/results.md.
"""

import argparse
import multiprocessing
import random
import resource
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.utils import counters

import train
from albert import Config
from data import Layout, Tasks, count_tokens
from experiments.contenders import HEADS, PEER, Ours, Peer, peer_choices
from nanomrc import device, files
from nanomrc.errors import one_line_errors
from nanomrc.question import Question
from nanomrc.runs.record import code
from nanomrc.sets import sources

# ---- In a contender's process

contender: Ours | Peer
layout: Layout


def enter(name: str, s: train.Settings, tuning: dict[str, Any]) -> None:
    global contender, layout
    s = replace(s, head=HEADS[name])
    hardware = device.detect(s.device, s.precision, to_train=Config.from_pretrained(s.model))
    contender = Peer(s, hardware, tuning) if name == PEER else Ours(s, hardware)
    layout = train.first_layout(s)
    layout.window = layout.max_len  # as in training


def clock() -> float:
    """The time once the device has done all that it was given."""
    if contender.hardware.device.type != "cpu":
        torch.accelerator.synchronize(contender.hardware.device)
    return time.perf_counter()


def take_turn(questions: list[Question]) -> dict[str, float]:
    """Any new shape may need compiling, which must not be timed. Such a turn is taken again."""
    tasks = Tasks(layout, [questions], {})
    compiled = counters["stats"]["unique_graphs"]
    start = clock()
    contender.train(tasks)
    trained = clock()
    contender.accuracy(tasks.all_train)
    turn = {"training": trained - start, "scoring": clock() - trained}
    if counters["stats"]["unique_graphs"] > compiled:
        return take_turn(questions)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # as Linux counts it
    if contender.hardware.device.type == "cuda":
        memory = torch.cuda.max_memory_allocated(contender.hardware.device)
    return turn | {"gigabytes": memory / 1e9, "tokens": count_tokens(tasks.all_train)}


# ---- In the main process


def start(name: str, s: train.Settings, tuning: dict, warm_up: list[Question]) -> Executor:
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    process.submit(enter, name, s, tuning).result()
    process.submit(take_turn, warm_up).result()
    return process


def tune(s: train.Settings, choices: dict[str, list], sample: list[Question]) -> dict[str, Any]:
    """Change one of `transformers`' settings at a time, and keep what helps."""
    best = {name: values[0] for name, values in choices.items()}
    fastest = float("inf")
    changes = [{name: value} for name, values in choices.items() for value in values[1:]]
    for change in [{}, *changes]:
        try:
            with start(PEER, s, best | change, sample[: len(sample) // 4 + 1]) as process:
                seconds = process.submit(take_turn, sample).result()["training"]
        except RuntimeError as error:  # no compiler, no memory, or killed for it
            print(f"{best | change} is left out: {error!r:.100}")
            continue
        print(f"{best | change}: {len(sample) / seconds:.3g} questions a second", flush=True)
        if seconds < fastest:
            best, fastest = best | change, seconds
    return best


def summary(turns: list[dict], peers: list[dict], size: int) -> dict[str, Any]:
    """A spread is the lowest and the highest of the rounds."""
    row: dict[str, Any] = {"peak_memory_gb": round(turns[-1]["gigabytes"], 2)}
    row["tokens_a_question"] = round(sum(turn["tokens"] for turn in turns) / size / len(turns))
    for work in ("training", "scoring"):
        seconds = sum(turn[work] for turn in turns)
        ratios = [round(peer[work] / turn[work], 2) for peer, turn in zip(peers, turns)]
        row[work] = {
            "questions_per_second": round(size * len(turns) / seconds, 2),
            "times_transformers": round(sum(peer[work] for peer in peers) / seconds, 2),
            "spread": [min(ratios), max(ratios)],
        }
    return row


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", default="dream", help="a set, as for train.py (default: dream)")
    parser.add_argument("--model", default=train.Settings.model)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--size", type=int, default=32, help="questions in a round (default: 32)")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=HEADS, default=HEADS, help="of ours")
    parser.add_argument("--json", type=Path, metavar="OUT", help="write every figure here")
    args = parser.parse_args(argv)
    s = train.Settings(model=args.model, device=args.device, precision=args.precision)
    s = replace(s, batch_size=32, lr=1e-5)
    hardware = device.detect(s.device, s.precision)
    corpus, split = sources.load_split(args.data, "train", sources.Hints())
    rng = random.Random(0)
    rounds = [rng.choices(corpus.splits[split], k=args.size) for _ in range(args.rounds + 1)]
    spare = rounds.pop()[: args.size // 2 + 1]  # to tune and to warm up on

    tuning = tune(s, peer_choices(hardware), spare)
    processes = {name: start(name, s, tuning, spare) for name in dict.fromkeys([PEER, *args.only])}
    turns: dict[str, list[dict]] = {name: [] for name in processes}
    for i, questions in enumerate(rounds):
        for name in random.Random(i).sample(list(processes), len(processes)):
            turns[name].append(processes[name].submit(take_turn, questions).result())
    figures = {name: summary(turns[name], turns[PEER], args.size) for name in processes}
    for name, process in processes.items():
        process.shutdown()
        print(name, figures[name])
    if args.json:
        facts = {"data": corpus.name, "model": s.model, "questions": args.size * args.rounds}
        facts |= {"hardware": str(hardware), "commit": code()["commit"], "tuning": tuning}
        facts["versions"] = {name: version(name) for name in ("torch", "transformers")}
        files.write_json(args.json, facts | {"contenders": figures})


if __name__ == "__main__":
    main()
