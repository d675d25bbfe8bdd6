"""Readers: the encoder, then a head that gives each option a feature vector and a logit."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

import data
import tokenizer
from albert import Albert, Config
from data import NARROWEST_WINDOW, Batch, Example, Layout, micro_batches
from duma import Duma
from nanomrc import files, parallel, tensors
from nanomrc.device import Hardware
from nanomrc.errors import InputError
from nanomrc.pretrained import weights
from nanomrc.runs import checkpoint
from nanomrc.runs.checkpoint import Checkpoint
from nanomrc.runs.folder import FORMAT_VERSION
from nanomrc.text.selector import Selector


def pick(x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The states x (B, S, T, H) at positions (B, U, N): (B, U, N, H), and a mask of the real ones.

    S and U are equal, or one of them is 1 and is repeated to match the other.
    """
    return x.take_along_dim(positions.clamp(min=0)[..., None], dim=2), positions >= 0


class Reader(nn.Module):
    """What all heads share. No weight depends on the number of options, so one serves any task."""

    settings: dict[str, Any] = {}  # the head's own fields of `Settings`, which are saved with it

    def __init__(self, encoder: Albert, head: str, **settings: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.settings = self.settings | settings
        if encoder.pooler is not None:
            encoder.pooler.requires_grad_(False)  # most heads leave it unused
        width = self.build(encoder.config.hidden_size)
        self.dropout = nn.Dropout(encoder.config.classifier_dropout_prob)
        self.classifier = nn.Linear(width, 1)

    def build(self, H: int) -> int:
        """Make the head's own layers, if it has any, and give F, the width of its features."""
        return H

    def features(self, x: Tensor, batch: Batch) -> Tensor:
        """From the states x (B, S, T, H) to each option's features (B, U, F)."""
        raise NotImplementedError

    def encode(self, batch: Batch) -> Tensor:
        """Every token's state, (B, S, T, H)."""
        states = self.encoder(batch.ids, batch.segments, batch.mask, batch.positions)  # (B·S, T, H)
        return states.unflatten(0, (len(batch.examples), -1))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Logits (B, U), and the features (B, U, F) that they come from."""
        features = self.features(self.encode(batch), batch).float()
        with torch.autocast(features.device.type, enabled=False):  # close options tie in 16 bits
            logits = self.classifier(self.dropout(features)).squeeze(-1)
        return logits, features


class DumaReader(Reader):
    """Wan's head: the passage and the question with its option attend to each other."""

    settings = {"duma_layers": 1}

    def build(self, H: int) -> int:
        self.duma = Duma(H, self.encoder.config.num_attention_heads, self.settings["duma_layers"])
        return 2 * H

    def features(self, x: Tensor, batch: Batch) -> Tensor:
        passage, in_passage = pick(x, batch.passage)  # (B, U, P, H), with no [CLS] or [SEP]
        query, in_query = pick(x, batch.options)  # (B, U, Q, H)
        return self.duma(passage, in_passage, query, in_query)


class ClsReader(Reader):
    """The usual baseline: each sequence's [CLS] state, through the pretrained pooler."""

    def build(self, H: int) -> int:
        if self.encoder.pooler is None:
            raise InputError("--head cls needs the pretrained pooler, and this model has none")
        self.encoder.pooler.requires_grad_(True)
        return H

    def features(self, x: Tensor, batch: Batch) -> Tensor:
        assert self.encoder.pooler
        return self.encoder.pooler(x[:, :, 0]).tanh()


class OptReader(Reader):
    """Yu et al.'s head: each option's [OPT] state, which is f^o in their Eq. 1."""

    def features(self, x: Tensor, batch: Batch) -> Tensor:
        states, _ = pick(x, batch.options)  # (B, U, 1, H), and perhaps padding
        return states[:, :, 0]


# To add a head, write its class above and give it a row here. Its name is then a --head.
HEADS: dict[str, tuple[type[Layout], type[Reader]]] = {
    "duma": (data.OptionsApart, DumaReader),
    "cls": (data.OptionsApart, ClsReader),
    "opt": (data.OptionsTogether, OptReader),
    "one-pass": (data.OptionsSideBySide, DumaReader),
    "cls-no-segments": (data.NoSegments, ClsReader),
    "cls-one-text": (data.OneText, ClsReader),
}


@torch.no_grad()
def read(
    reader: Reader, examples: list[Example], hardware: Hardware, label: str | None = None
) -> list[tuple[Tensor, Tensor]]:
    """Each example's logits (U,) and features (U, F), with no dropout and no gradient."""
    reader.eval()
    place = {example: i for i, example in enumerate(examples)}
    mine = parallel.my_share(examples)  # in one process, all of them
    outputs = {}
    bar = tqdm(desc=label, total=len(mine), unit="question", leave=False, disable=not label)
    with bar, hardware.autocast():
        for group in micro_batches(mine, hardware):
            logits, features = reader(Batch(group, hardware))
            for example, z, f in zip(group, logits.cpu(), features.cpu()):
                outputs[place[example]] = z.clone(), f.clone()  # a view would keep its batch alive
            bar.update(len(group))
    outputs = parallel.merged(outputs)
    return [outputs[place[example]] for example in examples]


# ---- Making, saving and loading a reader


def new_layout(model: str, head: str, max_len: int | None = None) -> Layout:
    config = Config.from_pretrained(model)
    vocabulary = tokenizer.load(model)
    if len(vocabulary) > config.vocab_size:
        raise InputError(f"{model}: the vocabulary is larger than the embedding table")
    positions = config.max_position_embeddings
    if max_len and max_len > positions:
        raise InputError(f"--max-len {max_len}: {model} has {positions} positions")
    layout_class, _ = HEADS[head]
    return layout_class(vocabulary, max_len or min(512, positions))


def new_reader(model: str, head: str, dropout: float | None = None, **settings: Any) -> Reader:
    """A pretrained encoder, under a head with random weights."""
    _, reader_class = HEADS[head]
    return reader_class(Albert.from_pretrained(model, dropout), head, **settings)


def head_settings() -> dict[str, dict[str, Any]]:
    """Each head's own settings, with their defaults."""
    return {head: reader_class.settings for head, (_, reader_class) in HEADS.items()}


def named_weights(reader: Reader) -> dict[str, Tensor]:
    """Its tensors, not copies. The encoder's get their published names, as a --model has them."""
    kind = reader.encoder.config.model_type
    encoder = {f"{kind}.{name}": t for name, t in reader.encoder.published_weights().items()}
    head = {name: t for name, t in reader.state_dict().items() if not name.startswith("encoder.")}
    return encoder | head


def save(folder: Path, reader: Reader, layout: Layout, system: str, trained_on: str) -> None:
    """Each file is replaced whole, and config.json, which makes the folder a checkpoint, last."""
    tensors.write_tensors(folder / "model.safetensors", named_weights(reader))
    vocabulary_files = layout.tokenizer.save(folder)
    config = {
        "format_version": FORMAT_VERSION,
        "system": system,
        "head": reader.head,
        **reader.settings,
        "reads": layout.reads,
        "max_len": layout.max_len,
        "window": layout.window,
        "selector": asdict(layout.selector) if layout.selector else None,
        "vocabulary": vocabulary_files,
        **asdict(reader.encoder.config),
        "trained_on": trained_on,  # a hash of each question, so that none is ever scored
    }
    files.write_json(folder / "config.json", config)


def find(name: str, head: str | None = None) -> Checkpoint:
    return checkpoint.find(name, head_settings(), head)


def restore(source: str | Path, reader: Reader) -> Reader:
    weights.copy(weights.read(source), named_weights(reader), source)
    return reader


def saved_layout(saved: Checkpoint, max_len: int | None = None) -> Layout:
    layout = new_layout(saved.source, saved.head, max_len or saved.max_len)
    layout.reads = saved.reads
    layout.selector = Selector.saved(saved.selector, saved.source)
    layout.window = saved.window or NARROWEST_WINDOW
    return layout


def load(saved: Checkpoint) -> tuple[Reader, Layout]:
    layout = saved_layout(saved)
    reader = new_reader(saved.source, saved.head, **saved.head_settings)
    return restore(saved.source, reader).eval(), layout
