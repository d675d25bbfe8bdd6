"""Time and memory to read and tokenize a whole set, at its own size and at ten times that.

Each size runs in a process of its own. For the larger, every passage and question is copied under
a new first word, so that no copy is spared its tokenizing. Needs Linux or macOS, for the memory.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import corpora
from errors import one_line_errors
from experiments import measure
from flags import parse_flags
from runs import Run


def copy(source: str, times: int, folder: Path) -> str:
    folder.mkdir()
    for split, questions in corpora.load(source).splits.items():
        with (folder / f"{split}.jsonl").open("w", encoding="utf-8") as file:
            for n in range(times):
                for q in questions:
                    row = {
                        "passage": f"{n} {q.passage}",
                        "question": f"{n} {q.question}",
                        "options": [f"{n} {option}" for option in q.options],
                        "answer": q.answer,
                    }
                    file.write(json.dumps(row) + "\n")
    return str(folder)


def read(source: str, model: str) -> str:
    """All that train.py does before it loads the weights."""
    start = time.perf_counter()
    run = Run(parse_flags(["--preset=paper", f"--data={source}", f"--model={model}"]), ["load.py"])
    tasks = run.lay_out("passage")
    seconds = time.perf_counter() - start
    gigabytes = measure.peak_gigabytes(torch.device("cpu"))
    count = sum(map(len, [*tasks.train, *tasks.scored.values()]))
    return f"{count:,} questions, {seconds:.1f} s, {gigabytes:.2f} GB at the peak"


def apart(function: Callable[..., str], *args: object) -> str:
    with measure.process() as process:
        return process.submit(function, *args).result()


@one_line_errors()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="race", help="as for train.py (default: race)")
    parser.add_argument("--model", default="albert/albert-base-v2", help="whose tokenizer to use")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f"as given: {apart(read, args.data, args.model)}"]
        for times in (1, 10):
            folder = apart(copy, args.data, times, Path(scratch, f"x{times}"))
            lines.append(f"{times} x, as JSON Lines: {apart(read, folder, args.model)}")
    print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
