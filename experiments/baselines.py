"""The recurrent systems of Yu et al.'s Tables 1 and 2: BiDAF, and the evidence pipelines.

Each is a Reader, so `train.fit` trains, saves and scores it. Its pretrained encoder stays frozen
and only supplies word vectors. The paper gives no sizes, so these are ours.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from albert import Albert, attend
from data import Batch, Layout, pad
from duma import masked_mean
from model import Reader
from nanomrc.device import Hardware

D = 64  # an LSTM's width in each direction
MAX_EVIDENCE = 128  # tokens that a pipeline writes


class BiLstm(nn.Module):
    """Two LSTMs, the second reading backwards. Neither meets padding before a real token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ahead, self.back = (nn.LSTM(width, D, batch_first=True) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """(B, T, width) -> (B, T, 2D)"""
        T = x.shape[1]
        mirror = ((mask.sum(1, keepdim=True) - 1 - torch.arange(T, device=x.device)) % T)[..., None]
        back = self.back(x.take_along_dim(mirror, 1))[0].take_along_dim(mirror, 1)
        return torch.cat([self.ahead(x)[0], back], dim=2)


class Recurrent(Reader):
    """An LSTM over word vectors: rows of the embedding table, or the encoder's last states."""

    def __init__(self, encoder: Albert, head: str, contextual: bool) -> None:
        super().__init__(encoder.requires_grad_(False), head)
        self.contextual, config = contextual, self.encoder.config
        self.lstm = BiLstm(config.hidden_size if contextual else config.embedding_size)

    def words(self, ids: Tensor) -> Tensor:
        vectors = self.encoder.words(ids)
        return F.layer_norm(vectors, vectors.shape[-1:])

    def states(self, texts: list[np.ndarray], hardware: Hardware) -> tuple[Tensor, Tensor]:
        """Each text by itself: (B, T, 2D), and its mask."""
        padded = hardware.send(pad(texts, 1))
        ids, mask = padded.clamp(min=0), padded >= 0
        vectors = self.encoder.eval()(ids, 0 * ids, mask) if self.contextual else self.words(ids)
        return self.lstm(self.dropout(vectors), mask), mask


class Bidaf(Recurrent):
    """Seo et al. (2017), with a choice of options in place of its span, and no character vectors.

    It takes the one-pass layout, only because that notes where each part lies.
    """

    def __init__(self, encoder: Albert, head: str) -> None:
        super().__init__(encoder, head, contextual=head == "bidaf-contextual")
        self.similarity = nn.Linear(2 * D, 3, bias=False)  # the three parts of w·[h; u; h∘u]
        self.modelling = BiLstm(8 * D)
        self.summary = nn.Linear(2 * D, 2 * D)
        self.classifier = nn.Linear(2 * D, 1)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        passages, questions, options = [], [], []
        for example in batch.examples:
            [s] = example.sequences
            passages.append(s.ids[[0, *s.passage, -1]])  # each becomes [CLS] text [SEP]
            questions.append(s.ids[[0, *range(s.second_segment, s.branches[0].start), -1]])
            options += [s.ids[[0, *branch]] for branch in s.branches]
        h, in_h = self.states(passages, batch.hardware)
        u, in_u = self.states(questions, batch.hardware)
        a, in_a = self.states(options, batch.hardware)

        w_h, w_u, w_hu = self.similarity.weight  # h is (B, T, 2D), and u (B, J, 2D)
        similarity = (h @ w_h)[:, :, None] + (u @ w_u)[:, None, :] + (h * w_hu) @ u.mT  # (B, T, J)
        similarity = similarity.masked_fill(~in_u[:, None, :], -torch.inf)
        to_question = similarity.softmax(2) @ u
        best = similarity.amax(2).masked_fill(~in_h, -torch.inf)  # (B, T)
        to_passage = best.softmax(1)[:, None, :] @ h  # (B, 1, 2D)
        flow = torch.cat([h, to_question, h * to_question, h * to_passage], dim=2)

        modelled = self.modelling(self.dropout(flow), in_h)
        summary = self.summary(modelled.masked_fill(~in_h[..., None], -torch.inf).amax(1))
        features = summary[:, None] * masked_mean(a, in_a).unflatten(0, (len(h), -1))  # (B, U, 2D)
        return self.classifier(features).squeeze(2), features


class Pipeline(Recurrent):
    """An LSTM decoder writes the evidence, and the teacher reads what it wrote.

    The paper cites Sutskever et al. (2014), whose decoder has no attention. Ours attends to the
    document, to give the pipeline a fair chance.
    """

    def __init__(self, encoder: Albert, contextual: bool, teacher: Reader, layout: Layout) -> None:
        super().__init__(encoder, "opt", contextual)
        self.teacher, self.layout = teacher.requires_grad_(False), layout
        E = self.encoder.config.embedding_size
        self.decoder = nn.LSTM(E, 2 * D, batch_first=True)
        self.classifier = nn.Linear(4 * D, E)  # a word's logit is this, times the word's vector

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Scoring, the teacher's output. Training, each question's loss."""
        x, mask = self.states([e.sequences[0].ids for e in batch.examples], batch.hardware)
        if self.training:
            return self.loss(batch, x, mask), x
        examples = []
        for example, ids in zip(batch.examples, self.write(x, mask)):
            q = example.question
            asked, options, room = self.layout.asked(q, "")
            examples.append(self.layout.arrange(q, ids[:room], asked, options))
        return self.teacher(Batch(examples, batch.hardware))

    def decode(
        self, ids: Tensor, state: tuple[Tensor, Tensor] | None, x: Tensor, mask: Tensor
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """From the tokens so far (B, T), a vector for the word after each: (B, T, E)."""
        start = masked_mean(x, mask)[None]
        hidden, state = self.decoder(self.words(ids), state or (start, torch.zeros_like(start)))
        seen = attend(hidden * D**0.5, x, x, mask[:, None, :])
        vectors = self.classifier(torch.cat([hidden, seen], dim=2))
        return 10 * vectors, state  # word vectors are short

    def loss(self, batch: Batch, x: Tensor, mask: Tensor) -> Tensor:
        cls, sep = self.layout.tokenizer.cls_id, self.layout.tokenizer.sep_id
        texts = [self.layout.tokenize(e.question.evidence)[:MAX_EVIDENCE] for e in batch.examples]
        ids = batch.hardware.send(pad([[cls, *text, sep] for text in texts], 1))
        given, wanted = ids[:, :-1].clamp(min=0), ids[:, 1:]
        real = wanted >= 0  # scoring the whole vocabulary is dear, so the padding is left out
        logits = self.decode(given, None, x, mask)[0][real] @ self.encoder.words.weight.T
        losses = F.cross_entropy(logits, wanted[real], reduction="none")
        return torch.stack([own.mean() for own in losses.split(real.sum(1).tolist())])

    def write(self, x: Tensor, mask: Tensor) -> list[list[int]]:
        """Greedily, until each has written [SEP]."""
        cls, sep = self.layout.tokenizer.cls_id, self.layout.tokenizer.sep_id
        ids, state = torch.full((len(x), 1), cls, device=x.device), None
        while ids.shape[1] <= MAX_EVIDENCE and not (ids == sep).any(1).all():
            vectors, state = self.decode(ids[:, -1:], state, x, mask)
            ids = torch.cat([ids, (vectors @ self.encoder.words.weight.T).argmax(2)], dim=1)
        return [row[1 : [*row, sep].index(sep)] for row in ids.tolist()]
