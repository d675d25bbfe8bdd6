"""The flags of train.py and eval.py, parsed once into frozen settings."""

import argparse
import math
import re
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from nanomrc import storage
from nanomrc.errors import InputError, warn

HEADS = ("duma", "cls", "opt", "one-pass")
SPLITS = ("train", "dev", "test", "testb")
TABLES = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
Presets = dict[tuple[str, str], dict[str, Any]]  # by mode and preset


def number(kind: type, low: float, high: float = 10**12) -> dict[str, Any]:
    """What argparse needs for a number that is at least `low` and below `high`."""

    def parse(text: str) -> float:
        if not low <= (value := kind(text)) < high:
            raise argparse.ArgumentTypeError(f"must be from {low} to below {high:g}, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse says "invalid int value"
    return dict(type=parse, metavar="N" if kind is int else "X")


def text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"{name} is not a text encoding") from None
    return name


def column_names(text: str) -> tuple[tuple[str, str], ...]:
    pairs = [part.partition("=") for part in text.split(",")]
    for role, equals, _ in pairs:
        if not equals or not re.fullmatch(
            "(?i)passage|question|options|answer|evidence|id|[a-z]", role.strip()
        ):
            roles = "passage, question, options, answer, evidence, id, or a letter"
            raise argparse.ArgumentTypeError(f"expected ROLE=COLUMN, with {roles}, not {role!r}")
    return tuple((role, name) for role, _, name in pairs)


