"""From a dataclass to a command's flags, and the flags that both commands have."""

import argparse
import math
import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import MISSING, Field, dataclass, field, fields
from types import UnionType
from typing import Any, get_args, get_origin

from nanomrc.terminal import warn

LARGEST = 1e38  # fp32 holds little more
METAVARS = {int: "N", float: "X"}


def flag(default: Any, text: str, **options: Any) -> Any:
    """A field with its line of --help. Every field is a flag, of the type in its annotation.

    A number may have the bounds `least` and `below`, and a `section` begins a new part of --help.
    Any other option is argparse's.
    """
    metadata = {"help": text, **options}
    if isinstance(default, list):
        return field(default_factory=lambda: copy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def preset_only(default: Any) -> Any:
    """A field that is no flag."""
    return field(default=default, metadata={"preset_only": True})


def number(kind: type, least: float = -math.inf, below: float = LARGEST) -> Callable[[str], float]:
    def parse(text: str) -> float:
        value = kind(text)
        if not least <= value < below:
            raise argparse.ArgumentTypeError(f"must be from {least} to below {below:g}, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse says "invalid int value"
    return parse


def argparse_options(setting: Field) -> dict[str, Any]:
    """What follows from the field's annotation and default, and then what `flag` was told."""
    told = dict(setting.metadata)
    told.pop("section", None)
    bounds = {name: told.pop(name) for name in ("least", "below") if name in told}
    kind: Any = setting.type
    if isinstance(kind, UnionType):  # int | None
        kind = get_args(kind)[0]

    options: dict[str, Any] = {}
    if get_origin(kind) is list:
        [kind] = get_args(kind)
        options["nargs"] = "+"
    if kind is bool:
        options["action"] = argparse.BooleanOptionalAction if setting.default else "store_true"
    elif kind in METAVARS:
        options["type"] = number(kind, **bounds)
        options["metavar"] = METAVARS[kind]
    else:
        options["type"] = kind
    options |= told
    if setting.default and setting.default is not MISSING:
        options["help"] = f"{told.get('help', '')} (default: {setting.default})"
    return options


def parser_for(kind: type) -> argparse.ArgumentParser:
    """A flag for each field of `kind`. Its result holds only the flags that were passed."""
    parser = argparse.ArgumentParser(description=kind.__doc__, allow_abbrev=False)
    own = [f for f in fields(kind) if f.name in kind.__annotations__]
    inherited = [f for f in fields(kind) if f not in own]
    section: Any = parser
    for setting in own + inherited:
        if "section" in setting.metadata:
            section = parser.add_argument_group(setting.metadata["section"])
        if "preset_only" not in setting.metadata:
            options = argparse_options(setting)
            section.add_argument(dashed(setting.name), default=argparse.SUPPRESS, **options)
    return parser


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def warn_idle(given: dict[str, Any], names: Iterable[str], when: str) -> None:
    for name in names:
        if name in given:
            warn(f"{dashed(name)} does nothing {when}")


# ---- Flags that need more than a type


class Length(argparse.Action):
    """--steps and --epochs set the same thing, so each clears the other, and the preset's."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        namespace.steps = namespace.epochs = None
        setattr(namespace, self.dest, value)


def text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"{name} is not a text encoding") from None
    return name


def column_names(text: str) -> tuple[tuple[str, str], ...]:
    pairs = []
    for part in text.split(","):
        role, equals, name = part.partition("=")
        is_role = re.fullmatch(
            "(?i)passage|question|options|answer|evidence|id|[a-z]", role.strip()
        )
        if not equals or not is_role:
            roles = "passage, question, options, answer, evidence, id, or a letter"
            raise argparse.ArgumentTypeError(f"expected ROLE=COLUMN, with {roles}, not {role!r}")
        pairs.append((role, name))
    return tuple(pairs)


def first_answer(text: str) -> int | str:
    return int(text) if text in ("0", "1") else text


# ---- Flags of both commands


@dataclass(frozen=True)
class HardwareFlags:
    device: str = flag("auto", "cuda, cuda:N, mps or cpu; auto is the best", section="hardware")
    precision: str = flag(
        "auto",
        "auto is bf16 where the hardware has it, fp16 on older GPUs, otherwise fp32",
        choices=["auto", "fp32", "bf16", "fp16"],
    )
    micro_tokens: int = flag(
        0,
        "most tokens in one forward pass; a larger batch is split, and its gradients added up. "
        "Lower it to save memory (default: what fits a CUDA card, otherwise 1536)",
        least=0,
    )


@dataclass(frozen=True)
class FileFlags:
    encoding: str = flag(
        "utf-8",
        "such as cp1252, gb18030 or utf-16",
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
        type=first_answer,
        choices=[0, 1, "A", "text"],
        metavar=None,
    )
    document: list[str] | None = flag(
        None,
        "text, Markdown, HTML, PDF or Word: the passage of each question that has none. "
        "Repeat the flag to join several",
        action="append",
        nargs=None,
        metavar="FILE",
    )
