"""From a dataclass to a command's flags, and the flags that both commands have."""

import argparse
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from nanomrc.errors import warn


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
SHARE, SWITCH = number(float, 0, 1), dict(action="store_true")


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
        **LIMIT,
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
    answers_from: int | str | None = flag(
        None,
        "the answers count from 0, from 1 or from A, or are the right option's text",
        type=lambda text: int(text) if text in ("0", "1") else text,
        choices=[0, 1, "A", "text"],
    )
    document: str | None = flag(
        None, "a text or Markdown file: the passage of each question that has none", metavar="FILE"
    )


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