class Length(argparse.Action):
    """--steps and --epochs set the same thing, so each clears the other, and the preset's."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        namespace.steps = namespace.epochs = None
        setattr(namespace, self.dest, value)


def flag(default: Any, text: str, **options: Any) -> Any:
    """A field that is also a flag. A `section` begins a new part of --help."""
    return field(default=default, metadata={"help": text, **options})


COUNT, LIMIT = number(int, 1, math.inf), number(int, 0, math.inf)
POSITIVE, WEIGHT = number(float, 1e-12, 1e38), number(float, 0, 1e38)  # fp32 holds no more
SWITCH, RUNS = dict(action="store_true"), dict(type=Path, nargs="+", metavar="RUN")


@dataclass(frozen=True)
class HardwareFlags:
    device: str = flag(
        "auto", "cuda, cuda:N, mps or cpu (default: the first found)", section="hardware"
    )
    precision: str = flag(
        "auto",
        "auto is bf16 where the hardware has it, fp16 on older GPUs, otherwise fp32",
        choices=["auto", "fp32", "bf16", "fp16"],
    )
    micro_tokens: int = flag(
        0,
        "most tokens in one forward pass; a larger batch is split, and its gradients added up. "
        "Lower it to save memory (default: what fits a CUDA card, otherwise 1536)",
        type=int,
        metavar="N",
    )


@dataclass(frozen=True)
class FileFlags:
    encoding: str = flag(
        "utf-8",
        "such as cp1252, gb18030 or utf-16 (default: utf-8)",
        type=text_encoding,
        metavar="NAME",
        section="your own data files",
    )
    columns: tuple[tuple[str, str], ...] = flag(
        (), "your names for them, as in passage=story,answer=gold", type=column_names
    )
    answers_from: int | None = flag(None, "the first option's number", type=int, choices=[0, 1])


@dataclass(frozen=True)
class Settings(FileFlags, HardwareFlags):
    """Fine-tune ALBERT for multiple-choice reading comprehension.

    --preset sets the defaults, which are at the top of train.py. Any flag overrides them.
    """

    mode: str = flag(
        "multitask",
        "multitask (default): one reader for several sets at once; mskdts: distil a teacher that "
        "reads the evidence into a student that reads the document",
        choices=["multitask", "mskdts"],
        section="what to run",
    )
    preset: str = flag(
        "quick",
        "quick (default): a few hundred short questions, for a laptop; fast: a reader of "
        "real dialogues, in minutes; paper: the papers' settings, for a GPU",
        choices=["quick", "fast", "paper"],
    )
    model: str = flag("", "a pretrained ALBERT or BERT: a Hugging Face name, or a folder")
    init: str | None = flag(None, "start from this trained reader, head and all", metavar="RUN")
    head: str = flag(
        "",
        "duma: co-attention (multitask's default); cls: the [CLS] baseline; opt: the [OPT] states "
        "(mskdts's default); one-pass: duma, with the passage encoded once for all options",
        choices=HEADS,
    )
    duma_layers: int = flag(1, "layers of co-attention (default: 1)", **number(int, 1, 100))
    out: str | None = flag(None, "a new or empty folder (default: runs/MODE-DATE-TIME)")
    resume: bool = flag(
        False,
        "go on with the stopped run in FOLDER, or in --out; flags left out are the run's own",
        nargs="?",
        const=True,
        metavar="FOLDER",
    )
    seed: int = flag(0, "for new weights, batch order and dropout", **number(int, 0, 2**32))

    data: list[str] = flag(
        (),
        "dream, race or multirc, which are downloaded; a folder or archive with train and dev "
        "files; or one file, which is split. The first is the target (default: generated sets)",
        nargs="+",
        metavar="SET",
        section="data",
    )
    max_train: int = flag(0, "most training questions from each set; 0 for all", **LIMIT)
    max_eval: int = flag(0, "most questions from each dev or test split; 0 for all", **LIMIT)
    max_passage: int | None = flag(None, "drop passages of more tokens; 0 for none", **LIMIT)
    max_len: int | None = flag(None, "cut sequences here (default: 512)", **number(int, 8))
    no_test: bool = flag(False, "leave the test splits unscored, as when tuning", **SWITCH)

    steps: int | None = flag(
        None, "in each phase", **number(int, 1), action=Length, section="training"
    )
    epochs: float | None = flag(None, "in each phase", **number(float, 1e-12, 1e9), action=Length)
    batch_size: int = flag(1, "questions in a step, however many passes they take", **COUNT)
    lr: float = flag(0.0, "the reader's peak learning rate", **WEIGHT)
    warmup: float = flag(0.0, "share of the steps in which it rises (0.1)", **number(float, 0, 1))
    weight_decay: float = flag(0.0, "AdamW's, for the reader's matrices (0.01)", **WEIGHT)
    dropout: float | None = flag(None, "override every dropout rate", **number(float, 0, 1))
    eval_every: int | None = flag(None, "steps between scores on dev (quick: 2 a phase)", **COUNT)
    activation_checkpointing: bool = flag(False, "save memory: compute layers twice", **SWITCH)
    compile: bool = flag(False, "torch.compile the encoder's layer; for long GPU runs", **SWITCH)

    recipe: str = flag(
        "paper",
        "paper (default): Yu et al.'s; improved: the distilled student starts from the teacher's "
        "weights, and reads only the sentences that it takes for evidence",
        choices=["paper", "improved"],
        section="for --mode mskdts",
    )
    alpha: float = flag(0.5, "weight of AFL (0.5)", **WEIGHT)
    beta: float = flag(20.0, "weight of PKD (20)", **WEIGHT)
    temperature: float = flag(2.0, "softens both predictions in PKD (2)", **POSITIVE)
    refresh_every: int | None = flag(None, "the paper's k (quick: a quarter of a phase)", **COUNT)
    disc_samples: int = flag(0, "questions for each training of the discriminator", **COUNT)

    # Only a preset sets these.
    disc_lr: float = 0.0
    disc_passes: int = 0
    prefer_passage: int = 0  # take passages of up to so many tokens first
    zero_classifier: bool = False
    head_boost: float = 1.0  # the head's learning rate, over the encoder's
    command: tuple[str, ...] = ()

    def saved(self) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if k not in ("resume", "command")}


@dataclass(frozen=True)
class EvalFlags(FileFlags, HardwareFlags):
    """Score a saved reader on a data set, or ask it a question."""

    run: Path = Path()
    data: str | None = flag(None, "a data set, or one file of questions", section="many questions")
    split: str = flag("dev", "of a set (default: dev); a file is answered whole", choices=SPLITS)
    predictions: Path | None = flag(
        None,
        "write the answers here: JSON Lines, or a .csv (default: print them if unlabelled)",
        type=Path,
        metavar="OUT",
    )
    passage: str | None = flag(None, "a teacher takes it as the evidence", section="one question")
    question: str | None = flag(None, "what to answer")
    options: list[str] | None = flag(None, "two or more, each in its own quotes", nargs="+")
    explain: bool = flag(False, "show which sentences the answer rests on", **SWITCH)
    picture: Path | None = flag(
        None,
        "where --explain draws DUMA's attention (default: co-attention.svg in RUN)",
        type=Path,
        metavar="OUT.svg",
    )
    compare: list[Path] = flag(
        (), "a run, or RUN/SYSTEM, for each seed", **RUNS, section="two systems"
    )
    against: list[Path] = flag((), "the same for the other system", **RUNS)


def add_flags(parser: argparse.ArgumentParser, kind: type, defaults: bool = True) -> None:
    """A flag for each field of `kind`, with those that it inherits last."""
    add: Callable[..., object] = parser.add_argument
    for f in sorted(fields(kind), key=lambda f: f.name not in kind.__annotations__):
        if options := dict(f.metadata):
            if section := options.pop("section", None):
                add = parser.add_argument_group(section).add_argument
            add(dashed(f.name), default=f.default if defaults else argparse.SUPPRESS, **options)


def parser_for(kind: type) -> argparse.ArgumentParser:
    """It gives only the flags that were passed."""
    parser = argparse.ArgumentParser(description=kind.__doc__, allow_abbrev=False)
    add_flags(parser, kind, defaults=False)
    return parser


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def warn_idle(given: dict[str, Any], names: str, when: str) -> None:
    for name in names.split():
        if name in given:
            warn(f"{dashed(name)} does nothing {when}")


def eval_flags(argv: list[str] | None) -> EvalFlags:
    parser = parser_for(EvalFlags)
    parser.add_argument(
        "run", type=Path, nargs="?", metavar="RUN", help="a run folder, or a checkpoint"
    )
    given = {
        name: value for name, value in vars(parser.parse_args(argv)).items() if value is not None
    }
    flags = EvalFlags(**given)
    if flags.compare or flags.against or "run" not in given:
        if given.keys() - {"split"} != {"compare", "against"}:
            parser.error("give RUN; or --compare and --against, with no other flag but --split")
        return flags
    lacking = [dashed(name) for name in ("passage", "question", "options") if name not in given]
    if flags.data is not None and (len(lacking) < 3 or flags.explain):
        parser.error(
            "--passage, --question, --options and --explain are for one question, not --data"
        )
    if flags.data is None and lacking:
        parser.error(f"give --data, or one question; that lacks {', '.join(lacking)}")
    if flags.picture and not (flags.explain and flags.picture.suffix.lower() == ".svg"):
        parser.error("--picture takes a name that ends in .svg, and goes with --explain")
    if flags.data is None:
        warn_idle(given, "split encoding columns answers_from", "without --data")
    elif flags.split != "dev" and Path(flags.data).suffix.lower() in TABLES:
        warn_idle(given, "split", "with a single file, which is answered whole")
    return flags


def train_settings(argv: list[str], presets: Presets) -> Settings:
    """The preset, then a resumed run's own settings, then the flags: each overrides the last."""
    given = vars(parser_for(Settings).parse_args(argv))
    saved = resumed_settings(given)
    chosen = {"mode": "multitask", "preset": "quick"} | given | saved
    mode, preset = chosen["mode"], chosen["preset"]
    if (mode, preset) not in presets:
        raise InputError(f"--mode {mode} has no --preset {preset}")
    defaults = dict(presets[mode, preset])
    if (mode, preset) == ("multitask", "paper") and len(given.get("data", [])) == 1:
        defaults["eval_every"] = 100  # Wan's interval for DREAM alone
    if "max_passage" in given:
        defaults["prefer_passage"] = 0
    given |= trained_start(given)
    if saved:
        check_unchanged(Settings(**defaults).saved() | saved, given)
    s = Settings(**defaults | saved | given, command=(sys.argv[0], *argv))

    if not s.data:
        raise InputError("--preset paper needs --data for mskdts: a folder with ReCO, for one")
    if s.mode != "mskdts":
        idle = "recipe alpha beta temperature refresh_every disc_samples"
        warn_idle(given, idle, f"in --mode {s.mode}")
    if s.head in ("cls", "opt") and s.duma_layers > 1:
        warn_idle(given, "duma_layers", f"with --head {s.head}")
    return s


