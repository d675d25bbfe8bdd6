"""DUMA, dual multi-head co-attention (Zhu et al., 2020), as Wan (2020, section 2.1) uses it.

Having read everything once, look back at the passage with the option in mind, and back at the
option with the passage in mind. Summarise both looks.
"""

import torch
from torch import Tensor, nn

from albert import Attention
from packing import Packing


class Duma(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        # One attention serves both directions. There is no residual, LayerNorm or feed-forward,
        # and no output projection: before a mean and a linear classifier it would add nothing.
        self.attention = Attention(width, heads)

    def forward(
        self, passage: Tensor, passages: Packing, query: Tensor, queries: Packing
    ) -> Tensor:
        """Packed states of M passages and M queries (question + option) to features (M, 2H)."""
        passage_reads_query = self.attention(passage, passages, query, queries)
        query_reads_passage = self.attention(query, queries, passage, passages)
        # The authors' code averages over padding too, so a question's logits change with the
        # longest passage beside it. These means cover real tokens only.
        pooled = [passages.mean(passage_reads_query), queries.mean(query_reads_passage)]
        return torch.cat(pooled, dim=1)
