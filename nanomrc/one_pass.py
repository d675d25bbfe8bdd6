"""`--head one-pass`: DUMA with the passage encoded once, where Wan encodes it for every option.

    tokens     [CLS] passage [SEP] question  a1 a1 [SEP]  a2 [SEP]
    positions    0      1      2      3      4  5    6    4    5

Every option starts at the same position and is hidden from the others, so none comes first.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from torch import Tensor

from data import Batch, Example, Layout, pad
from model import Reader
from nanomrc.questions import Question


@dataclass(eq=False)
class BranchedExample(Example):
    positions: list[int]  # for each token
    branches: list[int]  # for each token: 1, 2, … in an option, and 0 in the passage and question


class OptionsSideBySide(Layout):
    def arrange(self, q: Question, passage: list[int]) -> Example:
        CLS, SEP = self.tokenizer.cls_id, self.tokenizer.sep_id
        special = 2 + len(q.options)
        (question, *options), dropped = self.fitted(q, q.options, special)
        passage = passage[: self.max_len - special - len(question) - sum(map(len, options))]
        ids = [CLS, *passage, SEP, *question]
        start, fork = len(passage) + 2, len(ids)
        positions, branches, queries = list(range(fork)), [0] * fork, []
        for number, option in enumerate(options, 1):
            queries.append([*range(start, fork), *range(len(ids), len(ids) + len(option))])
            ids += [*option, SEP]
            positions += range(fork, fork + len(option) + 1)
            branches += [number] * (len(option) + 1)
        sequences, span = [np.array(ids, np.int32)], range(1, start - 1)
        return BranchedExample(q, sequences, start, span, queries, dropped, positions, branches)


def positions_and_mask(batch: Batch) -> tuple[Tensor, Tensor]:
    """Each token's position (B, T), and who may read whom (B, T, T)."""
    examples, hardware = cast(list[BranchedExample], batch.examples), batch.hardware
    positions = hardware.send(pad([e.positions for e in examples], hardware.length_multiple))
    branches = hardware.send(pad([e.branches for e in examples], hardware.length_multiple))
    reading, read = branches[:, :, None], branches[:, None, :]
    hidden = (reading > 0) & (read > 0) & (reading != read)
    return positions.clamp(min=0), batch.mask & ~hidden


class OnePassReader(Reader):
    def encode(self, batch: Batch) -> Tensor:
        """(B, 1, T, H). DUMA then pairs this one passage with the question and each option."""
        positions, mask = positions_and_mask(batch)
        return self.encoder(batch.ids[:, 0], batch.segments[:, 0], mask, positions)[:, None]
