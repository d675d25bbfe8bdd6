"""Make a reader from pretrained weights, save it with all that it needs, and load it again.

The encoder is stored under the published names and config keys, so the format does not depend
on how our modules are arranged, and a checkpoint also serves as a `--model`.
"""

from dataclasses import asdict
from pathlib import Path

from torch import Tensor

import tokenizer
from albert import Albert, Config
from data import Layout, OptionsApart, OptionsTogether
from model import Reader
from nanomrc import hub, storage
from nanomrc.cli import Settings
from nanomrc.errors import InputError
from nanomrc.one_pass import OnePassReader, OptionsSideBySide
from nanomrc.selector import Selector

HEADS: dict[str, tuple[type[Layout], type[Reader]]] = {
    "duma": (OptionsApart, Reader),
    "cls": (OptionsApart, Reader),
    "opt": (OptionsTogether, Reader),
    "one-pass": (OptionsSideBySide, OnePassReader),
}


def new_layout(
    vocabulary: tokenizer.Tokenizer, head: str, max_len: int, selector: Selector | None = None
) -> Layout:
    return HEADS[head][0](vocabulary, max_len, selector)


def with_selector(layout: Layout, selector: Selector | None) -> Layout:
    return type(layout)(layout.tokenizer, layout.max_len, selector)


def new_reader(encoder: Albert, head: str, duma_layers: int = 1) -> Reader:
    return HEADS[head][1](encoder, head, duma_layers)


def pretrained_layout(s: Settings) -> Layout:
    config, vocabulary = Config.from_pretrained(s.model), tokenizer.load(s.model)
    if len(vocabulary) > config.vocab_size:
        raise InputError(f"{s.model}: the vocabulary is larger than the embedding table")
    positions = config.max_position_embeddings
    if s.max_len and s.max_len > positions:
        raise InputError(f"--max-len {s.max_len}: {s.model} has {positions} positions")
    selector = Saved(Path(s.model)).layout.selector if s.init else None
    return new_layout(vocabulary, s.head, s.max_len or min(512, positions), selector)


def pretrained_reader(s: Settings) -> Reader:
    """The encoder of --model under a new head; or, with --init, a trained reader whole."""
    reader = new_reader(Albert.from_pretrained(s.model, s.dropout), s.head, s.duma_layers)
    reader.encoder.recompute = s.activation_checkpointing
    if s.zero_classifier:
        reader.classifier.weight.data.zero_()
    if s.init:
        restore(Path(s.model), reader)
    return reader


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
        "format_version": storage.FORMAT_VERSION,
        "system": system,
        "head": reader.head,
        "duma_layers": 1 + len(reader.duma.stacked) if reader.duma else 1,
        "reads": reads,
        "max_len": layout.max_len,
        "selector": asdict(layout.selector) if layout.selector else None,
        **asdict(reader.encoder.config),
    }
    storage.write_tensors(folder / "model.safetensors", named_weights(reader))
    layout.tokenizer.save(folder)
    storage.write_json(folder / "config.json", config)


def restore(folder: Path, reader: Reader) -> None:
    hub.copy_weights(hub.read_weights(folder), named_weights(reader), folder)


class Saved:
    """A checkpoint, or the one that a run folder holds as best/. Its weights are read last."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.config = storage.find_checkpoint(folder)
        self.system, self.head, self.reads = (self.config[k] for k in ("system", "head", "reads"))
        for key, known in {"head": list(HEADS), "reads": ["passage", "evidence"]}.items():
            if self.config[key] not in known:
                raise InputError(
                    f"{self.folder}: unknown {key} {self.config[key]!r}; this nanoMRC has "
                    + ", ".join(known)
                )
        selector = Selector.saved(self.config["selector"], self.folder / "config.json")
        vocabulary = tokenizer.load(self.folder)
        self.layout = new_layout(vocabulary, self.head, self.config["max_len"], selector)

    def reader(self) -> Reader:
        encoder = Albert.from_pretrained(self.folder)
        reader = new_reader(encoder, self.head, self.config["duma_layers"])
        restore(self.folder, reader)
        return reader.eval()
