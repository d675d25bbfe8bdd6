"""How well, and how fast, does a reader find its way in a long document? See docs/results.md."""

import argparse
import random
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import data
import nanomrc
from eval import TrainedReader, predict
from experiments.rows import Row, append
from nanomrc.errors import one_line_errors
from nanomrc.question import Question
from nanomrc.sets.sources import load
from nanomrc.show.intervals import paired


def hidden(questions: list[Question], pool: list[str], others: int) -> list[Question]:
    """Each passage at a seeded place among so many others."""

    def document(passage: str) -> str:
        rng = random.Random(passage)
        parts = [text for text in rng.sample(pool, others + 1) if text != passage][:others]
        parts.insert(rng.randrange(others + 1), passage)
        return "\n\n".join(parts)

    return [replace(q, passage=document(q.passage)) for q in questions]


def marks(trained: TrainedReader, questions: list[Question]) -> np.ndarray:
    examples = [trained.layout(q) for q in questions]
    return np.array(predict(trained.reader, examples, trained.hardware).marks, int)


def row(questions: list[Question], found: np.ndarray, base: np.ndarray, **about: object) -> Row:
    passages = np.unique([q.passage for q in questions], return_inverse=True)[1]
    gain = paired((found - base)[None], passages)
    return about | dict(n=len(found), accuracy=found.mean(), base=base.mean(), gain=str(gain))


def drawn(dev: list[Question], count: int) -> list[Question]:
    return random.Random(0).sample(dev, len(dev))[:count]


def no_passage(trained: TrainedReader, args: argparse.Namespace) -> Iterator[Row]:
    """The floor for `hidden`, on the same questions."""
    questions = drawn(load(args.race, ["dev"]).splits["dev"], args.questions)
    found = marks(trained, [replace(q, passage="") for q in questions])
    yield dict(data="race", n=len(found), accuracy=found.mean())


def among_others(trained: TrainedReader, args: argparse.Namespace) -> Iterator[Row]:
    """The base is the passage alone."""
    dev = load(args.race, ["dev"]).splits["dev"]
    questions = drawn(dev, args.questions)
    pool, alone = sorted({q.passage for q in dev}), marks(trained, questions)
    for others in args.others:
        found = marks(trained, hidden(questions, pool, others))
        yield row(questions, found, alone, data="race", others=others)


def a_little_long(trained: TrainedReader, args: argparse.Namespace) -> Iterator[Row]:
    """The dev questions whose own passage does not fit. The base reads its beginning."""
    for name in ("dream", "race"):
        dev = load(vars(args)[name], ["dev"]).splits["dev"]
        long = [q for q in dev if trained.layout(q).stretch]
        questions = drawn(long, args.questions)
        with patch.multiple(data, FOCUS=10**6, best_stretch=lambda *given: range(given[-1])):
            cut = marks(trained, questions)
        yield row(questions, marks(trained, questions), cut, data=name, of=len(long))


def cost(trained: TrainedReader, args: argparse.Namespace) -> Iterator[Row]:
    """Of laying out a hundred questions on one document. The reader's own cost stays the same."""
    dev = load(args.race, ["dev"]).splits["dev"]
    text = "\n\n".join(sorted({q.passage for q in dev}))
    for size in (10_000, 100_000, 1_000_000):
        questions = [replace(q, passage=text[:size]) for q in dev[:100]]
        start = time.perf_counter()
        list(map(replace(trained.layout), questions))  # a new layout, which has seen no text
        seconds = time.perf_counter() - start
        tracemalloc.start()
        list(map(replace(trained.layout), questions))
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield dict(characters=size, seconds=round(seconds, 2), megabytes=round(megabytes, 1))


PARTS = {"hidden": among_others, "none": no_passage, "long": a_little_long, "cost": cost}


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("reader")
    add("part", choices=PARTS)
    add("--questions", type=int, default=1000, help="at most (default: 1,000)")
    add("--others", type=int, nargs="+", default=[4, 40], help="passages around a hidden one")
    add("--race", default="race")
    add("--dream", default="dream")
    add("--rows", type=Path, default=Path(__file__).parent / "results" / "documents.jsonl")
    args = parser.parse_args(argv)
    trained = nanomrc.load(args.reader)
    for found in PARTS[args.part](trained, args):
        append(args.rows, {"part": args.part, **found, "hardware": str(trained.hardware)})


if __name__ == "__main__":
    main()
