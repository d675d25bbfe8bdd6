"""The recurrent systems of Yu et al.'s Tables 1 and 2: BiDAF, and the evidence pipelines.

Each is a Reader, so `train.fit` trains, saves and scores it. Its pretrained encoder stays frozen
and only supplies word vectors. The paper gives no sizes, so these are ours.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from albert import Albert, attend
from data import Batch, Example, Layout
from model import Reader
from packing import Packing, send

D = 64  # an LSTM's width in each direction
MAX_EVIDENCE = 128  # tokens that a pipeline writes

# A frozen encoder's states never change, so those of the first few thousand texts are kept.
KEPT: dict[tuple[str, bytes], Tensor] = {}
MAX_KEPT = 4000


class BiLstm(nn.Module):
    """Two LSTMs, the second reading backwards. Neither meets padding before a real token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ahead, self.back = (nn.LSTM(width, D, batch_first=True) for _ in range(2))

    def forward(self, x: Tensor, rows: Packing) -> Tensor:
        """(N, width) -> (N, 2D)"""
        flipped = Packing(rows.lengths[::-1], x.device)
        ahead = rows.unpad(self.ahead(rows.pad(x))[0])
        back = flipped.unpad(self.back(flipped.pad(x.flip(0)))[0]).flip(0)
        return torch.cat([ahead, back], dim=1)


class Recurrent(Reader):
    """An LSTM over word vectors: rows of the embedding table, or the encoder's last states."""

    def __init__(self, model: str, contextual: bool) -> None:
        super().__init__(Albert.from_pretrained(model).requires_grad_(False), "opt")
        self.model, self.contextual, config = model, contextual, self.encoder.config
        self.lstm = BiLstm(config.hidden_size if contextual else config.embedding_size)

    def words(self, ids: Tensor) -> Tensor:
        vectors = self.encoder.words(ids)
        return F.layer_norm(vectors, vectors.shape[-1:])

    def frozen_states(self, texts: list[np.ndarray], device: torch.device) -> Tensor:
        keys = [(self.model, text.tobytes()) for text in texts]
        found = {key: KEPT[key] for key in keys if key in KEPT}
        if new := {key: text for key, text in zip(keys, texts) if key not in found}:
            ids = send(np.concatenate(list(new.values())), device)
            rows = Packing([len(text) for text in new.values()], device)
            states = self.encoder.eval().encode(ids, torch.zeros_like(ids), rows.position, rows)
            found |= zip(new, states.cpu().split(rows.lengths))
            if len(KEPT) < MAX_KEPT:
                KEPT.update(found)
        return send(torch.cat([found[key] for key in keys]), device)

    def encode(self, texts: list[np.ndarray], device: torch.device) -> tuple[Tensor, Packing]:
        """Each text by itself: (N, 2D), and where each lies."""
        rows = Packing([len(text) for text in texts], device)
        if self.contextual:
            vectors = self.frozen_states(texts, device)
        else:
            vectors = self.words(send(np.concatenate(texts), device))
        return self.lstm(self.dropout(vectors), rows), rows


class Bidaf(Recurrent):
    """Seo et al. (2017), with a choice of options in place of its span, and no character vectors.

    It takes the one-pass layout, only because that notes where each part lies.
    """

    def __init__(self, model: str, contextual: bool) -> None:
        super().__init__(model, contextual)
        self.similarity = nn.Linear(2 * D, 3, bias=False)  # the three parts of w·[h; u; h∘u]
        self.modelling = BiLstm(8 * D)
        self.summary = nn.Linear(2 * D, 2 * D)
        self.classifier = nn.Linear(2 * D, 1)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        def encode(parts: list[tuple[np.ndarray, range]]) -> tuple[Tensor, Packing]:
            texts = [ids[[0, *span, -1]] for ids, span in parts]  # [CLS] text [SEP]
            return self.encode(texts, batch.ids.device)

        sequences = [example.sequences[0] for example in batch.examples]
        h, passages = encode([(s.ids, s.passage) for s in sequences])
        u, questions = encode([(s.ids, s.query) for s in sequences])
        a, options = encode([(s.ids, branch) for s in sequences for branch in s.branches])

        h, u = passages.pad(h), questions.pad(u)  # (B, T, 2D) and (B, J, 2D)
        w_h, w_u, w_hu = self.similarity.weight
        similarity = (h @ w_h)[:, :, None] + (u @ w_u)[:, None, :] + (h * w_hu) @ u.mT  # (B, T, J)
        similarity = similarity.masked_fill(~questions.mask[:, None, :], -torch.inf)
        to_question = similarity.softmax(2) @ u
        best = similarity.amax(2).masked_fill(~passages.mask, -torch.inf)  # (B, T)
        to_passage = best.softmax(1)[:, None, :] @ h  # (B, 1, 2D)
        flow = torch.cat([h, to_question, h * to_question, h * to_passage], dim=2)

        modelled = self.modelling(self.dropout(passages.unpad(flow)), passages)
        summary = self.summary(passages.pad(modelled, -torch.inf).amax(1))  # (B, 2D)
        features = summary[batch.options.sequence] * options.mean(a)  # (M, 2D)
        return batch.options.pad(self.classifier(features).squeeze(1), -torch.inf), features


