"""A reader: the encoder, then a head that gives each option a feature vector and a logit."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from tqdm import tqdm

from albert import Albert
from data import Batch, Example, micro_batches
from duma import Duma
from errors import InputError
from hardware import Hardware

HEADS = ("duma", "cls", "opt", "one-pass")


class Reader(nn.Module):
    """No weight depends on the number of options, so one reader serves every task."""

    def __init__(self, encoder: Albert, head: str) -> None:
        super().__init__()
        if head == "cls" and encoder.pooler is None:
            raise InputError("--head cls needs the pretrained pooler, and this model has none")
        config = encoder.config
        self.encoder, self.head = encoder, head
        if head != "cls" and encoder.pooler is not None:
            encoder.pooler.requires_grad_(False)  # or DDP would wait for its gradient
        H = config.hidden_size
        self.duma = Duma(H, config.num_attention_heads) if head in ("duma", "one-pass") else None
        self.dropout = nn.Dropout(config.classifier_dropout_prob)
        self.classifier = nn.Linear(2 * H if self.duma else H, 1)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Logits (B, U), -inf where a question has fewer options; and features, a row an option."""
        tokens = batch.ids, batch.segments, batch.positions, batch.sequences
        if self.duma:  # Wan; special tokens are in neither part
            x = self.encoder.encode(*tokens)  # (N, H)
            features = self.duma(x, batch.passage, batch.passages, batch.query, batch.queries)
        else:  # Yu et al.: the [OPT] states, f^o in Eq. 1
            features = self.encoder.encode(*tokens, only=(batch.marks, batch.marked))  # (M, H)
        if self.head == "cls":  # the usual baseline: the [CLS] states, pooled
            assert self.encoder.pooler is not None
            features = self.encoder.pooler(features).tanh().float()
        with torch.autocast(features.device.type, enabled=False):  # close options would tie
            scores = self.classifier(self.dropout(features)).squeeze(1)  # (M,)
        return batch.options.pad(scores, fill=-torch.inf), features


@torch.no_grad()
def read(
    reader: Reader, examples: list[Example], hardware: Hardware, label: str = "reading"
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each example's logits (U,) and features, on the CPU, with no dropout and no gradient."""
    reader.eval()
    with tqdm(desc=label, total=len(examples), unit="question", leave=False) as bar:
        for batch in micro_batches(examples, hardware.micro_tokens, hardware.device):
            with hardware.autocast():
                logits, features = reader(batch)
            counts = batch.options.lengths
            bar.update(len(counts))
            parts = batch.options.unpad(logits).cpu().split(counts), features.cpu().split(counts)
            yield from ((a.clone(), b.clone()) for a, b in zip(*parts))  # free of their batch
