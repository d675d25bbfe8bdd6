"""One run: what it starts from, and what it has gathered so far."""

import argparse
import json
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

import checkpoint
import files
import hardware
import parallel
import resume
import tasks
import tokenizer
from albert import Albert, Config
from corpora import Corpus
from data import Layout
from errors import InputError
from model import Reader
from report import Answers
from stopping import Stopper

__version__ = "0.3.1"


class Run:
    def __init__(
        self, args: argparse.Namespace, command: list[str], chosen: list[Corpus] | None = None
    ) -> None:
        """Check the flags, the data and the model. Nothing is written until training starts.

        `chosen` are questions to use as they are, in place of those that the flags would choose.
        """
        self.args, self.started, self.stopper = args, time.time(), Stopper()
        self.settings = {name: value for name, value in vars(args).items() if name != "resume"}
        program = Path(command[0]).name
        self.program = f"python {program}" if program.endswith(".py") else program
        self.folder = Path(args.out or "runs")  # without --out, `begin` makes a folder in this one
        if args.out and not args.resume:
            resume.check_unused(self.folder)
        self.hardware = hardware.detect(args.device, args.precision, args.micro_tokens)
        sets = chosen or tasks.load(args)

        config, vocabulary = Config.from_pretrained(args.model), tokenizer.load(args.model)
        if len(vocabulary) > config.vocab_size:
            raise InputError(f"{args.model}: the vocabulary is larger than the embedding table")
        positions = config.max_position_embeddings
        if args.max_len and args.max_len > positions:
            raise InputError(f"--max-len {args.max_len}: {args.model} has {positions} positions")
        self.layout = Layout(vocabulary, args.head, args.max_len or min(512, positions))

        print(f"{args.mode}, {args.preset} preset: {args.model} on {self.hardware}")
        self.sets = chosen or [tasks.select(s, self.layout, args, s is sets[0]) for s in sets]
        self.is_subset = self.sets != sets

        self.plan: dict[str, Any] = {
            "format_version": checkpoint.FORMAT_VERSION,
            "command": shlex.join(command),
            "settings": self.settings,
            "fingerprints": resume.fingerprints(args.model, self.sets),
            "arithmetic": f"{self.hardware}, --micro-tokens {self.hardware.micro_tokens}",
        }
        if args.resume:
            saved = resume.read_plan(self.folder)
            resume.check_plan(self.folder, saved, self.plan)
            self.plan = saved | {"settings": self.settings}

        self.begun = False
        self.stopped_in = ""  # the system that was training when a resumed run was last saved
        self.records: dict[str, dict[str, Any]] = {}  # each system's progress
        self.answers: dict[str, dict[str, Answers]] = {}  # by system, then by split
        self.cuts: dict[str, dict[str, dict[str, int]]] = {}  # by what is read, then by split

    def lay_out(self, reads: str) -> tasks.Tasks:
        laid_out = tasks.lay_out(self.sets, self.layout, reads)
        self.cuts[reads] = laid_out.cuts
        return laid_out

    def pretrained_reader(self) -> Reader:
        torch.manual_seed(self.args.seed)
        encoder = Albert.from_pretrained(self.args.model, self.args.dropout)
        encoder.recompute = self.args.activation_checkpointing
        return Reader(encoder, self.args.head).to(self.hardware.device)

    def begin(self) -> None:
        self.folder, self.begun = self.claim_folder(), True
        print(f"Writing to {self.folder}.")

    @parallel.once
    def claim_folder(self) -> Path:
        folder = self.folder if self.args.out else resume.new_folder(self.args.mode)
        if not self.args.resume:
            resume.check_unused(folder)  # again: another run may have taken it meanwhile
        files.write_json(folder / resume.PLAN, self.plan)
        return folder

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        try:
            with self.stopper.listening():
                yield
        except KeyboardInterrupt:
            folder = f'"{self.folder}"' if " " in str(self.folder) else self.folder
            hint = f"; to go on: {self.program} --resume {folder}" if self.begun else ""
            print(f"\ninterrupted{hint}", file=sys.stderr)
            sys.exit(128 + (self.stopper.signal or signal.SIGINT))

    @property
    def log_file(self) -> Path:
        return self.folder / "log.jsonl"

    def log(self, **row: Any) -> None:
        if parallel.rank() == 0:
            with self.log_file.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"time": time.time(), **row}) + "\n")

    def log_discriminator(self, step: int, before: float, after: float) -> None:
        self.log(system="discriminator", step=step, accuracy_before=before, accuracy=after)
        tqdm.write(f"discriminator, step {step}: {before:.1%} on a fresh sample, then {after:.1%}")

    @parallel.once
    def cut_log(self, size: int) -> None:
        with self.log_file.open("ab") as file:
            file.truncate(min(size, file.tell()))

    def record(self, system: str, split: str, answers: Answers) -> None:
        self.answers.setdefault(system, {})[split] = answers