class Pipeline(Recurrent):
    """An LSTM decoder writes the evidence, and the teacher reads what it wrote.

    The paper cites Sutskever et al. (2014), whose decoder has no attention. Ours attends to the
    document, to give the pipeline a fair chance.
    """

    def __init__(self, model: str, contextual: bool, teacher: Reader, layout: Layout) -> None:
        super().__init__(model, contextual)
        self.teacher, self.layout = teacher.requires_grad_(False), layout
        E = self.encoder.config.embedding_size
        self.decoder = nn.LSTM(E, 2 * D, batch_first=True)
        self.classifier = nn.Linear(4 * D, E)  # a word's logit is this, times the word's vector

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Scoring, the teacher's output. Training, each question's loss for `evidence_loss`."""
        device = batch.ids.device
        x, rows = self.encode([example.sequences[0].ids for example in batch.examples], device)
        if self.training:
            return self.loss(batch.examples, x, rows), x
        written = zip(batch.examples, self.write(x, rows))
        return self.teacher(Batch([self.with_evidence(*pair) for pair in written], device))

    def decode(
        self, ids: Tensor, state: tuple[Tensor, Tensor] | None, x: Tensor, rows: Packing
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """From the tokens so far (B, T), a vector for the word after each: (B, T, E)."""
        start = rows.mean(x)[None]
        hidden, state = self.decoder(self.words(ids), state or (start, torch.zeros_like(start)))
        document = rows.pad(x)
        seen = attend(hidden * D**0.5, document, document, rows.mask[:, None, :], dropout=0.0)
        return 10 * self.classifier(
            torch.cat([hidden, seen], dim=2)
        ), state  # word vectors are short

    def loss(self, examples: list[Example], x: Tensor, rows: Packing) -> Tensor:
        cls, sep = self.layout.tokenizer.cls_id, self.layout.tokenizer.sep_id
        texts = [self.layout.tokenize(e.question.evidence)[:MAX_EVIDENCE] for e in examples]
        evidence = Packing([len(text) + 1 for text in texts], x.device)
        given = send([i for text in texts for i in [cls, *text]], x.device)
        wanted = send([i for text in texts for i in [*text, sep]], x.device)
        vectors = evidence.unpad(self.decode(evidence.pad(given), None, x, rows)[0])
        losses = F.cross_entropy(vectors @ self.encoder.words.weight.T, wanted, reduction="none")
        return evidence.mean(losses[:, None])

    def write(self, x: Tensor, rows: Packing) -> list[list[int]]:
        """Greedily, until each has written [SEP]."""
        cls, sep = self.layout.tokenizer.cls_id, self.layout.tokenizer.sep_id
        ids, state = torch.full((len(rows.lengths), 1), cls, device=x.device), None
        while ids.shape[1] <= MAX_EVIDENCE and not (ids == sep).any(1).all():
            vectors, state = self.decode(ids[:, -1:], state, x, rows)
            ids = torch.cat([ids, (vectors @ self.encoder.words.weight.T).argmax(2)], dim=1)
        return [row[1 : [*row, sep].index(sep)] for row in ids.tolist()]

    def with_evidence(self, example: Example, evidence: list[int]) -> Example:
        q, tokenize = example.question, self.layout.tokenize
        options = [tokenize(option) for option in q.options]
        return Example(q, self.layout.arrange(evidence, tokenize(q.question), options))


def evidence_loss(batch: Batch, losses: Tensor, states: Tensor) -> dict[str, Tensor]:
    return {"loss": losses.mean()}
