"""Save a reader with all that it needs to answer questions, and load it again.

The encoder is stored under the published names and config keys, so the format does not depend
on how our modules are arranged, and a checkpoint also serves as a `--model`.
"""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

import hub
import tokenizer
from albert import Albert
from data import Layout
from errors import InputError
from model import Reader

FORMAT_VERSION = 1


def head_weights(reader: Reader) -> dict[str, Tensor]:
    weights = reader.state_dict().items()
    return {name: tensor for name, tensor in weights if not name.startswith("encoder.")}


def save(folder: Path, reader: Reader, layout: Layout, system: str, reads: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "format_version": FORMAT_VERSION,
        "system": system,
        "head": reader.head,
        "reads": reads,
        "max_len": layout.max_len,
        **asdict(reader.encoder.config),
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    layout.tokenizer.save(folder)
    partial = folder / "model.partial"  # the earlier best stays until the new one is whole
    save_file(reader.encoder.published_weights() | head_weights(reader), partial, {"format": "pt"})
    partial.replace(folder / "model.safetensors")


def load(folder: Path) -> tuple[Reader, Layout, str, str]:
    """What `save` was given, from a checkpoint or from the run folder that holds it as best/."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if (folder / "best").is_dir():
        folder = folder / "best"
    config = hub.read_config(folder) if (folder / "config.json").is_file() else {}
    if not config.keys() >= {"format_version", "system", "head", "reads", "max_len"}:
        raise InputError(f"{folder}: neither a run folder with best/ nor a checkpoint of train.py")
    if config["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{folder}: has format version {config['format_version']}, and this nanoMRC "
            f"reads version {FORMAT_VERSION}; upgrade nanoMRC"
        )
    reader = Reader(Albert.from_pretrained(folder), config["head"])
    saved = hub.read_weights(folder)
    for name, tensor in head_weights(reader).items():
        if name not in saved or saved[name].shape != tensor.shape:
            raise InputError(f"{folder}: the tensor {name} is missing or has the wrong shape")
        tensor.copy_(saved[name])
    layout = Layout(tokenizer.load(folder), reader.head, config["max_len"])
    return reader.eval(), layout, config["system"], config["reads"]