def trained_start(given: dict[str, Any]) -> dict[str, Any]:
    """The settings that follow from an --init, or from a --model that is a run or a checkpoint."""
    if "init" in given:
        folder, config = storage.find_checkpoint(Path(given["init"]))
        if config["head"] not in HEADS:
            raise InputError(f"{folder}: unknown head {config['head']!r}")
        fixed = dict(model=str(folder), head=config["head"], duma_layers=config["duma_layers"])
        began_as = storage.plan_around(folder).get("settings", {}).get("model")
        model = given.get("model", began_as)
        same_model = model == began_as or Path(model).resolve() in (
            folder.resolve(),
            folder.resolve().parent,
        )
        for name, value in fixed.items():
            if not (same_model if name == "model" else given.get(name, value) == value):
                raise InputError(
                    f"{dashed(name)} {given[name]} conflicts with --init {given['init']}, which "
                    f"brings its own ({value}); leave one of them out"
                )
        return fixed | {"max_len": given.get("max_len", config["max_len"])}
    if "model" not in given:
        return {}
    folder = Path(given["model"])
    if (folder / "best").is_dir() and not (folder / "config.json").exists():
        folder = folder / "best"
    if (folder / "config.json").is_file() and "head" in storage.read_json(folder / "config.json"):
        warn(
            f"--model takes only the encoder of {folder}, so the head is new and untrained. "
            f"To go on from the whole reader, use --init {given['model']}"
        )
    return {"model": str(folder)} if folder != Path(given["model"]) else {}


