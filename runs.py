"""One run: what it starts from, and the folder that it writes."""

import argparse
import json
import platform
import shlex
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

import checkpoint
import hardware
import report
import tasks
import tokenizer
from albert import Albert, Config
from data import Layout
from errors import InputError
from model import Reader
from report import Answers

__version__ = "0.1.0"

REAL_DATA = {
    "mskdts": "MultiRC (https://cogcomp.seas.upenn.edu/multirc):\n"
    "  {} --mode mskdts --data path/to/multirc",
    "multitask": "DREAM (https://github.com/nlpdata/dream) and RACE "
    "(https://www.cs.cmu.edu/~glai1/data/race):\n"
    "  {} --mode multitask --data path/to/dream path/to/RACE.tar.gz",
}


class Run:
    def __init__(self, args: argparse.Namespace, command: list[str]) -> None:
        """Check the flags, the data and the model. Nothing is written until training starts."""
        self.args, self.command, self.started = args, command, time.time()
        self.folder = Path(args.out or f"runs/{args.mode}-{time.strftime('%Y%m%d-%H%M%S')}")
        if self.folder.exists() and any(self.folder.iterdir()):
            raise InputError(f"{self.folder}: is not empty; choose another --out")
        self.hardware = hardware.detect(args.device, args.precision, args.micro_tokens)
        sets = tasks.load(args)

        config, vocabulary = Config.from_pretrained(args.model), tokenizer.load(args.model)
        if len(vocabulary) > config.vocab_size:
            raise InputError(f"{args.model}: the vocabulary is larger than the embedding table")
        positions = config.max_position_embeddings
        if args.max_len and args.max_len > positions:
            raise InputError(f"--max-len {args.max_len}: {args.model} has {positions} positions")
        self.layout = Layout(vocabulary, args.head, args.max_len or min(512, positions))

        print(f"{args.mode}, {args.preset} preset: {args.model} on {self.hardware}")
        self.sets = [tasks.select(s, self.layout, args, target=s is sets[0]) for s in sets]
        self.is_subset = self.sets != sets
        self.answers: dict[str, dict[str, Answers]] = {}  # by system, then by split

    def lay_out(self, reads: str) -> tasks.Tasks:
        return tasks.lay_out(self.sets, self.layout, reads)

    def pretrained_reader(self) -> Reader:
        torch.manual_seed(self.args.seed)
        encoder = Albert.from_pretrained(self.args.model, self.args.dropout)
        return Reader(encoder, self.args.head).to(self.hardware.device)

    def log(self, **row: Any) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "log.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps({"time": time.time(), **row}) + "\n")

    def save(self, system: str, reader: Reader, reads: str) -> None:
        name = "best" if system in ("multitask", "distilled") else system
        checkpoint.save(self.folder / name, reader, self.layout, system, reads)

    def record(self, system: str, split: str, answers: Answers) -> None:
        self.answers.setdefault(system, {})[split] = answers
        if split == "dev":
            answers.save(self.folder / "predictions" / f"{system}-dev.jsonl")

    def finish(self) -> None:
        """Write results.json, and print a table for each split."""
        scored = {
            tasks.split_key(self.sets, corpus, split): (corpus.title(split), questions)
            for corpus in self.sets
            for split, questions in corpus.splits.items()
            if split != "train"
        }
        seconds = time.time() - self.started
        results = {
            "format_version": checkpoint.FORMAT_VERSION,
            "command": shlex.join(self.command),
            "settings": vars(self.args),
            "versions": {
                "nanomrc": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("torch", "sentencepiece", "numpy")},
            },
            "hardware": str(self.hardware),
            "time": round(seconds, 1),
            "data": [
                {"name": s.name, "generated": s.generated, "train": len(s.splits["train"])}
                for s in self.sets
            ],
            "n": {key: len(questions) for key, (_, questions) in scored.items()},
            "floors": {key: report.floors(questions) for key, (_, questions) in scored.items()},
            "accuracy": {
                system: {key: answers.accuracy for key, answers in splits.items()}
                for system, splits in self.answers.items()
            },
        }
        text = json.dumps(results, indent=2) + "\n"
        (self.folder / "results.json").write_text(text, encoding="utf-8")

        for key, (title, _) in scored.items():
            systems = {name: splits[key] for name, splits in self.answers.items() if key in splits}
            print("\n" + report.table(title, systems))
        print("\nCheckpoints were chosen on the first table's questions, which flatters them.")
        if self.is_subset:
            print("This run used only part of the data; eval.py scores a whole split.")
        if self.args.mode == "mskdts":
            dev = {system: splits["dev"].accuracy for system, splits in self.answers.items()}
            gain = 100 * (dev["distilled"] - dev["control"])
            print(f"Distilled minus control, on dev and for this seed: {gain:+.1f} points.")
        print(f"Saved in {self.folder}, after {seconds / 60:.1f} minutes.")
        if self.sets[0].generated:
            program = Path(self.command[0]).name
            program = f"python {program}" if program.endswith(".py") else program
            print("\nThese questions are generated: the scores show only that the code learns.")
            print("For real data, download " + REAL_DATA[self.args.mode].format(program))
