"""A reader: the encoder, then a head that gives each option a feature vector and a logit."""

import torch
from torch import Tensor, nn
from tqdm import tqdm

from albert import Albert
from data import Batch, Example, micro_batches
from duma import Duma
from nanomrc.device import Hardware
from nanomrc.errors import InputError


def pick(x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The states x (B, S, T, H) at positions (B, U, N): (B, U, N, H), and a mask of the real ones.

    S and U are equal, or one of them is 1 and is repeated to match the other.
    """
    return x.take_along_dim(positions.clamp(min=0)[..., None], dim=2), positions >= 0


class Reader(nn.Module):
    """No weight depends on the number of options, so one reader serves every task.

    head        layout            features
    "duma"      OptionsApart      co-attention (Wan)
    "cls"       OptionsApart      the [CLS] state, the usual baseline
    "opt"       OptionsTogether   the [OPT] states (Yu et al.)
    "one-pass"  its own           co-attention; nanomrc/one_pass.py replaces `encode`
    """

    def __init__(self, encoder: Albert, head: str, duma_layers: int = 1) -> None:
        super().__init__()
        if head == "cls" and encoder.pooler is None:
            raise InputError("--head cls needs the pretrained pooler, and this model has none")
        self.encoder, self.head = encoder, head
        if head != "cls" and encoder.pooler is not None:
            encoder.pooler.requires_grad_(False)  # it goes unused
        H, A = encoder.config.hidden_size, encoder.config.num_attention_heads
        self.duma = None if head in ("opt", "cls") else Duma(H, A, duma_layers)
        self.dropout = nn.Dropout(encoder.config.classifier_dropout_prob)
        self.classifier = nn.Linear(2 * H if self.duma else H, 1)

    def encode(self, batch: Batch) -> Tensor:
        """Every token's state, (B, S, T, H). The encoder reads the B·S sequences one to a row."""
        inputs = [x.flatten(0, 1) for x in (batch.ids, batch.segments, batch.mask, batch.positions)]
        return self.encoder(*inputs).unflatten(0, batch.ids.shape[:2])

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Logits (B, U), and the features (B, U, F) that they come from."""
        x = self.encode(batch)
        if self.duma:  # split the states in two, leaving out [CLS] and [SEP]
            passage, in_passage = pick(x, batch.passage)  # (B, U, P, H)
            query, in_query = pick(x, batch.options)  # (B, U, Q, H)
            features = self.duma(passage, in_passage, query, in_query)
        elif self.head == "opt":  # each option's [OPT] state: f^o in Eq. 1
            states, _ = pick(x, batch.options)  # (B, U, 1, H), and perhaps padding
            features = states[:, :, 0]
        else:  # each sequence's [CLS] state, through the pretrained pooler
            assert self.encoder.pooler
            features = self.encoder.pooler(x[:, :, 0]).tanh().float()
        with torch.autocast(x.device.type, enabled=False):  # in 16 bits, close options would tie
            logits = self.classifier(self.dropout(features)).squeeze(-1)
        return logits, features


@torch.no_grad()
def read(
    reader: Reader, examples: list[Example], hardware: Hardware, label: str | None = None
) -> list[tuple[Tensor, Tensor]]:
    """Each example's logits (U,) and features (U, F), with no dropout and no gradient."""
    reader.eval()
    outputs: dict[Example, tuple[Tensor, Tensor]] = {}
    bar = tqdm(desc=label, total=len(examples), unit="question", leave=False, disable=not label)
    with bar, hardware.autocast():
        for group in micro_batches(examples, hardware):
            logits, features = reader(Batch(group, hardware))
            for example, z, f in zip(group, logits.cpu(), features.cpu()):
                outputs[example] = z.clone(), f.clone()  # a view would keep its whole batch alive
            bar.update(len(group))
    return [outputs[example] for example in examples]