def resumed_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The settings of the run that --resume names, if any. It also settles `out` and `resume`."""
    resume, out = given.pop("resume", False), given.get("out")
    if resume is False:
        return {}
    if resume is True and not out:
        raise InputError("--resume needs the run's folder: --resume runs/NAME")
    if resume is True and storage.is_unused(Path(given["out"])):
        print(f"{out}: holds no run yet, so this one starts from the beginning.")
        return {}
    folder = given["out"] if resume is True else resume
    if out and Path(out).resolve() != Path(folder).resolve():
        raise InputError("--resume and --out name different folders; a run goes on in its own")
    if not (plan := storage.read_plan(Path(folder))):
        if Path(folder, "log.jsonl").is_file():
            raise InputError(
                f"{folder}: has no {storage.PLAN} (nanoMRC 0.1 wrote none), so it cannot be "
                "resumed. eval.py still opens its checkpoints"
            )
        raise InputError(f"{folder}: holds no run to resume")
    given |= {"out": folder, "resume": True}
    return {
        f.name: plan["settings"][f.name] for f in fields(Settings) if f.name in plan["settings"]
    }


def check_unchanged(saved: dict[str, Any], given: dict[str, Any]) -> None:
    # Paths may move, so the data and the model are compared by content, later. The others change
    # how the same sums are done, and a run that is out of memory needs them.
    free = {"out", "resume", "data", "model", *FileFlags.__annotations__}
    free |= {
        "device",
        "micro_tokens",
        "activation_checkpointing",
        "compile",
        *(["init"] if saved["init"] else []),
    }

    def show(value: Any) -> str:
        return "not set" if value is None or value is False else str(value)

    changes = [
        f"{dashed(name)} was {show(saved[name])} and is now {show(value)}"
        for name, value in given.items()
        if name not in free and value != saved[name]
    ]
    if changes:
        raise InputError(
            f"{given['out']}: cannot resume with other settings: {'; '.join(changes)}. "
            "Leave the flag out, or start a new run"
        )
