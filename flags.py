"""The flags of train.py, and the two presets that fill in those left out."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hardware
import resume
from errors import InputError
from model import HEADS

MODES: dict[str, dict[str, Any]] = {
    "multitask": dict(head="duma", data=["toy-dialogues", "toy-passages"]),
    "mskdts": dict(head="opt", data=["toy-opinions"]),
}

# The quick preset is sized for two CPU cores. Time goes with tokens, so of a large set it takes
# short passages (`prefer_passage`). Its discriminator sees a hundredth of the paper's sample,
# and makes up for that with a higher learning rate and more passes.
QUICK = dict(model="albert/albert-base-v2", batch_size=8, epochs=1, max_eval=200)
PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("quick", "multitask"): dict(QUICK, lr=3e-5, max_train=400, prefer_passage=64),
    ("quick", "mskdts"): dict(
        QUICK,
        lr=3e-5,
        max_train=800,
        prefer_passage=160,
        disc_samples=64,
        disc_lr=2e-4,
        disc_passes=5,
    ),
    ("paper", "multitask"): dict(
        model="albert/albert-xxlarge-v2",
        data=["dream", "race"],
        batch_size=24,
        epochs=5,
        lr=1e-5,
        eval_every=1000,
    ),
    ("paper", "mskdts"): dict(
        model="voidful/albert_chinese_base",
        batch_size=4,
        epochs=2,
        lr=2e-5,
        eval_every=3000,
        refresh_every=3000,
        disc_samples=10_000,
        disc_lr=2e-5,
        disc_passes=1,
    ),
}


def number(kind: type, low: float, high: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        value = kind(text)
        if not low <= value < high:
            limits = f"at least {low}" + (f" and below {high}" if high < math.inf else "")
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse says "invalid int value"
    return parse


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"{name} is not a text encoding") from None
    return name


def add_encoding(add: Callable[..., object]) -> None:
    add(
        "--encoding",
        type=encoding,
        default="utf-8",
        metavar="NAME",
        help="of your data files, such as cp1252, gb18030 or utf-16 (default: utf-8)",
    )


class Length(argparse.Action):
    """--steps and --epochs set the same thing, so each clears the other, and the preset's."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        namespace.steps = namespace.epochs = None
        setattr(namespace, self.dest, value)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Fine-tune ALBERT for multiple-choice reading comprehension.",
        epilog="A flag beats the preset. The presets' values are listed in docs/usage.md.",
        allow_abbrev=False,
    )
    count = dict[str, Any](type=number(int, 1), metavar="N")
    limit = dict[str, Any](type=number(int, 0), metavar="N", default=0)
    positive = dict[str, Any](type=number(float, 1e-12), metavar="X")
    weight = dict[str, Any](type=number(float, 0), metavar="X")

    add = parser.add_argument_group("what to run").add_argument
    add(
        "--mode",
        choices=list(MODES),
        default="multitask",
        help="multitask (default): one reader for several sets at once; mskdts: distil a teacher "
        "that reads the evidence into a student that reads the document",
    )
    add(
        "--preset",
        choices=["quick", "paper"],
        default="quick",
        help="quick (default): a few hundred short questions, for a laptop; paper: the papers' "
        "settings, for a GPU",
    )
    add(
        "--model",
        metavar="NAME_OR_FOLDER",
        help="pretrained ALBERT or BERT, from the Hugging Face hub or a folder "
        "(quick: albert/albert-base-v2)",
    )
    add(
        "--head",
        choices=HEADS,
        help="what scores an option: duma, co-attention (multitask's default); cls, the [CLS] "
        "baseline; opt, the [OPT] states (mskdts's default); one-pass, co-attention with "
        "the passage encoded once for all options, which is two to three times as fast as duma",
    )
    add("--out", metavar="FOLDER", help="a new or empty run folder (default: runs/MODE-DATE-TIME)")
    add(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="FOLDER",
        help="go on with the stopped run in FOLDER, or in --out; flags left out are the run's own",
    )
    add(
        "--seed",
        type=number(int, 0, 2**32),
        default=0,
        metavar="N",
        help="seeds the new weights, batch order and dropout, but not the subsets (default: 0)",
    )

    add = parser.add_argument_group("data").add_argument
    add(
        "--data",
        nargs="+",
        metavar="SET",
        help="dream, race or multirc, which are downloaded; a folder or archive with train and dev "
        "files; or one JSON Lines, JSON, CSV or TSV file, which is split. The first is the target "
        "(default: built-in generated questions)",
    )
    add_encoding(add)
    add("--max-train", **limit, help="most training questions from each set; 0 for all")
    add("--max-eval", **limit, help="most questions from each dev or test split; 0 for all")
    add(
        "--max-passage",
        type=number(int, 0),
        metavar="N",
        help="keep only questions whose passage has at most N tokens; 0 for any length (without "
        "it, quick takes short passages first)",
    )
    add(
        "--max-len",
        type=number(int, 8),
        metavar="N",
        help="most tokens in a sequence; a longer passage loses its end (default: 512)",
    )
    add("--no-test", action="store_true", help="leave the test splits unscored, as when tuning")

    add = parser.add_argument_group("training").add_argument
    add("--steps", **count, action=Length, help="optimiser steps in each phase")
    add("--epochs", **positive, action=Length, help="passes over the data in each phase")
    add("--batch-size", **count, help="questions in a step, however many micro-batches they take")
    add("--lr", **weight, help="the reader's peak learning rate")
    add(
        "--dropout",
        type=number(float, 0, 1),
        metavar="P",
        help="override every dropout rate (ALBERT v2 has 0 in the encoder, 0.1 before the "
        "classifier)",
    )
    add("--eval-every", **count, help="steps between scores on dev (quick: twice a phase)")
    add(
        "--activation-checkpointing",
        action="store_true",
        help="save memory by computing each layer again in the backward pass",
    )

    add = parser.add_argument_group("distillation (--mode mskdts)").add_argument
    add("--alpha", **weight, default=0.5, help="weight of the adversarial loss (default: 0.5)")
    add("--beta", **weight, default=20.0, help="weight of the teacher's predictions (default: 20)")
    add("--temperature", **positive, default=2.0, help="softens both predictions (default: 2)")
    add(
        "--refresh-every",
        **count,
        help="steps between retrainings of the discriminator, the paper's k (quick: a quarter of "
        "the phase)",
    )
    add("--disc-samples", **count, help="questions drawn for each training of the discriminator")
    hardware.add_flags(parser)
    return parser


