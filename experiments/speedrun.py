"""The race from pretrained weights to 60% on all of DREAM dev. See docs/results.md.

It trains each system and seed that has no row yet, and counts the tokens that it needed. A stopped
run of `transformers` goes on. With --time it measures all the systems' speeds side by side, turns
tokens into seconds, and draws.
"""

import argparse
import json
import math
import random
import shlex
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import train
from data import Example, sample_batches
from experiments import contenders, measure
from experiments.rows import Row, append, write
from nanomrc import device, files
from nanomrc.errors import InputError, one_line_errors
from nanomrc.flags import HardwareFlags, add_flags
from nanomrc.sets import sources
from nanomrc.show import plots

GOAL = 0.6
RESULTS = Path(__file__).parent / "results"
SYSTEMS = {  # train.py's flags, which give `transformers` its questions, batch size and schedule
    "ours": ["--preset=fast"],
    "transformers": ["--max-train=0", "--lr=2e-5"],  # the best of speedrun-rates.jsonl
    "transformers_same_questions": ["--preset=fast"],
}
FIRST_SCORE, SCORE_EVERY = 2304, 1152  # questions. Scoring dev costs as much as training on 700.
SAVE_EVERY = 24  # steps


def enter(
    system: str, seed: int, args: argparse.Namespace, *more: str
) -> tuple[Any, list[Example]]:
    """A contender, and the questions that it may train on."""
    flags = [
        *SYSTEMS[system],
        "--no-test",
        f"--seed={seed}",
        f"--data={args.data}",
        f"--model={args.model}",
        *more,
    ]
    hardware = device.detect(args.device, args.precision, args.micro_tokens)
    contender = (contenders.Ours if system == "ours" else contenders.Best)(flags, hardware)
    if system != "ours":
        contender.configure(files.read_json(args.tuning)["settings"])
    [corpus], layout, _ = train.prepare(contender.s)
    return contender, [layout(question) for question in corpus.splits["train"]]


def scores(
    contender: Any, examples: list[Example], dev: list[Example], file: Path
) -> Iterator[Row]:
    """Our recipe is scored at its end. The long run of `transformers` is scored as it goes."""
    if isinstance(contender, contenders.Ours):
        contender.train(examples)
        yield dict(tokens=sum(e.tokens for e in examples), accuracy=contender.accuracy(dev))
        return
    s, parts = contender.s, [contender.model, contender.optimizer, contender.scaler]
    state: Row = dict(settings=repr(s), step=0, tokens=0, curve=[])
    if file.exists() and (saved := torch.load(file))["settings"] == state["settings"]:
        state = saved
        torch.set_rng_state(state["random"])
        for part, values in zip(parts, state["parts"]):
            part.load_state_dict(values)
    yield from state["curve"]
    steps = math.ceil(len(examples) / s.batch_size)
    batches = islice(sample_batches([examples], s.batch_size, str(s.seed)), state["step"], steps)
    for step, batch in enumerate(batches, state["step"] + 1):
        contender.optimizer.param_groups[0]["lr"] = s.lr * train.schedule(step, steps, s.warmup)
        contender.step(batch)
        state |= dict(step=step, tokens=state["tokens"] + sum(example.tokens for example in batch))
        seen = step * s.batch_size
        on_the_way = s.preset != "fast" and seen >= FIRST_SCORE and seen % SCORE_EVERY == 0
        if on_the_way or step == steps:
            state["curve"].append(dict(tokens=state["tokens"], accuracy=contender.accuracy(dev)))
            yield state["curve"][-1]
        if step % SAVE_EVERY == 0:
            state |= dict(parts=[part.state_dict() for part in parts], random=torch.get_rng_state())
            with files.replacing(file) as partial:
                torch.save(state, partial)


def race(system: str, seed: int, args: argparse.Namespace) -> Iterator[Row]:
    """A row for each score, marked as stopped in case it is the last; and then the final row."""
    contender, examples = enter(system, seed, args)
    dev = [contender.layout(q) for q in sources.load(args.data, ["dev"]).splits["dev"]]
    command = ["python", "-m", "experiments.speedrun", f"--systems={system}", f"--seeds={seed}"]
    row: Row = dict(system=system, seed=seed, seconds=None, n=len(dev), curve=[])
    row |= dict(command=shlex.join(command), trained_on=str(contender.hardware))
    for point in scores(contender, examples, dev, file := args.work / f"{system}-{seed}.pt"):
        row |= point | dict(curve=[*row["curve"], point])
        yield row | dict(stopped=True)
        if point["accuracy"] >= GOAL:
            break
    yield row
    file.unlink(missing_ok=True)


