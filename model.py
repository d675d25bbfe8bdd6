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

HEADS = ("duma", "cls", "opt")


class Reader(nn.Module):
    """No weight depends on the number of options, so one reader serves every task."""

    def __init__(self, encoder: Albert, head: str) -> None:
        super().__init__()
        if head == "cls" and encoder.pooler is None:
            raise InputError("--head cls needs the pretrained pooler, and this model has none")
        config = encoder.config
        self.encoder, self.head = encoder, head
        if head == "duma":
            self.duma = Duma(config.hidden_size, config.num_attention_heads)
        self.dropout = nn.Dropout(config.classifier_dropout_prob)
        self.classifier = nn.Linear(config.hidden_size * (2 if head == "duma" else 1), 1)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Logits (B, U), -inf where a question has fewer options; and features, a row an option."""
        sequences = batch.sequences
        x = self.encoder.encode(batch.ids, batch.segments, sequences.position, sequences)  # (N, H)
        if self.head == "duma":  # Wan; special tokens are in neither part
            features = self.duma(x[batch.passage], batch.passages, x[batch.query], batch.queries)
        elif self.head == "cls":  # the usual baseline: the pooled [CLS] state
            assert self.encoder.pooler is not None
            features = self.encoder.pooler(x[batch.marks]).tanh().float()
        else:  # Yu et al.: the [OPT] states, f^o in Eq. 1
            features = x[batch.marks]
        with torch.autocast(x.device.type, enabled=False):  # in 16 bits, close options would tie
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
            yield from zip(
                batch.options.unpad(logits).cpu().split(counts), features.cpu().split(counts)
            )
