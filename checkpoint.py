"""Save a reader with all that it needs to answer questions, and load it again.

The encoder is stored under the published names and config keys, so the format does not depend
on how our modules are arranged, and a checkpoint also serves as a `--model`.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

import files
import hub
import tokenizer
from albert import Albert
from data import Layout
from errors import InputError
from model import Reader

FORMAT_VERSION = 1


def place(run: Path, system: str) -> Path:
    """Each mode's result is in best/, and every other system in a folder of its name."""
    return run / ("best" if system in ("multitask", "distilled") else system)


def named_weights(reader: Reader) -> dict[str, Tensor]:
    """The reader's tensors (not copies), under the names that the file gives them."""
    kind = reader.encoder.config.model_type
    encoder = {f"{kind}.{name}": t for name, t in reader.encoder.published_weights().items()}
    head = {name: t for name, t in reader.state_dict().items() if not name.startswith("encoder.")}
    return encoder | head


def save(folder: Path, reader: Reader, layout: Layout, system: str, reads: str) -> None:
    """Each file is replaced whole, and config.json, which makes the folder a checkpoint, last."""
    config = {
        "format_version": FORMAT_VERSION,
        "system": system,
        "head": reader.head,
        "reads": reads,
        "max_len": layout.max_len,
        **asdict(reader.encoder.config),
    }
    files.write_tensors(folder / "model.safetensors", named_weights(reader))
    layout.tokenizer.save(folder)
    files.write_json(folder / "config.json", config)


def check_version(path: Path, saved: dict[str, Any]) -> None:
    if (found := saved.get("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {found!r}, and this nanoMRC reads version "
            f"{FORMAT_VERSION}; upgrade nanoMRC"
        )


def describe(folder: Path) -> tuple[Path, Layout, dict[str, Any]]:
    """Find the checkpoint, which is `folder` or its best/, and read all but its weights."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if (folder / "best").is_dir():
        folder = folder / "best"
    config = hub.read_config(folder) if (folder / "config.json").is_file() else {}
    if "format_version" in config:
        check_version(folder, config)
    if not config.keys() >= {"format_version", "system", "head", "reads", "max_len"}:
        raise InputError(f"{folder}: neither a run folder with best/ nor a checkpoint of train.py")
    return folder, Layout(tokenizer.load(folder), config["head"], config["max_len"]), config


def restore(folder: Path, reader: Reader) -> None:
    saved = hub.read_weights(folder)
    for name, tensor in named_weights(reader).items():
        if name not in saved or saved[name].shape != tensor.shape:
            raise InputError(f"{folder}: the tensor {name} is missing or has the wrong shape")
        tensor.copy_(saved[name])


def load(folder: Path) -> tuple[Reader, Layout, str, str]:
    """What `save` was given, from a checkpoint or from the run folder that holds it as best/."""
    folder, layout, config = describe(folder)
    reader = Reader(Albert.from_pretrained(folder), config["head"])
    restore(folder, reader)
    return reader.eval(), layout, config["system"], config["reads"]