def trial(lr: float, args: argparse.Namespace) -> Row:
    """A short run of `transformers`, on 800 short training questions. 1,000 others score it."""
    contender, examples = enter("transformers", 1, args, f"--lr={lr}", "--max-train=1800")
    cut = len(examples) * 800 // 1800
    [point] = scores(contender, examples[:cut], examples[cut:], file := args.work / "trial.pt")
    file.unlink(missing_ok=True)
    return dict(lr=lr, **point, n=len(examples) - cut, trained_on=str(contender.hardware))


def add_seconds(rows: list[Row], args: argparse.Namespace) -> None:
    """The systems take turns, each on four batches of its own questions."""
    entered = {system: enter(system, 0, args) for system in sorted({r["system"] for r in rows})}
    tokens, seconds = dict.fromkeys(entered, 0), dict.fromkeys(entered, 0.0)
    for contender, examples in entered.values():
        contender.train(examples[: contender.s.batch_size // 4])  # to warm up
    rng, until = random.Random(0), time.time() + args.time
    while not all(tokens.values()) or time.time() < until:
        for system, (contender, examples) in entered.items():
            sample = rng.choices(examples, k=4 * contender.s.batch_size)
            start = measure.clock(contender.hardware.device)
            contender.train(sample)
            seconds[system] += measure.clock(contender.hardware.device) - start
            tokens[system] += sum(example.tokens for example in sample)
    for row in rows:
        speed = tokens[row["system"]] / seconds[row["system"]]
        hardware = str(entered[row["system"]][0].hardware)
        if row.get("hardware", hardware) != hardware:  # another machine's timing is kept
            row.setdefault("seconds_elsewhere", {})[row["hardware"]] = row["seconds"]
            row["seconds_elsewhere"].pop(hardware, None)
        row |= dict(seconds=round(row["tokens"] / speed, 1), tokens_per_second=round(speed, 1))
        row["hardware"] = hardware


@plots.svg
def picture(rows: list[Row]) -> Figure:
    minutes_on = f"minutes of training on {rows[0]['hardware']}"
    figure, axes = plots.canvas("DREAM dev: a mark for each time it was scored", minutes_on)
    for system, colour in zip(SYSTEMS, ["#d55e00", "#555555", "#56b4e9"]):
        for i, row in enumerate(row for row in rows if row["system"] == system):
            minutes = [point["tokens"] / row["tokens_per_second"] / 60 for point in row["curve"]]
            accuracies = [point["accuracy"] for point in row["curve"]]
            name = "nanoMRC, --preset fast" if system == "ours" else system.replace("_", ", ", 1)
            name += " (stopped early)" * row.get("stopped", False)
            axes.plot(
                minutes, accuracies, "o-", color=colour, label=None if i else name.replace("_", " ")
            )
    axes.axhline(GOAL, color="#aaaaaa", linestyle=":")
    axes.set(xlim=(0, None), ylim=(0.3, 0.65), ylabel="accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="lower right", fontsize="small")
    return figure


def read(path: Path) -> list[Row]:
    """The last row of each system and seed."""
    rows = map(json.loads, path.read_bytes().splitlines() if path.exists() else [])
    return list({(row["system"], row["seed"]): row for row in rows}.values())


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--systems", nargs="+", choices=list(SYSTEMS), default=list(SYSTEMS))
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--time", type=int, metavar="SECONDS", help="train nothing; measure speeds for so long")
    add("--rates", nargs="+", type=float, help="only try these learning rates for transformers")
    add("--data", default="dream", help="(default: dream)")
    add("--model", default="albert/albert-base-v2", help="(default: albert/albert-base-v2)")
    add(
        "--tuning",
        type=Path,
        default=RESULTS / "transformers-tuning.json",
        help="from the benchmark",
    )
    add("--rows", type=Path, default=RESULTS / "speedrun.jsonl")
    add("--work", type=Path, default=Path("runs/speedrun"), help="for a stopped run's state")
    add("--picture", type=Path, default=RESULTS.parents[1] / "docs/pictures/speedrun.svg")
    add_flags(parser, HardwareFlags)
    args = parser.parse_args(argv)
    if args.rates:
        for lr in args.rates:
            append(args.rows.with_stem(f"{args.rows.stem}-rates"), trial(lr, args))
        return
    if args.time is not None:
        if not (rows := read(args.rows)):
            raise InputError(f"{args.rows}: has no rows to time; run without --time first")
        add_seconds(rows, args)
        write(args.rows, rows)
        files.write_bytes(args.picture, picture(rows))
        return
    for system, seed in ((system, seed) for system in args.systems for seed in args.seeds):
        finished = [(r["system"], r["seed"]) for r in read(args.rows) if not r.get("stopped")]
        if (system, seed) not in finished:
            for row in race(system, seed, args):
                append(args.rows, row)


if __name__ == "__main__":
    main()