def parse_flags(argv: list[str]) -> argparse.Namespace:
    parser = build_parser()
    given = parser.parse_args(argv)  # a first look, to learn which preset supplies the defaults
    if isinstance(given.resume, str):
        if given.out and Path(given.out).resolve() != Path(given.resume).resolve():
            raise InputError("--resume and --out name different folders; a run goes on in its own")
        return resumed(parser, argv, given.resume)
    if given.resume:
        if not given.out:
            raise InputError("--resume needs the run's folder: --resume runs/NAME")
        if not resume.is_unused(Path(given.out)):
            return resumed(parser, argv, given.out)
        print(f"{given.out}: holds no run yet, so this one starts from the beginning.")

    if (given.preset, given.mode) == ("paper", "mskdts") and not given.data:
        raise InputError("--preset paper needs --data for mskdts: a folder with ReCO, for one")
    defaults = {"prefer_passage": 0, **MODES[given.mode], **PRESETS[given.preset, given.mode]}
    if (given.preset, given.mode) == ("paper", "multitask") and len(given.data or []) == 1:
        defaults["eval_every"] = 100  # Wan's interval for DREAM alone
    if given.max_passage is not None:
        defaults["prefer_passage"] = 0
    parser.set_defaults(**defaults)
    args = parser.parse_args(argv)
    args.resume = False
    return args


def resumed(parser: argparse.ArgumentParser, argv: list[str], folder: str) -> argparse.Namespace:
    """The saved run takes the preset's place."""
    saved = resume.read_plan(Path(folder))["settings"]
    parser.set_defaults(**saved)
    args = parser.parse_args(argv)
    args.out, args.resume = folder, True
    resume.check_settings(args, saved)
    return args
